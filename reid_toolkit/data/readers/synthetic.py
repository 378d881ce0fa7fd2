"""Synthetic pedestrians, rendered into the cache on first use. They need no download and show no real person."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.images.pedestrians import Camera, Person, render_tracklet
from reid_toolkit.data.layout import list_images, parse_names
from reid_toolkit.data.samples import INFRARED, UNKNOWN, VISIBLE, Samples
from reid_toolkit.options import NonNegativeInt, PositiveInt
from reid_toolkit.registry import DATASETS
from reid_toolkit.storage.files import get_cache_directory

RENDERER_VERSION = 1


@DATASETS.register("synthetic")
def read_synthetic(
    root: Path,
    people: PositiveInt = 100,
    test_people: PositiveInt = 100,
    cameras: PositiveInt = 4,
    sightings: PositiveInt = 4,
    frames: PositiveInt = 1,
    infrared: bool = False,
    seed: NonNegativeInt = 0,
) -> Dataset:
    """Rendered pedestrians. `root` is ignored.

    Args:
        people: The number of training identities.
        test_people: The number of test identities.
        cameras: The number of cameras.
        sightings: The number of tracklets of each identity in each camera.
        frames: The number of images in each training tracklet. With 1 there are no tracklet annotations.
        infrared: Simulate infrared in the even-numbered cameras.
        seed: Seeds the identities and the cameras.
    """
    cache_key = (RENDERER_VERSION, people, test_people, cameras, sightings, frames, int(infrared), seed)
    directory = get_cache_directory() / "synthetic" / "-".join(map(str, cache_key))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            temporary_path = directory.with_suffix(".partial")
            shutil.rmtree(temporary_path, ignore_errors=True)
            views = [
                Camera.sample(np.random.default_rng([seed, 0, index]), infrared and index % 2 == 1)
                for index in range(cameras)
            ]
            test_identities = range(people + 1, people + test_people + 1)
            _render_images(temporary_path / "train", range(1, people + 1), views, sightings, frames, seed)
            _render_images(temporary_path / "test", test_identities, views, sightings, 1, seed)
            temporary_path.rename(directory)

    train = _read_images(directory / "train", infrared, has_tracklets=frames > 1)
    test = _read_images(directory / "test", infrared, has_tracklets=False)
    if infrared:
        infrared_images = test[test.modality == INFRARED]
        visible_images = test[test.modality == VISIBLE]
        splits = [
            EvaluationSplit("infrared to visible", infrared_images, [visible_images], "regdb"),
            EvaluationSplit("visible to infrared", visible_images, [infrared_images], "regdb"),
        ]
    else:
        is_query = np.arange(len(test)) % sightings == 0
        splits = [EvaluationSplit("single query", test[is_query], [test[~is_query] if sightings > 1 else test])]
    title = "synthetic pedestrians (simulated infrared)" if infrared else "synthetic pedestrians"
    return Dataset(title, directory, train, splits, "Synthetic pedestrians: free to use.")


@DATASETS.register("synthetic_elsewhere")
def read_synthetic_elsewhere(root: Path, people: PositiveInt = 50) -> Dataset:
    """A second synthetic domain, with other identities and cameras. `root` is ignored.

    Args:
        people: The number of training identities, and of test identities.
    """
    return replace(read_synthetic(root, people, people, seed=1_000_000), title="synthetic pedestrians, elsewhere")


def _render_images(
    directory: Path, identities: range, cameras: list[Camera], tracklet_count: int, frame_count: int, seed: int
) -> None:
    directory.mkdir(parents=True)
    for identity in identities:
        rng = np.random.default_rng([seed, 1, identity])
        person = Person.sample(rng)
        for camera, tracklet in np.ndindex(len(cameras), tracklet_count):
            for frame, image in enumerate(render_tracklet(person, cameras[camera], rng, frame_count)):
                image.save(directory / f"{identity:04d}_c{camera + 1}_s{tracklet:03d}_f{frame:03d}.jpg", quality=90)


def _read_images(directory: Path, infrared: bool, has_tracklets: bool) -> Samples:
    paths = list_images(directory)
    tracklets, identities, camera_names = zip(*parse_names(paths, r"((\d+)_c(\d+)_s\d+)", "0001_c1_s000_f000.jpg"))
    cameras = np.array(camera_names, np.int64)
    modalities = np.where(infrared & (cameras % 2 == 0), INFRARED, VISIBLE)
    return Samples.of(paths, identities, cameras, modalities, tracklets if has_tracklets else UNKNOWN)
