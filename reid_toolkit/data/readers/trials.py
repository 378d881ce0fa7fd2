"""Test images stored in one directory per camera and identity, and the galleries sampled from them."""

import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from reid_toolkit.data.layout import list_images
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import require

TRIAL_COUNT = 10

type Directories = dict[tuple[int, int], list[str]]  # the paths of each (identity, camera), in ascending order of both


def list_identity_directories(root: Path, identities: Iterable[int], cameras: Sequence[int]) -> Directories:
    """Lists the images in `root`/cam<camera>/<identity>/ for `identities` and `cameras`, omitting empty directories."""
    directories = {
        (identity, camera): paths
        for identity in identities
        for camera in cameras
        if (paths := list_images(root / f"cam{camera}" / f"{identity:04d}"))
    }
    require(directories, f"{root} has no images of the listed identities under cameras {list(cameras)}.")
    return directories


def build_samples(directories: Directories, modality: int) -> Samples:
    """Returns all images in `directories`, which have one `modality`."""
    rows = [(path, f"{identity:04d}", camera) for (identity, camera), paths in directories.items() for path in paths]
    paths, identities, cameras = zip(*rows)
    return Samples.of(paths, identities, cameras, modality)


def build_galleries(
    directories: Directories, modality: int, select_images: Callable[[int, int, int], list[str]]
) -> list[Samples]:
    """Returns a gallery of `modality` per trial, of `select_images(trial, identity, camera)` over `directories`."""
    return [
        build_samples({key: select_images(trial, *key) for key in directories}, modality)
        for trial in range(TRIAL_COUNT)
    ]


def sample_community_galleries(directories: Directories, modality: int, shot_count: int = 1) -> list[Samples]:
    """Samples `shot_count` images of `modality` from each of `directories`, per trial, as AGW, OTLA and DPIS do.

    They use Python's generator, seeded with the trial, and sample single-shot only.
    """
    generators = [random.Random(trial) for trial in range(TRIAL_COUNT)]

    def select_images(trial: int, identity: int, camera: int) -> list[str]:
        paths = directories[identity, camera]
        rng = generators[trial]
        return [rng.choice(paths)] if shot_count == 1 else rng.sample(paths, min(shot_count, len(paths)))

    return build_galleries(directories, modality, select_images)
