"""Pairwise must-link and cannot-link constraints, their CSV format, and the search for contradictions."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import UserError, format_list, make_unknown_name_error, require
from reid_toolkit.storage.table import read_table, write_table

COLUMNS = ("path_a", "path_b", "relation")
SAME = "same"
DIFFERENT = "different"


def _make_pairs(pairs: Any = ()) -> np.ndarray:
    return np.asarray(pairs, np.int64).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Pairs of image indices that are known to show one identity, or two. An empty instance is false.

    Attributes:
        must_link: int64 [M, 2]. Both images of a pair show the same identity. The relation is transitive.
        cannot_link: int64 [C, 2]. The images of a pair show different identities.
    """

    must_link: np.ndarray = field(default_factory=_make_pairs)
    cannot_link: np.ndarray = field(default_factory=_make_pairs)

    @classmethod
    def from_pairs(cls, must_link: Any = (), cannot_link: Any = ()) -> Self:
        """Builds constraints from `must_link` and `cannot_link`, two sequences of index pairs."""
        return cls(_make_pairs(must_link), _make_pairs(cannot_link))

    def __len__(self) -> int:
        return len(self.must_link) + len(self.cannot_link)

    def __add__(self, other: "Constraints") -> Self:
        must_link = np.vstack([self.must_link, other.must_link])
        return type(self)(must_link, np.vstack([self.cannot_link, other.cannot_link]))

    def find_components(self, image_count: int) -> np.ndarray:
        """Returns the must-link component [image_count] of each image. Components are numbered by their first image."""
        graph = _build_graph(self.must_link, image_count)
        return csgraph.connected_components(graph, directed=False)[1].astype(np.int64)

    def select(self, indices: np.ndarray, image_count: int) -> Self:
        """Returns the constraints among the images `indices` (of `image_count`), renumbered by position in `indices`.

        What follows through an omitted image is kept: same(a, x) and different(x, b) give different(a, b).
        """
        components = self.find_components(image_count)
        positions = np.arange(len(indices))
        representatives = np.full(image_count, -1)
        representatives[components[indices][::-1]] = positions[::-1]
        new_indices = representatives[components]
        must_link = np.column_stack([new_indices[indices], positions])
        new_indices[indices] = positions
        cannot_link = new_indices[self.cannot_link]
        return type(self)(must_link[must_link[:, 0] != must_link[:, 1]], cannot_link[(cannot_link >= 0).all(1)])

    def map_to_groups(self, groups: np.ndarray) -> Self:
        """Returns the constraints between groups, such as tracklets, given each image's group index `groups` [N]."""
        must_link = groups[self.must_link]
        return type(self)(must_link[must_link[:, 0] != must_link[:, 1]], groups[self.cannot_link])

    def count_violations(self, labels: np.ndarray) -> int:
        """Counts the pairs that `labels` [N] violate. An unassigned image (-1) shares its label with no other.

        A must-link pair of two unassigned images is no violation.
        """
        split = labels[self.must_link[:, 0]] != labels[self.must_link[:, 1]]
        first_labels, second_labels = labels[self.cannot_link].T
        return int(split.sum() + ((first_labels == second_labels) & (first_labels >= 0)).sum())


def find_contradiction(constraints: Constraints, samples: Samples) -> list[int]:
    """Returns a shortest chain of image indices that contradicts `constraints`, or [] if they are consistent.

    Consecutive images of the chain are the same identity: by a must-link pair, a shared tracklet or a shared label of
    `samples`. Its two ends are different identities: by a cannot-link pair, or by their labels.
    """
    labeled = np.flatnonzero(samples.labeled)
    _, first_labeled, classes = np.unique(samples.identity[labeled], return_index=True, return_inverse=True)
    class_representatives = labeled[first_labeled]
    first_images, tracklets = samples.index_tracklets()
    label_pairs = np.column_stack([labeled, class_representatives[classes]])
    tracklet_pairs = np.column_stack([np.arange(len(samples)), first_images[tracklets]])
    graph = _build_graph(np.vstack([constraints.must_link, label_pairs, tracklet_pairs]), len(samples))
    components = csgraph.connected_components(graph, directed=False)[1]

    by_component = class_representatives[np.argsort(components[class_representatives], kind="stable")]
    different_pairs = np.vstack([constraints.cannot_link, np.column_stack([by_component[:-1], by_component[1:]])])
    violated = different_pairs[components[different_pairs[:, 0]] == components[different_pairs[:, 1]]]
    if not len(violated):
        return []
    start, end = violated[0].tolist()
    predecessors = csgraph.breadth_first_order(graph, end, directed=False)[1]
    chain = [start]
    while chain[-1] != end:
        chain.append(int(predecessors[chain[-1]]))
    return chain


