"""From a backbone's output to one vector for each image."""

import math

import torch
from torch import Tensor, nn

from reid_toolkit.errors import UserError

GEM_EXPONENT = 3.0


class StripePooling(nn.Module):
    """Pools each of `stripes` horizontal stripes and concatenates them, in float32: 41 cubed overflows float16.

    `method` is a value of MODEL.POOLING. GeM is the generalized mean of the positive values; its signed forms subtract
    that of the negative values. `class_token` is followed by the average of each stripe if there are two or more.
    """

    def __init__(self, method: str, stripes: int) -> None:
        super().__init__()
        self.method = method
        self.stripes = stripes
        self.p: Tensor | float = nn.Parameter(torch.tensor([GEM_EXPONENT])) if "learned" in method else GEM_EXPONENT

    def forward(self, feature_map: Tensor, class_token: Tensor | None = None) -> Tensor:
        """Returns [N, D] for `feature_map` [N, C, H, W] and `class_token` [N, C]."""
        if self.method == "class_token":
            if class_token is None:
                raise UserError("MODEL.POOLING class_token requires a backbone with a class token, such as a ViT.")
            if self.stripes == 1:
                return class_token.float()
            return torch.cat([class_token.float(), self._average_stripes(feature_map.float())], dim=1)
        feature_map = feature_map.float()
        if self.method == "average":
            return self._average_stripes(feature_map)
        if "signed" in self.method:
            return self._compute_gem(feature_map) - self._compute_gem(-feature_map)
        return self._compute_gem(feature_map)

    def _compute_gem(self, feature_map: Tensor) -> Tensor:
        return self._average_stripes(feature_map.clamp(min=1e-6).pow(self.p)).clamp(min=1e-30).pow(1 / self.p)

    def _average_stripes(self, feature_map: Tensor) -> Tensor:
        row_means = feature_map.mean(3)
        height = feature_map.shape[2]
        stripes = [
            row_means[:, :, height * index // self.stripes : math.ceil(height * (index + 1) / self.stripes)]
            for index in range(self.stripes)
        ]
        return torch.cat([stripe.mean(2) for stripe in stripes], dim=1)
