"""Vision transformers (Dosovitskiy et al., 2021) from timm, at any input size."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from reid_toolkit.errors import require
from reid_toolkit.modeling.backbones.base import Backbone, BackboneOutput, Pretrained
from reid_toolkit.modeling.backbones.pretrained import create_timm_model, describe_license, get_timm_parameter_depths
from reid_toolkit.options import NonNegativeInt, PositiveInt, Range
from reid_toolkit.registry import BACKBONES

DropRate = Annotated[float, Range(0, 0.9, "a float in [0, 0.9]")]


class VisionTransformer(Backbone):
    """Runs the timm ViT `net` on any image size, and returns its patch tokens as a feature map, with its class token.

    The position embedding keeps its stored grid and is resampled in each forward pass, so the weights do not depend
    on the input size. Pixels past the last whole patch are ignored. `_make_constructor` has the options.
    """

    def __init__(self, net: Any, token_dropout: float = 0.0) -> None:
        super().__init__()
        self.net = net
        self.token_dropout = token_dropout
        self.normalization = net.pretrained_cfg["mean"], net.pretrained_cfg["std"]

    def forward(self, images: Tensor) -> BackboneOutput:
        net = self.net
        patch_map = net.patch_embed.proj(images)
        grid_size = patch_map.shape[2], patch_map.shape[3]
        prefix, patches = self._embed_positions(net.patch_embed.norm(patch_map.flatten(2).mT), grid_size)
        kept_indices = self._sample_kept_tokens(patches)
        kept_patches = patches if kept_indices is None else patches.gather(1, kept_indices)
        tokens = net.norm(net.blocks(net.norm_pre(torch.cat([prefix, kept_patches], dim=1))))
        patch_tokens = tokens[:, net.num_prefix_tokens :]
        if kept_indices is not None:  # zeros for the dropped tokens, and a scale that keeps a region's mean
            scale = patches.shape[1] / kept_indices.shape[1]
            patch_tokens = tokens.new_zeros(patches.shape).scatter(1, kept_indices, scale * patch_tokens)
        feature_map = patch_tokens.unflatten(1, grid_size).permute(0, 3, 1, 2)
        return BackboneOutput([feature_map], tokens[:, 0] if net.has_class_token else None)

    def remove_stem(self) -> nn.Module:
        """Returns the patch projection, unfrozen, under its name in timm."""
        projection = self.net.patch_embed.proj.requires_grad_(True)
        self.net.patch_embed.proj = nn.Identity()
        return nn.Sequential(OrderedDict(patch_embed=nn.Sequential(OrderedDict(proj=projection))))

    def get_blocks(self) -> list[nn.Module]:
        return list(self.net.blocks)

    def get_parameter_depths(self) -> dict[nn.Parameter, int]:
        return get_timm_parameter_depths(self.net)

    def _embed_positions(self, patches: Tensor, grid_size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """Returns the class and register tokens, and `patches` [N, H * W, C], each with its position embedding."""
        net = self.net
        prefix_tokens = [token for token in (net.cls_token, net.reg_token) if token is not None]
        prefix = torch.cat(prefix_tokens, dim=1) if prefix_tokens else patches[:1, :0]
        if net.pos_embed is not None:
            prefix_count = 0 if net.no_embed_class else net.num_prefix_tokens
            if prefix_count:
                prefix = prefix + net.pos_embed[:, :prefix_count]
            positions = net.pos_embed[0, prefix_count:].unflatten(0, net.patch_embed.grid_size)
            patches = patches + resample_positions(positions, grid_size).flatten(0, 1)
        return prefix.expand(patches.shape[0], -1, -1), patches

    def _sample_kept_tokens(self, patches: Tensor) -> Tensor | None:
        """Returns the `gather` indices [N, kept, C] of a random subset of each image's `patches`, in training."""
        if not (self.training and self.token_dropout):
            return None
        kept_count = max(1, round(patches.shape[1] * (1 - self.token_dropout)))
        order = torch.rand(patches.shape[:2], device=patches.device).argsort(1)
        return order[:, :kept_count, None].expand(-1, -1, patches.shape[2])


