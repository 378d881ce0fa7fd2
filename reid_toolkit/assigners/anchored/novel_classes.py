"""Stage 4: clusters that belong to no known identity become novel classes."""

import numpy as np
from scipy import sparse

from reid_toolkit.assigners.anchored.selection import find_anchored_nodes
from reid_toolkit.data.samples import VISIBLE
from reid_toolkit.data.targets import NONE
from reid_toolkit.neighbors.clustering import run_dbscan


def cluster_unlabeled_nodes(
    graph: sparse.csr_array, is_labeled: np.ndarray, eps: float, min_samples: int
) -> np.ndarray:
    """Runs DBSCAN (`eps`, `min_samples`) on `graph` [T, T] without the `is_labeled` [T] nodes, which get NONE."""
    indices = np.flatnonzero(~is_labeled)
    clusters = np.full(len(is_labeled), NONE)
    if len(indices):
        clusters[indices] = run_dbscan(graph[indices][:, indices], eps, min_samples)
    return clusters


def find_novel_nodes(clusters: np.ndarray, input_labels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns a mask [T] of the clusters that have no labeled node, and in which under half of the nodes are assigned.

    Args:
        clusters: The DBSCAN cluster [T] of each node, or NONE.
        input_labels: The known class [T] of each node, or NONE.
        labels: The known class [T] that selection assigned to each node, or NONE.
    """
    bins = clusters - NONE
    is_mostly_unassigned = 2 * np.bincount(bins, labels != NONE) < np.bincount(bins)
    return (clusters != NONE) & is_mostly_unassigned[bins] & ~find_anchored_nodes(clusters, input_labels)


def find_class_creators(modalities: np.ndarray, is_grouped_by_modality: bool) -> np.ndarray:
    """Returns a mask [T] of the nodes, with `modalities` [T], whose cluster may become a novel class.

    Across modalities only visible nodes qualify. An infrared-only cluster is most likely a known identity, and a novel
    class would train it to differ from that identity.
    """
    is_visible = modalities == VISIBLE
    return is_visible if is_grouped_by_modality and is_visible.any() else np.ones_like(is_visible)


def create_novel_classes(
    labels: np.ndarray, clusters: np.ndarray, is_novel: np.ndarray, can_create_class: np.ndarray, next_class: int
) -> np.ndarray:
    """Gives each novel cluster a class of its own.

    Args:
        labels: The class [T] of each node so far, or NONE.
        clusters: The cluster [T] of each node.
        is_novel: A mask [T] of the nodes of the novel clusters.
        can_create_class: A mask [T]. A novel cluster that has none of these nodes becomes unassigned.
        next_class: The first unused class.

    Returns:
        The new labels [T]. Novel classes are consecutive from `next_class`, in the order of their clusters.
    """
    created_clusters = np.unique(clusters[is_novel & can_create_class])
    novel_labels = next_class + np.searchsorted(created_clusters, clusters)
    return np.where(is_novel, np.where(np.isin(clusters, created_clusters), novel_labels, NONE), labels)
