"""k-reciprocal Jaccard distance (Zhong et al., 2017), in sparse matrices throughout."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from reid_toolkit.neighbors.kernels import compute_overlaps, compute_pair_products
from reid_toolkit.neighbors.similarity import iterate_slices

BLOCK_ROWS = 256
MIN_DEGREE_LIMIT = 512
DEGREE_LIMIT_PER_SET_MEMBER = 16


def build_adjacency(neighbor_indices: np.ndarray) -> sparse.csr_array:
    """Converts `neighbor_indices` [N, k], padded with -1, to a matrix [N, N] of ones."""
    is_present = neighbor_indices >= 0
    row_starts = np.append(0, is_present.sum(1).cumsum()).astype(np.int32)
    values = np.ones(row_starts[-1], np.float32)
    return sparse.csr_array((values, neighbor_indices[is_present], row_starts), shape=(len(neighbor_indices),) * 2)


def find_reciprocal_neighbors(neighbor_indices: np.ndarray) -> sparse.csr_array:
    """Returns a matrix [N, N] of the pairs in which each image is among the `neighbor_indices` [N, k] of the other."""
    adjacency = build_adjacency(neighbor_indices)
    return adjacency.multiply(adjacency.T).tocsr()


def expand_reciprocal_sets(neighbor_indices: np.ndarray, half_k: int) -> sparse.csr_array:
    """Returns the expanded k-reciprocal sets [N, N] of `neighbor_indices` [N, k].

    A set absorbs the `half_k`-reciprocal set of one of its members if it already contains over two thirds of it.
    """
    full_sets = find_reciprocal_neighbors(neighbor_indices)
    half_sets = find_reciprocal_neighbors(neighbor_indices[:, :half_k])
    absorbed = (full_sets @ half_sets).multiply(full_sets).tocsr()
    absorbed.data = (3 * absorbed.data > 2 * np.diff(half_sets.indptr)[absorbed.indices]).astype(np.float32)
    absorbed.eliminate_zeros()
    return full_sets + absorbed @ half_sets


class Jaccard:
    """Encodes each image as weights over its reciprocal set, and compares the encodings by weighted Jaccard index.

    Args:
        features: L2-normalized features [N, D].
        reciprocal_sets: A matrix [N, N] whose row i has an entry for each member of image i's set. A member weighs
            exp(-squared distance / scale).
        expansion_indices: The neighbors [N, k2], padded with -1, over which each encoding is averaged (local query
            expansion).
        scale: The divisor [N] of each image's squared distances. None is 1.
    """

    def __init__(
        self,
        features: Tensor,
        reciprocal_sets: sparse.csr_array,
        expansion_indices: np.ndarray,
        scale: np.ndarray | None = None,
    ) -> None:
        row_starts = reciprocal_sets.indptr
        members = reciprocal_sets.indices
        distances = 2 - 2 * compute_pair_products(features.cpu().numpy(), row_starts, members)
        if scale is not None:
            distances /= np.repeat(scale, np.diff(row_starts))
        weights = sparse.csr_array((np.exp(-distances), members, row_starts), shape=reciprocal_sets.shape)
        self._by_row = _normalize_rows(build_adjacency(expansion_indices)) @ _normalize_rows(weights)
        self._by_column = self._by_row.tocsc()
        self._degree_limit = max(MIN_DEGREE_LIMIT, DEGREE_LIMIT_PER_SET_MEMBER * int(np.diff(row_starts).max()))

    def compute_similarities(self, rows: slice) -> sparse.csr_array:
        """Returns the nonzero Jaccard similarities [n, N] of the images `rows` to every image."""
        return self._stack_blocks(rows, lambda block_rows: self._compute_block(block_rows, 0.0))

    def build_graph(self, min_similarity: float) -> sparse.csr_array:
        """Returns the symmetric matrix [N, N] of the Jaccard similarities above `min_similarity`, in linear memory.

        Duplicate images, such as the frames of a frozen camera, all have the same neighbors and so are all similar.
        An image with more edges than the degree limit therefore keeps its strongest ones, and their reverse edges.
        """
        image_count = self._by_row.shape[0]

        def compute_limited_block(block_rows: slice) -> sparse.csr_array:
            return _keep_largest_per_row(self._compute_block(block_rows, min_similarity), self._degree_limit)

        graph = self._stack_blocks(slice(0, image_count), compute_limited_block)
        if np.diff(graph.indptr).max() < self._degree_limit:
            return graph
        return graph.maximum(graph.T).maximum(sparse.eye_array(image_count, dtype=np.float32)).tocsr()

    def _compute_block(self, rows: slice, min_similarity: float) -> sparse.csr_array:
        by_row, by_column = ((matrix.indptr, matrix.indices, matrix.data) for matrix in (self._by_row, self._by_column))
        min_overlap = 2 * min_similarity / (1 + min_similarity)
        overlaps, columns, row_starts = compute_overlaps(rows.start, rows.stop, by_row, by_column, min_overlap)
        shape = (rows.stop - rows.start, self._by_row.shape[0])
        return sparse.csr_array((overlaps / (2 - overlaps), columns, row_starts), shape=shape)

    @staticmethod
    def _stack_blocks(rows: slice, compute_block: Callable[[slice], sparse.csr_array]) -> sparse.csr_array:
        offsets = iterate_slices(rows.stop - rows.start, BLOCK_ROWS)
        blocks = [slice(rows.start + offset.start, rows.start + offset.stop) for offset in offsets]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return sparse.vstack(list(pool.map(compute_block, blocks)), format="csr")


def _normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix.data /= np.repeat(matrix.sum(1), np.diff(matrix.indptr))
    return matrix


def _keep_largest_per_row(matrix: sparse.csr_array, max_count: int) -> sparse.csr_array:
    long_rows = np.flatnonzero(np.diff(matrix.indptr) > max_count)
    if not len(long_rows):
        return matrix
    for row in long_rows:
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argsort(-values, kind="stable")[max_count:]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # releases the longer buffers
