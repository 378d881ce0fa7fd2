"""VIPeR: 632 identities, once in each of two cameras, in ten seeded half splits."""

from pathlib import Path

import numpy as np

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.hashing import shuffle_by_hash
from reid_toolkit.data.layout import list_images, locate_dataset, parse_names
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import require
from reid_toolkit.registry import DATASETS

TERMS = "VIPeR (Gray, Brennan and Tao, PETS 2007): cite its paper; no licence is stated."
CAMERA_DIRECTORIES = ("cam_a/", "cam_b/")


@DATASETS.register("viper")
def read_viper(root: Path, split: int = 1) -> Dataset:
    """VIPeR, found from `root`. It is tested in both directions.

    Args:
        split: Which seeded half of the identities trains, from 1 to 10.
    """
    require(1 <= split <= 10, f"DATA.viper.split must be from 1 to 10, got {split}.")
    directory = locate_dataset(root, "VIPeR", r"viper.*", CAMERA_DIRECTORIES)
    parts = []
    for camera, name in enumerate(CAMERA_DIRECTORIES, 1):
        paths = list_images(directory / name)
        identities = [identity for (identity,) in parse_names(paths, r"(\d+)_\d+\.", "002_45.bmp")]
        parts.append(Samples.of(paths, identities, camera))
    samples = Samples.join(parts)
    shuffled_identities = shuffle_by_hash(samples.identities, f"viper {split}")
    is_train = np.isin(samples.identity, shuffled_identities[: len(shuffled_identities) // 2])
    camera_a = samples[~is_train & (samples.camera == 1)]
    camera_b = samples[~is_train & (samples.camera == 2)]
    splits = [
        EvaluationSplit("camera a to b", camera_a, [camera_b]),
        EvaluationSplit("camera b to a", camera_b, [camera_a]),
    ]
    expected = {"train": 632, "query": 316, "gallery": 316}
    return Dataset(f"VIPeR split {split}", directory, samples[is_train], splits, TERMS, expected, people_from="VIPeR")
