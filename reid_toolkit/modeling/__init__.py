"""Backbones, pooling, the encoder and GAN networks."""

from reid_toolkit.modeling.backbones import Backbone, BackboneOutput

__all__ = ["Backbone", "BackboneOutput"]
