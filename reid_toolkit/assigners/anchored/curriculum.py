"""Stage 6: pseudo-labels are admitted in order of confidence over the course of the run."""

import numpy as np

from reid_toolkit.data.targets import NONE


def apply_curriculum(
    labels: np.ndarray,
    confidence: np.ndarray,
    input_labels: np.ndarray,
    must_link: np.ndarray,
    pace: tuple[float, float],
    progress: float,
    includes_novel: bool = False,
) -> np.ndarray:
    """Limits confirmation bias by keeping only the most confident pseudo-labels.

    Args:
        labels: The class [T] of each node, or NONE.
        confidence: The confidence [T] of each label.
        input_labels: The known class [T] of each node, or NONE. These labels are always kept.
        must_link: Node pairs [M, 2]. Their labels are always kept, so that no pair is separated.
        pace: The limit, as a fraction of the unlabeled nodes, at `progress` 0 and 1, and linear between them.
        progress: The completed fraction of the run.
        includes_novel: Whether the limit applies to novel classes too, and not only to known identities.

    Returns:
        The labels [T], with NONE for the pseudo-labels over the limit.
    """
    is_unlabeled = input_labels == NONE
    is_candidate = is_unlabeled & (labels != NONE)
    if not includes_novel:
        is_candidate &= labels <= input_labels.max()
    is_candidate[must_link] = False
    candidates = np.flatnonzero(is_candidate)
    max_count = round(np.interp(progress, (0, 1), pace) * is_unlabeled.sum())
    deferred = candidates[np.argsort(-confidence[candidates], kind="stable")[max_count:]]
    labels = labels.copy()
    labels[deferred] = NONE
    return labels


def renumber_novel_classes(labels: np.ndarray, next_class: int) -> np.ndarray:
    """Returns `labels` [T] with the classes from `next_class` onwards made consecutive, in the same order."""
    is_novel = labels >= next_class
    labels = labels.copy()
    labels[is_novel] = next_class + np.unique(labels[is_novel], return_inverse=True)[1]
    return labels
