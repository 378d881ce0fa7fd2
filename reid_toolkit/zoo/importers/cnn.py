"""Recognizes the ResNets and OSNets that torchreid and fast-reid share."""

from reid_toolkit.errors import UserError, require
from reid_toolkit.modeling.backbones.non_local import NON_LOCAL_BLOCK_INDICES
from reid_toolkit.modeling.backbones.osnet import STAGE_CHANNELS, STREAM_DEPTHS
from reid_toolkit.zoo.importers.conversion import BackboneLayout, RenamingRules, Tensors

MAX_OSNET_SCALE = 2  # torchreid's largest is 1. A damaged shape must not allocate a huge network
DEFAULT_RULE = {"": "trunk.backbone."}


def recognize_cnn(tensors: Tensors, last_stride: int, stem_pool: str) -> BackboneLayout:
    """Returns the backbone that has `tensors`. `last_stride` and `stem_pool` apply if it is a ResNet."""
    if "conv5.conv.weight" in tensors:
        return _recognize_osnet(tensors)
    if "layer1.0.conv3.weight" in tensors:
        return _recognize_resnet(tensors, last_stride, stem_pool)
    raise UserError(
        "its network is not supported. Expected a ResNet-50 or OSNet from torchreid or fast-reid, or a ViT from "
        "fast-reid, TransReID or CLIP-ReID."
    )


def _recognize_resnet(tensors: Tensors, last_stride: int, stem_pool: str) -> BackboneLayout:
    has_ibn = "layer1.0.bn1.IN.weight" in tensors
    options = {"last_stride": last_stride, "stem_pool": stem_pool}
    rules: RenamingRules = {r"(conv1|bn1)\.": r"trunk.backbone.stem.\1."}
    if not any(name.startswith("NL_") for name in tensors):
        return BackboneLayout("resnet50_ibn" if has_ibn else "resnet50", options, rules | DEFAULT_RULE)
    depth = 101 if "layer3.22.conv1.weight" in tensors else 50
    for stage, block_indices in NON_LOCAL_BLOCK_INDICES[depth].items():
        for index, block_index in enumerate(block_indices):
            rules[rf"NL_{stage}\.{index}\."] = f"trunk.backbone.layer{stage}.non_local{block_index}."
    return BackboneLayout("resnet_non_local", options | {"depth": depth, "ibn": has_ibn}, rules | DEFAULT_RULE)


def _recognize_osnet(tensors: Tensors) -> BackboneLayout:
    shape = tensors["conv5.conv.weight"].shape
    scale = shape[0] / STAGE_CHANNELS[-1] if shape else 0
    require(0.25 <= scale <= MAX_OSNET_SCALE, f"conv5.conv.weight has shape {list(shape)}, which no OSNet has.")
    if "pool2.0.conv.weight" not in tensors:
        return BackboneLayout(
            "osnet", {"scale": scale, "instance_norm": "conv2.0.IN.weight" in tensors}, {**DEFAULT_RULE}
        )
    # torchreid's OSNet-AIN numbers its streams, and keeps the transitions outside the stages.
    rules: RenamingRules = {r"pool(\d)\.": r"trunk.backbone.conv\1.2."}
    for stream, depth in STREAM_DEPTHS.items():
        layer_index = r"\2." if depth > 1 else ""
        rules[rf"(conv\d\.\d)\.conv2\.{depth - 1}\.layers\.(\d)\."] = rf"trunk.backbone.\1.{stream}.{layer_index}"
    return BackboneLayout("osnet_ain", {"scale": scale}, rules | DEFAULT_RULE)
