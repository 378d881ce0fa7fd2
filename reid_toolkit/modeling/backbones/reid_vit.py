"""The vision transformers of TransReID (He et al., 2021) and CLIP-ReID (Li et al., 2023), for imported weights.

Each returns its whole test-time feature as the class token, so it takes MODEL.POOLING class_token.
"""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from reid_toolkit.errors import require
from reid_toolkit.modeling.backbones.base import BackboneOutput, Pretrained
from reid_toolkit.modeling.backbones.vit import VisionTransformer
from reid_toolkit.options import PositiveInt
from reid_toolkit.registry import BACKBONES

PATCH_SIZE = 16
HEAD_DIM = 64
JIGSAW_SHIFT = 4  # patches. TransReID's SHIFT_NUM of 5 counts the class token
JIGSAW_GROUP_COUNT = 4


@BACKBONES.register("transreid_vit")
def build_transreid_vit(
    pretrained: Pretrained,
    embed_dim: PositiveInt = 768,
    depth: PositiveInt = 12,
    stride: PositiveInt = PATCH_SIZE,
    position_grid: tuple[PositiveInt, PositiveInt] = (16, 8),
    jigsaw: bool = False,
) -> VisionTransformer:
    """TransReID's and fast-reid's ViT. Set MODEL.WEIGHTS to a file that `reid zoo import` wrote.

    Args:
        embed_dim: Channels of a token: 768 for ViT-B, 384 for DeiT-S.
        depth: Number of blocks.
        stride: Pixels between patches. Below 16 they overlap.
        position_grid: Rows and columns of the stored position embedding.
        jigsaw: Appends the four local features of the jigsaw patch module (JPM).
    """
    net = _create_net("vit_base_patch16_224", embed_dim, depth, stride, position_grid)
    return JigsawTransformer(net) if jigsaw else VisionTransformer(net)


@BACKBONES.register("clip_reid_vit")
def build_clip_reid_vit(
    pretrained: Pretrained,
    embed_dim: PositiveInt = 768,
    depth: PositiveInt = 12,
    stride: PositiveInt = PATCH_SIZE,
    position_grid: tuple[PositiveInt, PositiveInt] = (16, 8),
    projection_dim: PositiveInt = 512,
) -> VisionTransformer:
    """CLIP-ReID's image encoder. Set MODEL.WEIGHTS to a file that `reid zoo import` wrote.

    Args:
        embed_dim: Channels of a token.
        depth: Number of blocks.
        stride: Pixels between patches. Below 16 they overlap.
        position_grid: Rows and columns of the stored position embedding.
        projection_dim: Length of CLIP's projection of the class token, which is appended to the token.
    """
    net = _create_net("vit_base_patch16_clip_quickgelu_224", embed_dim, depth, stride, position_grid)
    return ProjectedTransformer(net, projection_dim)


class ProjectedTransformer(VisionTransformer):
    """Returns the class token of the timm ViT `net`, followed by its linear projection to `projection_dim`."""

    def __init__(self, net: Any, projection_dim: int) -> None:
        super().__init__(net)
        self.projection = nn.Linear(net.embed_dim, projection_dim, bias=False)

    def forward(self, images: Tensor) -> BackboneOutput:
        feature_maps, class_token = super().forward(images)
        assert class_token is not None
        return BackboneOutput(feature_maps, torch.cat([class_token, self.projection(class_token)], dim=1))

    def get_parameter_depths(self) -> dict[nn.Parameter, int]:
        return _add_output_layers(super().get_parameter_depths(), self)


class JigsawTransformer(VisionTransformer):
    """Replaces the last block of the timm ViT `net` with a global branch, and a local one for groups of patches."""

    def __init__(self, net: Any) -> None:
        super().__init__(net)
        self.global_branch = nn.Sequential(net.blocks[-1], net.norm)
        self.local_branch = deepcopy(self.global_branch)
        net.blocks = net.blocks[:-1]
        net.norm = nn.Identity()

    def forward(self, images: Tensor) -> BackboneOutput:
        [feature_map], class_token = super().forward(images)
        assert class_token is not None
        prefix = class_token[:, None]
        patches = feature_map.flatten(2).mT
        tokens = self.global_branch(torch.cat([prefix, patches], dim=1))
        features = [tokens[:, 0]]
        for indices in _group_patches(patches.shape[1]):
            local_tokens = self.local_branch(torch.cat([prefix, patches[:, indices]], dim=1))
            features.append(local_tokens[:, 0] / JIGSAW_GROUP_COUNT)
        return BackboneOutput([tokens[:, 1:].mT.unflatten(2, feature_map.shape[2:])], torch.cat(features, dim=1))

    def get_parameter_depths(self) -> dict[nn.Parameter, int]:
        return _add_output_layers(super().get_parameter_depths(), self)


def _create_net(name: str, embed_dim: int, depth: int, stride: int, position_grid: tuple[int, int]) -> Any:
    import timm  # slow to import, and a config check does not need it

    require(embed_dim % HEAD_DIM == 0, f"A ViT's embed_dim must be a multiple of {HEAD_DIM}, got {embed_dim}.")
    net: Any = timm.create_model(
        name,
        num_classes=0,
        img_size=(position_grid[0] * PATCH_SIZE, position_grid[1] * PATCH_SIZE),
        embed_dim=embed_dim,
        depth=depth,
        num_heads=embed_dim // HEAD_DIM,
    )
    net.patch_embed.proj.stride = (stride, stride)
    return net


def _group_patches(patch_count: int) -> list[list[int]]:
    """Returns the patch indices of each local feature: shifted, with the two halves interleaved, in equal groups."""
    require(patch_count > JIGSAW_SHIFT, f"The jigsaw module requires over {JIGSAW_SHIFT} patches, got {patch_count}.")
    shifted = [(index + JIGSAW_SHIFT) % patch_count for index in range(patch_count)]
    if patch_count % 2:
        shifted.append(shifted[-2])
    half = len(shifted) // 2
    interleaved = [index for pair in zip(shifted[:half], shifted[half:]) for index in pair]
    group_size = patch_count // JIGSAW_GROUP_COUNT
    return [interleaved[group * group_size : (group + 1) * group_size] for group in range(JIGSAW_GROUP_COUNT)]


def _add_output_layers(depths: dict[nn.Parameter, int], backbone: nn.Module) -> dict[nn.Parameter, int]:
    """Gives the greatest of `depths` to each parameter of `backbone` that it lacks."""
    return dict.fromkeys(backbone.parameters(), max(depths.values())) | depths
