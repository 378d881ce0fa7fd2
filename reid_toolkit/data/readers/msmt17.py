"""MSMT17, in its first release or its second, which blurs faces."""

from pathlib import Path

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.layout import locate_dataset, parse_names, read_index
from reid_toolkit.data.samples import Samples
from reid_toolkit.registry import DATASETS

TERMS = "MSMT17 (Wei et al., CVPR 2018): research only, under a signed agreement."
ENTRIES = ("list_train.txt", "train/ or mask_train_v2/", "test/ or mask_test_v2/")


@DATASETS.register("msmt17")
def read_msmt17(root: Path, with_validation: bool = False) -> Dataset:
    """MSMT17 V1 or V2, found from `root`.

    Args:
        with_validation: Also train on the images of list_val.txt.
    """
    directory = locate_dataset(root, "MSMT17", r"msmt.*", ENTRIES)
    is_second_release = (directory / "mask_train_v2").is_dir()

    def read_part(name: str, split: str) -> Samples:
        image_directory = directory / (f"mask_{split}_v2" if is_second_release else split)
        paths, labels = read_index(directory / f"list_{name}.txt", image_directory)
        cameras = parse_names(paths, r"\d+_\d+_(\d+)_", "0000_045_12_0303morning_0006_2.jpg")
        return Samples.of(paths, [f"{split} {label}" for label in labels], [int(camera) for (camera,) in cameras])

    training_lists = ("train", "val") if with_validation else ("train",)
    train = Samples.join([read_part(name, "train") for name in training_lists])
    split = EvaluationSplit("single query", read_part("query", "test"), [read_part("gallery", "test")])
    expected = {"train": 32621 if with_validation else 30248, "query": 11659, "gallery": 82161}
    return Dataset("MSMT17 V2" if is_second_release else "MSMT17 V1", directory, train, [split], TERMS, expected)
