"""A lookup table from color to infrared brightness, fitted to identities that have images in both modalities."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.data.samples import INFRARED, VISIBLE
from reid_toolkit.data.targets import NONE

NODE_COUNTS = (7, 5, 5)  # along brightness, blue chroma and red chroma. Odd counts give gray a node of its own
RGB_TO_AXES = ((0.598, 1.174, 0.228), (-1.2, -2.35, 3.55), (2.8, -2.35, -0.45))  # each axis spans about 2
STRIPE_COUNT = 8
SMOOTHNESS_WEIGHT = 3e-4
MIN_IDENTITIES = 20
MAX_IDENTITIES = 500
MAX_IMAGES_PER_IDENTITY = 16


class InfraredLut:
    """The brightness in [0, 255] at each node of `table`, which has the shape NODE_COUNTS and is on a device."""

    def __init__(self, table: Tensor) -> None:
        self.table = table
        self.rgb_to_axes = _make_color_matrix().to(table.device)

    def apply(self, images: Tensor) -> Tensor:
        """Returns grayscale images [N, 1, H, W] for RGB `images` [N, 3, H, W], both in [0, 255]."""
        grid = _compute_coordinates(images, self.rgb_to_axes).flip(-1)[None]
        return F.grid_sample(self.table[None, None], grid, padding_mode="border", align_corners=True)[0, 0, :, None]


def fit_lut(store: ImageStore, modality: np.ndarray, labels: np.ndarray) -> Tensor | None:
    """Fits the table by least squares, so that each stripe of a body is as bright as in its infrared images.

    Wrong labels only flatten the table, so it is then scaled to the contrast of the infrared images.

    Args:
        store: The training images.
        modality: Each image's modality.
        labels: Each image's class, or NONE.

    Returns:
        The table of an `InfraredLut`, or None if fewer than MIN_IDENTITIES have images in both modalities.
    """
    visible_mask = (modality == VISIBLE) & (labels != NONE)
    infrared_mask = (modality == INFRARED) & (labels != NONE)
    identities = np.intersect1d(labels[visible_mask], labels[infrared_mask])[:MAX_IDENTITIES]
    if len(identities) < MIN_IDENTITIES:
        return None

    def average_by_identity(mask: np.ndarray, describe_stripes: Callable[[Tensor], Tensor]) -> Tensor:
        means = []
        for identity in identities:
            pixels = store.read(np.flatnonzero(mask & (labels == identity))[:MAX_IMAGES_PER_IDENTITY])
            means.append(describe_stripes(_sample_body(torch.from_numpy(pixels).permute(0, 3, 1, 2))).mean(0))
        return torch.cat(means).double()

    node_weights = average_by_identity(visible_mask, _compute_node_weights)
    brightness = average_by_identity(infrared_mask, _compute_stripe_brightness)
    nodes = torch.eye(node_weights.shape[1], dtype=node_weights.dtype).view(*NODE_COUNTS, -1)
    slopes = torch.cat([nodes.diff(dim=axis).flatten(0, 2) for axis in range(len(NODE_COUNTS))])
    normal_matrix = node_weights.T @ node_weights / len(node_weights) + SMOOTHNESS_WEIGHT * slopes.T @ slopes
    table = torch.linalg.solve(normal_matrix, node_weights.T @ brightness / len(node_weights))
    contrast_gain = brightness.std() / (node_weights @ table).std().clamp_min(1)
    table = brightness.mean() + contrast_gain * (table - brightness.mean())
    return table.clamp(0, 255).view(NODE_COUNTS).float()


def _make_color_matrix() -> Tensor:
    return torch.tensor(RGB_TO_AXES).T / 255


def _compute_coordinates(images: Tensor, rgb_to_axes: Tensor) -> Tensor:
    """Each pixel's coordinates in the table, in [-1, 1], as [N, H, W, 3]."""
    coordinates = images.permute(0, 2, 3, 1).float() @ rgb_to_axes
    coordinates[..., 0] -= 1
    return coordinates


def _sample_body(images: Tensor) -> Tensor:
    """A grid of pixels from the middle of each crop, which has the least background."""
    height, width = images.shape[2:]
    rows = torch.linspace(0.15, 0.85, 4 * STRIPE_COUNT) * height
    columns = torch.linspace(0.3, 0.7, 8) * width
    return images[:, :, rows.long()][:, :, :, columns.long()]


def _compute_stripe_brightness(images: Tensor) -> Tensor:
    return images.float().mean(1).view(len(images), STRIPE_COUNT, -1).mean(2)


def _compute_node_weights(images: Tensor) -> Tensor:
    """Each node's weight in the mean of the lookup over a stripe, as [N, STRIPE_COUNT, nodes]."""
    coordinates = _compute_coordinates(images, _make_color_matrix()).clamp(-1, 1).view(len(images), STRIPE_COUNT, -1, 3)
    axis_weights = [
        (1 - ((coordinate[..., None] + 1) * (node_count - 1) / 2 - torch.arange(node_count)).abs()).relu()
        for coordinate, node_count in zip(coordinates.unbind(-1), NODE_COUNTS)
    ]
    return torch.einsum("nbpi,nbpj,nbpk->nbijk", *axis_weights).flatten(2) / coordinates.shape[2]
