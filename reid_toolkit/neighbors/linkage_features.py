"""Tracklet features from which each camera's bias is removed."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.neighbors.similarity import iterate_similarity_blocks

MEAN_PRIOR_COUNT = 0.1  # added to a camera's tracklet count, so that a lone tracklet keeps its direction
SINGLE_CAMERA_STRENGTH = 0.3  # of the whitening, which also lowers the similarity within a camera
MULTI_CAMERA_STRENGTH = 3.0
MEAN_DIRECTION_WEIGHT = 3.0
CROP_DEVIATION_WEIGHT = 0.7
MAX_SAMPLE_SIZE = 2048
MAX_SINGLE_IDENTITY_RATIO = 1.45


def compute_tracklet_features(features: Tensor, cameras: np.ndarray, tracklets: np.ndarray) -> Tensor:
    """Returns unit features [T, D] on the CPU that are centered and partly whitened within each camera.

    Args:
        features: [N, D] features of the crops.
        cameras: [N] camera of each crop.
        tracklets: [N] dense tracklet index of each crop.
    """
    strength = MULTI_CAMERA_STRENGTH if np.ptp(cameras) else SINGLE_CAMERA_STRENGTH
    result = torch.empty(tracklets.max() + 1, features.shape[1], dtype=torch.float32)
    order = np.argsort(cameras, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(cameras[order])) + 1):
        members, local_tracklets = np.unique(tracklets[indices], return_inverse=True)
        crops = F.normalize(features[indices].detach().float().cpu())
        result[members] = _normalize_camera(crops, torch.from_numpy(local_tracklets), strength)
    return result


def standardize_scores(features: Tensor) -> Tensor:
    """Returns features [T, D + 1] whose inner products are the cosines of `features` [T, D], standardized.

    Nearly all pairs are different identities, so the products are z-scores. A tracklet that is similar to many others
    is scaled down more (symmetric score normalization).
    """
    # Centering makes the mean cosine negative. A constant coordinate restores it to 0.
    tracklet_count = len(features)
    mean_cosine = (features.sum(0).square().sum().item() - tracklet_count) / max(tracklet_count**2 - tracklet_count, 1)
    features = F.pad(features, (0, 1), value=math.sqrt(max(-mean_cosine, 0)))
    sample = _subsample_rows(features)
    square_sums = _sum_squared_products(features, sample, min_product=-math.inf)
    _subsample_rows(square_sums).sub_(sample.square().sum(1).square())  # the similarity to itself
    mean_squares = square_sums.clamp_min(1e-4) / max(len(sample) - 1, 1)
    return features.div_(mean_squares[:, None] ** 0.25)


def estimate_null_variance(nodes: np.ndarray, cameras: np.ndarray) -> float:
    """Returns the mean square score of standardized `nodes` [T, D] across `cameras` [T], or 1 if that is larger.

    Whitening shrinks the scores within a camera, so those across cameras vary more than the average of 1.
    """
    sample = _subsample_rows(nodes)
    sample_cameras = _subsample_rows(cameras)
    squares = np.square(sample @ sample.T)[sample_cameras[:, None] != sample_cameras]
    return max(1.0, float(squares.mean())) if len(squares) else 1.0


def is_single_identity(features: Tensor, tracklets: np.ndarray) -> bool:
    """Returns whether one camera's crop `features` [N, D] vary about as little between `tracklets` [N] as within.

    Centering removes all that a single person's tracklets have in common, so this test uses raw cosine distances. No
    two tracklets may have a mean distance above MAX_SINGLE_IDENTITY_RATIO times the mean distance within a tracklet.
    """
    crop_counts = torch.from_numpy(np.bincount(tracklets))
    means = _average_rows(F.normalize(features.detach().float().cpu()), torch.from_numpy(tracklets).long())
    within_distances = ((1 - means.square().sum(1)) * crop_counts / (crop_counts - 1))[crop_counts > 1]
    if not len(within_distances):
        return False
    max_distance = max(1 - products.min() for _, products in iterate_similarity_blocks(means, _subsample_rows(means)))
    return bool(max_distance <= MAX_SINGLE_IDENTITY_RATIO * within_distances.mean())


def _average_rows(rows: Tensor, groups: Tensor) -> Tensor:
    """Returns the mean [G, D] of `rows` [N, D] in each of the dense `groups` [N]."""
    counts = groups.bincount()
    return rows.new_zeros(len(counts), rows.shape[1]).index_add_(0, groups, rows) / counts[:, None]


def _subsample_rows[Rows: (Tensor, np.ndarray)](rows: Rows) -> Rows:
    """Returns at most MAX_SAMPLE_SIZE evenly spaced `rows`."""
    return rows[:: math.ceil(len(rows) / MAX_SAMPLE_SIZE)]


def _sum_squared_products(rows: Tensor, sample: Tensor, min_product: float) -> Tensor:
    """Returns [N] the sum of squared inner products of `rows` [N, D] with `sample`, each at least `min_product`."""
    sums = rows.new_empty(len(rows))
    for block, products in iterate_similarity_blocks(rows, sample):
        sums[block] = products.clamp_min_(min_product).square_().sum(1)
    return sums


def _normalize_camera(crops: Tensor, tracklets: Tensor, strength: float) -> Tensor:
    """Shrinks the directions along which one camera's crops vary most: background, lighting and viewpoint."""
    crop_counts = tracklets.bincount()
    means = _average_rows(crops, tracklets)
    deviations = crops - means[tracklets]
    means = F.normalize(means)
    camera_mean = means.sum(0, keepdim=True) / (len(means) + MEAN_PRIOR_COUNT)
    centered = F.normalize(means - camera_mean)

    # A tracklet is weighted by the inverse of its density, so that an identity that often returns is not shrunk.
    sample = _subsample_rows(centered)
    density = _sum_squared_products(centered, sample, min_product=0)
    weights = (density * len(centered) / len(sample)).clamp_min(1).rsqrt()[:, None]
    crop_weights = CROP_DEVIATION_WEIGHT * weights * (4 / crop_counts[:, None].clamp_min(4)).sqrt()
    rows = torch.cat(
        [
            weights * centered,
            (crop_weights[tracklets] * deviations)[crop_counts[tracklets] > 1],
            MEAN_DIRECTION_WEIGHT * F.normalize(camera_mean),
        ]
    )
    ridge = max(1, weights.square().sum().item() / crops.shape[1]) / strength
    return F.normalize(_whiten(centered, rows / math.sqrt(ridge)))


def _whiten(features: Tensor, rows: Tensor) -> Tensor:
    """Returns features @ (I + rows.T @ rows) ** -0.5, by decomposing the smaller Gram matrix of `rows`."""
    if len(rows) >= rows.shape[1]:
        variances, directions = torch.linalg.eigh(rows.T @ rows)
        return features @ (directions * (1 + variances.relu()).rsqrt() @ directions.T)
    variances, mixtures = torch.linalg.eigh(rows @ rows.T)
    roots = (1 + variances.relu()).sqrt()
    return features - features @ rows.T @ (mixtures / (roots * (1 + roots))) @ mixtures.T @ rows
