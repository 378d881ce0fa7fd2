"""CMC, mAP and mINP. All follow from the ranks of the true matches, so the gallery need not be sorted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.errors import require
from reid_toolkit.neighbors.kernels import count_ranks


@dataclass(frozen=True)
class Scores:
    """Retrieval scores per query. A query with no true match in the gallery is excluded from every mean.

    Args:
        first_match: The 1-based rank of each query's first true match, or 0 if it has none; int64 [query_count].
        average_precision: Each query's AP, in [0, 1].
        inverse_negative_penalty: Each query's INP, in [0, 1]: the precision at its last true match.
        ap_rule: "step" (not interpolated) or "trapezoid".
        camera_free: Whether cameras were unknown, so that a query excluded only its own image.
    """

    first_match: np.ndarray
    average_precision: np.ndarray
    inverse_negative_penalty: np.ndarray
    ap_rule: str = "step"
    camera_free: bool = False

    @property
    def queries(self) -> int:
        """The number of queries."""
        return len(self.first_match)

    @property
    def scored(self) -> int:
        """The number of queries that have a true match."""
        return int(np.count_nonzero(self.first_match))

    def rank(self, k: int) -> float:
        """Returns the CMC at rank `k`: the percentage of scored queries with a true match in the top `k`."""
        require(k >= 1, f"The rank k must be 1 or greater, got {k}.")
        return self._compute_percentage(self.first_match <= k)

    @property
    def mAP(self) -> float:
        """The mean average precision, in percent."""
        return self._compute_percentage(self.average_precision)

    @property
    def mINP(self) -> float:
        """The mean inverse negative penalty, in percent."""
        return self._compute_percentage(self.inverse_negative_penalty)

    def __repr__(self) -> str:
        protocol_note = ", camera-free" if self.camera_free else ""
        return (
            f"Scores(rank-1 {self.rank(1):.2f}, mAP {self.mAP:.2f}, mINP {self.mINP:.2f}; {self.ap_rule} AP"
            f"{protocol_note}; {self.scored} of {self.queries} queries scored)"
        )

    def _compute_percentage(self, values: np.ndarray) -> float:
        return 100 * float(values[self.first_match > 0].mean())


def summarize_scores(trials: Sequence[Scores]) -> dict[str, float]:
    """Returns rank-1, 5, 10 and 20, mAP and mINP in percent, averaged over `trials` (one per sampled gallery)."""
    metrics = {f"rank{k}": [scores.rank(k) for scores in trials] for k in (1, 5, 10, 20)}
    metrics["mAP"] = [scores.mAP for scores in trials]
    metrics["mINP"] = [scores.mINP for scores in trials]
    return {name: float(np.mean(values)) for name, values in metrics.items()}


def compute_ranks(similarities: Tensor, match_indices: np.ndarray) -> np.ndarray:
    """Computes the 1-based ranks of selected gallery images, in stable descending order of similarity.

    Args:
        similarities: [query_count, gallery_count].
        match_indices: Gallery indices, padded with -1; [query_count, max_match_count].

    Returns:
        The rank of each of `match_indices`, and 0 for padding.
    """
    if similarities.is_cpu:
        return count_ranks(similarities.numpy(), match_indices)
    return compute_ranks_by_sorting(similarities, match_indices)


def compute_ranks_by_sorting(similarities: Tensor, match_indices: np.ndarray) -> np.ndarray:
    """Implements `compute_ranks` with a full sort, which suits a GPU."""
    order = similarities.argsort(dim=1, descending=True, stable=True)
    positions = torch.arange(1, similarities.shape[1] + 1, device=similarities.device).expand_as(order)
    ranks = torch.empty_like(order).scatter_(1, order, positions)
    indices = torch.from_numpy(match_indices).to(similarities.device).clamp_min(0)
    return np.where(match_indices >= 0, ranks.gather(1, indices).cpu().numpy(), 0)


def compute_identity_rank(similarities: Tensor, match_indices: np.ndarray, gallery_ids: np.ndarray) -> np.ndarray:
    """Returns, per query, 1 plus the number of distinct identities ranked before one gallery image.

    Args:
        similarities: [query_count, gallery_count].
        match_indices: The gallery index of each query's first true match; [query_count].
        gallery_ids: Identity codes from 0; [gallery_count].
    """
    device = similarities.device
    indices = torch.from_numpy(match_indices).to(device)[:, None]
    match_similarities = similarities.gather(1, indices)
    has_lower_index = torch.arange(similarities.shape[1], device=device) < indices
    ranks_before = (similarities > match_similarities) | ((similarities == match_similarities) & has_lower_index)
    identities = torch.from_numpy(gallery_ids).to(device).expand_as(similarities)
    counts_by_identity = similarities.new_zeros(len(similarities), gallery_ids.max() + 1)
    counts_by_identity.scatter_add_(1, identities, ranks_before.float())
    return 1 + counts_by_identity.count_nonzero(1).cpu().numpy()


def compute_query_metrics(ranks: np.ndarray, ap_rule: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each query's first rank, AP and INP, from `ranks` [query_count, max_match_count], padded with 0."""
    sorted_ranks = np.sort(np.where(ranks > 0, ranks, np.inf), axis=1)
    match_counts = np.count_nonzero(ranks, axis=1)
    hit_counts = np.arange(1, ranks.shape[1] + 1)
    precisions = hit_counts / sorted_ranks
    if ap_rule == "trapezoid":
        previous_precisions = np.where(sorted_ranks == 1, 1, (hit_counts - 1) / np.maximum(sorted_ranks - 1, 1))
        precisions = (precisions + previous_precisions) / 2
    first_ranks = np.where(match_counts > 0, sorted_ranks[:, 0], 0).astype(np.int64)
    average_precisions = precisions.sum(1) / np.maximum(match_counts, 1)
    inverse_negative_penalties = match_counts / np.maximum(ranks.max(1), 1)
    return first_ranks, average_precisions, inverse_negative_penalties
