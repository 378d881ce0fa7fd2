"""The input and the result of every importer, and the renaming of tensors."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reid_toolkit.errors import require
from reid_toolkit.modeling.encoder import Architecture

SYMMETRIC_NORMALIZATION = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)  # maps pixels to [-1, 1]

type Tensors = dict[str, Tensor]
type RenamingRules = dict[str, str | None]


@dataclass(frozen=True)
class ImportOptions:
    """The settings that a checkpoint does not record. None selects the value in its toolkit's published configs.

    Attributes:
        size: The input height and width, in pixels.
        pooling: `average` or `gem`. Required for a fast-reid CNN without a learned GeM exponent.
        last_stride: The stride of a ResNet's last stage.
        stem_pool: `padded` or `unpadded`, the max pooling in a ResNet's stem.
    """

    size: tuple[int, int] = (256, 128)
    pooling: str | None = None
    last_stride: int | None = None
    stem_pool: str | None = None


class BackboneLayout(NamedTuple):
    """A registered backbone's `name` and `options`, and the `rules` that rename a toolkit's tensors to its own."""

    name: str
    options: dict[str, Any]
    rules: RenamingRules


class Conversion(NamedTuple):
    """The name of the source `toolkit`, the equivalent `architecture`, and `tensors` for its encoder."""

    toolkit: str
    architecture: Architecture
    tensors: Tensors


def rename_tensors(tensors: Tensors, rules: RenamingRules) -> Tensors:
    """Applies to each name the first of `rules` whose pattern matches its start. A replacement of None drops it."""
    renamed: Tensors = {}
    for name, tensor in tensors.items():
        new_name = _apply_first_rule(name, rules)
        if new_name is not None:
            require(new_name not in renamed, f"{name} and another tensor both correspond to {new_name}.")
            renamed[new_name] = tensor
    return renamed


def select_tensors(tensors: Tensors, prefix: str) -> Tensors:
    """Returns the `tensors` whose names start with `prefix`, without that prefix."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def build_normalization(mean: tuple[float, ...], deviation: tuple[float, ...]) -> Tensors:
    """Returns an encoder's normalization buffers for the per-channel `mean` and `deviation` of pixels in [0, 1]."""
    return {
        "trunk.mean": 255 * torch.tensor(mean)[:, None, None],
        "trunk.deviation": 255 * torch.tensor(deviation)[:, None, None],
    }


def _apply_first_rule(name: str, rules: RenamingRules) -> str | None:
    for pattern, replacement in rules.items():
        if match := re.match(pattern, name):
            return None if replacement is None else match.expand(replacement) + name[match.end() :]
    return name
