"""LLCM: visible and near-infrared images in low light."""

from pathlib import Path

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.layout import locate_dataset, parse_names, read_index, read_numbers
from reid_toolkit.data.readers.trials import build_samples, list_identity_directories, sample_community_galleries
from reid_toolkit.data.samples import INFRARED, VISIBLE, Samples
from reid_toolkit.registry import DATASETS

TERMS = "LLCM (Zhang and Wang, CVPR 2023): research only, under a signed agreement."
ENTRIES = ("idx/train_nir.txt", "vis/", "nir/", "test_vis/", "test_nir/")
SUFFIX_BY_MODALITY = {VISIBLE: "vis", INFRARED: "nir"}
CAMERAS = range(1, 10)


@DATASETS.register("llcm")
def read_llcm(root: Path) -> Dataset:
    """LLCM, found from `root`. It is tested in both directions, over ten trials."""
    directory = locate_dataset(root, "LLCM", r"llcm.*", ENTRIES)
    test_identities = read_numbers(directory / "idx/test_id.txt")
    training_parts = []
    queries = {}
    galleries = {}
    for modality, suffix in SUFFIX_BY_MODALITY.items():
        paths, labels = read_index(directory / "idx" / f"train_{suffix}.txt", directory)
        cameras = [int(camera) for (camera,) in parse_names(paths, r"\d+_c(\d+)_", "0001_c01_s185535_f7010_nir.jpg")]
        training_parts.append(Samples.of(paths, [f"train {label}" for label in labels], cameras, modality))
        directories = list_identity_directories(directory / f"test_{suffix}", test_identities, CAMERAS)
        queries[modality] = build_samples(directories, modality)
        galleries[modality] = sample_community_galleries(directories, modality)

    swapped_title = "visible to infrared, roles swapped as released"
    splits = [
        EvaluationSplit("infrared to visible, community draws", queries[INFRARED], galleries[VISIBLE], "llcm"),
        EvaluationSplit("visible to infrared, community draws", queries[VISIBLE], galleries[INFRARED], "llcm"),
        EvaluationSplit(swapped_title, queries[VISIBLE], galleries[INFRARED], "llcm", swapped=True),
    ]
    return Dataset("LLCM", directory, Samples.join(training_parts), splits, TERMS, {"train": 30921, "query": 7166})
