"""Verification: the ROC over all query-gallery pairs that the protocol allows, and thresholds derived from it."""

import math
from typing import Any

import numpy as np
import torch

from reid_toolkit.errors import require
from reid_toolkit.evaluation.matcher import QueryGalleryMatcher

BIN_COUNT = 2000
EDGES = np.linspace(-1, 1, BIN_COUNT + 1)
FALSE_MATCH_RATES = (0.01, 0.001, 0.0001)
ROC_POINT_COUNT = 60
TAIL_PAIR_COUNT = 3000  # the negative pairs in the ROC's tail; chosen on Market-1501's training identities
MAX_TAIL_RATE = 0.01
TAIL_IDENTITY_PAIR_COUNT = 3  # the fewest pairs of identities in the tail; also chosen on those identities
MAX_SMALL_TEST_TAIL_RATE = 0.05
MAX_EXTRAPOLATION_FACTOR = 1000


def compute_histograms(matcher: QueryGalleryMatcher) -> tuple[np.ndarray, np.ndarray]:
    """Counts the positive and the negative pairs of `matcher` by cosine, as two int64 [BIN_COUNT] over EDGES."""
    positive_counts = np.zeros(BIN_COUNT, np.int64)
    total_counts = np.zeros(BIN_COUNT, np.int64)
    for scores, matches in matcher.iterate_blocks():
        # Excluded pairs score -inf, and go to an extra bin that is discarded.
        bins = ((scores + 1) * (BIN_COUNT / 2)).clamp_(max=BIN_COUNT - 1).nan_to_num_(neginf=BIN_COUNT)
        bins = bins.clamp_(min=0).int()
        total_counts += torch.bincount(bins.view(-1), minlength=BIN_COUNT + 1)[:BIN_COUNT].cpu().numpy()
        positive_bins = bins[(matches >= 0).nonzero()[0], matches[matches >= 0]]
        positive_counts += torch.bincount(positive_bins, minlength=BIN_COUNT).cpu().numpy()
    return positive_counts, total_counts - positive_counts


def compute_verification_metrics(matcher: QueryGalleryMatcher) -> dict[str, Any]:
    """Returns the `roc` and `operating_points` of `matcher`, with per-pair rates in [0, 1], and its `identity_count`.

    An operating point is omitted if there are too few negative pairs to measure its false-match rate.
    """
    positive_counts, negative_counts = compute_histograms(matcher)
    true_match_rates = _compute_survival(positive_counts)
    false_match_rates = _compute_survival(negative_counts)
    negative_count = negative_counts.sum()

    def find_point(rate: float) -> dict[str, float]:
        edge_index = int(np.argmax(false_match_rates <= rate))
        return {
            "false_match_rate": rate,
            "true_match_rate": round(true_match_rates[edge_index], 5),
            "threshold": round(EDGES[edge_index], 3),
        }

    rates = np.geomspace(1 / max(negative_count, 1), 1, ROC_POINT_COUNT)
    curve = [find_point(float(f"{rate:.3g}")) for rate in rates]
    return {
        "operating_points": [find_point(rate) for rate in FALSE_MATCH_RATES if rate * negative_count >= 1],
        "roc": {name: [point[name] for point in curve] for name in curve[0]},
        "identity_count": len(np.unique(matcher.gallery_ids)),
    }


def estimate_threshold(roc: dict[str, list[float]], pair_rate: float, identity_count: int = 0) -> float:
    """Returns the cosine that the fraction `pair_rate` of negative pairs reaches, according to `roc`.

    The most similar negative pairs come from a few look-alike identities, so the ROC's tail understates the rate for
    other people. The tail is therefore also extrapolated, as an exponential in the Fisher transform of the cosine,
    and the higher threshold is returned. The tail of a test with a small `identity_count` starts earlier, so that it
    spans several pairs of identities. 0 means that the count is unknown.
    """
    min_rate = roc["false_match_rate"][0]
    require(
        min_rate <= min(pair_rate * MAX_EXTRAPOLATION_FACTOR, MAX_TAIL_RATE),
        f"At this gallery's size, the false-match rate allows one pair in {1 / pair_rate:,.0f}, and the test had only "
        f"{1 / min_rate:,.0f} pairs of different identities. Use a higher rate or a larger test set.",
    )
    tail_rate = min(min_rate * TAIL_PAIR_COUNT, MAX_TAIL_RATE)
    if identity_count > 1:
        identity_pair_rate = TAIL_IDENTITY_PAIR_COUNT / math.comb(identity_count, 2)
        tail_rate = max(tail_rate, min(identity_pair_rate, MAX_SMALL_TEST_TAIL_RATE))
    log_rates = np.log([pair_rate, tail_rate, 10 * tail_rate])
    thresholds = np.interp(log_rates, np.log(roc["false_match_rate"]), roc["threshold"])
    if pair_rate >= tail_rate:
        return float(thresholds[0])
    tail_start, decade_start = np.arctanh(thresholds[1:].clip(EDGES[1], EDGES[-2]))
    extrapolated = np.tanh(tail_start + (tail_start - decade_start) * np.log10(tail_rate / pair_rate))
    return float(max(thresholds[0], extrapolated))


def _compute_survival(counts: np.ndarray) -> np.ndarray:
    """Returns the fraction of `counts` [BIN_COUNT] at or above each of EDGES."""
    return np.append(counts[::-1].cumsum()[::-1], 0) / max(counts.sum(), 1)
