"""k-nearest-neighbor search within one set of features: exact, or from a faiss index for large sets on the CPU."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.neighbors.kernels import update_top_k
from reid_toolkit.neighbors.similarity import compute_inner_products, iterate_similarity_blocks, iterate_slices

APPROXIMATE_ABOVE = 200_000  # images, on the CPU; a GPU always searches exactly
TILE_SIZE = 1024
INDEX_QUERY_BATCH_SIZE = 16_384
SELF_SIMILARITY = 2.0  # above every cosine, so that an image precedes its duplicates


@dataclass(frozen=True)
class Neighbors:
    """The result of a neighbor search on N images.

    Attributes:
        indices: Neighbor indices, nearest first and padded with -1. The shape is [N, 1, k] or, with groups, [N, 2, k]:
            the image's own group, then all other groups. The first list starts with the image itself.
        min_similarity: Each image's similarity [N] to its farthest image. Valid only if it was requested.
    """

    indices: np.ndarray
    min_similarity: np.ndarray


def find_nearest_neighbors(
    features: Tensor, k: int, groups: np.ndarray | None = None, with_min_similarity: bool = False
) -> Neighbors:
    """Finds each image's nearest images by cosine similarity.

    Args:
        features: L2-normalized features [N, D], on any device.
        k: The length of each list. It is clipped to N.
        groups: A group [N] for each image. If given, neighbors inside and outside the group are listed separately.
        with_min_similarity: Whether to compute `Neighbors.min_similarity`.
    """
    shape = (len(features), 1 if groups is None else 2, min(k, len(features)))
    groups = np.zeros(len(features), np.int64) if groups is None else groups.astype(np.int64)
    if not features.is_cpu:
        return search_by_top_k(features, shape, groups, with_min_similarity)
    if len(features) > APPROXIMATE_ABOVE:
        return search_by_index(features, shape, groups, with_min_similarity)
    return search_by_tiles(features, shape, groups, with_min_similarity)


def search_by_tiles(
    features: Tensor, shape: tuple[int, int, int], groups: np.ndarray, with_min_similarity: bool
) -> Neighbors:
    """The exact CPU backend of `find_nearest_neighbors`, for lists of `shape`. It computes only the upper triangle."""
    top_scores = np.full(shape, -np.inf, np.float32)
    top_indices = np.full(shape, -1, np.int32)
    min_similarity = torch.ones(len(features))
    spans = list(iterate_slices(len(features), TILE_SIZE))
    for position, rows in enumerate(spans):
        for columns in spans[position:]:
            tile = compute_inner_products(features[rows], features[columns])
            if with_min_similarity:
                min_similarity[rows].clamp_(max=tile.amin(1))
                min_similarity[columns].clamp_(max=tile.amin(0))
            if rows == columns:
                tile.fill_diagonal_(SELF_SIMILARITY)
            update_top_k(tile.numpy(), rows.start, columns.start, groups, top_scores, top_indices)
    return Neighbors(top_indices, min_similarity.numpy())


def search_by_top_k(
    features: Tensor, shape: tuple[int, int, int], groups: np.ndarray, with_min_similarity: bool
) -> Neighbors:
    """The exact GPU backend of `find_nearest_neighbors`, for lists of `shape`. It calls `topk` on blocks of rows."""
    top_indices = torch.empty(shape, dtype=torch.int32, device=features.device)
    min_similarity = features.new_ones(len(features))
    device_groups = torch.from_numpy(groups).to(features.device)
    for rows, similarity in iterate_similarity_blocks(features, features):
        min_similarity[rows] = similarity.amin(1)
        similarity.diagonal(rows.start).fill_(SELF_SIMILARITY)
        for list_index in range(shape[1]):
            compare_groups = torch.eq if list_index else torch.ne
            excluded_mask = compare_groups(device_groups[rows, None], device_groups)
            values, indices = similarity.masked_fill(excluded_mask, -torch.inf).topk(shape[2])
            top_indices[rows, list_index] = indices.masked_fill(values.isinf(), -1).int()
    return Neighbors(top_indices.cpu().numpy(), min_similarity.cpu().numpy())


def search_by_index(
    features: Tensor, shape: tuple[int, int, int], groups: np.ndarray, with_min_similarity: bool
) -> Neighbors:
    """The approximate CPU backend of `find_nearest_neighbors`, for lists of `shape`. It builds a faiss index."""
    from reid_toolkit.neighbors.index import build_index, search_index  # faiss is slow to import

    image_count, list_count, k = shape
    vectors = features.numpy()
    index = build_index(vectors)
    top_indices = np.empty(shape, np.int32)
    min_similarity = np.ones(image_count, np.float32)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        masks = [groups == group, groups != group] if list_count == 2 else [None]
        for span in iterate_slices(len(members), INDEX_QUERY_BATCH_SIZE):
            queries = members[span]
            for list_index, mask in enumerate(masks):
                top_indices[queries, list_index] = search_index(index, vectors[queries], k, mask)[1]
            if with_min_similarity:
                min_similarity[queries] = -search_index(index, -vectors[queries], 1)[0][:, 0]

    # An approximate search may miss the query itself, or rank it behind a duplicate.
    self_indices = np.arange(image_count, dtype=np.int32)[:, None]
    self_last_order = np.argsort(top_indices[:, 0] == self_indices, axis=1, kind="stable")
    self_last = np.take_along_axis(top_indices[:, 0], self_last_order, axis=1)
    top_indices[:, 0] = np.hstack([self_indices, self_last[:, :-1]])
    return Neighbors(top_indices, min_similarity)
