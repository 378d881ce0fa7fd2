"""RegDB. Each of its ten trials splits the same identities differently, and so needs its own model."""

from pathlib import Path

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.layout import locate_dataset, read_index
from reid_toolkit.data.samples import INFRARED, VISIBLE, Samples
from reid_toolkit.errors import require
from reid_toolkit.registry import DATASETS

TERMS = "RegDB (Nguyen et al., Sensors 2017): research only, under a signed agreement."
ENTRIES = ("idx/train_visible_1.txt", "Visible/", "Thermal/")


@DATASETS.register("regdb")
def read_regdb(root: Path, trial: int = 1) -> Dataset:
    """RegDB, found from `root`. It is tested in both directions.

    Args:
        trial: The train/test split, from 1 to 10.
    """
    require(1 <= trial <= 10, f"DATA.regdb.trial must be from 1 to 10, got {trial}.")
    directory = locate_dataset(root, "RegDB", r"regdb.*", ENTRIES)

    def read_part(split: str, name: str, modality: int) -> Samples:
        paths, labels = read_index(directory / "idx" / f"{split}_{name}_{trial}.txt", directory)
        return Samples.of(paths, [f"{split} {label}" for label in labels], modality + 1, modality)

    train = Samples.join([read_part("train", "visible", VISIBLE), read_part("train", "thermal", INFRARED)])
    visible = read_part("test", "visible", VISIBLE)
    thermal = read_part("test", "thermal", INFRARED)
    splits = [
        EvaluationSplit("visible to thermal", visible, [thermal], "regdb"),
        EvaluationSplit("thermal to visible", thermal, [visible], "regdb"),
    ]
    expected = {"train": 4120, "query": 2060, "gallery": 2060}
    return Dataset(f"RegDB trial {trial}", directory, train, splits, TERMS, expected, people_from="RegDB")
