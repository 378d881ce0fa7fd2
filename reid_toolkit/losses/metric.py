"""Losses on distances between pooled features."""

import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.losses.base import MASKED_DISTANCE, Batch, Loss
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.options import NonNegativeFloat, Share
from reid_toolkit.registry import LOSSES


@LOSSES.register("triplet")
class Triplet(Loss):
    """Batch-hard triplet loss (Hermans et al., 2017).

    Args:
        margin: The hinge's margin. null is the soft margin.
        modality_weights: Weights of the visible and the infrared images, each mined separately. null mines all.
        reliable_from: Images with a lower confidence are excluded.
    """

    needs_pairs = True

    def __init__(
        self,
        margin: NonNegativeFloat | None = 0.3,
        modality_weights: tuple[NonNegativeFloat, NonNegativeFloat] | None = None,
        reliable_from: Share = 0.0,
    ) -> None:
        super().__init__()
        self.margin = margin
        self.modality_weights = modality_weights or ()
        self.reliable_from = reliable_from

    def forward(self, batch: Batch) -> Tensor:
        is_reliable = batch.targets.confidence >= self.reliable_from
        candidate_mask = is_reliable[:, None] & is_reliable & ~batch.diagonal_mask
        if self.modality_weights:
            candidate_mask &= batch.modality[:, None] == batch.modality
        positives = batch.positives & candidate_mask
        negatives = batch.negatives & candidate_mask
        positive_distances = batch.distances.where(positives, 0).amax(1)
        differences = positive_distances - batch.distances.where(negatives, MASKED_DISTANCE).amin(1)
        losses = F.softplus(differences) if self.margin is None else (differences + self.margin).relu()
        return batch.mean(losses, positives.any(1) & negatives.any(1), self.modality_weights)


@LOSSES.register("center")
class Center(Loss):
    """Center loss (Wen et al., 2016): the squared distance to the class's center.

    Args:
        rate: The learning rate of the centers' own SGD.
    """

    centers: Tensor

    def __init__(self, rate: Share = 0.5) -> None:
        super().__init__()
        self.rate = rate

    def prepare(self, encoder: Encoder) -> None:
        self.register_buffer("centers", torch.zeros(0, encoder.pooled_dim))

    def begin_epoch(self, targets: Targets, view: TrainingView) -> None:
        known_centers = self.centers[: targets.num_known]
        self.centers = F.pad(known_centers, (0, 0, 0, targets.num_classes - len(known_centers)))

    def forward(self, batch: Batch) -> Tensor:
        return batch.mean(self._compute_offsets(batch).square().sum(1), batch.paired)

    def after_step(self, batch: Batch) -> None:
        center_updates = self._compute_offsets(batch) * batch.paired[:, None] / batch.paired.sum().clamp_min(1)
        self.centers.index_add_(0, batch.targets.label.clamp_min(0), center_updates, alpha=2 * self.rate)

    def _compute_offsets(self, batch: Batch) -> Tensor:
        return batch.pooled - self.centers[batch.targets.label]
