"""fast-reid's checkpoints: its BoT, AGW and SBS baselines, and its ViT."""

from reid_toolkit.errors import require
from reid_toolkit.modeling.backbones.base import IMAGENET_NORMALIZATION
from reid_toolkit.modeling.encoder import Architecture
from reid_toolkit.zoo.importers.cnn import recognize_cnn
from reid_toolkit.zoo.importers.conversion import (
    SYMMETRIC_NORMALIZATION,
    Conversion,
    ImportOptions,
    RenamingRules,
    Tensors,
    build_normalization,
    rename_tensors,
    select_tensors,
)
from reid_toolkit.zoo.importers.vit import recognize_vit

HEAD_RULES: RenamingRules = {
    r"backbone\.": None,  # the backbone's own rules apply
    r"heads\.(classifier\.)?(weight|bias)$": None,
    r"heads\.(bnneck|bottleneck\.0)\.": "neck.",
    r"heads\.pool_layer\.": "trunk.pooling.",
    r"pixel_mean$": "trunk.mean",
    r"pixel_std$": "trunk.deviation",
}


def convert_fast_reid(tensors: Tensors, options: ImportOptions) -> Conversion:
    """Converts the state_dict `tensors` of a fast-reid `Baseline` with a BatchNorm neck."""
    backbone_tensors = select_tensors(tensors, "backbone.")
    if "cls_token" in backbone_tensors:
        backbone = recognize_vit(backbone_tensors, options.size)
        pooling = "class_token"
        normalization = build_normalization(*SYMMETRIC_NORMALIZATION)
    else:
        # The releases that named the neck `bnneck` padded the stem's pooling.
        stem_pool = "padded" if "heads.bnneck.weight" in tensors else "unpadded"
        backbone = recognize_cnn(backbone_tensors, last_stride=1, stem_pool=stem_pool)
        pooling = _choose_pooling(tensors, options)
        normalization = build_normalization(*IMAGENET_NORMALIZATION)
    converted = normalization | rename_tensors(tensors, HEAD_RULES) | rename_tensors(backbone_tensors, backbone.rules)
    for name in normalization:  # older releases save them, as [1, 3, 1, 1]
        converted[name] = converted[name].reshape(converted[name].numel(), 1, 1)
    architecture = Architecture(backbone.name, options.size, "bicubic", pooling, backbone_options=backbone.options)
    return Conversion("fast-reid", architecture, converted)


def _choose_pooling(tensors: Tensors, options: ImportOptions) -> str:
    if "heads.pool_layer.p" in tensors:
        return "learned_gem"
    require(
        options.pooling,
        "a fast-reid checkpoint does not record MODEL.HEADS.POOL_LAYER. Pass --pooling average for GlobalAvgPool "
        "(the BoT configs), or --pooling gem for GeneralizedMeanPooling (the AGW configs).",
    )
    return str(options.pooling)
