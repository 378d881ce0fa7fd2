"""Average-linkage clustering under cannot-link constraints, on a sparse graph of candidate pairs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from reid_toolkit.neighbors.kernels import compute_pair_products
from reid_toolkit.neighbors.similarity import iterate_slices


@dataclass(frozen=True)
class MergeTree:
    """A dendrogram, by descending score.

    Attributes:
        clusters: [N] initial cluster of each node.
        pairs: [M, 2]. One initial cluster from each of the two clusters that a merge joins.
        scores: [M] mean similarity between those clusters.
        link_counts: [M] product of their sizes, which is the number of node pairs that the merge links.
    """

    clusters: np.ndarray
    pairs: np.ndarray
    scores: np.ndarray
    link_counts: np.ndarray

    def cut(self, threshold: float) -> np.ndarray:
        """Returns each node's dense cluster index [N] after all merges that score at least `threshold`."""
        return find_components(self.clusters.max() + 1, self.pairs[self.scores >= threshold])[self.clusters]


def find_components(node_count: int, pairs: np.ndarray) -> np.ndarray:
    """Returns each node's connected component under the edges `pairs` [M, 2], numbered in order of first node."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]


def build_membership(clusters: np.ndarray) -> sparse.csr_array:
    """Returns the [clusters, nodes] indicator matrix, whose product with a matrix sums its rows by cluster."""
    return sparse.csr_array((np.ones(len(clusters), np.float32), (clusters, np.arange(len(clusters)))))


def share_token(tokens: sparse.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns whether rows `first[i]` and `second[i]` of `tokens` have a nonzero column in common."""
    is_shared = np.zeros(len(first), bool)
    chunk_size = max(1, (1 << 21) * tokens.shape[0] // (tokens.nnz + tokens.shape[0]))
    for chunk in iterate_slices(len(first) if tokens.nnz else 0, chunk_size):
        is_shared[chunk] = np.diff(tokens[first[chunk]].multiply(tokens[second[chunk]]).indptr) > 0
    return is_shared


def score_pairs(features: np.ndarray, first: np.ndarray, second: np.ndarray) -> sparse.coo_array:
    """Returns the inner product of each distinct pair of rows `first[i]`, `second[i]` of `features` [N, D]."""
    graph = sparse.csr_array((np.ones(len(first), np.float32), (first, second)), shape=(len(features), len(features)))
    graph.data = compute_pair_products(features, graph.indptr, graph.indices)
    return graph.tocoo()


def build_merge_tree(
    features: np.ndarray,
    candidates: np.ndarray,
    tokens: sparse.csr_array,
    clusters: np.ndarray,
    min_score: float,
) -> MergeTree:
    """Merges all reciprocal best pairs of clusters in each round, which gives the tree of one best pair at a time.

    Two nodes score the inner product of their features. Two clusters score the mean over their nodes, which is
    exactly the score of their means.

    Args:
        features: float32 [N, D].
        candidates: [M, 2] node pairs. Clusters that no candidate connects are never compared.
        tokens: [N, K] indicator matrix. Clusters that share a token never merge.
        clusters: [N] dense index of each node's initial cluster.
        min_score: The score below which merging stops.
    """
    sizes = np.bincount(clusters).astype(np.float32)
    means = build_membership(clusters) @ features
    means /= sizes[:, None]
    tokens = build_membership(clusters) @ tokens
    edges, scores = _score_edges(means, tokens, clusters[candidates], min_score)
    rounds = [(edges[:0], scores[:0], sizes[:0])]
    while len(edges):
        is_best = _find_reciprocal_best(len(means), edges[:, 0], edges[:, 1], scores)
        absorbed, kept = edges[is_best].T  # the last row is never absorbed, so `tokens` keeps its shape
        rounds.append((edges[is_best], scores[is_best], sizes[kept] * sizes[absorbed]))
        sizes[kept] += sizes[absorbed]
        fractions = sizes[absorbed] / sizes[kept]
        means[kept] += (means[absorbed] - means[kept]) * fractions[:, None]
        parents = np.arange(len(means))
        parents[absorbed] = kept
        tokens = build_membership(parents) @ tokens

        edges = parents[edges]
        is_stale = np.isin(edges, kept).any(1)
        new_edges, new_scores = _score_edges(means, tokens, edges[is_stale], min_score)
        edges = np.concatenate([edges[~is_stale], new_edges])
        scores = np.concatenate([scores[~is_stale], new_scores])
    pairs, scores, link_counts = map(np.concatenate, zip(*rounds))
    order = np.argsort(-scores, kind="stable")
    return MergeTree(clusters, pairs[order], scores[order], link_counts[order].astype(np.float64))


def _score_edges(
    means: np.ndarray, tokens: sparse.csr_array, edges: np.ndarray, min_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct `edges` [M, 2] between clusters that may merge, and their scores."""
    graph = score_pairs(means, np.minimum(*edges.T), np.maximum(*edges.T))
    is_allowed = (graph.row != graph.col) & (graph.data >= min_score)
    is_allowed[is_allowed] = ~share_token(tokens, graph.row[is_allowed], graph.col[is_allowed])
    return np.column_stack(graph.coords)[is_allowed], graph.data[is_allowed]


def _find_reciprocal_best(cluster_count: int, first: np.ndarray, second: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns a mask of the edges that are the best of both their ends. Among equal scores the last edge wins."""
    best_scores = np.full(cluster_count, -np.inf, scores.dtype)
    best_edges = np.full(cluster_count, -1)
    for end in (first, second):
        np.maximum.at(best_scores, end, scores)
    for end in (first, second):
        edges = np.flatnonzero(scores == best_scores[end])
        np.maximum.at(best_edges, end[edges], edges)
    edges = np.arange(len(scores))
    return (best_edges[first] == edges) & (best_edges[second] == edges)
