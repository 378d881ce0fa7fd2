"""OSNet (Zhou et al., 2019) and OSNet-AIN (Zhou et al., 2021). Layers have the names of torchreid's OSNet."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from reid_toolkit.modeling.backbones.base import Backbone, Pretrained
from reid_toolkit.options import PositiveFloat
from reid_toolkit.registry import BACKBONES

STAGE_CHANNELS = (64, 256, 384, 512)  # of the stem and the three stages, at scale 1
STREAM_DEPTHS = {"conv2a": 1, "conv2b": 2, "conv2c": 3, "conv2d": 4}
GATE_REDUCTION = 16

# Where a block has instance normalization: nowhere, after the residual sum, or on the residual branch.
type NormPosition = Literal["none", "output", "residual"]


@BACKBONES.register("osnet")
def build_osnet(pretrained: Pretrained, scale: PositiveFloat = 1.0, instance_norm: bool = False) -> Backbone:
    """OSNet. It has no ImageNet weights to download: set MODEL.WEIGHTS to a file that `reid zoo import` wrote.

    Args:
        scale: Multiplier of the channel counts. torchreid's `osnet_x0_25` is 0.25.
        instance_norm: Instance normalization in the stem and the first stage (OSNet-IBN).
    """
    first_stage: NormPosition = "output" if instance_norm else "none"
    return OSNet(scale, instance_norm, [(first_stage, first_stage), ("none", "none"), ("none", "none")])


@BACKBONES.register("osnet_ain")
def build_osnet_ain(pretrained: Pretrained, scale: PositiveFloat = 1.0) -> Backbone:
    """OSNet-AIN. It has no ImageNet weights to download: set MODEL.WEIGHTS to a file that `reid zoo import` wrote.

    Args:
        scale: Multiplier of the channel counts. torchreid's `osnet_ain_x0_25` is 0.25.
    """
    return OSNet(scale, True, [("residual", "residual"), ("none", "residual"), ("residual", "none")])


class OSNet(Backbone):
    """A stem and three stages of two blocks. `norm_positions` has one pair of blocks for each stage."""

    def __init__(
        self, scale: float, stem_instance_norm: bool, norm_positions: Sequence[tuple[NormPosition, NormPosition]]
    ) -> None:
        super().__init__()
        channels = [round(channel_count * scale) for channel_count in STAGE_CHANNELS]
        self.conv1 = _build_conv_norm(3, channels[0], kernel_size=7, stride=2)
        if stem_instance_norm:
            self.conv1.bn = nn.InstanceNorm2d(channels[0], affine=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.conv2 = _build_stage(channels[0], channels[1], norm_positions[0], downsample=True)
        self.conv3 = _build_stage(channels[1], channels[2], norm_positions[1], downsample=True)
        self.conv4 = _build_stage(channels[2], channels[3], norm_positions[2], downsample=False)
        self.conv5 = _build_conv_norm(channels[3], channels[3])

    def forward(self, images: Tensor) -> Tensor:
        feature_map = images
        for layer in self.children():
            feature_map = layer(feature_map)
        return feature_map


class OmniScaleBlock(nn.Module):
    """A residual block that sums four streams of different receptive fields, weighted by a shared channel gate."""

    def __init__(self, in_channels: int, out_channels: int, norm_position: NormPosition) -> None:
        super().__init__()
        self.norm_position = norm_position
        inner_channels = out_channels // 4
        self.conv1 = _build_conv_norm(in_channels, inner_channels)
        for name, depth in STREAM_DEPTHS.items():
            layers = [_build_separable_conv(inner_channels) for _ in range(depth)]
            self.add_module(name, layers[0] if depth == 1 else nn.Sequential(*layers))
        self.gate = _build_sequence(
            pool=nn.AdaptiveAvgPool2d(1),
            fc1=nn.Conv2d(inner_channels, inner_channels // GATE_REDUCTION, 1),
            relu=nn.ReLU(True),
            fc2=nn.Conv2d(inner_channels // GATE_REDUCTION, inner_channels, 1),
            sigmoid=nn.Sigmoid(),
        )
        self.conv3 = _build_conv_norm(inner_channels, out_channels, relu=False)
        if norm_position == "residual":
            self.conv3.bn = nn.Identity()
        self.downsample: nn.Module = nn.Identity()
        if in_channels != out_channels:
            self.downsample = _build_conv_norm(in_channels, out_channels, relu=False)
        self.IN = nn.Identity() if norm_position == "none" else nn.InstanceNorm2d(out_channels, affine=True)

    def forward(self, feature_map: Tensor) -> Tensor:
        reduced = self.conv1(feature_map)
        streams = (self.get_submodule(name)(reduced) for name in STREAM_DEPTHS)
        residual = self.conv3(sum(stream * self.gate(stream) for stream in streams))
        if self.norm_position == "residual":
            return (self.IN(residual) + self.downsample(feature_map)).relu()
        return self.IN(residual + self.downsample(feature_map)).relu()


def _build_stage(
    in_channels: int, out_channels: int, norm_positions: tuple[NormPosition, NormPosition], downsample: bool
) -> nn.Sequential:
    # The transition is built first, which fixes the order in which a seed initializes the weights.
    transition = [nn.Sequential(_build_conv_norm(out_channels, out_channels), nn.AvgPool2d(2))] if downsample else []
    return nn.Sequential(
        OmniScaleBlock(in_channels, out_channels, norm_positions[0]),
        OmniScaleBlock(out_channels, out_channels, norm_positions[1]),
        *transition,
    )


def _build_conv_norm(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, relu: bool = True
) -> nn.Sequential:
    return _build_sequence(
        conv=nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        bn=nn.BatchNorm2d(out_channels),
        relu=nn.ReLU(True) if relu else nn.Identity(),
    )


def _build_separable_conv(channels: int) -> nn.Sequential:
    return _build_sequence(
        conv1=nn.Conv2d(channels, channels, 1, bias=False),
        conv2=nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False),
        bn=nn.BatchNorm2d(channels),
        relu=nn.ReLU(True),
    )


def _build_sequence(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))
