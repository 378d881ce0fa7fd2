"""Measures how much unlabeled images of the test identities inflate an own-data score, with and without detection.

The data is 60 synthetic identities with a quarter of each one's 16 images labeled, and no split column. In the control,
images of other identities replace the unlabeled images of the held-out ones.
"""

import argparse
import tempfile
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np

import reid_toolkit as reid
from reid_toolkit.console import logger, print_table
from reid_toolkit.data.samples import Samples
from reid_toolkit.evaluation.results import load_results
from reid_toolkit.registry import DATASETS
from reid_toolkit.storage.table import read_table, write_table
from reid_toolkit.tasks.reid.inputs import Inputs

IDENTITY_COUNT = 60
TEST_IDENTITY_COUNT = 12
TRACKLETS_PER_CAMERA = 4
# Trained from scratch: the hardest case for detection, and a score that is far from saturated.
SMALL_MODEL = {
    "MODEL.BACKBONE": "small_cnn",
    "MODEL.PRETRAINED": "false",
    "MODEL.small_cnn.width": "16",
    "INPUT.SIZE": "32,16",
    "AUGMENT.PAD_PIXELS": "1",
    "PRECISION": "float32",
}
VARIANTS = ("control", "no detection", "default")
COLUMNS = ("variant", "reported mAP", "mAP on new images", "recall", "precision", "right identity")


def write_crops(file: Path, samples: Samples, is_labeled: np.ndarray) -> Path:
    """Writes `samples` as a `custom` CSV `file`, with the identities of the mask `is_labeled`."""
    columns = zip(samples.image, np.where(is_labeled, samples.identity, ""), samples.camera.astype(str))
    write_table(file, (dict(zip(("path", "identity", "camera"), row)) for row in columns))
    return file


def measure(variant: str, seed: int, directory: Path, overrides: dict[str, str]) -> list[float]:
    """Trains `variant` on the data of `seed` in `directory`, and returns the values of COLUMNS, in percent."""
    options = {"people": IDENTITY_COUNT + TEST_IDENTITY_COUNT, "test_people": 1, "seed": seed}
    samples = DATASETS["synthetic"](Path(), sightings=TRACKLETS_PER_CAMERA, **options).train
    is_own = samples.identity.astype(int) <= IDENTITY_COUNT
    is_labeled = is_own & (np.arange(len(samples)) % TRACKLETS_PER_CAMERA == 0)
    file = write_crops(directory / "crops.csv", samples[is_own], is_labeled[is_own])
    test_identities = DATASETS["custom"](file).held_out.identities
    is_leak = np.isin(samples.identity, test_identities) & ~is_labeled
    if variant == "control":
        is_used = (is_own & ~is_leak) | (~is_own & (np.arange(len(samples)) % TRACKLETS_PER_CAMERA != 0))
        write_crops(file, samples[is_used], is_labeled[is_used])

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(StringIO()))
        if variant != "default":
            stack.enter_context(patch.object(Inputs, "exclude_held_out_identities", return_value={}))
        settings = {"DATA.ROOT": str(file), "SEED": seed, "OUTPUT_DIR": str(directory / "run")}
        run = reid.train("custom.yaml", overrides | settings)

    # The reported score has only 48 queries. Another rendering of the same identities has more, none of them trained.
    rendering = DATASETS["synthetic"](Path(), sightings=2 * TRACKLETS_PER_CAMERA, **options).train
    is_new = (rendering.camera > 1) | (np.arange(len(rendering)) % (2 * TRACKLETS_PER_CAMERA) >= TRACKLETS_PER_CAMERA)
    test = rendering[is_new & np.isin(rendering.identity, test_identities)]
    features = run.model.embed(test.image)
    scores = reid.evaluate(features, features, test.identity, test.identity, test.camera, test.camera)

    pseudo_label_by_path = {row["path"]: row["guess"] for row in read_table(directory / "run/pseudo_labels.csv").rows}
    guesses = np.array([pseudo_label_by_path.get(path, "") for path in samples.image])
    is_match = np.isin(guesses, test_identities)
    detection = [np.nan] * 3
    if is_match.any():
        detection = [is_match[is_leak].mean(), is_leak[is_match].mean(), (guesses == samples.identity)[is_match].mean()]
    return [load_results(directory / "run")["results"][0]["mAP"], scores.mAP, *(100 * np.array(detection))]


def main() -> None:
    """Prints each variant's mean over the seeds."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.held_out", description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1], help="each seeds one dataset and its runs")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("overrides", nargs="*", help="KEY VALUE pairs for every run")
    arguments = parser.parse_args()
    overrides = SMALL_MODEL | dict(zip(arguments.overrides[::2], arguments.overrides[1::2]))
    logger.setLevel("WARNING")
    rows = []
    for variant in arguments.variants:
        values = []
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as directory:
                values.append(measure(variant, seed, Path(directory), overrides))
            print(f"{variant}, seed {seed}: {np.round(values[-1], 1).tolist()}", flush=True)
        rows.append([variant, *(f"{value:.1f}".replace("nan", "") for value in np.mean(values, axis=0))])
    print_table("Unlabeled images of test identities", COLUMNS, rows)


if __name__ == "__main__":
    main()
