"""3 x 3 convolutions by Winograd's minimal filtering (Lavin and Gray, 2016), for CPUs that work in float32.

A person crop gives small, deep feature maps. One matrix then pads, tiles and transforms a whole axis, and what is
left is a batch of matrix products with a quarter of the multiplications.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

INTERPOLATION_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # enough for tiles of 6; longer ones lose precision
MIN_CHANNELS = 64
MIN_POSITIONS = 1024  # in a batch. With fewer, reading the larger filters costs more than is saved


class AxisTransforms(NamedTuple):
    """The transforms along one axis of a feature map, whose tiles each take `point_count` products."""

    point_count: int
    input_transform: Tensor  # [points * tiles, length]
    filter_transform: Tensor  # [points, 3]
    output_transform: Tensor  # [length, points * tiles]


@cache
def get_axis_transforms(length: int) -> AxisTransforms:
    """Returns the transforms with the fewest products for an axis of `length` positions."""
    tile_size = min(range(2, len(INTERPOLATION_POINTS)), key=lambda size: math.ceil(length / size) * (size + 2))
    tile_count = math.ceil(length / tile_size)
    point_count = tile_size + 2

    def build_vandermonde(coefficient_count: int) -> np.ndarray:
        """Evaluates a polynomial at the points, the last of which is infinity."""
        finite_rows = np.vander(INTERPOLATION_POINTS[: point_count - 1], coefficient_count, increasing=True)
        return np.vstack([finite_rows, np.eye(coefficient_count)[-1]])

    input_transform = np.zeros((point_count, tile_count, tile_count * tile_size + 2))
    output_transform = np.zeros((tile_count * tile_size, point_count, tile_count))
    for tile_index, start in enumerate(range(0, length, tile_size)):
        input_transform[:, tile_index, start : start + point_count] = np.linalg.inv(build_vandermonde(point_count)).T
        output_transform[start : start + tile_size, :, tile_index] = build_vandermonde(tile_size).T
    matrices = (
        input_transform[..., 1 : length + 1].reshape(-1, length),
        build_vandermonde(3),
        output_transform[:length].reshape(length, -1),
    )
    with torch.inference_mode(False):  # training may need them later
        return AxisTransforms(point_count, *(torch.tensor(matrix, dtype=torch.float32) for matrix in matrices))


def transform_filters(weight: Tensor, height: int, width: int) -> Tensor:
    """Returns the filters [points, inputs, outputs] of the 3 x 3 `weight`, for feature maps of `height` and `width`."""
    transform = torch.kron(get_axis_transforms(height).filter_transform, get_axis_transforms(width).filter_transform)
    return (transform @ weight.permute(2, 3, 1, 0).reshape(9, -1)).unflatten(1, (-1, len(weight)))


def convolve(feature_map: Tensor, filters: Tensor) -> Tensor:
    """As `conv2d` of `feature_map` [N, C, H, W] with a padding of 1, for `filters` from `transform_filters`."""
    image_count, in_channels, height, width = feature_map.shape
    out_channels = filters.shape[2]
    vertical = get_axis_transforms(height)
    horizontal = get_axis_transforms(width)

    def multiply(matrix: Tensor, batch: Tensor) -> Tensor:
        return matrix.expand(len(batch), -1, -1).bmm(batch)  # `@` would transpose and copy the batch

    tiles = multiply(vertical.input_transform, feature_map.permute(0, 2, 3, 1).flatten(2))
    tiles = tiles.view(image_count, vertical.point_count, -1, width, in_channels).permute(1, 3, 0, 2, 4).flatten(2)
    products = multiply(horizontal.input_transform, tiles).view(len(filters), -1, in_channels) @ filters
    products = products.view(vertical.point_count, len(horizontal.input_transform), -1)
    tiles = multiply(horizontal.output_transform, products)
    tiles = tiles.view(vertical.point_count, width, image_count, -1, out_channels).permute(2, 0, 3, 1, 4)
    outputs = multiply(vertical.output_transform, tiles.reshape(image_count, -1, width * out_channels))
    return outputs.view(image_count, height, width, out_channels).permute(0, 3, 1, 2)


def enable_winograd(device: torch.device, dtype: torch.dtype, frozen: bool = False) -> AbstractContextManager[Any]:
    """Returns a context that uses Winograd where it is faster for `device` and `dtype`. `frozen` caches filters."""
    return _WinogradMode(frozen) if (device.type, dtype) == ("cpu", torch.float32) else nullcontext()


def is_winograd_faster(feature_map: Tensor, weight: Tensor) -> bool:
    """The transforms cost more as `feature_map` grows. Training `weight` gains more, since direct backward is slow."""
    if torch.compiler.is_compiling() or feature_map.ndim != 4 or weight.shape[2:] != (3, 3):
        return False
    image_count, _, height, width = feature_map.shape
    channels = min(weight.shape[:2])
    is_small = height + width <= channels * (1.5 if weight.requires_grad else 0.75)
    return is_small and channels >= MIN_CHANNELS and image_count * height * width >= MIN_POSITIONS


class _WinogradMode(TorchFunctionMode):
    def __init__(self, frozen: bool) -> None:
        super().__init__()
        self.frozen = frozen
        self.filters: dict[tuple[Tensor, int, int], Tensor] = {}

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not F.conv2d or args[3:] != ((1, 1), (1, 1), (1, 1), 1) or not is_winograd_faster(*args[:2]):
            return func(*args, **(kwargs or {}))
        feature_map, weight, bias = args[:3]
        key = weight, *feature_map.shape[2:]
        filters = self.filters[key] if key in self.filters else transform_filters(*key)
        if self.frozen and isinstance(weight, nn.Parameter):  # some layers compute new weights for every call
            self.filters[key] = filters
        output = convolve(feature_map, filters)
        return output if bias is None else output.add_(bias[:, None, None])
