"""Losses on the classifier's outputs. Each takes soft targets and a weight for each image."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.losses.base import Batch, Loss
from reid_toolkit.options import NonNegativeFloat, PositiveFloat, Share
from reid_toolkit.registry import LOSSES


@LOSSES.register("cross_entropy")
class CrossEntropy(Loss):
    """Cross-entropy, divided by the number of images and not by the sum of their weights.

    With confidences as weights, and `modality_weights` [1, 0.1], this is DPIS's noise label penalty.

    Args:
        smoothing: Label smoothing.
        modality_weights: Weights of the visible and the infrared images' means. null averages all images.
    """

    trains_classifier = True

    def __init__(
        self, smoothing: Share = 0.1, modality_weights: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    ) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.modality_weights = modality_weights or ()

    def compute_logits(self, batch: Batch) -> Tensor:
        """Returns the logits [N, classes] of `batch`."""
        return batch.logits

    def forward(self, batch: Batch) -> Tensor:
        probabilities = batch.targets.compute_probabilities(self.smoothing)
        losses = F.cross_entropy(self.compute_logits(batch), probabilities, reduction="none")
        return batch.mean(batch.targets.weight * losses, modality_weights=self.modality_weights)


class MarginLoss(CrossEntropy):
    """Cross-entropy on cosine similarities that are multiplied by `scale`, after a `margin`."""

    def __init__(self, scale: float, margin: float) -> None:
        super().__init__(smoothing=0.0)
        self.scale = scale
        self.margin = margin

    def compute_logits(self, batch: Batch) -> Tensor:
        target_mask = batch.targets.label[:, None] == torch.arange(len(batch.classifier), device=batch.neck.device)
        return self.scale * torch.where(target_mask, *self.apply_margin(batch.cosines))

    def apply_margin(self, cosines: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the value of each of `cosines` [N, classes] if it is the target class, and if it is not."""
        raise NotImplementedError


@LOSSES.register("arcface")
class ArcFace(MarginLoss):
    """Additive angular margin loss (Deng et al., 2019).

    Args:
        scale: Multiplies the cosine similarities.
        margin: Added to the angle between an image and its class, in radians.
    """

    def __init__(self, scale: PositiveFloat = 30.0, margin: NonNegativeFloat = 0.3) -> None:
        super().__init__(scale, margin)

    def apply_margin(self, cosines: Tensor) -> tuple[Tensor, Tensor]:
        angles = cosines.clamp(-1 + 1e-6, 1 - 1e-6).acos() + self.margin
        # Past pi the cosine would rise again, and reward a larger angle.
        return torch.where(angles < math.pi, angles.cos(), cosines + math.cos(self.margin) - 1), cosines


@LOSSES.register("circle")
class Circle(MarginLoss):
    """Circle loss (Sun et al., 2020), in its class-level form: a similarity's weight is its distance from optimal.

    Args:
        scale: Multiplies the weighted similarities.
        margin: The relaxation margin m.
    """

    def __init__(self, scale: PositiveFloat = 64.0, margin: Share = 0.35) -> None:
        super().__init__(scale, margin)

    def apply_margin(self, cosines: Tensor) -> tuple[Tensor, Tensor]:
        positive_weights = (1 + self.margin - cosines.detach()).relu()
        negative_weights = (cosines.detach() + self.margin).relu()
        return positive_weights * (cosines - 1 + self.margin), negative_weights * (cosines - self.margin)
