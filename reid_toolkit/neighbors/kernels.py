"""CPU loops that no tensor operation can express. numba compiles them once and caches them on disk."""

from collections.abc import Callable

import numba
import numpy as np
import torch
from numba import njit, prange

CHUNK_SIZE = 64  # values compared with a threshold in vector instructions, before any is examined individually


def _use_torch_thread_count[**Parameters, Result](kernel: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Runs the parallel `kernel` on as many threads as PyTorch has.

    When numba starts its threads, it raises OpenMP's count, which PyTorch shares, to the number of cores. Processes
    that were given one core each would then run up to a hundred times slower. The threads start at the first call and
    not on import, because a process that has started them cannot fork safely.
    """

    def run_kernel(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        thread_count = torch.get_num_threads()
        numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        torch.set_num_threads(thread_count)
        return kernel(*arguments, **options)

    return run_kernel


@njit(cache=True, inline="always")
def _insert_top_k(top_scores: np.ndarray, top_indices: np.ndarray, score: float, index: int) -> None:
    """Inserts (`score`, `index`) into a list in descending order of score. A tie goes to the lower index."""
    position = len(top_scores)
    while position > 0 and (
        score > top_scores[position - 1] or (score == top_scores[position - 1] and index < top_indices[position - 1])
    ):
        if position < len(top_scores):
            top_scores[position] = top_scores[position - 1]
            top_indices[position] = top_indices[position - 1]
        position -= 1
    if position < len(top_scores):
        top_scores[position] = score
        top_indices[position] = index


@_use_torch_thread_count
@njit(cache=True, parallel=True)
def update_top_k(
    tile: np.ndarray, top: int, left: int, groups: np.ndarray, top_scores: np.ndarray, top_indices: np.ndarray
) -> None:
    """Merges one tile of the symmetric similarity matrix into the neighbor lists of its rows and columns, in place.

    Args:
        tile: Similarities [height, width]. A tile on the diagonal updates only its rows' lists.
        top: The image index of the tile's first row.
        left: The image index of the tile's first column.
        groups: The group [N] of each image. All 0 if there is one list per image.
        top_scores: The best similarities so far [N, 1 or 2, k]. The second list is for images of other groups.
        top_indices: Their image indices, of the same shape.
    """
    height, width = tile.shape
    for row in prange(height):
        image = top + row
        threshold = top_scores[image, :, -1].min()
        for start in range(0, width, CHUNK_SIZE):
            values = tile[row, start : start + CHUNK_SIZE]
            hit_count = 0
            for column in range(len(values)):
                hit_count += values[column] >= threshold
            if hit_count:
                for column in range(len(values)):
                    if values[column] >= threshold:
                        neighbor = left + start + column
                        list_index = int(groups[image] != groups[neighbor])
                        _insert_top_k(
                            top_scores[image, list_index], top_indices[image, list_index], values[column], neighbor
                        )
                        threshold = min(top_scores[image, 0, -1], top_scores[image, -1, -1])
    for chunk in prange((width + CHUNK_SIZE - 1) // CHUNK_SIZE if top != left else 0):
        start = chunk * CHUNK_SIZE
        thresholds = np.empty(min(CHUNK_SIZE, width - start), np.float32)
        for column in range(len(thresholds)):
            thresholds[column] = top_scores[left + start + column, :, -1].min()
        for row in range(height):
            values = tile[row, start : start + CHUNK_SIZE]
            hit_count = 0
            for column in range(len(values)):
                hit_count += values[column] >= thresholds[column]
            if hit_count:
                for column in range(len(values)):
                    if values[column] >= thresholds[column]:
                        image = left + start + column
                        list_index = int(groups[image] != groups[top + row])
                        _insert_top_k(
                            top_scores[image, list_index], top_indices[image, list_index], values[column], top + row
                        )
                        thresholds[column] = min(top_scores[image, 0, -1], top_scores[image, -1, -1])


@_use_torch_thread_count
@njit(cache=True, parallel=True, fastmath=True)
def compute_pair_products(features: np.ndarray, row_starts: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Returns the inner product of `features` [N, D] at each entry of the CSR pattern (`row_starts`, `columns`)."""
    products = np.empty(len(columns), np.float32)
    for row in prange(len(row_starts) - 1):
        for entry in range(row_starts[row], row_starts[row + 1]):
            total = np.float32(0)
            for axis in range(features.shape[1]):
                total += features[row, axis] * features[columns[entry], axis]
            products[entry] = total
    return products


@njit(cache=True, nogil=True)
def compute_overlaps(
    start: int, stop: int, by_row: tuple, by_column: tuple, min_overlap: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Computes the overlap sum_k min(V[i, k], V[j, k]) of some rows i of a sparse matrix V [N, N] with every row j.

    Args:
        start: The first row i.
        stop: The row after the last.
        by_row: V as CSR arrays (indptr, indices, data).
        by_column: V as CSC arrays (indptr, indices, data).
        min_overlap: Only overlaps above this are kept.

    Returns:
        The CSR arrays (data, indices, indptr) of a matrix [stop - start, N].
    """
    row_starts, columns, row_values = by_row
    column_starts, rows, column_values = by_column
    image_count = len(row_starts) - 1
    sums = np.zeros(image_count, np.float32)
    touched = np.empty(image_count + 1, np.int32)
    output_starts = np.zeros(stop - start + 1, np.int64)
    output_indices = np.empty(0, np.int32)
    output_values = np.empty(0, np.float32)
    for row in range(start, stop):
        touched_count = 0
        for entry in range(row_starts[row], row_starts[row + 1]):
            value = row_values[entry]
            column = columns[entry]
            for column_entry in range(column_starts[column], column_starts[column + 1]):
                other_row = rows[column_entry]
                touched[touched_count] = other_row
                touched_count += sums[other_row] == 0
                sums[other_row] += min(value, column_values[column_entry])
        output_count = output_starts[row - start]
        if output_count + touched_count > len(output_indices):
            output_indices = np.concatenate((output_indices, np.empty(output_count + touched_count, np.int32)))
            output_values = np.concatenate((output_values, np.empty(output_count + touched_count, np.float32)))
        for other_row in touched[:touched_count]:
            if sums[other_row] > min_overlap:
                output_indices[output_count] = other_row
                output_values[output_count] = sums[other_row]
                output_count += 1
            sums[other_row] = 0
        output_starts[row - start + 1] = output_count
    return output_values[: output_starts[-1]].copy(), output_indices[: output_starts[-1]].copy(), output_starts


@_use_torch_thread_count
@njit(cache=True, parallel=True)
def count_ranks(scores: np.ndarray, requested_columns: np.ndarray) -> np.ndarray:
    """Finds the ranks of a few columns in each row, without sorting the row.

    Args:
        scores: float32 [Q, G].
        requested_columns: Column indices [Q, M], padded with -1.

    Returns:
        The 1-based rank [Q, M] of each requested column in its row's stable descending order, and 0 for padding.
    """
    ranks = np.zeros(requested_columns.shape, np.int64)
    for row in prange(len(scores)):
        threshold = np.float32(np.inf)
        for column in requested_columns[row]:
            if column >= 0:
                threshold = min(threshold, scores[row, column])
        # Only a score at least as high as the lowest requested one can precede any of them.
        candidate_scores = np.empty(scores.shape[1] + 1, np.float32)
        candidate_count = 0
        for start in range(0, scores.shape[1], CHUNK_SIZE):
            values = scores[row, start : start + CHUNK_SIZE]
            hit_count = 0
            for column in range(len(values)):
                hit_count += values[column] >= threshold
            if hit_count:
                for value in values:
                    candidate_scores[candidate_count] = value
                    candidate_count += value >= threshold
        for position, column in enumerate(requested_columns[row]):
            if column >= 0:
                value = scores[row, column]
                preceding_count = 0
                equal_count = 0
                for candidate in range(candidate_count):
                    preceding_count += candidate_scores[candidate] > value
                    equal_count += candidate_scores[candidate] == value
                for earlier_column in range(column if equal_count > 1 else 0):
                    preceding_count += scores[row, earlier_column] == value
                ranks[row, position] = preceding_count + 1
    return ranks
