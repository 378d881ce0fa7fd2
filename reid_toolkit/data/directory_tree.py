"""Derives splits, identities, cameras, modalities and tracklets from the paths of a user's images."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reid_toolkit.data.annotations import JUNK_IDENTITY, MODALITY_BY_NAME, SPLIT_BY_NAME, TEST, TRAIN, is_placeholder
from reid_toolkit.data.layout import IMAGE_SUFFIXES, is_image, list_files
from reid_toolkit.errors import UserError, require

CAMERA_PATTERN = re.compile(r"cam(era)?([ _-]?\d+|[ _-][a-z])", re.IGNORECASE)
TRACKLET_PATTERN = re.compile(r"track(let)?([ _-]?id)?[ _-]?\d+", re.IGNORECASE)
SPLIT_AFFIX = "(set|split|data|images?|imgs?|crops|bbox|reid)"
SPLIT_AFFIX_PATTERN = re.compile(f"^{SPLIT_AFFIX}[ _-]|[ _-]?{SPLIT_AFFIX}$")  # as in bbox_train and test_set
MARKET_NAME_PATTERN = re.compile(r"(-1|\d+)_c(\d+)(s\d+)?[_.]", re.IGNORECASE)
MARKET_DISTRACTOR = "0000"
PERSON_CLASSES = ("person", "pedestrian")
CROPS_DIRECTORY = "crops"
MOT_FRAME_DIRECTORY = "img1"
MOT_ENTRIES = ("seqinfo.ini", "gt", "det")
SYSTEM_FILES = ("thumbs.db", "desktop.ini")
MAX_DEPTH = 32
MIN_NESTED_IDENTITIES = 10

type Row = dict[str, str]


@dataclass
class _Directory:
    """A node of the tree of directories that contain images."""

    path: Path
    images: list[str] = field(default_factory=list)
    children: dict[str, "_Directory"] = field(default_factory=dict)

    def iterate_directories(self) -> Iterator["_Directory"]:
        yield self
        for child in self.children.values():
            yield from child.iterate_directories()

    def list_images(self) -> list[str]:
        return [path for directory in self.iterate_directories() for path in directory.images]


def read_directory_tree(root: Path, notes: list[str]) -> list[Row]:
    """Returns a row, with the columns of a `custom` CSV file, for each image under the absolute path `root`.

    Messages on how the layout was interpreted, and on what was skipped, are appended to `notes`.
    """
    tree = _build_tree(root, notes)
    _reject_mot_sequences(tree)
    parser = _LayoutParser(root, notes)
    parser.parse(tree, {})
    rows = parser.rows
    if any(row.get("identity") == JUNK_IDENTITY for row in rows):  # Market-1501's convention; elsewhere 0000 is a name
        for row in rows:
            if row.get("identity") == MARKET_DISTRACTOR:
                row["identity"] = ""
    if parser.sources:
        notes.append(f"Read {', '.join(parser.sources)}.")
    columns = dict.fromkeys(["path", "identity", *(column for row in rows for column in row)], "")
    return [columns | row for row in rows]


def _build_tree(root: Path, notes: list[str]) -> _Directory:
    paths_by_parent = defaultdict(list)
    skipped_suffixes: Counter[str] = Counter()
    for path in list_files(root):
        parent, _, name = path.rpartition(os.sep)
        if is_image(name):
            paths_by_parent[parent].append(path)
        elif name.lower() not in SYSTEM_FILES:
            skipped_suffixes[Path(name).suffix.lower() or "without a suffix"] += 1
    skipped = ", ".join(f"{count:,} {suffix}" for suffix, count in skipped_suffixes.most_common(5))
    message = f"Skipped files that are not in a supported image format: {skipped}." if skipped else ""
    require(paths_by_parent, f"{root} contains no images ({' '.join(IMAGE_SUFFIXES)}). {message}".strip())
    if skipped:
        notes.append(message)
    tree = _Directory(root)
    for parent, paths in paths_by_parent.items():
        names = Path(parent).relative_to(root).parts
        require(len(names) <= MAX_DEPTH, f"{parent} is more than {MAX_DEPTH} levels below {root}.")
        directory = tree
        for name in names:
            directory = directory.children.setdefault(name, _Directory(directory.path / name))
        directory.images = paths
    return tree


def _reject_mot_sequences(tree: _Directory) -> None:
    for directory in tree.iterate_directories():
        sequence = directory.path.parent
        if directory.path.name == MOT_FRAME_DIRECTORY and any((sequence / name).exists() for name in MOT_ENTRIES):
            raise UserError(
                f"{sequence} is a MOT sequence, whose images are whole frames. Crop its tracks first:\n"
                f"  reid crop {sequence / 'gt' / 'gt.txt'} --video {directory.path} --camera {sequence.name} -o crops/"
            )


class _LayoutParser:
    """Descends through levels of splits, modalities and cameras to the level that names identities or tracklets."""

    def __init__(self, root: Path, notes: list[str]) -> None:
        self.root = root
        self.notes = notes
        self.rows: list[Row] = []
        self.sources: dict[str, None] = {}  # an ordered set of descriptions

    def parse(self, directory: _Directory, annotations: Row) -> None:
        """Adds rows for the images under `directory`, which inherit `annotations`."""
        if track_directories := _find_track_directories(directory):
            self._add_tracklets(directory, track_directories, annotations)
            return
        if column := _classify_level(directory, annotations):
            self._parse_level(directory, column, annotations)
            return
        children = list(directory.children.values())
        if len(children) == 1 and not directory.images and _is_wrapper(children[0]):
            self.sources[f"the contents of {children[0].path.name}/"] = None
            self.parse(children[0], annotations)
            return
        _reject_nested_identities(directory)
        self._add_images(directory.images, annotations)
        for name, child in directory.children.items():
            self._add_identity(child, annotations | {"identity": "" if _is_unlabeled(name) else name})

    def _parse_level(self, directory: _Directory, column: str, annotations: Row) -> None:
        self.sources[f"each {column} from a directory name"] = None
        self._add_images(directory.images, annotations)
        for name, child in directory.children.items():
            if _is_unlabeled(name):
                self._add_identity(child, annotations | {"identity": ""})
            elif column == "tracklet":
                self._add_identity(child, annotations | {"identity": "", "tracklet": name})
            elif value := _parse_name(name, column):
                self.parse(child, annotations | {column: value})
            else:
                self.notes.append(f"Skipped {child.path}, which is beside split directories and is not one.")

    def _add_identity(self, directory: _Directory, annotations: Row) -> None:
        column = _classify_level(directory, annotations, ("modality", "camera", "tracklet"))
        self._add_images(directory.images, annotations)
        for name, child in directory.children.items():
            if column and (value := _parse_name(name, column)):
                self.sources[f"each {column} from a directory name"] = None
                if column == "tracklet":  # each identity may number its tracklets from 0
                    value = child.path.relative_to(self.root).as_posix()
                self._add_identity(child, annotations | {column: value})
            else:
                self._add_identity(child, annotations)

    def _add_tracklets(self, directory: _Directory, class_directories: list[_Directory], annotations: Row) -> None:
        row_count = len(self.rows)
        for class_directory in class_directories:
            self.sources[f"each tracklet from a subdirectory of {class_directory.path}"] = None
            for name, track_directory in class_directory.children.items():
                tracklet_annotations = annotations | {"identity": "", "tracklet": name}
                if len(class_directories) > 1:  # each tracker run numbers its tracks independently
                    names = class_directory.path.parent.relative_to(directory.path).parts
                    camera = "/".join(name for name in names if name != CROPS_DIRECTORY)
                    tracklet_annotations["camera"] = camera
                self.rows += [tracklet_annotations | {"path": path} for path in track_directory.list_images()]
        if skipped_count := len(directory.list_images()) - (len(self.rows) - row_count):
            self.notes.append(f"Skipped {skipped_count:,} images in {directory.path} that are not in a person's track.")

    def _add_images(self, paths: list[str], annotations: Row) -> None:
        parsed_by_path = _parse_market_names(paths)
        columns = [column for column in ("identity", "camera") if column not in annotations]
        if parsed_by_path and columns:
            self.sources[f"each {' and '.join(columns)} from a Market-1501-style file name"] = None
        self.rows += [{"path": path} | parsed_by_path.get(path, {}) | annotations for path in paths]


def _parse_market_names(paths: list[str]) -> dict[str, Row]:
    """Returns the identity and camera of each of `paths` that matches MARKET_NAME_PATTERN, or {} unless most do."""
    parsed_by_path = {
        path: {"identity": match[1], "camera": match[2].lstrip("0") or "0"}
        for path in paths
        if (match := MARKET_NAME_PATTERN.match(path.rpartition(os.sep)[2]))
    }
    return parsed_by_path if 2 * len(parsed_by_path) > len(paths) else {}


def _reject_nested_identities(directory: _Directory) -> None:
    """Raises UserError if a few subdirectories, such as door/ and hall/, repeat many names that may be identities."""
    groups = [child for name, child in directory.children.items() if not _is_unlabeled(name)]
    if len(groups) >= MIN_NESTED_IDENTITIES or any(group.images for group in groups):
        return
    name_counts = Counter(
        name for group in groups if not _classify_level(group, {}, ("camera",)) for name in group.children
    )
    shared_names = [name for name, count in name_counts.items() if count > 1]
    if len(shared_names) >= MIN_NESTED_IDENTITIES:
        raise UserError(
            f"The layout of {directory.path} is ambiguous: its {len(groups)} directories, such as "
            f"{groups[0].path.name}/, share {len(shared_names):,} subdirectory names, such as {shared_names[0]}/, so "
            "either level may be the identities. If those directories are cameras, name them cam1, cam2 and so on. "
            "Otherwise list the images in a CSV file."
        )


def _is_unlabeled(name: str) -> bool:
    return is_placeholder(name) or name.lower() in (*PERSON_CLASSES, CROPS_DIRECTORY, "images")


def _parse_name(name: str, column: str) -> str:
    """Returns the value of `column` that a directory called `name` states, or ""."""
    if column == "split":
        split = name.lower() if name.lower() in SPLIT_BY_NAME else SPLIT_AFFIX_PATTERN.sub("", name.lower())
        return split if split in SPLIT_BY_NAME else ""
    if column == "modality":
        return name if name.lower() in MODALITY_BY_NAME else ""
    pattern = CAMERA_PATTERN if column == "camera" else TRACKLET_PATTERN
    return name if pattern.fullmatch(name) else ""


def _classify_level(
    directory: _Directory, annotations: Row, columns: tuple[str, ...] = ("split", "modality", "camera", "tracklet")
) -> str:
    """Returns which of `columns` the subdirectories of `directory` name, or "". Splits may have other siblings."""
    names = [name for name in directory.children if not _is_unlabeled(name)]
    for column in columns:
        values = list(filter(None, (_parse_name(name, column) for name in names)))
        has_splits = column == "split" and (len(values) >= 2 or TRAIN in values)
        is_in_test = column == "split" and SPLIT_BY_NAME[annotations.get("split", "")] == TEST  # as in test/query/
        if (column not in annotations or is_in_test) and values and (len(values) == len(names) or has_splits):
            return column
    return ""


def _is_wrapper(directory: _Directory) -> bool:
    """Returns whether `directory`, the only entry of its parent, contains a dataset rather than one identity."""
    if is_placeholder(directory.path.name):
        return False
    if directory.images:
        return len({row["identity"] for row in _parse_market_names(directory.images).values()}) > 1
    children = list(directory.children.values())
    if len(children) == 1:
        return _is_wrapper(children[0])
    return True


def _find_track_directories(directory: _Directory) -> list[_Directory]:
    """Returns the directories, such as crops/person/, in which a tracker saved one subdirectory per track.

    Returns [] if `directory` also has splits, or identities beside an unlabeled directory.
    """
    if _classify_level(directory, {}, ("split",)) or any(map(is_placeholder, directory.children)):
        return []
    return [descendant for descendant in directory.iterate_directories() if _is_track_directory(descendant)]


def _is_track_directory(directory: _Directory) -> bool:
    name = directory.path.name.lower()
    is_person_class = name in PERSON_CLASSES or (name == "0" and directory.path.parent.name == CROPS_DIRECTORY)
    return is_person_class and bool(directory.children) and all(name.isdecimal() for name in directory.children)
