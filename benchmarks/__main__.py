"""Times this toolkit beside torchreid and fast-reid, then alone at other sizes. Run nothing else meanwhile."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks import inputs, survey
from benchmarks.measure import Measurement, measure_job, time_command
from benchmarks.toolkit import make_training_overrides
from reid_toolkit.hardware import choose_device, describe_device, has_fast_bfloat16

IS_ON_GPU = choose_device().type == "cuda"
HAS_FLOAT32_ROWS = not IS_ON_GPU and has_fast_bfloat16(choose_device())  # else a CPU's default is float32
MARKET_SIZE = (3368, 15913)
STEP_COUNT = 200 if IS_ON_GPU else 3
CROP_COUNT = STEP_COUNT * inputs.BATCH_SIZE if IS_ON_GPU else 384
TORCHREID = "pyppbox_torchreid"
MISSPELLED_KEY_SCRIPT = (
    "import contextlib, reid_toolkit.cli as c\nwith contextlib.suppress(SystemExit): c.main(['train', 'SEDE', '1'])"
)
type Agreement = tuple[str, bool]  # a description, and whether both sides computed the same result


def compare_scores(toolkit_scores: Any, peer_scores: Any, tolerance: float) -> Agreement:
    difference = np.abs(np.subtract(toolkit_scores, peer_scores)).max()
    return f"{difference:.4f} points apart, at mAP {toolkit_scores[0]:.1f}", difference <= tolerance


def compare_clusters(toolkit_clusters: Any, peer_clusters: Any) -> Agreement:
    rand_index = adjusted_rand_score(toolkit_clusters, peer_clusters)
    return f"adjusted Rand index {rand_index:.4f}", rand_index >= 0.99


def compare_features(toolkit_features: Any, peer_features: Any) -> Agreement:
    min_cosine = (toolkit_features * peer_features).sum(1).min()
    return f"cosine {min_cosine:.5f} or more", min_cosine > 0.999


@dataclass(frozen=True)
class Comparison:
    """One job at one size, run by this toolkit and by the package `peer`."""

    title: str
    job: str
    size: tuple[int, ...]
    peer: str
    compare_results: Callable[[Any, Any], Agreement] | None = None
    precision: str = ""


COMPARISONS = [
    Comparison("score 3,368 x 15,913", "score", MARKET_SIZE, TORCHREID, lambda *both: compare_scores(*both, 0.01)),
    Comparison("re-rank and score them", "rerank", MARKET_SIZE, "fastreid", lambda *both: compare_scores(*both, 0.1)),
    Comparison("Jaccard + DBSCAN on 12,936", "cluster", (12936,), "fastreid", compare_clusters),
    Comparison(f"train ResNet-50, {STEP_COUNT} steps", "train", (STEP_COUNT,), TORCHREID),
    Comparison("the same in float32", "train", (STEP_COUNT,), TORCHREID, precision="float32"),
    Comparison(f"{CROP_COUNT:,} files to features", "embed", (CROP_COUNT,), TORCHREID, compare_features),
    Comparison("the same in float32", "embed", (CROP_COUNT,), TORCHREID, compare_features, "float32"),
]
SIZES = [
    ("score", (100, 500)),
    ("rerank", (100, 500)),
    ("cluster", (500,)),
    ("embed", (4,)),
    ("score", (11659, 82161)),
    ("rerank", (11659, 82161)),
    ("score", (33680, 159130)),
    ("rerank", (33680, 159130)),
    ("cluster", (130_000,)),
    ("index", (250_000,)),
    ("search", (1_000_000,)),
    ("label", (500_000,)),
]


def run_comparisons(directory: Path, jobs: list[str]) -> Iterator[list[str]]:
    yield ["job", "peer", "reid_toolkit", "speedup", "peer's memory", "reid_toolkit's memory", "agreement"]
    measure_peer = cache(measure_job)
    for comparison in COMPARISONS:
        if comparison.job not in jobs or (comparison.precision and not HAS_FLOAT32_ROWS):
            continue
        options = {"precision": comparison.precision} if comparison.precision else {}
        toolkit = measure_job("toolkit", comparison.job, directory, comparison.size, **options)
        if missing := [name for name in {comparison.peer, TORCHREID} if not find_spec(name)]:
            yield [comparison.title, "", toolkit.time, "", "", toolkit.memory, f"skipped: no {' or '.join(missing)}"]
            continue
        peer = measure_peer("peers", comparison.job, directory, comparison.size)
        agreement = ""
        if comparison.compare_results:
            agreement, results_agree = comparison.compare_results(toolkit.result, peer.result)
            if not results_agree:
                sys.exit(f"{comparison.title}: the results differ ({agreement}).")
        speedup = _format_speedup(peer, toolkit)
        yield [comparison.title, peer.time, toolkit.time, speedup, peer.memory, toolkit.memory, agreement]


def run_utilization(directory: Path, jobs: list[str]) -> Iterator[list[str]]:
    from benchmarks.gpu_utilization import measure_gpu_utilization

    if IS_ON_GPU and "train" in jobs:
        yield ["job", "epoch", "its steps alone", "GPU busy"]
        epoch_seconds, busy_seconds = measure_gpu_utilization(directory, STEP_COUNT)
        times = f"{epoch_seconds:.2f} s", f"{busy_seconds:.2f} s"
        yield [f"train ResNet-50, {STEP_COUNT} steps", *times, f"{busy_seconds / epoch_seconds:.0%}"]


def run_commands(directory: Path, jobs: list[str]) -> Iterator[list[str]]:
    yield ["whole command, start-up included", "peer's script", "reid_toolkit", "speedup"]
    reid = ["-m", "reid_toolkit"]
    yield ["reid --help", "", time_command([*reid, "--help"]).time, ""]
    yield ["reid train, with a misspelled key", "", time_command(["-c", MISSPELLED_KEY_SCRIPT]).time, ""]
    step_count = 2 * STEP_COUNT
    crop_count = 5 * CROP_COUNT
    crops = inputs.write_crops(directory, crop_count) / "bounding_box_train"
    training = ["--config-file", "market1501/bot_r50.yaml", *make_training_overrides(directory, step_count)]
    calls = {
        "train": (step_count, "steps", [*training, "OUTPUT_DIR", str(directory / "run")]),
        "embed": (
            crop_count,
            "files",
            [str(inputs.write_resnet50_weights(directory)), str(crops), "-o", f"{directory}/g.h5"],
        ),
    }
    for job, (size, unit, arguments) in calls.items():
        if job not in jobs:
            continue
        title = f"reid {job}, {size:,} {unit}"
        toolkit = time_command([*reid, job, *arguments])
        if find_spec(TORCHREID):
            peer = measure_job("peers", job, directory, (size,), warm_up=False)
            yield [title, peer.time, toolkit.time, _format_speedup(peer, toolkit)]
        else:
            yield [title, "", toolkit.time, f"skipped: no {TORCHREID}"]


def run_sizes(directory: Path, jobs: list[str]) -> Iterator[list[str]]:
    yield ["job", "size", "time", "memory", "result, in percent"]
    for job, size in SIZES:
        if job in jobs:
            toolkit = measure_job("toolkit", job, directory, size)
            metrics = toolkit.result.items() if isinstance(toolkit.result, dict) else []
            result = ", ".join(f"{name} {value:.1f}" for name, value in metrics)
            yield [job, " x ".join(f"{length:,}" for length in size), toolkit.time, toolkit.memory, result]


def run_survey(directory: Path, jobs: list[str]) -> Iterator[list[str]]:
    yield ["reid", *(f"{image_count:,} + {image_count:,} images" for image_count in survey.IMAGE_COUNTS)]
    for calls in zip(*(survey.list_commands(directory, image_count) for image_count in survey.IMAGE_COUNTS)):
        yield [calls[0][0], *(time_command(arguments).time for _, arguments in calls)]


TABLES = {
    "comparisons": run_comparisons,
    "utilization": run_utilization,
    "commands": run_commands,
    "sizes": run_sizes,
    "survey": run_survey,
}


def _format_speedup(peer: Measurement, toolkit: Measurement) -> str:
    return f"{peer.seconds / toolkit.seconds:.1f}"


def main() -> None:
    all_jobs = list(dict.fromkeys([comparison.job for comparison in COMPARISONS] + [job for job, _ in SIZES]))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--jobs", nargs="+", choices=all_jobs, help="skips the survey, whose commands form one chain")
    arguments = parser.parse_args()
    print(describe_device(choose_device()))
    with tempfile.TemporaryDirectory() as directory:
        os.environ["REID_CACHE"] = str(Path(directory, "cache"))
        for table in arguments.tables:
            if table == "survey" and arguments.jobs:
                continue
            print()
            for row_index, row in enumerate(TABLES[table](Path(directory), arguments.jobs or all_jobs)):
                print(f"| {' | '.join(row)} |", flush=True)
                if row_index == 0:
                    print(f"|{'---|' * len(row)}")


main()
