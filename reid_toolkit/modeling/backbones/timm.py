"""Any network of timm's, by its timm name."""

from typing import Any

import torch
from torch import Tensor, nn

from reid_toolkit.modeling.backbones.base import Backbone, BackboneOutput, Pretrained
from reid_toolkit.modeling.backbones.pretrained import create_timm_model, describe_license, get_timm_parameter_depths
from reid_toolkit.modeling.backbones.vit import VisionTransformer, is_plain_vit


def build_timm_backbone(name: str, pretrained: Pretrained, size: tuple[int, int]) -> Backbone:
    """Returns timm's network `name`, for images of `size` (height, width)."""
    net = create_timm_model(name, pretrained, size)
    backbone = VisionTransformer(net) if is_plain_vit(net) else TimmBackbone(net)
    backbone.terms = describe_license(net, pretrained)
    # What is left of the ImageNet head gets no gradient, and DDP would wait for one.
    backbone.eval()(torch.zeros(1, 3, *size)).feature_maps[-1].sum().backward()
    for parameter in backbone.parameters():
        parameter.requires_grad_(parameter.grad is not None)
        parameter.grad = None
    return backbone


class TimmBackbone(Backbone):
    """Returns the last features of the timm network `net`, as a feature map."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        self.normalization = net.pretrained_cfg["mean"], net.pretrained_cfg["std"]
        self.fixed_size = net.pretrained_cfg.get("fixed_input_size", False)

    def forward(self, images: Tensor) -> BackboneOutput:
        features = self.net.forward_features(images)
        if features.ndim == 4:
            is_channels_last = getattr(self.net, "output_fmt", "") == "NHWC"
            return BackboneOutput([features.permute(0, 3, 1, 2) if is_channels_last else features])
        prefix_count = getattr(self.net, "num_prefix_tokens", 0)
        patches = features[:, prefix_count:]
        # The most similar aspect ratio among the grids that hold this many patches.
        patch_count = patches.shape[1]
        expected_height = (patch_count * images.shape[2] / images.shape[3]) ** 0.5
        divisors = (height for height in range(1, patch_count + 1) if patch_count % height == 0)
        grid_height = min(divisors, key=lambda height: abs(height - expected_height))
        feature_map = patches.unflatten(1, (grid_height, -1)).permute(0, 3, 1, 2)
        return BackboneOutput([feature_map], features[:, 0] if prefix_count else None)

    def get_parameter_depths(self) -> dict[nn.Parameter, int]:
        return get_timm_parameter_depths(self.net)
