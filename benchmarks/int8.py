"""The int8 export: its speed against torchreid, and with --accuracy its mAP on Market-1501 under $REID_DATA."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import reid_toolkit as reid
from reid_toolkit.deploy.export import export_onnx

REPEAT_COUNT = 3


def get_market_directory() -> Path:
    """Returns Market-1501's directory under $REID_DATA."""
    return Path(os.environ["REID_DATA"]) / "Market-1501-v15.09.15"


def list_market_images(split: str, identity_step: int) -> list[Path]:
    """Lists the images in `split` of every `identity_step`-th test identity, with distractors only at a step of 1."""
    root = get_market_directory()
    identities = set(sorted({path.name[:4] for path in root.glob("query/*.jpg")})[::identity_step])
    if identity_step == 1:
        identities.add("0000")
    return [path for path in sorted(root.glob(f"{split}/*.jpg")) if path.name[:4] in identities]


def measure_speed(directory: Path, crop_count: int, clock: Callable[[], float]) -> None:
    """Prints the crops per second from files to ResNet-50 features on the CPU, each the best of interleaved runs."""
    from benchmarks import inputs, peers

    paths = inputs.list_crop_files(directory, crop_count)
    model = reid.load(inputs.write_resnet50_weights(directory), "cpu")
    export_onnx(model, directory / "int8.onnx", calibration=Path(paths[0]).parent)
    jobs = {
        "torchreid": peers.prepare_embed(directory, crop_count),
        "PyTorch weights": partial(model.embed, paths),
        "int8": partial(reid.load(directory / "int8.onnx", "cpu").embed, paths),
    }
    seconds = dict.fromkeys(jobs, float("inf"))
    for _ in range(REPEAT_COUNT):
        for name, job in jobs.items():
            start = clock()
            job()
            seconds[name] = min(seconds[name], clock() - start)
    for name, duration in seconds.items():
        print(f"{name}: {crop_count / duration:.1f} crops/s, {seconds['torchreid'] / duration:.2f}x torchreid")


def measure_accuracy(directory: Path, source: str, identity_step: int, flip: bool) -> None:
    """Prints the scores of `source` in float32 and int8 on every `identity_step`-th test identity of Market-1501.

    Calibration uses training crops.
    """
    query = list_market_images("query", identity_step)
    gallery = list_market_images("bounding_box_test", identity_step)
    identity_labels = [[path.name[:4] for path in paths] for paths in (query, gallery)]
    camera_labels = [[path.name[5:7] for path in paths] for paths in (query, gallery)]
    print(f"{len(query):,} queries, {len(gallery):,} gallery images")
    features = {}
    for name, calibration in {"float32": None, "int8": get_market_directory() / "bounding_box_train"}.items():
        file = directory / f"{name}.onnx"
        export_onnx(reid.load(source, "cpu"), file, flip=flip, calibration=calibration)
        features[name] = reid.load(file, "cpu").embed(query + gallery)
        scores = reid.evaluate(*np.split(features[name], [len(query)]), *identity_labels, *camera_labels)
        print(f"{name}: mAP {scores.mAP:.2f}, rank-1 {scores.rank(1):.2f}", flush=True)
    print(f"mean cosine {(features['float32'] * features['int8']).sum(1).mean():.4f}")


def main() -> None:
    """Runs the benchmark that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crop-count", type=int, default=256)
    parser.add_argument(
        "--cpu-time", action="store_true", help="measure process time, for one thread on a busy machine"
    )
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--model", default="market1501/supervised")
    parser.add_argument("--identity-step", type=int, default=1, help="test on every n-th identity")
    parser.add_argument("--no-flip", action="store_true")
    arguments = parser.parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # torchreid must run on the CPU too
    with TemporaryDirectory() as directory:
        if arguments.accuracy:
            measure_accuracy(Path(directory), arguments.model, arguments.identity_step, not arguments.no_flip)
        else:
            measure_speed(
                Path(directory), arguments.crop_count, time.process_time if arguments.cpu_time else time.perf_counter
            )


if __name__ == "__main__":
    main()
