"""The batch that a loss is given, and the base class of losses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.modeling.encoder import Encoder

MASKED_LOGIT = -1e4  # negligible in a softmax; unlike -inf, it gives no NaN in a row that is all masked
MASKED_DISTANCE = 1e9


@dataclass
class Batch:
    """One step's N images, over all processes. Tensors are on the training device, and features are float32.

    Attributes:
        pooled: Features before the neck, [N, pooled_dim].
        neck: Features after the neck, [N, feature_dim].
        targets: Each image's `Targets`.
        camera: Camera numbers, [N]. 0 is unknown.
        modality: 0 for visible and 1 for infrared, [N].
        classifier: The classifier's weights, [classes, feature_dim].
        indices: Each image's index in the `TrainingView`, [N].
        progress: The fraction of the run that is done, as a scalar tensor.
        stages: The spatial mean of each earlier feature map, [N, C], if a loss sets `needs_stages`.
        dropout: The dropout probability before the classifier.
        max_instances_per_label: An upper bound on the images of one label, fixed for the epoch, for loop counts.
    """

    pooled: Tensor
    neck: Tensor
    targets: Targets
    camera: Tensor
    modality: Tensor
    classifier: Tensor
    indices: Tensor
    progress: Tensor = field(default_factory=lambda: torch.zeros(()))
    stages: list[Tensor] = field(default_factory=list)
    dropout: float = 0.0
    max_instances_per_label: int = 1

    @cached_property
    def normalized(self) -> Tensor:
        """`neck`, L2-normalized."""
        return F.normalize(self.neck)

    @cached_property
    def logits(self) -> Tensor:
        """The classifier's outputs, [N, classes]."""
        return F.dropout(self.neck, self.dropout) @ self.classifier.T

    @cached_property
    def cosines(self) -> Tensor:
        """The cosine similarity to each class's weights, [N, classes]."""
        return self.normalized @ F.normalize(self.classifier).T

    @cached_property
    def distances(self) -> Tensor:
        """Euclidean distances between the pooled features, [N, N]."""
        centered = self.pooled - self.pooled.mean(0).detach()  # smaller squares lose less in the subtraction
        squared_norms = centered.square().sum(1)
        squared_distances = squared_norms[:, None] + squared_norms - 2 * centered @ centered.T
        return (squared_distances * (1 - self.diagonal_mask.float())).clamp_min(1e-12).sqrt()

    @cached_property
    def diagonal_mask(self) -> Tensor:
        """The identity matrix, as booleans [N, N]."""
        return torch.eye(len(self.neck), dtype=torch.bool, device=self.neck.device)

    @cached_property
    def paired(self) -> Tensor:
        """The mask [N] of the images that pair and memory losses may use."""
        return self.targets.pair_label != NONE

    @cached_property
    def positives(self) -> Tensor:
        """The mask [N, N] of pairs with the same label, the diagonal included."""
        return (self.targets.label[:, None] == self.targets.label) & self.paired[:, None] & self.paired

    @cached_property
    def negatives(self) -> Tensor:
        """The mask [N, N] of pairs with different labels."""
        return ~self.positives & self.paired[:, None] & self.paired

    def mean(self, values: Tensor, mask: Tensor | None = None, modality_weights: Sequence[float] = ()) -> Tensor:
        """Returns the mean of `values` [N] under `mask`, or 0. `modality_weights` weights each modality's mean."""
        mask = torch.ones_like(self.paired) if mask is None else mask
        if not modality_weights:
            return values.where(mask, 0).sum() / mask.sum().clamp_min(1)
        weighted_means = [
            weight * self.mean(values, mask & (self.modality == modality))
            for modality, weight in enumerate(modality_weights)
        ]
        return torch.stack(weighted_means).sum()


class Loss(nn.Module):
    """Maps a `Batch` to a scalar. Parameters are trained, and buffers are saved in checkpoints.

    The constructor's defaults are the options under LOSS.<name>. `forward` and `after_step` are captured in a CUDA
    graph unless they read a tensor's value on the host, use a data-dependent shape, or change a Python attribute.

    Attributes:
        needs_stages: Whether it reads `batch.stages`.
        trains_classifier: Whether it trains `batch.classifier`.
        needs_pairs: Whether it needs two images of an identity in one batch.
    """

    needs_stages: ClassVar[bool] = False
    trains_classifier: ClassVar[bool] = False
    needs_pairs: ClassVar[bool] = False

    def prepare(self, encoder: Encoder) -> None:
        """Builds the layers whose size depends on `encoder`."""

    def begin_epoch(self, targets: Targets, view: TrainingView) -> None:
        """Receives the epoch's `targets` for all images of `view`."""

    def forward(self, batch: Batch) -> Tensor:
        """Returns the loss of `batch`, as a scalar tensor."""
        raise NotImplementedError

    def after_step(self, batch: Batch) -> None:
        """Updates state from `batch`, without gradients, after the optimizer's step."""