def check_constraints(
    constraints: Constraints, samples: Samples, source: str, line_numbers: dict[tuple, int] | None = None
) -> None:
    """Raises `UserError`, with the chain of pairs, if `constraints` contradict one another or `samples`.

    Args:
        constraints: Index pairs into `samples`.
        samples: The images, with their paths, known identities and tracklets.
        source: The file that the message names.
        line_numbers: The line in `source` of each `(relation, frozenset of two indices)`, where known.
    """
    chain = find_contradiction(constraints, samples)
    if not chain:
        return

    def describe_pair(relation: str, first: int, second: int) -> str:
        line_number = (line_numbers or {}).get((relation, frozenset((first, second))))
        identities = samples.identity[[first, second]].tolist()
        if line_number:
            reason = f"line {line_number}"
        elif all(identities) and (identities[0] == identities[1]) == (relation == SAME):
            reason = f"labeled '{identities[0]}' and '{identities[1]}'"
        elif relation == SAME and samples.tracklet[first] and samples.tracklet[first] == samples.tracklet[second]:
            reason = "one tracklet"
        else:
            reason = "a constraint"
        return f"{relation}: {samples.image[first]} and {samples.image[second]} ({reason})"

    pairs = [describe_pair(DIFFERENT, chain[0], chain[-1]), *(describe_pair(SAME, *pair) for pair in pairwise(chain))]
    raise UserError(f"{source} contains a contradiction. Correct or delete one of these pairs:{format_list(pairs)}")


def read_constraints(file: Path, samples: Samples) -> Constraints:
    """Reads a CSV file with the columns `path_a`, `path_b` and `relation` (`same` or `different`).

    Paths are absolute or relative to `file`. An image that exists but is not in `samples` only passes on what follows
    through it.

    Args:
        file: The CSV file.
        samples: The images, with their paths, and the identities and tracklets that the pairs must agree with.

    Returns:
        The constraints, as indices into `samples`.

    Raises:
        UserError: A row is invalid, an image does not exist, or the pairs contain a contradiction.
    """
    table = read_table(file, key=COLUMNS[0], allow_empty=True, aliases=dict(zip(COLUMNS, COLUMNS)))  # also "Path A"
    index_by_path = {os.path.abspath(path): index for index, path in enumerate(samples.image)}  # noqa: PTH100
    resolver = _PathResolver(index_by_path, len(samples))
    pairs: dict[str, list[list[int]]] = {SAME: [], DIFFERENT: []}
    line_numbers: dict[tuple, int] = {}
    for row, line_number in zip(table.rows, table.lines):
        location = f"{file}, line {line_number}"
        for column in COLUMNS:
            require(column in row, f"{file} has no column '{column}'. Its columns must be {', '.join(COLUMNS)}.")
            require(row[column], f"{location}: the column '{column}' is empty.")
        relation = row["relation"].lower()
        if relation not in pairs:
            raise UserError(f"{location}: {make_unknown_name_error('relation', row['relation'], pairs)}")
        paths = [file.absolute().parent / row[column].replace("\\", "/") for column in COLUMNS[:2]]
        pair = [resolver.find_index(path, location) for path in paths]
        pairs[relation].append(pair)
        line_numbers.setdefault((relation, frozenset(pair)), line_number)

    constraints = Constraints.from_pairs(pairs[SAME], pairs[DIFFERENT])
    if not resolver.outside_paths:
        check_constraints(constraints, samples, str(file), line_numbers)
        return constraints
    all_samples = Samples.join([samples, Samples.of(resolver.outside_paths)])
    check_constraints(constraints, all_samples, str(file), line_numbers)
    selected = constraints.select(np.arange(len(samples)), len(all_samples))
    require(selected, f"No pair in {file} has both of its images in the dataset. Check that the file belongs to it.")
    return selected


def write_constraints(file: Path, constraints: Constraints, paths: Sequence[Any] | np.ndarray) -> None:
    """Atomically writes `constraints` to the CSV `file`, naming image i by `paths[i]` made absolute."""
    rows = [
        dict(zip(COLUMNS, (str(Path(paths[first]).absolute()), str(Path(paths[second]).absolute()), relation)))
        for relation, pairs in ((SAME, constraints.must_link), (DIFFERENT, constraints.cannot_link))
        for first, second in pairs.tolist()
    ]
    write_table(file, rows or [dict.fromkeys(COLUMNS, "")])


class _PathResolver:
    """Maps paths to sample indices. Existing files outside the samples get the indices that follow."""

    def __init__(self, index_by_path: dict[str, int], image_count: int) -> None:
        self.outside_paths: list[str] = []
        self._index_by_path = index_by_path
        self._index_by_real_path: dict[str, int] = {}
        self._image_count = image_count

    def find_index(self, path: Path, location: str) -> int:
        spelling = os.path.normpath(path)
        for candidate in (spelling, unicodedata.normalize("NFC", spelling), unicodedata.normalize("NFD", spelling)):
            if candidate in self._index_by_path:  # macOS decomposes accents
                return self._index_by_path[candidate]
        require(
            os.path.isfile(path),  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            f"{location}: there is no image {path}. Paths are absolute, or relative to the CSV file.",
        )
        if not self._index_by_real_path:  # resolving symbolic links costs system calls, so it waits for a miss
            self._index_by_real_path = {os.path.realpath(known): index for known, index in self._index_by_path.items()}
        real_path = os.path.realpath(path)
        if real_path not in self._index_by_real_path:
            self._index_by_real_path[real_path] = self._image_count + len(self.outside_paths)
            self.outside_paths.append(real_path)
        return self._index_by_real_path[real_path]


def _build_graph(pairs: np.ndarray, node_count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(pairs)), (pairs[:, 0], pairs[:, 1])), shape=(node_count, node_count))
