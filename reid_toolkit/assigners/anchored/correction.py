"""Stage 5: corrects the labels so that they satisfy the constraints, and lets each correction carry its neighbors.

A cannot-link pair splits the class that contains it, and a must-link pair merges the classes of its two nodes. Both
use average linkage, in which clusters that share a token (see `neighbors.linkage_constraints`) never merge.
"""

import numpy as np
from scipy import sparse

from reid_toolkit.assigners.anchored.graph import find_row_maxima
from reid_toolkit.data.targets import NONE
from reid_toolkit.neighbors.linkage_constraints import build_tokens, group_must_links
from reid_toolkit.neighbors.linkage_tree import build_membership, build_merge_tree

# A fraction of the typical similarity within a class. Under it, a must-link pair is about as often wrong as right.
MIN_MERGE_SIMILARITY = 0.5
MIN_FOLLOWER_SIMILARITY = 0.4  # Jaccard


def correct_labels(
    labels: np.ndarray,
    features: np.ndarray,
    graph: sparse.csr_array,
    input_labels: np.ndarray,
    must_link: np.ndarray,
    tokens: sparse.csr_array,
) -> np.ndarray:
    """Returns clusters [T] that satisfy the constraints and otherwise follow `labels`. An unassigned node is a cluster.

    Args:
        labels: The class [T] of each node, or NONE.
        features: L2-normalized float32 node features [T, D].
        graph: Jaccard similarities [T, T].
        input_labels: The known class [T] of each node, or NONE. Nodes of two known classes never share a cluster.
        must_link: Node pairs [M, 2] that must share a cluster.
        tokens: An indicator matrix [T, K]. Nodes with a common token never share a cluster, unless they must.
    """
    components = group_must_links(input_labels, must_link)
    labeled = np.flatnonzero(input_labels != NONE)
    label_tokens = build_tokens(len(labels), labeled, np.zeros_like(labeled))
    tokens = sparse.hstack([tokens, label_tokens], format="csr")
    leaders = find_leaders(graph, labels == NONE, must_link)
    clusters = _renumber(np.where(labels == NONE, NONE - components[leaders], labels))
    min_similarity = MIN_MERGE_SIMILARITY * _compute_within_similarity(features, clusters)

    clusters = split_conflicting_clusters(clusters, features, graph, components, tokens)
    return merge_linked_clusters(clusters, features, components, tokens, min_similarity)


def find_leaders(graph: sparse.csr_array, is_unassigned: np.ndarray, must_link: np.ndarray) -> np.ndarray:
    """Returns the node [T] that each node follows: itself, or a close `is_unassigned` [T] node of `must_link` [M, 2].

    A must-link pair gives an outlier a class. Like a DBSCAN core point, it then takes along the outliers that are
    nearest to it in `graph` [T, T].
    """
    leaders = np.arange(len(is_unassigned))
    linked = np.unique(must_link)
    linked = linked[is_unassigned[linked]]
    if not len(linked):
        return leaders
    nearest, similarity = find_row_maxima(graph[:, linked])
    is_follower = is_unassigned & (similarity >= MIN_FOLLOWER_SIMILARITY)
    is_follower[linked] = False
    return np.where(is_follower, linked[nearest], leaders)


def split_conflicting_clusters(
    clusters: np.ndarray,
    features: np.ndarray,
    graph: sparse.csr_array,
    components: np.ndarray,
    tokens: sparse.csr_array,
) -> np.ndarray:
    """Rebuilds by average linkage each of the `clusters` [T] in which two must-link `components` [T] share a token.

    Each node so follows the side that it resembles. The other arguments are those of `correct_labels`.
    """
    parts = _renumber(clusters * len(clusters) + components)
    first_nodes = np.unique(parts, return_index=True)[1]
    part_tokens = (build_membership(components) @ tokens)[components[first_nodes]].sign()
    token_counts = build_membership(clusters[first_nodes]) @ part_tokens
    nodes = np.flatnonzero(token_counts.max(axis=1).toarray()[clusters] > 1)
    if not len(nodes):
        return clusters

    # The graph need not connect a class that labels were propagated to, so every node is also offered to one part.
    edges = np.column_stack(graph[nodes][:, nodes].tocoo().coords)
    hubs = _find_best_members(clusters[nodes], np.bincount(parts)[parts[nodes]])
    edges = np.vstack([edges, np.column_stack([np.arange(len(nodes)), hubs])])
    edges = edges[clusters[nodes[edges[:, 0]]] == clusters[nodes[edges[:, 1]]]]
    subclusters = _link(features[nodes], edges, part_tokens[parts[nodes]], _renumber(parts[nodes]), -np.inf)
    clusters = clusters.copy()
    clusters[nodes] = len(clusters) + subclusters
    return _renumber(clusters)


def merge_linked_clusters(
    clusters: np.ndarray, features: np.ndarray, components: np.ndarray, tokens: sparse.csr_array, min_similarity: float
) -> np.ndarray:
    """Moves each must-link component (`components` [T]) into its largest cluster, and merges in its other `clusters`.

    A cluster stays behind if it shares a token with the destination, or if the mean cosine between the two is under
    `min_similarity`. A wrong must-link pair then mislabels one node, not two identities.
    """
    moved_clusters = clusters[_find_best_members(components, np.bincount(clusters)[clusters])]
    is_moved = moved_clusters != clusters
    if not is_moved.any():
        return clusters
    remaining_nodes = np.full(len(clusters), NONE)
    remaining_nodes[moved_clusters] = np.arange(len(clusters))
    edges = np.column_stack([np.flatnonzero(is_moved), remaining_nodes[clusters[is_moved]]])
    return _link(features, edges[edges[:, 1] != NONE], tokens, _renumber(moved_clusters), min_similarity)


def label_clusters(
    clusters: np.ndarray, input_labels: np.ndarray, can_create_class: np.ndarray, next_class: int
) -> np.ndarray:
    """Converts the `clusters` [T] of `correct_labels` to classes [T].

    A cluster takes the class of its `input_labels` [T]. Without one it becomes a novel class, numbered from
    `next_class`, if it has two nodes or more and one of them is in the mask `can_create_class` [T].
    """
    classes = np.full(clusters.max() + 1, NONE)
    np.maximum.at(classes, clusters, input_labels)
    is_novel = (classes == NONE) & (np.bincount(clusters) > 1) & (np.bincount(clusters, can_create_class) > 0)
    classes[is_novel] = next_class + np.arange(is_novel.sum())
    return classes[clusters]


def _link(
    features: np.ndarray, edges: np.ndarray, tokens: sparse.csr_array, groups: np.ndarray, min_similarity: float
) -> np.ndarray:
    return build_merge_tree(features, edges, tokens, groups, min_similarity).cut(min_similarity)


def _find_best_members(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns, for each item, the index of the item of its group that has the highest score."""
    order = np.argsort(-scores, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]][_renumber(groups)]


def _compute_within_similarity(features: np.ndarray, clusters: np.ndarray) -> float:
    """Returns the median over clusters of the mean cosine between two of their nodes, or 0 if all are singletons."""
    sizes = np.bincount(clusters)
    if sizes.max() < 2:
        return 0.0
    pair_sums = np.square(build_membership(clusters) @ features).sum(1) - sizes
    return float(np.median(pair_sums[sizes > 1] / (sizes * (sizes - 1))[sizes > 1]))


def _renumber(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1]