class DropPath(nn.Module):
    """Stochastic depth (Huang et al., 2016). `rate` is held in a tensor, so that all blocks share one compilation."""

    keep_probability: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("keep_probability", torch.tensor(1 - rate), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        if not self.training:
            return tokens
        is_kept = torch.rand(len(tokens), 1, 1, device=tokens.device) < self.keep_probability
        return tokens * (is_kept / self.keep_probability).to(tokens.dtype)


def resample_positions(positions: Tensor, grid_size: tuple[int, int]) -> Tensor:
    """Resizes `positions` [H, W, C] to `grid_size`, as timm does, by antialiased bicubic interpolation.

    As two matrix products it is deterministic on a GPU, and exports to ONNX.
    """
    if positions.shape[:2] == grid_size:
        return positions
    with torch.autocast("cuda" if positions.is_cuda else "cpu", enabled=False):
        rows = _compute_bicubic_weights(positions.shape[0], grid_size[0], positions.device)
        columns = _compute_bicubic_weights(positions.shape[1], grid_size[1], positions.device)
        return columns @ (rows @ positions.flatten(1)).unflatten(1, positions.shape[1:])


def _compute_bicubic_weights(input_length: int, output_length: int, device: torch.device) -> Tensor:
    """Keys' cubic kernel with a = -0.5, widened when downsampling, as [output_length, input_length]."""
    scale = input_length / output_length
    centers = (torch.arange(output_length, device=device) + 0.5) * scale
    distance = (torch.arange(input_length, device=device) + 0.5 - centers[:, None]).abs() / max(scale, 1)
    inner = (1.5 * distance - 2.5) * distance.square() + 1
    outer = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    weights = torch.where(distance < 1, inner, outer) * (distance < 2)
    return weights / weights.sum(1, keepdim=True)


def is_plain_vit(net: nn.Module) -> bool:
    """Returns whether `net` is timm's standard ViT, with a linear patch projection."""
    from timm.layers import PatchEmbed
    from timm.models import vision_transformer

    return type(net) is vision_transformer.VisionTransformer and type(net.patch_embed) is PatchEmbed


def _make_constructor(default_source: str) -> Callable[..., VisionTransformer]:
    def build_vit(
        pretrained: Pretrained,
        source: str = default_source,
        stride: PositiveInt | None = None,
        depth: PositiveInt | None = None,
        frozen_blocks: NonNegativeInt = 0,
        frozen_patch_embedding: bool = True,
        drop_path: DropRate = 0.0,
        token_dropout: DropRate = 0.0,
        position_grid: tuple[PositiveInt, PositiveInt] | None = None,
    ) -> VisionTransformer:
        """A pretrained vision transformer.

        Args:
            source: timm's name for the network and its pretrained weights.
            stride: Pixels between patches. Below the patch size they overlap. null is the patch size.
            depth: Blocks kept, counted from the input. null keeps all.
            frozen_blocks: Blocks that are not trained, counted from the input. Above 0, so are the embeddings.
            frozen_patch_embedding: Whether the patch projection is not trained, which stabilizes fine-tuning.
            drop_path: Probability of skipping a branch of the last block. It rises linearly from 0 at the first.
            token_dropout: Fraction of the patch tokens that each training step drops.
            position_grid: Height and width of the stored position embedding, in patches. null is the pretrained one.
        """
        net = create_timm_model(source, pretrained)
        require(is_plain_vit(net), f"{source} is not a standard ViT. Use its timm name as MODEL.BACKBONE.")
        require((depth or 0) <= len(net.blocks), f"depth must be at most {len(net.blocks)} for {source}, got {depth}.")
        net.prune_intermediate_layers([(depth or len(net.blocks)) - 1], prune_head=True)
        if position_grid:
            patch_height, patch_width = net.patch_embed.patch_size
            net.set_input_size((position_grid[0] * patch_height, position_grid[1] * patch_width))
        if stride:
            net.patch_embed.proj.stride = (stride, stride)
        if drop_path:
            for block, rate in zip(net.blocks, torch.linspace(0, drop_path, len(net.blocks)).tolist()):
                block.drop_path1 = DropPath(rate)
                block.drop_path2 = DropPath(rate)
        if frozen_blocks:
            net.requires_grad_(False)
            nn.ModuleList([*net.blocks[frozen_blocks:], net.norm]).requires_grad_(True)
        elif frozen_patch_embedding:
            net.patch_embed.requires_grad_(False)
        backbone = VisionTransformer(net, token_dropout)
        backbone.terms = describe_license(net, pretrained)
        return backbone

    return build_vit


VIT_SOURCES = {
    "vit": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "clip_vit_b16": "vit_base_patch16_clip_quickgelu_224.openai",
    "dinov2_small": "vit_small_patch14_reg4_dinov2.lvd142m",
    "dinov2_base": "vit_base_patch14_reg4_dinov2.lvd142m",
}
for _name, _source in VIT_SOURCES.items():
    BACKBONES.register(_name)(_make_constructor(_source))
