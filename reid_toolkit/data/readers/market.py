"""Market-1501, and DukeMTMC-reID, which has the same layout."""

from pathlib import Path

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.layout import list_images, locate_dataset, parse_names
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import require
from reid_toolkit.registry import DATASETS

JUNK = -1
DISTRACTOR = 0
ENTRIES = ("bounding_box_train/", "bounding_box_test/", "query/")


@DATASETS.register("market1501")
def read_market1501(root: Path) -> Dataset:
    """Market-1501, found from `root`. It is tested with single queries, and with multi-query if gt_bbox/ exists."""
    directory = locate_dataset(root, "Market-1501", r"market[-_]?1501.*", ENTRIES)
    train, splits = _read_layout(directory, r"(-1|\d+)_c(\d+)s\d", "0002_c1s1_000451_03.jpg")
    terms = "Market-1501 (Zheng et al., ICCV 2015): research only; no redistribution or commercial use."
    return Dataset("Market-1501", directory, train, splits, terms, {"train": 12936, "query": 3368, "gallery": 15913})


@DATASETS.register("dukemtmc")
def read_dukemtmc(root: Path) -> Dataset:
    """DukeMTMC-reID, found from `root`."""
    directory = locate_dataset(root, "DukeMTMC-reID", r"duke.*", ENTRIES)
    train, splits = _read_layout(directory, r"(-1|\d+)_c(\d+)_f\d", "0001_c2_f0046182.jpg")
    terms = "DukeMTMC-reID (Ristani et al., 2016; Zheng et al., 2017): withdrawn by its owners; research only."
    return Dataset("DukeMTMC-reID", directory, train, splits, terms, {"train": 16522, "query": 2228, "gallery": 17661})


def _read_layout(directory: Path, pattern: str, example: str) -> tuple[Samples, list[EvaluationSplit]]:
    def read_part(name: str, *excluded_identities: int) -> Samples:
        paths = list_images(directory / name)
        rows = [
            (path, f"{int(identity):04d}", int(camera))
            for path, (identity, camera) in zip(paths, parse_names(paths, pattern, example))
            if int(identity) not in excluded_identities
        ]
        require(rows, f"{directory / name} contains no images with an identity. Unpack the whole dataset there.")
        return Samples.of(*zip(*rows))

    query = read_part("query", JUNK, DISTRACTOR)
    gallery = read_part("bounding_box_test", JUNK)
    splits = [EvaluationSplit("single query", query, [gallery])]
    if list_images(directory / "gt_bbox"):
        splits.append(EvaluationSplit("multi-query", query, [gallery], pooled=read_part("gt_bbox", JUNK, DISTRACTOR)))
    return read_part("bounding_box_train", JUNK, DISTRACTOR), splits
