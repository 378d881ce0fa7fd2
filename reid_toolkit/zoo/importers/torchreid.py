"""torchreid's checkpoints, which boxmot and other trackers also distribute."""

from reid_toolkit.modeling.backbones.base import IMAGENET_NORMALIZATION
from reid_toolkit.modeling.encoder import Architecture
from reid_toolkit.zoo.importers.cnn import recognize_cnn
from reid_toolkit.zoo.importers.conversion import (
    Conversion,
    ImportOptions,
    RenamingRules,
    Tensors,
    build_normalization,
    rename_tensors,
)

HEAD_RULES: RenamingRules = {r"classifier\.(weight|bias)$": None, r"fc\.(?=[01]\.)": "neck."}
LINEAR_NECK_DIM = 512


def convert_torchreid(tensors: Tensors, options: ImportOptions) -> Conversion:
    """Converts the state_dict `tensors` of a ResNet-50, `resnet50_fc512`, OSNet, OSNet-IBN or OSNet-AIN."""
    # The classifier's input size reveals a neck even if the neck's own tensors are missing.
    has_neck = "fc.0.weight" in tensors or (
        "classifier.weight" in tensors and tensors["classifier.weight"].shape[1:] == (LINEAR_NECK_DIM,)
    )
    backbone = recognize_cnn(tensors, last_stride=1 if has_neck else 2, stem_pool="padded")
    architecture = Architecture(
        backbone.name, options.size, neck="linear" if has_neck else "none", backbone_options=backbone.options
    )
    converted = rename_tensors(tensors, HEAD_RULES | backbone.rules)
    return Conversion("torchreid", architecture, build_normalization(*IMAGENET_NORMALIZATION) | converted)
