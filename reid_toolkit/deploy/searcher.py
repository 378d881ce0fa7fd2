"""Ranks a fixed set of gallery entries for queries of one or more images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.deploy.entries import Entries
from reid_toolkit.deploy.feature_index import ApproximateIndex, ExactIndex
from reid_toolkit.deploy.threshold import TestedThreshold

SHORTLIST_SIZE = 200  # candidates per query. Re-ranking reorders them, and the approximate index needs the margin


@dataclass(frozen=True)
class Match:
    """One search result: a gallery entry and its cosine `similarity` to the query. Unknown strings are empty."""

    path: str
    name: str
    similarity: float
    camera: str = ""
    tracklet: str = ""


@dataclass(frozen=True)
class Query:
    """An image or a tracklet, which is searched for by the mean of its L2-normalized `features` [frames, D].

    Entries of `excluded_camera`, and entries whose path is in `excluded_paths`, are not returned.
    """

    features: Tensor
    excluded_camera: str = ""
    excluded_paths: frozenset[str] = frozenset()


class Searcher:
    """Searches `entries`, whose features are in `image_index`. The candidates are images or pooled tracklets."""

    def __init__(self, entries: Entries, image_index: ExactIndex | ApproximateIndex, pool_tracklets: bool) -> None:
        self.image_index = image_index
        self.candidate_index = image_index
        self.candidates = entries
        self.image_counts = np.ones(len(entries), np.int64)
        self.groups = entries.group_tracklets() if pool_tracklets and len(entries) else None
        if self.groups:
            self.candidates = entries[[group[0] for group in self.groups]]
            self.image_counts = np.array(list(map(len, self.groups)))
            image_indices = torch.tensor(list(chain.from_iterable(self.groups)))
            offsets = torch.from_numpy(self.image_counts.cumsum() - self.image_counts)
            self.candidate_index = ExactIndex(
                F.normalize(F.embedding_bag(image_indices, image_index.get_features(), offsets))
            )

    def search(
        self, queries: Sequence[Query], top: int, among: str | None, rerank: bool, threshold: float | TestedThreshold
    ) -> list[list[Match]]:
        """Returns the matches of each of `queries`, best first. `Gallery.search_features` describes the options."""
        query_indices_by_camera = defaultdict(list)
        for query_index, query in enumerate(queries):
            query_indices_by_camera[query.excluded_camera].append(query_index)
        results: list[list[Match]] = [[] for _ in queries]
        for camera, query_indices in query_indices_by_camera.items():
            is_allowed = self.candidates.modality == among if among else np.ones(len(self.candidates), bool)
            if camera:
                is_allowed &= self.candidates.camera != camera
            if is_allowed.any():
                camera_queries = [queries[query_index] for query_index in query_indices]
                camera_results = self._search_allowed(camera_queries, is_allowed, top, rerank, threshold)
                for query_index, matches in zip(query_indices, camera_results):
                    results[query_index] = matches
        return results

    def _search_allowed(
        self, queries: list[Query], is_allowed: np.ndarray, top: int, rerank: bool, threshold: float | TestedThreshold
    ) -> list[list[Match]]:
        mean_features = F.normalize(torch.stack([query.features.mean(0) for query in queries]))
        shortlist_size = max(top, SHORTLIST_SIZE) + max(len(query.excluded_paths) for query in queries)
        shortlists = self.candidate_index.search(mean_features, min(shortlist_size, len(is_allowed)), is_allowed)
        allowed_image_count = int(self.image_counts.sum(where=is_allowed))
        results = []
        for query, mean_feature, cosines, indices in zip(queries, mean_features, *shortlists):
            is_candidate = indices >= 0
            if query.excluded_paths:
                is_candidate &= [path not in query.excluded_paths for path in self.candidates.path[indices]]
            cosines = cosines[is_candidate]
            indices = indices[is_candidate]
            order = self._rerank(mean_feature, indices) if rerank and len(indices) else np.lexsort((indices, -cosines))
            if isinstance(threshold, TestedThreshold):
                min_cosine = threshold.compute_cosine(len(query.features) * allowed_image_count)
                is_match = self._compute_best_pair_cosines(query, indices) >= min_cosine
            else:
                is_match = cosines >= threshold
            is_match &= bool(mean_feature.any())  # `Model.embed_boxes` gives zeros for a box outside the frame
            order = order[is_match[order]][:top]
            results.append([self._make_match(index, cosine) for index, cosine in zip(indices[order], cosines[order])])
        return results

    def _compute_best_pair_cosines(self, query: Query, indices: np.ndarray) -> np.ndarray:
        """Returns the highest cosine between an image of `query` and an image of each candidate in `indices`.

        A tested threshold holds for image pairs. Mean features are less noisy, so those of different identities are
        more similar, and would exceed the false-match rate.
        """
        if not len(indices):
            return np.empty(0)
        image_indices = np.concatenate([self.groups[index] for index in indices]) if self.groups else indices
        cosines = (self.image_index.get_features(image_indices) @ query.features.T).amax(1).numpy()
        image_counts = self.image_counts[indices]
        return np.maximum.reduceat(cosines, image_counts.cumsum() - image_counts)

    def _rerank(self, query_feature: Tensor, indices: np.ndarray) -> np.ndarray:
        from reid_toolkit.neighbors.rerank import Reranking  # numba is slow to import

        [(_, scores)] = Reranking().iterate_blocks(query_feature[None], self.candidate_index.get_features(indices))
        return np.argsort(-scores[0].numpy(), kind="stable")

    def _make_match(self, index: int, cosine: float) -> Match:
        entries = self.candidates
        return Match(
            entries.path[index], entries.name[index], float(cosine), entries.camera[index], entries.tracklet[index]
        )
