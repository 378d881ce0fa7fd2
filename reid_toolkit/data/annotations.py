"""The values that annotate a user's images, in CSV cells and in directory names alike."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from reid_toolkit.data.samples import INFRARED, UNKNOWN, VISIBLE

TRAIN = "train"
QUERY = "query"
GALLERY = "gallery"
TEST = "test"  # both query and gallery
HELD_OUT = "held_out"  # a test image that a run chose; no image of its identity trains
SPLIT_BY_NAME = {
    **dict.fromkeys(("", "train", "training", "val", "valid", "validation"), TRAIN),
    **dict.fromkeys(("bounding_box_train", "image_train"), TRAIN),
    **dict.fromkeys(("query", "queries", "probe", "image_query"), QUERY),
    **dict.fromkeys(("gallery", "bounding_box_test", "image_test"), GALLERY),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), TEST),
    "held_out": HELD_OUT,
}
MODALITY_BY_NAME = {
    **dict.fromkeys(("", "visible", "rgb", "vis"), VISIBLE),
    **dict.fromkeys(("infrared", "ir", "thermal", "nir"), INFRARED),
}
JUNK_IDENTITY = "-1"
PLACEHOLDER_SYMBOLS = ("-1", "-1.0", "-", "--", "?", "n/a", "<na>")
SPREADSHEET_ERRORS = ("#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!")
PLACEHOLDER_WORDS = ("none", "null", "unknown", "unlabeled", "unlabelled", "unidentified", "untracked")
PLACEHOLDERS = frozenset(PLACEHOLDER_SYMBOLS + SPREADSHEET_ERRORS + PLACEHOLDER_WORDS)
CASE_SENSITIVE_PLACEHOLDERS = frozenset(("NA", "NaN", "nan", "NAN"))  # Na and Nan are given names
FLOAT_INTEGER_PATTERN = re.compile(r"(-?\d+)[.,]00?")  # 1.000 could be a thousand


def is_placeholder(name: str) -> bool:
    """Returns whether `name` is a common way to write "unknown", such as -1 or NaN."""
    return name.lower() in PLACEHOLDERS or name in CASE_SENSITIVE_PLACEHOLDERS


def normalize_names(values: Sequence[str], column: str, notes: list[str]) -> list[str]:
    """Returns one spelling for each identity, camera or tracklet name in `values`.

    Unicode variants are unified (NFKC), a placeholder becomes UNKNOWN, and 7.0 becomes 7 if `values` has both.
    The last two changes, and names that differ only in case or a final period, append to `notes` on `column`.
    """
    name_by_value = {value: unicodedata.normalize("NFKC", value) for value in dict.fromkeys(values)}
    names = set(name_by_value.values())
    placeholders = []
    floats = []
    for value, name in name_by_value.items():
        if is_placeholder(name):
            name_by_value[value] = UNKNOWN
            placeholders.append(f"'{name}'")
        elif (match := FLOAT_INTEGER_PATTERN.fullmatch(name)) and match[1] in names:
            name_by_value[value] = match[1]
            floats.append(f"'{name}' as '{match[1]}'")
    if placeholders:
        notes.append(f"The {column} {' or '.join(placeholders)} is read as unknown.")
    if floats:
        notes.append(
            f"{len(floats):,} {column} names are written both as floats and as integers, and are read as integers: "
            f"{', '.join(floats[:3])}. Rename them if they differ."
        )
    spellings_by_key = defaultdict(set)
    for name in name_by_value.values():
        spellings_by_key[name.casefold().rstrip(".")].add(f"'{name}'")
    if similar := [" and ".join(sorted(spellings)) for spellings in spellings_by_key.values() if len(spellings) > 1]:
        notes.append(
            f"{len(similar):,} {column} names have several spellings, which are read as different: "
            f"{', '.join(similar[:3])}. Unify them if they are the same."
        )
    return [name_by_value[value] for value in values]
