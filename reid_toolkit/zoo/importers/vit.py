"""TransReID's and CLIP-ReID's checkpoints, and the ViT that fast-reid shares with TransReID.

The published configs of both test the feature before the BatchNorm neck, so their necks are not on the embedding path.
"""

import re
from typing import Any

from torch import Tensor

from reid_toolkit.errors import UserError, require
from reid_toolkit.modeling.backbones.reid_vit import PATCH_SIZE
from reid_toolkit.modeling.encoder import Architecture
from reid_toolkit.zoo.importers.conversion import (
    SYMMETRIC_NORMALIZATION,
    BackboneLayout,
    Conversion,
    ImportOptions,
    RenamingRules,
    Tensors,
    build_normalization,
    rename_tensors,
    select_tensors,
)

STRIDES = (16, 14, 12, 11)  # those of the published configs
MAX_EMBED_DIM = 1024  # with MAX_DEPTH, ViT-L. A damaged shape must not allocate a huge network
MAX_DEPTH = 24
NET = "trunk.backbone.net."
CLIP_BLOCK = r"transformer\.resblocks\.(\d+)\."
CLIP_RULES: RenamingRules = {
    r"conv1\.": NET + "patch_embed.proj.",
    r"class_embedding$": NET + "cls_token",
    r"positional_embedding$": NET + "pos_embed",
    r"ln_pre\.": NET + "norm_pre.",
    r"ln_post\.": NET + "norm.",
    r"proj$": "trunk.backbone.projection.weight",
    CLIP_BLOCK + r"ln_(\d)\.": NET + r"blocks.\1.norm\2.",
    CLIP_BLOCK + r"attn\.in_proj_": NET + r"blocks.\1.attn.qkv.",
    CLIP_BLOCK + r"attn\.out_proj\.": NET + r"blocks.\1.attn.proj.",
    CLIP_BLOCK + r"mlp\.c_fc\.": NET + r"blocks.\1.mlp.fc1.",
    CLIP_BLOCK + r"mlp\.c_proj\.": NET + r"blocks.\1.mlp.fc2.",
    "": NET,
}


def recognize_vit(tensors: Tensors, size: tuple[int, int]) -> BackboneLayout:
    """Returns the backbone for the `tensors` of a ViT that was trained at `size` (height, width), in timm's names."""
    _reject_camera_embedding(tensors)
    options = _infer_options(_get_tensor(tensors, "pos_embed", 3)[0], _count_blocks(tensors, r"blocks\.(\d+)\."), size)
    return BackboneLayout("transreid_vit", options, {r"fc\.(weight|bias)$": None, "": NET})


def convert_transreid(tensors: Tensors, options: ImportOptions) -> Conversion:
    """Converts the state_dict `tensors` of a TransReID ViT, with or without its jigsaw patch module."""
    backbone_tensors = select_tensors(tensors, "base.")
    require("cls_token" in backbone_tensors, "it has no base.cls_token. Only TransReID's ViTs are supported.")
    name, backbone_options, backbone_rules = recognize_vit(backbone_tensors, options.size)
    head_rules: RenamingRules = {r"(base|classifier(_\d)?|bottleneck(_\d)?)\.": None}
    if select_tensors(tensors, "b1.") or select_tensors(tensors, "bottleneck_1."):
        backbone_options["jigsaw"] = True
        head_rules |= {r"b1\.": "trunk.backbone.global_branch.", r"b2\.": "trunk.backbone.local_branch."}
        # The branches replace the last block and norm, which stay in the file.
        backbone_rules = {rf"(blocks\.{backbone_options['depth'] - 1}|norm)\.": None, **backbone_rules}
    converted = rename_tensors(backbone_tensors, backbone_rules) | rename_tensors(tensors, head_rules)
    return _build_conversion("TransReID", name, backbone_options, converted, options)


def convert_clip_reid(tensors: Tensors, options: ImportOptions) -> Conversion:
    """Converts the state_dict `tensors` of a CLIP-ReID ViT. Its text encoder and prompts serve only in training."""
    _reject_camera_embedding(tensors)
    encoder_tensors = select_tensors(tensors, "image_encoder.")
    require("class_embedding" in encoder_tensors, "it has no class_embedding. Only CLIP-ReID's ViTs are supported.")
    positions = _get_tensor(encoder_tensors, "positional_embedding", 2)
    projection = _get_tensor(encoder_tensors, "proj", 2)
    require(projection.shape[1] <= MAX_EMBED_DIM, f"proj has shape {list(projection.shape)}, which no CLIP ViT has.")
    backbone_options = _infer_options(positions, _count_blocks(encoder_tensors, CLIP_BLOCK), options.size)
    backbone_options["projection_dim"] = projection.shape[1]
    encoder_tensors["class_embedding"] = encoder_tensors["class_embedding"][None, None]
    encoder_tensors["positional_embedding"] = positions[None]
    encoder_tensors["proj"] = projection.T
    head_rules: RenamingRules = {r"(image_encoder|text_encoder|prompt_learner|(classifier|bottleneck)(_proj)?)\.": None}
    converted = rename_tensors(encoder_tensors, CLIP_RULES) | rename_tensors(tensors, head_rules)
    return _build_conversion("CLIP-ReID", "clip_reid_vit", backbone_options, converted, options)


def _build_conversion(
    toolkit: str, backbone: str, backbone_options: dict[str, Any], tensors: Tensors, options: ImportOptions
) -> Conversion:
    architecture = Architecture(
        backbone, options.size, pooling="class_token", neck="none", backbone_options=backbone_options
    )
    return Conversion(toolkit, architecture, build_normalization(*SYMMETRIC_NORMALIZATION) | tensors)


def _reject_camera_embedding(tensors: Tensors) -> None:
    for name in ("sie_embed", "cv_embed"):
        require(
            name not in tensors,
            f"it has a camera or view embedding ({name}), which is defined only for the cameras of its training set. "
            "Use a checkpoint that was trained without SIE.",
        )


def _get_tensor(tensors: Tensors, name: str, dimension_count: int) -> Tensor:
    require(name in tensors, f"{name} is missing.")
    tensor = tensors[name]
    require(tensor.ndim == dimension_count and tensor.numel(), f"{name} has the invalid shape {list(tensor.shape)}.")
    return tensor


def _count_blocks(tensors: Tensors, pattern: str) -> int:
    return len({match[1] for name in tensors if (match := re.match(pattern, name))})


def _infer_options(positions: Tensor, depth: int, size: tuple[int, int]) -> dict[str, Any]:
    """Finds the stride that divides an image of `size` into the patches of `positions` [1 + patches, embed_dim]."""
    patch_count = len(positions) - 1
    embed_dim = positions.shape[1]
    require(
        embed_dim <= MAX_EMBED_DIM and 1 <= depth <= MAX_DEPTH,
        f"it has {depth} blocks of {embed_dim} channels. The limits are 1 to {MAX_DEPTH}, and {MAX_EMBED_DIM}.",
    )
    for stride in STRIDES:
        row_count, column_count = ((length - PATCH_SIZE) // stride + 1 for length in size)
        if row_count * column_count == patch_count > 0:
            return {
                "embed_dim": embed_dim,
                "depth": depth,
                "stride": stride,
                "position_grid": (row_count, column_count),
            }
    raise UserError(
        f"its position embedding has {patch_count} patches, which does not match --size {size[0]} {size[1]} at any "
        f"stride in {list(STRIDES)}. Pass the --size that it was trained at."
    )
