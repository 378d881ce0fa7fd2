"""Augmentation of whole batches, on their device, without host synchronization."""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.config import Config
from reid_toolkit.data.transforms.infrared_lut import InfraredLut

RANDOM_LUT_SIZE = 4  # nodes along each channel of the random color-to-infrared lookup table
# Of the affine transform, color, erasing and color-to-infrared. Their order determines every run's augmentation.
RANDOM_VALUE_COUNTS = (4, 3, 5, 2 + RANDOM_LUT_SIZE**3)
RANDOM_VALUES_PER_IMAGE = sum(RANDOM_VALUE_COUNTS)
LUMA_WEIGHTS = (0.299, 0.587, 0.114)
ERASING_COLOR = (124.0, 116.0, 104.0)  # ImageNet's mean
MAX_ERASING_LOG_ASPECT_RATIO = math.log(1 / 0.3)


@dataclass(frozen=True)
class Augment:
    """The training augmentation. The fields are the AUGMENT keys."""

    mirror_prob: float = 0.0
    pad_pixels: int = 0
    crop_share: tuple[float, float] = (1.0, 1.0)
    brightness: float = 0.0
    erase_prob: float = 0.0
    erase_area: tuple[float, float] = (0.02, 0.4)
    grey_prob: float = 0.0
    channel_copy_prob: float = 0.0
    dye_prob: float = 0.0
    dye_strength: float = 0.5
    dye_fit: float = 0.0

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Returns the augmentation of `config`."""
        return cls(**{key.lower(): value for key, value in config.AUGMENT.items()})

    def __call__(
        self,
        images: Tensor,
        random_values: Tensor,
        is_visible: Tensor | None = None,
        is_channel_view: Tensor | None = None,
        infrared_lut: InfraredLut | None = None,
    ) -> Tensor:
        """Returns the augmented images, as float32 in [0, 255].

        Args:
            images: RGB in [0, 255], as [N, 3, H, W].
            random_values: Uniform values [N, RANDOM_VALUES_PER_IMAGE]. They are the only randomness, so that an image's
                result does not depend on how processes divide the batch.
            is_visible: The mask [N] of images that color-to-infrared augmentation applies to. None is all.
            is_channel_view: The mask [N] of images that always get the channel copy.
            infrared_lut: The lookup table that was fitted to the infrared images, if any.
        """
        affine_values, color_values, erasing_values, infrared_values = random_values.split(RANDOM_VALUE_COUNTS, dim=1)
        if self.dye_prob:
            is_selected = infrared_values[:, 0] < self.dye_prob
            if is_visible is not None:
                is_selected &= is_visible
            infrared_images = self._simulate_infrared(images, infrared_values[:, 1:], infrared_lut)
            images = torch.where(is_selected[:, None, None, None], infrared_images, images)
        images = self._transform_color(images, color_values, is_channel_view)
        return self._erase_rectangle(self._apply_affine(images, affine_values), erasing_values)

    def _transform_color(self, images: Tensor, random_values: Tensor, is_channel_view: Tensor | None) -> Tensor:
        """Brightness, grayscale and channel copy, as one 3 x 3 matrix for each image."""
        gain_value, type_value, channel_value = random_values.unbind(1)
        gain = (1 + self.brightness * (2 * gain_value - 1))[:, None, None]
        if not (self.grey_prob or self.channel_copy_prob or is_channel_view is not None):
            return (images * gain[..., None]).clamp_(max=255) if self.brightness else images.float()
        identity = torch.eye(3, device=images.device)
        grayscale = sum(weight * row for weight, row in zip(LUMA_WEIGHTS, identity))
        is_copied = type_value < self.channel_copy_prob
        if is_channel_view is not None:
            is_copied |= is_channel_view
        matrices = torch.where((type_value >= 1 - self.grey_prob)[:, None, None], grayscale, identity)
        matrices = torch.where(is_copied[:, None, None], identity[(3 * channel_value).long()][:, None], matrices) * gain
        pixels = images.permute(0, 2, 3, 1)
        return (pixels.flatten(1, 2).float() @ matrices.mT).clamp_(max=255).view(pixels.shape).permute(0, 3, 1, 2)

    def _simulate_infrared(self, images: Tensor, random_values: Tensor, fitted_lut: InfraredLut | None) -> Tensor:
        """Grayscale images in which each color has a random brightness, blended with that of `fitted_lut`."""
        levels = torch.linspace(0, 1, RANDOM_LUT_SIZE, device=images.device)
        luma = LUMA_WEIGHTS[0] * levels + LUMA_WEIGHTS[1] * levels[:, None] + LUMA_WEIGHTS[2] * levels[:, None, None]
        random_luts = 255 * luma.lerp(random_values[:, 1:].view(-1, 1, *luma.shape), self.dye_strength)
        grid = images.permute(0, 2, 3, 1)[:, None] / 127.5 - 1
        grayscale = F.grid_sample(random_luts, grid, align_corners=True)[:, 0]
        if fitted_lut is None:
            return grayscale
        fitted_weight = random_values[:, 0, None, None, None] ** (1 / self.dye_fit - 1)  # its mean is dye_fit
        return grayscale.lerp(fitted_lut.apply(images), fitted_weight)

    def _apply_affine(self, images: Tensor, random_values: Tensor) -> Tensor:
        """Horizontal flip, padding, crop and resize, as one resampling."""
        flip_value, scale_value, offset_x, offset_y = random_values.unbind(1)
        scale = self.crop_share[0] + (self.crop_share[1] - self.crop_share[0]) * scale_value

        def compute_coordinates(length: int, offset: Tensor, direction: Tensor | int) -> Tensor:
            centers = (torch.arange(length, device=images.device) + 0.5) * (2 / length) - 1
            padding_shift = (offset * (2 * self.pad_pixels + 1)).floor() - self.pad_pixels
            shift = (2 * offset - 1) * (1 - scale) + 2 * padding_shift / length
            return (scale * direction)[:, None] * centers + shift[:, None]

        y = compute_coordinates(images.shape[2], offset_y, 1)[:, :, None]
        x = compute_coordinates(images.shape[3], offset_x, 1 - 2 * (flip_value < self.mirror_prob).float())[:, None]
        return F.grid_sample(images, torch.stack(torch.broadcast_tensors(x, y), dim=3), align_corners=False)

    def _erase_rectangle(self, images: Tensor, random_values: Tensor) -> Tensor:
        if not self.erase_prob:
            return images
        selection_value, area_value, aspect_value, offset_y, offset_x = random_values.unbind(1)
        height, width = images.shape[2:]
        area = height * width * (self.erase_area[0] + (self.erase_area[1] - self.erase_area[0]) * area_value)
        aspect_ratio = (MAX_ERASING_LOG_ASPECT_RATIO * (2 * aspect_value - 1)).exp()

        def mask_interval(length: int, extent: Tensor, offset: Tensor) -> Tensor:
            extent = extent.round().clamp(1, length)[:, None]
            start = (offset[:, None] * (length - extent + 1)).floor()
            positions = torch.arange(length, device=images.device)
            return (positions >= start) & (positions < start + extent)

        is_selected = selection_value < self.erase_prob
        row_mask = mask_interval(height, (area * aspect_ratio).sqrt(), offset_y) & is_selected[:, None]
        mask = row_mask[:, :, None] & mask_interval(width, (area / aspect_ratio).sqrt(), offset_x)[:, None]
        for channel, value in zip(images.unbind(1), ERASING_COLOR):
            channel.masked_fill_(mask, value)
        return images
