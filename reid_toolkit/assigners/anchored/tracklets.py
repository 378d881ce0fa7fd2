"""The `tracklets` regime: the pseudo-labels are the identities that `reid link` would give."""

import numpy as np
from torch import Tensor

from reid_toolkit.data.constraints import Constraints
from reid_toolkit.data.samples import UNKNOWN, Samples
from reid_toolkit.data.targets import NONE
from reid_toolkit.neighbors.linkage import link_features


def link_nodes(
    features: Tensor,
    samples: Samples,
    node_indices: np.ndarray,
    constraints: Constraints,
    one_track_per_camera: bool,
    next_class: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Links the nodes into identities. A tracklet that matches nothing is a class, but a single loose image is not.

    Args:
        features: L2-normalized image features [N, D].
        samples: The N images.
        node_indices: The node [N] of each image, T in all.
        constraints: Must-link and cannot-link pairs of image indices.
        one_track_per_camera: Whether an identity has at most one node in each camera.
        next_class: The first unused class.

    Returns:
        The class [T] of each node, or NONE, and its confidence [T].
    """
    input_labels = samples.classes
    links = link_features(
        features,
        2 * samples.camera + samples.modality,
        node_indices,
        frames=samples.frame,
        labels=input_labels,
        must_link=constraints.must_link,
        cannot_link=constraints.cannot_link,
        one_track_per_camera=one_track_per_camera,
    )
    image_identities = links.identities[node_indices]
    has_tracklet = np.bincount(image_identities, samples.tracklet != UNKNOWN) > 0
    classes = np.arange(len(has_tracklet))
    is_unknown = classes > input_labels.max()
    is_novel = is_unknown & (has_tracklet | (np.bincount(image_identities) > 1))
    classes[is_unknown] = NONE
    classes[is_novel] = next_class + np.arange(is_novel.sum())
    return classes[links.identities], links.confidences
