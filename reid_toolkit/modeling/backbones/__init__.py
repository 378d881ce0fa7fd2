"""The built-in backbones. Importing this package registers them."""

from reid_toolkit.modeling.backbones import non_local, osnet, reid_vit, resnet, small_cnn, vit
from reid_toolkit.modeling.backbones.base import Backbone, BackboneOutput

__all__ = ["Backbone", "BackboneOutput", "non_local", "osnet", "reid_vit", "resnet", "small_cnn", "vit"]
