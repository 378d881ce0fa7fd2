"""`reid demo`: trains on synthetic pedestrians, then links them across two synthetic videos."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from reid_toolkit.cli import configure_allocator
from reid_toolkit.cli.link import print_link_summary
from reid_toolkit.console import escape_text, log_message, print_table

# The run directory and the config overrides of each compared method.
METHODS = {"labeled only": ("baseline", ["ASSIGNER.NAME", "none"]), "with the unlabeled images": ("semi", [])}
CAMERAS = ["door", "hall"]
REPORT_FILE = "report.html"


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    parser.add_argument("--infrared", action="store_true", help="label the visible images and no simulated infrared")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="config keys to override")


def run(arguments: Namespace) -> None:
    """Runs the demo in a new output directory, and prints its scores."""
    from reid_toolkit.artifacts.run_directory import lock_output_directory
    from reid_toolkit.config import load_config
    from reid_toolkit.storage.outputs import check_output

    config_file = "demo_infrared.yaml" if arguments.infrared else "demo.yaml"
    config = load_config(config_file, arguments.overrides)
    configure_allocator()
    with lock_output_directory(config.OUTPUT_DIR, "demo") as directory:
        check_output(directory / REPORT_FILE)
        _compare_methods(config_file, arguments.overrides, directory)
        if arguments.infrared:
            return
        if find_spec("av"):
            _link_videos(directory / "semi", directory / "tracking")
        else:
            print("The video part of the demo requires PyAV: run pip install '.[video]' in the checkout.")


def _compare_methods(config_file: str, overrides: list[str], directory: Path) -> None:
    from reid_toolkit.config import load_config
    from reid_toolkit.evaluation.results import METRIC_HEADINGS, format_cells, load_results
    from reid_toolkit.viz.report import write_report
    from reid_toolkit.workflows.run import Run
    from reid_toolkit.workflows.train import train

    scores = {}
    for method, (name, method_overrides) in METHODS.items():
        log_message(f"\nTraining: {method}")
        config = load_config(config_file, [*overrides, *method_overrides, "OUTPUT_DIR", str(directory / name)])
        results = load_results(train(config))
        scores[method] = results["results"][0]
    write_report(directory / REPORT_FILE, Run(str(directory / "semi")))
    baseline, semi_supervised = scores.values()
    print()
    print_table(
        f"Demo on {results['dataset']}, from {results['trained_on'][-1]['labels']:,} labels",
        ["training", *METRIC_HEADINGS.values()],
        [[method, *format_cells(row)] for method, row in scores.items()],
        [
            f"The unlabeled images added {semi_supervised['mAP'] - baseline['mAP']:.1f} mAP.",
            f"Open {directory / REPORT_FILE} to see it.",
        ],
    )


def _link_videos(run_directory: Path, directory: Path) -> None:
    from reid_toolkit.tracking.synthetic_video import TRUTH_FILE, write_synthetic_videos
    from reid_toolkit.viz.links import write_links_page
    from reid_toolkit.workflows.crop import crop_tracks
    from reid_toolkit.workflows.link import link_manifest

    print(f"\nThat model, through `reid crop` and `reid link` on {len(CAMERAS)} synthetic videos:")
    write_synthetic_videos(directory, CAMERAS)
    for camera in CAMERAS:
        summary = crop_tracks(directory / f"{camera}.txt", directory / f"{camera}.mp4", camera, directory / "crops")
    result = link_manifest(
        run_directory,
        summary.table_file,
        directory / "links.csv",
        mot_directory=directory / "global",
        truth_file=directory / TRUTH_FILE,
    )
    write_links_page(directory / "links.html", result)
    print_link_summary(result)
    print(f"Open {escape_text(directory / 'links.html')} to see the identities.")
