"""The interface between a backbone and the encoder, solver and runtime."""

from pathlib import Path
from typing import Any, NamedTuple, cast

from torch import Tensor, nn

type Pretrained = bool | Path  # whether to start from pretrained weights, or the local file that holds them

IMAGENET_NORMALIZATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class BackboneOutput(NamedTuple):
    """Feature maps [N, C, H, W], the deepest last, and a transformer's class token [N, C]."""

    feature_maps: list[Tensor]
    class_token: Tensor | None = None


class Backbone(nn.Module):
    """Maps normalized images [N, 3, H, W] to a feature map, a list of them, or a `BackboneOutput`.

    A registered constructor takes `pretrained`, then its options. Every method has a default.

    Attributes:
        normalization: The mean and standard deviation of each RGB channel, for pixels in [0, 1].
        fixed_size: Whether the backbone accepts only the image size that it was built for.
        terms: The license of the pretrained weights that it started from, for the model card.
    """

    normalization: tuple[tuple[float, ...], tuple[float, ...]] = IMAGENET_NORMALIZATION
    fixed_size = False
    terms = ""

    def remove_stem(self) -> nn.Module | None:
        """Returns the first layers, or None if they cannot be separated. `forward` then takes their output."""
        stem = self._modules.get("stem")
        if stem is not None:
            self.stem: nn.Module = nn.Identity()
        return stem

    def get_blocks(self) -> list[nn.Module]:
        """Returns the modules to compile separately. Blocks of the same shape share one compilation."""
        return [self]

    def get_parameter_depths(self) -> dict[nn.Parameter, int]:
        """Returns each parameter's layer index, from 0 at the input, for layer-wise learning rate decay."""
        return {parameter: depth for depth, child in enumerate(self.children()) for parameter in child.parameters()}

    def get_foldable_layers(self) -> list[tuple[str, str]]:
        """Returns the names of each convolution and of the BatchNorm that inference may fold into it."""
        return []


def as_backbone(module: nn.Module) -> Backbone:
    """Adds the defaults of `Backbone` to a plain `module`, in place: a wrapper would rename its stored tensors."""
    if not isinstance(module, Backbone):
        module_class = type(module)

        def reduce_for_pickle(backbone: Backbone) -> tuple[Any, ...]:
            return _allocate_backbone, (module_class,), backbone.__getstate__()

        module.__class__ = type(module_class.__name__, (module_class, Backbone), {"__reduce__": reduce_for_pickle})
    return cast(Backbone, module)


def _allocate_backbone(module_class: type[nn.Module]) -> Backbone:
    return as_backbone(object.__new__(module_class))
