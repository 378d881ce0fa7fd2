"""From pooled features to the embedding."""

import torch
from torch import Tensor, nn

from reid_toolkit.neighbors.similarity import compute_within_class_scatter

LINEAR_NECK_DIM = 512  # torchreid's
WHITENED_DIRECTIONS = 128
WHITENING_STRENGTH = 0.1


def build_neck(name: str, pooled_dim: int) -> tuple[nn.Module, int]:
    """Returns the neck that MODEL.NECK calls `name`, for features of length `pooled_dim`, and its output length."""
    if name == "linear":
        layers = nn.Linear(pooled_dim, LINEAR_NECK_DIM), nn.BatchNorm1d(LINEAR_NECK_DIM), nn.ReLU()
        return nn.Sequential(*layers), LINEAR_NECK_DIM
    return {"none": nn.Identity, "batch_norm": BatchNormNeck, "whitened": WhitenedNeck}[name](pooled_dim), pooled_dim


class BatchNormNeck(nn.BatchNorm1d):
    """The BNNeck, for features of length `feature_dim`. Its bias stays zero, which centers them for cosine distance."""

    def __init__(self, feature_dim: int) -> None:
        super().__init__(feature_dim)
        self.bias.requires_grad_(False)


class WhitenedNeck(BatchNormNeck):
    """A BNNeck that, once fitted, also shrinks the directions of greatest within-identity variance."""

    directions: Tensor

    def __init__(self, feature_dim: int) -> None:
        super().__init__(feature_dim)
        self.register_buffer("directions", torch.zeros(feature_dim, min(WHITENED_DIRECTIONS, feature_dim)))

    def forward(self, pooled: Tensor) -> Tensor:
        features = super().forward(pooled)
        return features - features @ self.directions @ self.directions.T

    def fit(self, features: Tensor, labels: Tensor) -> None:
        """Fits the whitening to `features` [N, D] from this neck, unfitted, and their classes `labels` [N]."""
        variances, axes = torch.linalg.eigh(compute_within_class_scatter(features, labels))
        shrinkage = 1 - (1 + WHITENING_STRENGTH * variances.clamp_min(0)).rsqrt()
        self.directions.copy_((axes * shrinkage.sqrt())[:, -WHITENED_DIRECTIONS:])

    def reset_whitening(self) -> None:
        """Makes it a plain BNNeck again."""
        self.directions.zero_()
