import csv
from pathlib import Path

from reid_toolkit.registry import DATASETS

CUSTOM_DATA_OVERRIDES = "DATA.NAME", "custom", "DATA.LABELED_RATIO", "1", "DATA.ROOT"


def write_rows(file, rows):
    """Writes `rows` as a CSV file with the union of their columns."""
    with Path(file).open("w", newline="", encoding="utf-8") as opened:
        writer = csv.DictWriter(opened, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return file


def make_manifest_rows(labeled_count=12, name="person {}", frames=1, seed=0, **columns):
    """Returns CSV rows for 16 synthetic identities of 8 tracklets each. The first `labeled_count` are labeled.

    Each of `columns` is a function of the samples and an index.
    """
    train = DATASETS["synthetic"](Path(), people=16, test_people=1, sightings=2, frames=frames, seed=seed).train
    return [
        {"path": path, "identity": name.format(int(identity)) if int(identity) <= labeled_count else ""}
        | {column: get_cell(train, index) for column, get_cell in columns.items()}
        for index, (path, identity) in enumerate(zip(train.image, train.identity))
    ]


def format_camera(train, index):
    return f"cam {train.camera[index]}"


def read_custom(source, **options):
    return DATASETS["custom"](Path(source).absolute(), **options)


def get_true_identity(path):
    """Returns the default name in `make_manifest_rows` of the identity that a synthetic image shows."""
    return f"person {int(Path(path).name[:4])}"
