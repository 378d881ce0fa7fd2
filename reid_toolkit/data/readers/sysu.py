"""SYSU-MM01, and Market-IR: Market-1501's identities in the same layout, with simulated infrared."""

from pathlib import Path
from typing import Literal

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.layout import locate_dataset, read_numbers
from reid_toolkit.data.readers.trials import (
    Directories,
    build_galleries,
    build_samples,
    list_identity_directories,
    sample_community_galleries,
)
from reid_toolkit.data.samples import INFRARED, VISIBLE, Samples
from reid_toolkit.errors import require
from reid_toolkit.registry import DATASETS

ENTRIES = ("exp/test_id.txt", "cam1/ to cam6/")
INFRARED_CAMERAS = (3, 6)
CAMERAS_BY_MODE = {"all-search": (1, 2, 4, 5), "indoor": (1, 2)}
SHOT_COUNTS = {"single-shot": 1, "multi-shot": 10}
VISIBLE_TEST_IMAGE_COUNT = 6775
PERMUTATIONS_FILE = "rand_perm_cam.mat"


@DATASETS.register("sysu_mm01")
def read_sysu_mm01(root: Path, draw: Literal["both", "community", "official"] = "both") -> Dataset:
    """SYSU-MM01, found from `root`. It is tested all-search and indoor, single- and multi-shot, over ten trials.

    Args:
        draw: How the galleries are sampled. `both` lists the community's first, then the official ones if
            rand_perm_cam.mat exists.
    """
    directory = locate_dataset(root, "SYSU-MM01", r"sysu.*", ENTRIES)
    candidates = (directory / "exp" / PERMUTATIONS_FILE, directory / PERMUTATIONS_FILE)
    permutations_file = next(filter(Path.exists, candidates), None)
    require(
        permutations_file or draw != "official",
        f"The official galleries need the authors' {PERMUTATIONS_FILE} in {directory / 'exp'}.",
    )
    train, query, visible = _read_layout(directory)
    splits = _build_community_splits(query, visible, SHOT_COUNTS) if draw != "official" else []
    if permutations_file and draw != "community":
        splits += _build_official_splits(query, visible, permutations_file)
    deviations = []
    visible_count = sum(map(len, visible["all-search"].values()))
    if visible_count != VISIBLE_TEST_IMAGE_COUNT:
        deviations = [
            f"found {visible_count:,} visible test images where a complete copy has {VISIBLE_TEST_IMAGE_COUNT:,}"
        ]
    terms = "SYSU-MM01 (Wu et al., ICCV 2017): research only, under a signed agreement."
    return Dataset("SYSU-MM01", directory, train, splits, terms, {"train": 34167, "query": 3803}, deviations)


@DATASETS.register("market_ir")
def read_market_ir(root: Path) -> Dataset:
    """Market-IR, found from `root`: Market-1501 with simulated infrared, tested as SYSU-MM01 is, single-shot."""
    directory = locate_dataset(root, "Market-IR", r"market[-_]?ir", ENTRIES)
    train, query, visible = _read_layout(directory)
    splits = _build_community_splits(query, visible, {"single-shot": 1})
    terms = "Market-IR, simulated infrared made from Market-1501 (Zheng et al., ICCV 2015): research only."
    return Dataset("Market-IR (simulated infrared)", directory, train, splits, terms)


def _read_layout(directory: Path) -> tuple[Samples, Samples, dict[str, Directories]]:
    """Returns the training images, the queries, and the visible test images of each mode."""
    train_identities = sorted(read_numbers(directory / "exp/train_id.txt") + read_numbers(directory / "exp/val_id.txt"))
    test_identities = read_numbers(directory / "exp/test_id.txt")
    visible_cameras = CAMERAS_BY_MODE["all-search"]
    visible = build_samples(list_identity_directories(directory, train_identities, visible_cameras), VISIBLE)
    infrared = build_samples(list_identity_directories(directory, train_identities, INFRARED_CAMERAS), INFRARED)
    query = build_samples(list_identity_directories(directory, test_identities, INFRARED_CAMERAS), INFRARED)
    directories_by_mode = {
        mode: list_identity_directories(directory, test_identities, cameras)
        for mode, cameras in CAMERAS_BY_MODE.items()
    }
    return Samples.join([visible, infrared]), query, directories_by_mode


def _build_community_splits(
    query: Samples, visible: dict[str, Directories], shot_counts: dict[str, int]
) -> list[EvaluationSplit]:
    return [
        EvaluationSplit(
            f"{mode} {name}, community draws", query, sample_community_galleries(directories, VISIBLE, count), "sysu"
        )
        for name, count in shot_counts.items()
        for mode, directories in visible.items()
    ]


def _build_official_splits(query: Samples, visible: dict[str, Directories], file: Path) -> list[EvaluationSplit]:
    from scipy.io import loadmat

    permutations = loadmat(file)["rand_perm_cam"].ravel()

    def build_official_galleries(directories: Directories, shot_count: int) -> list[Samples]:
        numbered = {key: {Path(path).stem.lstrip("0"): path for path in paths} for key, paths in directories.items()}

        def select_images(trial: int, identity: int, camera: int) -> list[str]:
            path_by_number = numbered[identity, camera]
            numbers = map(str, permutations[camera - 1].ravel()[identity - 1][trial].astype(int))
            return [path_by_number[number] for number in numbers if number in path_by_number][:shot_count]

        return build_galleries(directories, VISIBLE, select_images)

    return [
        EvaluationSplit(f"{mode} {name}, official draws", query, build_official_galleries(directories, count), "sysu")
        for name, count in SHOT_COUNTS.items()
        for mode, directories in visible.items()
    ]
