"""ResNets (He et al., 2016), with the changes that are usual in re-identification."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from reid_toolkit.errors import require
from reid_toolkit.modeling.backbones.base import Backbone, Pretrained
from reid_toolkit.modeling.backbones.pretrained import create_timm_model, describe_license
from reid_toolkit.options import NonNegativeInt, PositiveInt
from reid_toolkit.registry import BACKBONES


class ResNet(Backbone):
    """A timm ResNet that returns the feature map of its stem and of each stage. `_make_constructor` has its options."""

    def __init__(
        self,
        source: str,
        pretrained: Pretrained,
        last_stride: int,
        last_stage_blocks: int,
        frozen_stages: int,
        stem_pool: str,
        ibn: bool,
    ) -> None:
        super().__init__()
        require(last_stride in (1, 2), f"A ResNet's last_stride must be 1 or 2, got {last_stride}.")
        net = create_timm_model(source, pretrained)
        self.terms = describe_license(net, pretrained)
        pool = net.maxpool if stem_pool == "padded" else nn.MaxPool2d(3, 2, ceil_mode=True)
        self.stem = nn.Sequential(OrderedDict(conv1=net.conv1, bn1=net.bn1, relu=net.act1, maxpool=pool))
        self.layer1 = net.layer1
        self.layer2 = net.layer2
        self.layer3 = net.layer3
        self.layer4 = net.layer4[:last_stage_blocks]
        for layer in self.layer4.modules():
            if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
                layer.stride = (last_stride, last_stride)
        if ibn:
            for block in [*self.layer1, *self.layer2, *self.layer3]:
                block.bn1 = InstanceBatchNorm(block.bn1)
        for stage in list(self.children())[:frozen_stages]:
            stage.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps = [images]
        for stage in self.children():
            feature_maps.append(stage(feature_maps[-1]))
        return feature_maps[1:]

    def get_blocks(self) -> list[nn.Module]:
        return [*self.layer1, *self.layer2, *self.layer3, *self.layer4]

    def get_foldable_layers(self) -> list[tuple[str, str]]:
        return [
            (f"{prefix}.{conv_name}", f"{prefix}.{norm_name}")
            for prefix, parent in self.named_modules()
            for (conv_name, conv), (norm_name, norm) in pairwise(parent.named_children())
            if isinstance(conv, nn.Conv2d) and type(norm) is nn.BatchNorm2d
        ]


class InstanceBatchNorm(nn.Module):
    """IBN-a (Pan et al., 2018): instance norm on the first half of the channels, initialized from `batch_norm`."""

    def __init__(self, batch_norm: nn.BatchNorm2d) -> None:
        super().__init__()
        half = batch_norm.num_features // 2
        self.IN = nn.InstanceNorm2d(half, affine=True)
        self.BN = nn.BatchNorm2d(half)
        self.IN.load_state_dict({name: parameter[:half] for name, parameter in batch_norm.named_parameters()})
        self.BN.load_state_dict(
            {name: tensor[half:] if tensor.ndim else tensor for name, tensor in batch_norm.state_dict().items()}
        )

    def forward(self, feature_map: Tensor) -> Tensor:
        first_half, second_half = feature_map.chunk(2, dim=1)
        normalized = torch.cat([self.IN(first_half), self.BN(second_half)], dim=1)
        return normalized.contiguous(memory_format=torch.channels_last)


def _make_constructor(default_source: str, block_count: int, ibn: bool = False) -> Callable[..., ResNet]:
    def build_resnet(
        pretrained: Pretrained,
        last_stride: PositiveInt = 1,
        last_stage_blocks: NonNegativeInt = block_count,
        frozen_stages: NonNegativeInt = 0,
        stem_pool: Literal["padded", "unpadded"] = "padded",
        source: str = default_source,
    ) -> ResNet:
        """A ResNet with ImageNet weights.

        Args:
            last_stride: Stride of the last stage. 1 doubles the height and width of the feature map.
            last_stage_blocks: Blocks kept in the last stage. 0 removes it.
            frozen_stages: Stages that are not trained, counted from the stem.
            stem_pool: Padding of the stem's max pooling. fast-reid's is `unpadded`.
            source: timm's name for the pretrained weights.
        """
        return ResNet(source, pretrained, last_stride, last_stage_blocks, frozen_stages, stem_pool, ibn)

    return build_resnet


BACKBONES.register("resnet18")(_make_constructor("resnet18.tv_in1k", 2))
BACKBONES.register("resnet34")(_make_constructor("resnet34.tv_in1k", 3))
BACKBONES.register("resnet50")(_make_constructor("resnet50.tv_in1k", 3))
BACKBONES.register("resnet50_ibn")(_make_constructor("resnet50.tv_in1k", 3, ibn=True))
