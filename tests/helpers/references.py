"""Naive dense reference implementations, as oracles for the optimized ones."""

import numpy as np


def compute_query_scores(distances, query_ids, gallery_ids, query_cameras, gallery_cameras, protocol="market"):
    """Returns (rank of the first match, AP, INP) for each query that has a match."""
    results = []
    for row, identity, camera in zip(distances, query_ids, query_cameras):
        ranking = [(gallery_ids[index], gallery_cameras[index]) for index in np.argsort(row, kind="stable")]
        if protocol in ("market", "llcm"):
            ranking = [entry for entry in ranking if entry != (identity, camera)]
        if protocol == "market":
            ranking = [entry for entry in ranking if entry[0] != -1]
        if protocol == "sysu" and camera == 3:
            ranking = [entry for entry in ranking if entry[1] != 2]
        ranked_ids = [entry[0] for entry in ranking]
        ranks = [rank for rank, ranked_id in enumerate(ranked_ids, 1) if ranked_id == identity]
        if ranks:
            first_rank = len(set(ranked_ids[: ranks[0]])) if protocol in ("sysu", "llcm") else ranks[0]
            average_precision = np.mean([match_count / rank for match_count, rank in enumerate(ranks, 1)])
            results.append((first_rank, average_precision, len(ranks) / ranks[-1]))
    return np.array(results)


def compute_reciprocal_jaccard(distances, k, half_k, k2):
    """Returns k-reciprocal Jaccard distances. `k`, `half_k` and `k2` count the image itself."""
    order = np.argsort(distances, axis=1, kind="stable")

    def find_reciprocal_set(image, size):
        return {neighbor for neighbor in order[image, :size] if image in order[neighbor, :size]}

    weights = np.zeros_like(distances)
    for image in range(len(distances)):
        full_set = find_reciprocal_set(image, k)
        half_sets = [find_reciprocal_set(member, half_k) for member in full_set]
        absorbed = [half_set for half_set in half_sets if 3 * len(half_set & full_set) > 2 * len(half_set)]
        members = sorted(full_set.union(*absorbed))
        weights[image, members] = np.exp(-distances[image, members]) / np.exp(-distances[image, members]).sum()
    return compute_weighted_jaccard(weights[order[:, :k2]].mean(1))


def compute_weighted_jaccard(weights):
    """Returns the weighted Jaccard distance between every two rows of `weights`."""
    return np.array([1 - np.minimum(row, weights).sum(1) / np.maximum(row, weights).sum(1) for row in weights])


def compute_squared_distances(features):
    """Returns the squared Euclidean distance between every two `features`, in float64."""
    features = features.astype(np.float64)
    return ((features[:, None] - features) ** 2).sum(2)


def compute_reranked_distances(query, gallery, k1=20, k2=6, weight=0.3):
    """Returns the re-ranked distances from each `query` feature to each `gallery` feature."""
    distances = compute_squared_distances(np.concatenate([query, gallery]))
    distances /= distances.max(1, keepdims=True)
    jaccard = compute_reciprocal_jaccard(distances, k1 + 1, round(k1 / 2) + 1, k2)
    return ((1 - weight) * jaccard + weight * distances)[: len(query), len(query) :]
