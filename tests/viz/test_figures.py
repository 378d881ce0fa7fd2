import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import INFRARED, load_run_metrics, load_run_results, save_image
from helpers.own_data import CUSTOM_DATA_OVERRIDES, format_camera, make_manifest_rows, write_rows
from matplotlib.figure import Figure

from reid_toolkit.viz.clusters import group_by_class
from reid_toolkit.viz.ranks import retrieve_matches, select_queries
from reid_toolkit.workflows.run import Run

FIGURE_TYPES = ["ranks", "clusters", "embedding", "attention", "curves"]


@pytest.fixture
def saved_figures(monkeypatch):
    """Collects the figures that a command would save, without rendering them."""
    figures = []

    def collect_figure(figure, path, **options):
        figures.append(figure)
        Path(path).touch()

    monkeypatch.setattr(Figure, "savefig", collect_figure)
    return figures


def get_axes(figure, title_prefix):
    return next(axes for axes in figure.axes if axes.get_title().startswith(title_prefix))


def copy_with_shifted_scores(run_directory, destination, shift):
    """Copies a run, adding `shift` to its CMC and losses."""
    shutil.copytree(run_directory, destination)
    results = load_run_results(destination)
    results["results"][0]["cmc"] = [value + shift for value in results["results"][0]["cmc"]]
    Path(destination, "results.json").write_text(json.dumps(results))
    rows = [
        row | {name: value + shift for name, value in row.items() if name.startswith("loss/")}
        for row in load_run_metrics(destination)
    ]
    Path(destination, "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return destination


@pytest.mark.parametrize(
    ("figure_type", "suffix", "signature"),
    [*((figure_type, "png", b"\x89PNG") for figure_type in FIGURE_TYPES), ("ranks", "pdf", b"%PDF")],
)
def test_each_figure_is_written_in_the_requested_format(reid, trained, figure_type, suffix, signature):
    reid("visualize", figure_type, trained, "-o", f"figure.{suffix}")
    assert Path(f"figure.{suffix}").read_bytes().startswith(signature)


def test_the_displayed_rankings_give_the_reported_scores(trained):
    run = Run(str(trained))
    expected = load_run_results(trained)["results"][0]
    retrievals = retrieve_matches(run, 0, select_queries(run, 0, 999, worst=True), top_k=999)
    match_ranks = [1 + np.flatnonzero([tile.is_correct for tile in retrieval.matches]) for retrieval in retrievals]
    average_precisions = [np.mean(np.arange(1, len(ranks) + 1) / ranks) for ranks in match_ranks]
    assert 100 * np.mean(average_precisions) == pytest.approx(expected["mAP"])
    assert 100 * np.mean([ranks[0] == 1 for ranks in match_ranks]) == pytest.approx(expected["rank1"])
    assert average_precisions == sorted(average_precisions)


def test_curves_average_the_runs_of_each_named_method(reid, trained, saved_figures):
    seeds = [copy_with_shifted_scores(trained, f"seed{index}", shift) for index, shift in enumerate([-1, -2, -6])]
    reid("visualize", "curves", "--method", "Baseline", trained, "--method", "_Ours $x$", *seeds, "-o", "curves.png")
    [figure] = saved_figures
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels == ["Baseline", "_Ours $x$ (mean ± SD of 3 runs)"]
    cmc = np.array(load_run_results(trained)["results"][0]["cmc"])
    baseline_line, mean_line = get_axes(figure, "CMC").lines
    assert baseline_line.get_ydata() == pytest.approx(cmc)
    assert mean_line.get_ydata() == pytest.approx(cmc - 3)
    [band] = get_axes(figure, "CMC").collections
    assert band.get_paths()[0].vertices[:, 1].min() == pytest.approx(cmc[0] - 3 - 7**0.5)
    loss_lines = get_axes(figure, "Losses").lines
    assert loss_lines[len(loss_lines) // 2].get_ydata() == pytest.approx(loss_lines[0].get_ydata() - 3)

    Path("seed1/results.json").unlink()
    assert "seed1 has no test results" in reid.error("visualize", "curves", "--method", "Ours", *seeds)


def test_curves_accept_a_generator_run_and_a_test_only_directory(reid, trained, saved_figures):
    for name, file_name in (("generator", "metrics.jsonl"), ("tested", "results.json")):
        Path(name).mkdir()
        shutil.copy(trained / file_name, name)
    Path("generator/results.json").write_text('{"format_version": 1, "quality": {}}')
    reid("visualize", "curves", "generator")
    reid("visualize", "curves", "tested")
    assert [figure.axes[0].get_title() for figure in saved_figures] == ["Losses", "CMC"]


def test_an_infrared_run_shows_both_directions_modalities_and_the_loss_mixture(reid, saved_figures):
    run_directory = reid.train(*INFRARED, "ASSIGNER.NAME", "dpis")
    reid("visualize", "ranks", run_directory, "--method", "copy", run_directory, "DEVICE", "cpu")
    reid("visualize", "clusters", run_directory)
    reid("visualize", "embedding", run_directory, "--count", 3)
    ranks_figure, clusters_figure, embedding_figure = saved_figures
    titles = [axes.get_title(loc="left") for axes in ranks_figure.axes]
    assert (titles[0], titles[-1]) == ("run: infrared to visible", "copy: visible to infrared")
    assert len(get_axes(clusters_figure, "Losses and their fitted mixture").lines) == 2

    visible, infrared = get_axes(embedding_figure, "t-SNE, color by identity").collections
    assert visible.get_paths()[0].vertices.shape != infrared.get_paths()[0].vertices.shape
    visible_colors = set(map(tuple, visible.get_facecolors()))
    assert len(visible_colors) == 3
    assert set(map(tuple, infrared.get_facecolors())) == visible_colors


def test_missing_inputs_get_one_error(reid, trained):
    assert "reid train" in reid.error("visualize", "ranks", "missing")
    assert "Pass a run directory" in reid.error("visualize", "curves")
    assert "needs at least one run" in reid.error("visualize", "curves", "--method", "Ours")
    assert "Only curves averages" in reid.error("visualize", "ranks", "--method", "Ours", trained, trained)
    shutil.copytree(trained, "run", ignore=shutil.ignore_patterns("features.h5"))
    assert f"pass {Path('run/model.safetensors')}" in reid.error("visualize", "ranks", "run")
    reid("visualize", "ranks", "run/model.safetensors", "--count", 1, "--top", 1)
    assert Path("ranks.png").exists()
    assert "has no metrics.jsonl" in reid.error("visualize", "curves", "run/model.safetensors")


def test_the_output_replaces_an_earlier_figure_but_no_other_file(reid, trained):
    photo = save_image("photo.png").read_bytes()
    Path("notes.html").write_text("<p>notes</p>")
    assert "already exists" in reid.error("visualize", "ranks", trained, "-o", "photo.png")
    assert "already exists" in reid.error("visualize", "report", trained, "-o", "notes.html")
    assert "must end in .png" in reid.error("visualize", "ranks", trained, "-o", "figure.doc")
    assert Path("photo.png").read_bytes() == photo
    for output in ["figure.png", "figure.pdf", "figure.svg"] * 2:
        reid("visualize", "ranks", trained, "--count", 1, "--top", 1, "-o", output)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_opens_offline_filters_and_escapes_names(reid, tmp_path):
    rows = make_manifest_rows(labeled_count=16, name="<script>console.error({})</script>$x^$", camera=format_camera)
    for row in rows[1::2]:
        row["identity"] = ""
    reid("visualize", "report", reid.train(*CUSTOM_DATA_OVERRIDES, write_rows("crops.csv", rows)))
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    outcomes = re.findall(r'data-selection="random".*data-outcome="(\w+)"', page)
    script = """
        outcome.value = "correct";
        outcome.dispatchEvent(new Event("input", {bubbles: true}));
        console.log("filtered");
    """
    Path("page.html").write_text(f"{page}<script>{script}</script>", encoding="utf-8")

    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--enable-logging=stderr"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    process = subprocess.run([*command, (tmp_path / "page.html").as_uri()], capture_output=True, text=True, timeout=90)
    # The page's content security policy turns any request into a console error.
    assert re.findall(r'CONSOLE.*?"(.*?)"', process.stderr) == ["filtered"]
    assert f'<output id="count">{outcomes.count("correct")} shown' in process.stdout
    assert process.stdout.count("<script>") == 2


def test_clusters_reads_an_edited_file_of_a_later_round_beside_the_users_own_confidence(reid, saved_figures):
    rows = [
        row | {"guess": "", "confidence": "high", "guess_confidence": ""}
        for row in make_manifest_rows(camera=format_camera)
    ]
    rows[0]["guess"] = rows[0]["identity"]  # accepted in an earlier round
    run_directory = reid.train(*CUSTOM_DATA_OVERRIDES, write_rows("crops.csv", rows), "DATA.custom.test_share", "0")
    rows = Run(str(run_directory)).pseudo_labels
    rows[-1] |= {"guess": "new_0099", "guess_confidence": "0,25"}
    write_rows(run_directory / "pseudo_labels.csv", rows)
    reid("visualize", "clusters", run_directory)
    labeled_paths, pseudo_labels = group_by_class(Run(str(run_directory)))
    assert rows[0]["path"] in labeled_paths[rows[0]["identity"]]
    assert [label.confidence for label in pseudo_labels["new_0099"]] == [0.25]
