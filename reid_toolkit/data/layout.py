"""Locates a dataset's directory, and lists its images and index files."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from reid_toolkit.errors import UserError, format_list, require
from reid_toolkit.storage.files import read_text

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
NETPBM_SUFFIXES = (".ppm", ".pgm", ".pbm", ".pnm")
IMAGE_SUFFIXES = (*JPEG_SUFFIXES, *NETPBM_SUFFIXES, ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".jp2")
HIDDEN_PREFIXES = (".", "__MACOSX")
RUN_SIGNATURES = ({"config.yaml", "metrics.jsonl"}, {"results.json", "features.h5"})  # of `train` and of `test`
MAX_LEVELS_UP = 2
MAX_LEVELS_DOWN = 3
MAX_SEARCHED_DIRECTORIES = 200  # per level


def resolve_data_root(root: str) -> Path:
    """Returns `root` as an absolute path. If it is empty, the default is $REID_DATA, else ./datasets."""
    return Path(root or os.environ.get("REID_DATA") or "datasets").expanduser().absolute()


def locate_dataset(root: Path, title: str, name_pattern: str, expected_entries: tuple[str, ...]) -> Path:
    """Returns the directory of a dataset at, above or below `root`.

    Args:
        root: DATA.ROOT.
        title: The dataset's name, for the error message.
        name_pattern: A regular expression. Datasets share layouts, so a directory below `root` is accepted only if it
            is, or is inside, a directory with such a name.
        expected_entries: Relative paths in the dataset's directory. The first one identifies it.
    """
    marker = expected_entries[0]
    pattern = re.compile(name_pattern, re.IGNORECASE)
    if (root / marker).exists():
        return root
    candidates = []
    for directory in _iterate_subdirectories(root, pattern):
        if (directory / marker).exists():
            if any(map(pattern.fullmatch, directory.relative_to(root).parts)):
                return directory
            candidates.append(str(directory))
    for directory in root.resolve().parents[:MAX_LEVELS_UP] if root.is_dir() else ():
        if (directory / marker).exists():
            return directory
    hint = f"\nThese directories have that layout under another name:{format_list(candidates, 5)}" if candidates else ""
    raise UserError(
        f"No {title} in {root}, {MAX_LEVELS_DOWN} levels below it or {MAX_LEVELS_UP} above. "
        f"Point DATA.ROOT or $REID_DATA at the directory that contains:{format_list(expected_entries)}{hint}\n"
        "datasets/README.md says where to get it."
    )


def _iterate_subdirectories(root: Path, preferred: re.Pattern[str]) -> Iterator[Path]:
    """Yields the directories below `root` breadth first, those with a `preferred` name first in each level."""
    level = [root]
    for _ in range(MAX_LEVELS_DOWN):
        children = [
            directory / name
            for directory in level
            for _, names, _ in islice(os.walk(directory), 1)
            for name in sorted(names)
            if not name.startswith(HIDDEN_PREFIXES) and os.access(directory / name, os.X_OK)
        ]
        children.sort(key=lambda child: not preferred.fullmatch(child.name))
        level = children[:MAX_SEARCHED_DIRECTORIES]
        yield from level


def is_image(name: str) -> bool:
    """Returns whether the file `name` has an image suffix and is not hidden."""
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def list_images(directory: Path) -> list[str]:
    """Returns the sorted paths of the images in `directory`, or [] if it does not exist."""
    names = os.listdir(directory) if directory.is_dir() else []  # noqa: PTH208  (creating Paths dominates the time)
    return [f"{directory}{os.sep}{name}" for name in sorted(names) if is_image(name)]


def list_images_recursively(directory: Path) -> list[str]:
    """Returns the paths of the images in `directory` and its subdirectories, in the order of `list_files`."""
    return [path for path in list_files(directory) if path.lower().endswith(IMAGE_SUFFIXES)]


def list_files(directory: Path) -> list[str]:
    """Returns the paths of the files in `directory` and its subdirectories, depth first and sorted, except hidden ones.

    Symbolic links are followed, but no directory is listed twice, and no ancestor of `directory` is listed.
    Run directories below `directory` are skipped, since their figures are not data.
    """
    real_directory = directory.resolve()
    visited = {real_directory, *real_directory.parents}
    paths: list[str] = []
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        if parent != str(directory) and any(signature.issubset(names) for signature in RUN_SIGNATURES):
            subdirectories.clear()
            continue
        unvisited = []
        children = [Path(parent, name) for name in sorted(subdirectories) if not name.startswith(HIDDEN_PREFIXES)]
        for child in sorted(children, key=Path.is_symlink):  # a directory takes precedence over a link beside it
            real_child = child.resolve()
            if real_child not in visited:
                visited.add(real_child)
                unvisited.append(child.name)
        subdirectories[:] = sorted(unvisited)
        paths += [f"{parent}{os.sep}{name}" for name in sorted(names) if not name.startswith(".")]
    return paths


def parse_names(paths: Iterable[str], pattern: str, example: str) -> list[tuple[str, ...]]:
    """Returns the groups of `pattern` in the file name of each of `paths`. An error shows the valid name `example`."""
    expression = re.compile(pattern, re.IGNORECASE)
    groups = []
    for path in paths:
        match = expression.match(path.rpartition(os.sep)[2])
        if not match:
            raise UserError(f"{path} is not named in this dataset's form, such as {example}. Rename or remove it.")
        groups.append(match.groups())
    return groups


def read_index(index: Path, directory: Path) -> tuple[list[str], list[str]]:
    """Returns the paths and labels in the `path label` lines of `index`, omitting images missing from `directory`."""
    paths = []
    labels = []
    for line_number, line in enumerate(read_text(index).splitlines(), 1):
        if not line.strip():
            continue
        match = re.fullmatch(r"\s*(.*\S)\s+(-?\d+)\s*", line)
        if not match:
            raise UserError(f"{index}, line {line_number}: expected a path, a space and an integer, got '{line[:80]}'.")
        path = os.path.normpath(f"{directory}/" + match[1].replace("\\", "/"))
        if os.path.isfile(path):  # noqa: PTH113
            paths.append(path)
            labels.append(str(int(match[2])))
    require(paths, f"None of the images that {index} lists is under {directory}.")
    return paths, labels


def read_numbers(file: Path) -> list[int]:
    """Returns the comma-separated identity numbers in `file`, sorted."""
    tokens = read_text(file).replace(",", " ").split()
    require(tokens and all(map(str.isdecimal, tokens)), f"{file} must contain identity numbers, separated by commas.")
    return sorted(map(int, tokens))
