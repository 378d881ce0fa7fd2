"""Feature normalization, and cosine similarity in blocks, so that no all-pairs matrix is ever held in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.errors import UserError, require

MAX_BLOCK_ROWS = 512
MAX_BLOCK_ELEMENTS = 1 << 26
CPU_TILE_COLUMNS = 1024


def l2_normalize(features: Any, name: str = "features", device: torch.device | None = None) -> Tensor:
    """Validates features and scales each to length 1. Features that already are so are not copied.

    Args:
        features: An array or tensor [N, D].
        name: What error messages call the features.
        device: The device of the result. None keeps that of `features`.

    Returns:
        A contiguous float32 tensor [N, D].
    """
    if not isinstance(features, Tensor):
        try:
            features = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
        except (TypeError, ValueError):
            raise UserError(f"The {name} must be numbers in an array or tensor of shape [N, D].") from None
    features = features.detach().to(device, torch.float32).contiguous()
    require(features.ndim == 2 and features.numel(), f"The {name} must have shape [N, D], not {list(features.shape)}.")
    norms = torch.linalg.vector_norm(features, dim=1, keepdim=True)
    nonfinite_count = int((~norms.isfinite()).sum())
    require(
        not nonfinite_count,
        f"{nonfinite_count} of the {len(features)} {name} hold NaN or infinity. Check the model that made them.",
    )
    return features if (norms - 1).abs().max() < 1e-6 else features / norms.clamp_min(1e-30)


def compute_inner_products(queries: Tensor, gallery: Tensor) -> Tensor:
    """Returns `queries` [Q, D] @ `gallery` [G, D].T."""
    if not queries.is_cpu or min(len(queries), len(gallery)) < 64:
        return queries @ gallery.T
    # As a 1 x 1 convolution it runs in oneDNN, which on AMD processors is twice as fast as matmul's MKL.
    return F.conv2d(queries[None, :, None].permute(0, 3, 1, 2), gallery[:, :, None, None])[0, :, :, 0].T.contiguous()


def iterate_slices(count: int, size: int) -> Iterator[slice]:
    """Yields consecutive slices of at most `size` items that cover `count` items."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def iterate_similarity_blocks(queries: Tensor, gallery: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Yields slices of `queries` [Q, D], each with its inner products [n, G] with `gallery` [G, D].

    The blocks share one buffer, so each overwrites the previous one.
    """
    block_height = min(len(queries), max(1, min(MAX_BLOCK_ROWS, MAX_BLOCK_ELEMENTS // len(gallery))))
    buffer = queries.new_empty(block_height, len(gallery))
    for rows in iterate_slices(len(queries), block_height):
        block = buffer[: rows.stop - rows.start]
        for columns in iterate_slices(len(gallery), CPU_TILE_COLUMNS if gallery.is_cpu else len(gallery)):
            block[:, columns] = compute_inner_products(queries[rows], gallery[columns])
        yield rows, block


def center_by_group(features: Tensor, groups: Tensor) -> Tensor:
    """Removes camera or modality bias: subtracts the mean of each of `groups` [N] from `features` [N, D].

    The result is L2-normalized. The mean is shrunk as if by one zero vector, so a group of one image does not vanish.
    """
    return F.normalize(subtract_group_means(features, groups, extra_count=1))


def whiten_features(features: Tensor, labels: Tensor, strength: float) -> Tensor:
    """Shrinks features along the directions of within-class variation.

    Args:
        features: Features [N, D].
        labels: The class [N] of each image, or -1.
        strength: The weight, in [0, 1], of the within-class scatter. The identity matrix has the rest.

    Returns:
        L2-normalized features [N, D].
    """
    scatter = strength * compute_within_class_scatter(features[labels >= 0], labels[labels >= 0])
    scatter.diagonal().add_(1 - strength + 1e-3)
    upper_factor = torch.linalg.cholesky(scatter).T
    return F.normalize(torch.linalg.solve_triangular(upper_factor, features, upper=True, left=False))


def compute_within_class_scatter(features: Tensor, labels: Tensor) -> Tensor:
    """Returns the covariance [D, D] of `features` [N, D] about the means of their `labels` [N], scaled to trace D."""
    deviations = subtract_group_means(features, labels)
    scatter = deviations.T @ deviations
    return scatter / scatter.diagonal().mean().clamp_min(1e-12)


def subtract_group_means(features: Tensor, groups: Tensor, extra_count: int = 0) -> Tensor:
    """Subtracts from `features` [N, D] the sum of their group (`groups` [N]) divided by its size plus `extra_count`."""
    inverse = groups.to(features.device).unique(return_inverse=True)[1]
    group_sizes = inverse.bincount()[:, None]
    sums = features.new_zeros(len(group_sizes), features.shape[1]).index_add_(0, inverse, features)
    return features - (sums / (group_sizes + extra_count))[inverse]
