"""OTLA's two losses that align the modalities (Wang et al., 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reid_toolkit.data.samples import INFRARED, VISIBLE
from reid_toolkit.losses.base import MASKED_LOGIT, Batch, Loss
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.necks import BatchNormNeck
from reid_toolkit.options import NonNegativeFloat, PositiveFloat
from reid_toolkit.registry import LOSSES


@LOSSES.register("prediction_alignment")
class PredictionAlignment(Loss):
    """The KL divergence between each image's prediction and an attention-weighted mean of the other modality's.

    Args:
        visible_weight: Weight of the visible images' mean.
        infrared_weight: Weight of the infrared images' mean.
    """

    def __init__(self, visible_weight: NonNegativeFloat = 0.1, infrared_weight: NonNegativeFloat = 0.5) -> None:
        super().__init__()
        self.weights = visible_weight, infrared_weight

    def forward(self, batch: Batch) -> Tensor:
        logits = batch.logits
        is_visible = batch.modality == VISIBLE
        similarities = F.normalize(logits) @ F.normalize(logits).T
        visible_mixture = similarities.masked_fill(~is_visible, MASKED_LOGIT).softmax(1) @ logits
        infrared_mixture = similarities.masked_fill(is_visible, MASKED_LOGIT).softmax(1) @ logits
        log_target = torch.where(is_visible[:, None], logits, visible_mixture).log_softmax(1)
        divergences = F.kl_div(infrared_mixture.log_softmax(1), log_target, reduction="none", log_target=True).sum(1)
        has_both_modalities = is_visible.any() & ~is_visible.all()
        return batch.mean(divergences, modality_weights=self.weights) * has_both_modalities


@LOSSES.register("modality_discriminator")
class ModalityDiscriminator(Loss):
    """Classifies the modality from every stage's features, through a gradient reversal layer.

    Args:
        ramp_share: The reversed gradient is scaled by tanh(progress / ramp_share).
    """

    needs_stages = True

    def __init__(self, ramp_share: PositiveFloat = 0.035) -> None:
        super().__init__()
        self.ramp_share = ramp_share

    def prepare(self, encoder: Encoder) -> None:
        self.necks = nn.ModuleList(map(BatchNormNeck, encoder.stage_dims))
        input_dim = encoder.feature_dim + sum(encoder.stage_dims)
        hidden_dim = input_dim // 2
        first = nn.Linear(input_dim, hidden_dim)
        second = nn.Linear(hidden_dim, hidden_dim)
        last = nn.Linear(hidden_dim, 1)
        for layer in (first, second):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out")
            nn.init.zeros_(layer.bias)
        nn.init.normal_(last.weight, std=0.001)
        nn.init.zeros_(last.bias)
        # The discriminator. Checkpoints store it under this name.
        self.judge = nn.Sequential(
            first, nn.ReLU(), nn.Dropout(), second, nn.ReLU(), nn.Dropout(), last, BatchNormNeck(1)
        )

    def forward(self, batch: Batch) -> Tensor:
        features = torch.cat([*(neck(stage) for neck, stage in zip(self.necks, batch.stages)), batch.neck], dim=1)
        reversal_scale = (batch.progress / self.ramp_share).tanh()
        reversed_features = features.detach() - reversal_scale * (features - features.detach())
        is_visible = (batch.modality != INFRARED).float()
        return F.binary_cross_entropy_with_logits(self.judge(reversed_features)[:, 0], is_visible)
