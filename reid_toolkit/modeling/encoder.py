"""Backbone, pooling and neck: all that a saved model holds."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor, nn

from reid_toolkit.config import Config, flatten_config
from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.data.samples import VISIBLE
from reid_toolkit.errors import UserError
from reid_toolkit.hardware import copy_to_device_async
from reid_toolkit.modeling.backbones.base import BackboneOutput, Pretrained, as_backbone
from reid_toolkit.modeling.backbones.timm import build_timm_backbone
from reid_toolkit.modeling.backbones.vit import VIT_SOURCES
from reid_toolkit.modeling.necks import build_neck
from reid_toolkit.modeling.pooling import StripePooling
from reid_toolkit.registry import BACKBONES

CONFIG_KEYS = {
    "backbone": "MODEL.BACKBONE",
    "size": "INPUT.SIZE",
    "resize_filter": "INPUT.RESIZE",
    "pooling": "MODEL.POOLING",
    "stripes": "MODEL.STRIPES",
    "neck": "MODEL.NECK",
    "separate_stems": "MODEL.SEPARATE_STEMS",
}
TRANSFORMER_PREFIXES = (*VIT_SOURCES, "deit", "beit", "eva", "flexivit", "swin")
SIGNED_POOLING = {"gem": "signed_gem", "learned_gem": "learned_signed_gem"}


@dataclass(frozen=True)
class Architecture:
    """All that is needed to rebuild an encoder. CONFIG_KEYS has each field's key; model fingerprints hash them."""

    backbone: str = "resnet50"
    size: tuple[int, int] = (256, 128)
    resize_filter: str = "bilinear"
    pooling: str = "average"
    stripes: int = 1
    neck: str = "batch_norm"
    separate_stems: bool = False
    backbone_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Returns the architecture of `config`. A new transformer gets signed GeM: half of its values are negative."""
        settings = dict(flatten_config(config))
        fields = {name: settings[key] for name, key in CONFIG_KEYS.items()}
        if config.MODEL.BACKBONE.startswith(TRANSFORMER_PREFIXES) and not config.MODEL.WEIGHTS:
            fields["pooling"] = SIGNED_POOLING.get(fields["pooling"], fields["pooling"])
        return cls(**fields, backbone_options=dict(config.MODEL.get(config.MODEL.BACKBONE, {})))

    def as_settings(self) -> dict[str, Any]:
        """Returns the fields as dotted config keys."""
        options = {f"MODEL.{self.backbone}.{name}": value for name, value in self.backbone_options.items()}
        return {key: getattr(self, name) for name, key in CONFIG_KEYS.items()} | options

    @property
    def resize(self) -> Resize:
        return Resize(self.size[0], self.size[1], self.resize_filter)


class Trunk(nn.Module):
    """Pixels to pooled features. This part of an encoder sees only its own process's shard of a batch."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture, pretrained: Pretrained) -> None:
        super().__init__()
        name = architecture.backbone
        if name in BACKBONES.names():
            self.backbone = as_backbone(BACKBONES[name](pretrained, **architecture.backbone_options))
        else:
            self.backbone = build_timm_backbone(name, pretrained, architecture.size)
        for key, values in zip(("mean", "deviation"), self.backbone.normalization):
            self.register_buffer(key, 255 * torch.tensor(values)[:, None, None])
        self.pooling = StripePooling(architecture.pooling, architecture.stripes)
        self.stems = nn.ModuleList()
        if architecture.separate_stems:
            stem = self.backbone.remove_stem()
            if stem is None:
                raise UserError(f"MODEL.SEPARATE_STEMS requires a backbone with a stem, got {name}.")
            self.stems.extend([stem, deepcopy(stem)])

    def forward(
        self,
        pixels: Tensor,
        modality: Tensor | None = None,
        with_stages: bool = False,
        visible_count: int | None = None,
    ) -> list[Tensor]:
        """Returns the pooled features [N, D], preceded by the mean of each earlier feature map if `with_stages`."""
        feature_maps, class_token = self.run_backbone(pixels, modality, visible_count)
        stage_means = [stage.mean((2, 3), dtype=torch.float32) for stage in feature_maps[:-1]] if with_stages else []
        return [*stage_means, self.pooling(feature_maps[-1], class_token)]

    def run_backbone(
        self, pixels: Tensor, modality: Tensor | None = None, visible_count: int | None = None
    ) -> BackboneOutput:
        """Normalizes the images and runs the stems and the backbone.

        Args:
            pixels: RGB in [0, 255], as [N, 3, H, W].
            modality: VISIBLE or INFRARED for each image, as [N]. None is all visible. Only separate stems use it.
            visible_count: The number of VISIBLE images. It avoids host synchronization where `modality` is on a GPU.
        """
        images = (pixels - self.mean).div_(self.deviation).contiguous(memory_format=torch.channels_last)
        if self.stems:
            images = (
                self.stems[VISIBLE](images) if modality is None else self._run_stems(images, modality, visible_count)
            )
        output = self.backbone(images)
        if isinstance(output, BackboneOutput):
            return output
        return BackboneOutput([output] if isinstance(output, Tensor) else list(output))

    def _run_stems(self, images: Tensor, modality: Tensor, visible_count: int | None) -> Tensor:
        if torch.compiler.is_exporting():  # an exported graph has fixed shapes, so both stems see every image
            return self.stems[0](images).where(modality[:, None, None, None] == VISIBLE, self.stems[1](images))
        if visible_count is None:
            visible_count = int((modality == VISIBLE).sum())
        order = copy_to_device_async(modality, images.device).argsort(stable=True)
        outputs = [stem(images[indices]) for stem, indices in zip(self.stems, order.tensor_split([visible_count]))]
        return torch.cat(outputs)[order.argsort()].contiguous(memory_format=torch.channels_last)


class Encoder(nn.Module):
    """Maps RGB pixels in [0, 255], as [N, 3, H, W], to the neck's features [N, feature_dim].

    Attributes:
        feature_dim: The length of an embedding.
        pooled_dim: The length of the pooled features, before the neck.
        stage_dims: The channels of each feature map before the last.
    """

    def __init__(self, architecture: Architecture, pretrained: Pretrained = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.trunk = Trunk(architecture, pretrained)
        with torch.no_grad():
            outputs = self.trunk.eval()(torch.zeros(1, 3, *architecture.size), with_stages=True)
        *self.stage_dims, self.pooled_dim = (output.shape[1] for output in outputs)
        self.neck, self.feature_dim = build_neck(architecture.neck, self.pooled_dim)
        self.train()

    def forward(self, pixels: Tensor, modality: Tensor | None = None) -> Tensor:
        return self.neck(self.trunk(pixels, modality)[-1])
