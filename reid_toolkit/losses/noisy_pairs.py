"""DPIS's triplet losses for noisy labels (Shi et al., 2023). Both divide by the batch size."""

import torch
from torch import Tensor

from reid_toolkit.data.samples import INFRARED, VISIBLE
from reid_toolkit.losses.base import MASKED_DISTANCE, Batch, Loss
from reid_toolkit.options import NonNegativeFloat, PositiveInt, Share
from reid_toolkit.registry import LOSSES


@LOSSES.register("noise_calibration")
class NoiseCorrespondenceCalibration(Loss):
    """A triplet for each reliable anchor, corrected where its positive is unreliable or its negative may be false.

    Args:
        margin: The hinge's margin.
        reliable_from: The minimum confidence of a reliable image.
    """

    needs_pairs = True

    def __init__(self, margin: NonNegativeFloat = 0.3, reliable_from: Share = 0.5) -> None:
        super().__init__()
        self.margin = margin
        self.reliable_from = reliable_from

    def forward(self, batch: Batch) -> Tensor:
        is_reliable = batch.targets.confidence >= self.reliable_from
        distances = batch.distances
        other_positives = batch.positives & ~batch.diagonal_mask

        def sample_positive(preferred_mask: Tensor) -> Tensor:
            """One image of `preferred_mask`, else any other image of the class, else the anchor."""
            priorities = torch.rand_like(distances) + 2 * batch.positives + 2 * other_positives + 2 * preferred_mask
            return priorities.argmax(1)

        def gather_distances(indices: Tensor) -> Tensor:
            return distances.gather(1, indices[:, None])[:, 0]

        positive = sample_positive(other_positives)
        negative = distances.where(batch.negatives, MASKED_DISTANCE).argmin(1)
        reliable_negatives = batch.negatives & is_reliable
        reliable_negative = distances.where(reliable_negatives, MASKED_DISTANCE).argmin(1)
        reliable_negative = reliable_negative.where(reliable_negatives.any(1), negative)
        is_false_negative = ~is_reliable[negative] & (batch.logits.argmax(1)[negative] == batch.targets.label)

        positive_distance = gather_distances(positive)
        negative_distance = gather_distances(negative)
        mean_distance = (positive_distance + negative_distance) / 2
        with_reliable_positive = torch.where(
            is_false_negative,
            mean_distance - gather_distances(reliable_negative),
            positive_distance - negative_distance,
        )
        with_unreliable_positive = torch.where(
            is_false_negative,
            negative_distance - positive_distance,
            gather_distances(sample_positive(other_positives & is_reliable)) - mean_distance,
        )
        differences = torch.where(is_reliable[positive], with_reliable_positive, with_unreliable_positive)
        return batch.mean((differences + self.margin).relu() * (is_reliable & batch.negatives.any(1)))


@LOSSES.register("unreliable_anchor")
class UnreliableAnchorLearning(Loss):
    """An unreliable anchor ignores its label: its second view is the positive, and the farthest images are negatives.

    Args:
        margin: The hinge's margin.
        reliable_from: The minimum confidence of a reliable image.
        negatives: The farthest images whose distances are averaged.
    """

    def __init__(self, margin: NonNegativeFloat = 0.3, reliable_from: Share = 0.5, negatives: PositiveInt = 20) -> None:
        super().__init__()
        self.margin = margin
        self.reliable_from = reliable_from
        self.negatives = negatives

    def forward(self, batch: Batch) -> Tensor:
        is_reliable = batch.targets.confidence >= self.reliable_from
        is_visible = batch.modality == VISIBLE
        distances = batch.distances
        same_image_mask = batch.indices[:, None] == batch.indices
        second_view_distance = distances.where(same_image_mask, 0).amax(1) * is_visible

        def compute_hinge(modality: int) -> Tensor:
            candidate_mask = (batch.modality == modality) & batch.paired & ~same_image_mask
            farthest = distances.where(candidate_mask, -1).topk(min(self.negatives, len(distances))).values
            mean_distance = farthest.relu().sum(1) / (farthest >= 0).sum(1).clamp_min(1)
            return (second_view_distance - mean_distance + self.margin).relu() * candidate_mask.any(1)

        visible_losses = (compute_hinge(VISIBLE) + compute_hinge(INFRARED)) / 2
        losses = torch.where(is_visible, visible_losses, compute_hinge(INFRARED))
        return batch.mean(losses * (~is_reliable & batch.paired)) * is_reliable.any()
