"""ResNets with non-local blocks (Wang et al., 2018), as in AGW (Ye et al., 2021) and fast-reid's SBS."""

from collections import OrderedDict
from typing import Literal

from torch import Tensor, nn

from reid_toolkit.errors import require
from reid_toolkit.modeling.backbones.base import Pretrained
from reid_toolkit.modeling.backbones.resnet import ResNet
from reid_toolkit.options import PositiveInt
from reid_toolkit.registry import BACKBONES

# By depth and stage, the indices of the residual blocks that a non-local block follows.
NON_LOCAL_BLOCK_INDICES = {50: {2: range(2, 4), 3: range(3, 6)}, 101: {2: range(2, 4), 3: range(14, 23)}}


@BACKBONES.register("resnet_non_local")
def build_non_local_resnet(
    pretrained: Pretrained,
    depth: PositiveInt = 50,
    ibn: bool = False,
    last_stride: PositiveInt = 1,
    stem_pool: Literal["padded", "unpadded"] = "padded",
) -> ResNet:
    """A ResNet with ImageNet weights, and non-local blocks in its second and third stages that start as the identity.

    Args:
        depth: 50 or 101 layers.
        ibn: Instance normalization on half of the channels in the first three stages (IBN-a).
        last_stride: Stride of the last stage. 1 doubles the height and width of the feature map.
        stem_pool: Padding of the stem's max pooling. fast-reid's is `unpadded`.
    """
    require(depth in NON_LOCAL_BLOCK_INDICES, f"MODEL.resnet_non_local.depth must be 50 or 101, got {depth}.")
    resnet = ResNet(
        f"resnet{depth}.tv_in1k",
        pretrained,
        last_stride,
        last_stage_blocks=3,
        frozen_stages=0,
        stem_pool=stem_pool,
        ibn=ibn,
    )
    for stage, block_indices in NON_LOCAL_BLOCK_INDICES[depth].items():
        layers = OrderedDict[str, nn.Module]()
        for index, block in enumerate(getattr(resnet, f"layer{stage}")):
            layers[str(index)] = block
            if index in block_indices:
                layers[f"non_local{index}"] = NonLocalBlock(block.conv3.out_channels)
        setattr(resnet, f"layer{stage}", nn.Sequential(layers))
    return resnet


class NonLocalBlock(nn.Module):
    """Dot-product attention over all positions of a feature map [N, `channels`, H, W], as a residual branch.

    The query `theta`, key `phi` and value `g` have one channel each, as in fast-reid's checkpoints. With no softmax,
    the attention then reduces to `theta * mean(phi * g)`, which is linear in the number of positions.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.theta = nn.Conv2d(channels, 1, 1)
        self.phi = nn.Conv2d(channels, 1, 1)
        self.g = nn.Conv2d(channels, 1, 1)
        output_norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(output_norm.weight)
        self.W = nn.Sequential(nn.Conv2d(1, channels, 1), output_norm)

    def forward(self, feature_map: Tensor) -> Tensor:
        context = (self.phi(feature_map).float() * self.g(feature_map)).mean((2, 3), keepdim=True)
        return feature_map + self.W(self.theta(feature_map) * context)
