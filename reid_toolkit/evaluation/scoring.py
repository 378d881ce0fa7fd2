"""Scores queries against one gallery."""

from typing import Any

import numpy as np

from reid_toolkit.errors import make_unknown_name_error, require
from reid_toolkit.evaluation.matcher import QueryGalleryMatcher
from reid_toolkit.evaluation.metrics import Scores, compute_identity_rank, compute_query_metrics, compute_ranks
from reid_toolkit.neighbors.rerank import Reranking

AP_RULES = ("step", "trapezoid")


def evaluate(
    query: Any,
    gallery: Any,
    query_ids: Any,
    gallery_ids: Any,
    query_cameras: Any = None,
    gallery_cameras: Any = None,
    protocol: str = "market",
    rerank: bool = False,
    ap_rule: str = "step",
    device: str = "auto",
) -> Scores:
    """Ranks the gallery by cosine similarity for each query, and scores the rankings. Ties keep the gallery's order.

    With no cameras, or only one, a query excludes only its own image: the gallery features identical to it.

    Args:
        query: Features as an array or tensor, [query_count, feature_dim].
        gallery: Features, [gallery_count, feature_dim].
        query_ids: Identities as integers or strings, [query_count].
        gallery_ids: Identities, [gallery_count]. Under the market protocol, -1 marks junk, which is ignored.
        query_cameras: Cameras as integers or strings, [query_count].
        gallery_cameras: Cameras, [gallery_count].
        protocol: The rule for excluding gallery images and counting ranks: "market", "sysu", "regdb" or "llcm".
        rerank: Apply k-reciprocal re-ranking with its default parameters.
        ap_rule: "step" (not interpolated) or "trapezoid".
        device: "auto", "cpu", "cuda" or "cuda:N".

    Returns:
        Per-query scores, with `rank(k)`, `mAP` and `mINP` in percent.
    """
    if ap_rule not in AP_RULES:
        raise make_unknown_name_error("AP rule", ap_rule, AP_RULES)
    matcher = QueryGalleryMatcher(
        query, gallery, query_ids, gallery_ids, query_cameras, gallery_cameras, protocol, device
    )
    return compute_scores(matcher, Reranking() if rerank else None, ap_rule)


def compute_scores(matcher: QueryGalleryMatcher, reranking: Reranking | None = None, ap_rule: str = "step") -> Scores:
    """Scores every query of `matcher`, block by block, after the optional `reranking`, with `ap_rule` for AP."""
    blocks = []
    for similarities, match_indices in matcher.iterate_blocks(reranking):
        ranks = compute_ranks(similarities, match_indices)
        first_ranks, average_precisions, penalties = compute_query_metrics(ranks, ap_rule)
        if matcher.protocol_rules.ranks_identities:
            first_columns = (ranks == first_ranks[:, None]).argmax(1)
            first_match_indices = match_indices[np.arange(len(ranks)), first_columns].clip(min=0)
            identity_ranks = compute_identity_rank(similarities, first_match_indices, matcher.gallery_ids)
            first_ranks = np.where(first_ranks > 0, identity_ranks, 0)
        blocks.append((first_ranks, average_precisions, penalties))
    first_ranks, average_precisions, penalties = map(np.concatenate, zip(*blocks))
    require(
        first_ranks.any(),
        f"None of the {len(first_ranks)} queries has a true match that the {matcher.protocol} protocol allows. "
        "Check that the query and gallery use the same identity labels, and that some identities appear in more "
        "than one camera.",
    )
    return Scores(first_ranks, average_precisions, penalties, ap_rule, matcher.camera_free)
