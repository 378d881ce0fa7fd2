"""Compares queries with one gallery under a protocol. Scores, ROC curves and ranking plots all start here."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.errors import require
from reid_toolkit.evaluation.protocols import get_protocol
from reid_toolkit.hardware import choose_device
from reid_toolkit.neighbors.rerank import Reranking
from reid_toolkit.neighbors.similarity import iterate_similarity_blocks, l2_normalize


class QueryGalleryMatcher:
    """Computes query-gallery cosine similarities block by block, with a protocol's exclusions applied.

    Args:
        query: Features [Q, D].
        gallery: Features [G, D].
        query_ids: Identities [Q].
        gallery_ids: Identities [G].
        query_cameras: Cameras [Q]. With no cameras or only one, a query excludes only gallery features equal to it.
        gallery_cameras: Cameras [G].
        protocol: A key of `PROTOCOLS`.
        device: Where the similarities are computed.
    """

    def __init__(
        self,
        query: Any,
        gallery: Any,
        query_ids: Any,
        gallery_ids: Any,
        query_cameras: Any = None,
        gallery_cameras: Any = None,
        protocol: str = "market",
        device: str = "auto",
    ) -> None:
        self.protocol = protocol
        self.protocol_rules = get_protocol(protocol)
        self.queries = l2_normalize(query, "query features", choose_device(device))
        self.gallery = l2_normalize(gallery, "gallery features", self.queries.device)
        query_count, query_dim = self.queries.shape
        gallery_count, gallery_dim = self.gallery.shape
        require(
            query_dim == gallery_dim,
            f"Queries have {query_dim} values and the gallery {gallery_dim}. Use one model for both.",
        )
        identity_names, identities = _encode_values("ids", query_ids, gallery_ids, query_count, gallery_count)
        if query_cameras is None and gallery_cameras is None:
            require(
                not self.protocol_rules.excluded_camera_pair,
                f"The {protocol} protocol needs query_cameras and gallery_cameras.",
            )
            query_cameras = np.zeros(query_count)
            gallery_cameras = np.zeros(gallery_count)
        camera_names, cameras = _encode_values("cameras", query_cameras, gallery_cameras, query_count, gallery_count)
        self.camera_free = self.protocol_rules.excludes_same_camera and len(camera_names) == 1
        if self.camera_free:
            cameras = _index_identical_features(self.queries, self.gallery)
        excluded_names = [str(camera) for camera in self.protocol_rules.excluded_camera_pair or ()]
        has_excluded_pair = set(excluded_names) <= set(camera_names)
        self._excluded_camera_pair = list(map(camera_names.index, excluded_names)) if has_excluded_pair else []

        is_junk = np.array([name == self.protocol_rules.junk_identity for name in identity_names])[
            identities[query_count:]
        ]
        self._gallery_indices = np.flatnonzero(~is_junk)
        require(len(self._gallery_indices), "The gallery holds only junk images (identity -1).")
        if is_junk.any():
            self.gallery = self.gallery[self._gallery_indices]
        self.gallery_ids = identities[query_count:][self._gallery_indices]
        self._query_cameras = cameras[:query_count]
        self._gallery_cameras = cameras[query_count:][self._gallery_indices]
        self._identity_order = np.argsort(self.gallery_ids, kind="stable")
        sorted_identities = self.gallery_ids[self._identity_order]
        self._match_starts = np.searchsorted(sorted_identities, identities[:query_count], "left")
        self._match_stops = np.searchsorted(sorted_identities, identities[:query_count], "right")

    def iterate_blocks(self, reranking: Reranking | None = None) -> Iterator[tuple[Tensor, np.ndarray]]:
        """Yields, for B queries at a time, their similarities [B, G], after `reranking` if given, and true matches.

        Excluded pairs have similarity -inf. The matches are gallery indices [B, M], padded with -1.
        """
        iterate_blocks = reranking.iterate_blocks if reranking else iterate_similarity_blocks
        for query_slice, similarities in iterate_blocks(self.queries, self.gallery):
            starts = self._match_starts[query_slice, None]
            stops = self._match_stops[query_slice, None]
            positions = starts + np.arange((stops - starts).max(initial=1))
            matches = np.where(positions < stops, self._identity_order.take(positions, mode="clip"), -1)
            cameras = self._query_cameras[query_slice, None]
            if self.protocol_rules.excludes_same_camera:
                is_same_camera = (matches >= 0) & (self._gallery_cameras[matches] == cameras)
                similarities[is_same_camera.nonzero()[0], matches[is_same_camera]] = -torch.inf
                matches[is_same_camera] = -1
            if self._excluded_camera_pair:
                query_camera, gallery_camera = self._excluded_camera_pair
                excluded_mask = (cameras == query_camera) & (self._gallery_cameras == gallery_camera)
                similarities.masked_fill_(torch.from_numpy(excluded_mask).to(similarities.device), -torch.inf)
                matches[np.take_along_axis(excluded_mask, matches, axis=1)] = -1
            yield similarities, matches

    def find_top_matches(self, count: int) -> np.ndarray:
        """Returns the indices [Q, count], in the input gallery, of each query's best matches, padded with -1."""
        rankings = []
        for similarities, _ in self.iterate_blocks():
            values, indices = similarities.sort(dim=1, descending=True, stable=True)
            top_indices = self._gallery_indices[indices[:, :count].cpu().numpy()]
            rankings.append(np.where(values[:, :count].isinf().cpu(), -1, top_indices))
        return np.concatenate(rankings)


def _encode_values(
    name: str, query_values: Any, gallery_values: Any, query_count: int, gallery_count: int
) -> tuple[list[str], np.ndarray]:
    """Returns the distinct values as text, and the index among them of each query and then each gallery image."""
    columns = []
    for split, values, count in (("query", query_values, query_count), ("gallery", gallery_values, gallery_count)):
        column = np.asarray(values.cpu() if isinstance(values, Tensor) else values).reshape(-1)
        require(
            values is not None and len(column) == count, f"{split}_{name} needs a value for each of {count} images."
        )
        if column.dtype.kind == "f" and np.array_equal(column, column.round()):
            column = column.astype(np.int64)
        elif column.dtype == object:
            column = column.astype(str)
        columns.append(column)
    distinct_values, codes = np.unique(np.concatenate(columns), return_inverse=True)
    return distinct_values.astype(str).tolist(), codes


def _index_identical_features(*parts: Tensor) -> np.ndarray:
    """Returns an index for each feature vector in `parts`, which identical vectors share."""
    index_by_hash: dict[int, int] = {}
    hashes = (hash(feature.tobytes()) for part in parts for feature in part.cpu().numpy())
    return np.array([index_by_hash.setdefault(value, len(index_by_hash)) for value in hashes])
