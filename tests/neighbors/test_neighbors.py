import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import make_identity_features, references
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.covariance import ShrunkCovariance

import reid_toolkit as reid
from reid_toolkit.neighbors import knn
from reid_toolkit.neighbors.clustering import build_balanced_jaccard
from reid_toolkit.neighbors.similarity import whiten_features


def find_reference_neighbors(features, k, groups):
    order = np.argsort(references.compute_squared_distances(features), axis=1, kind="stable")
    neighbor_indices = np.full((len(features), 2, k), -1)
    for image, ranking in enumerate(order):
        is_same_group = groups[ranking] == groups[image]
        for list_index, nearest in enumerate([ranking[is_same_group][:k], ranking[~is_same_group][:k]]):
            neighbor_indices[image, list_index, : len(nearest)] = nearest
    return neighbor_indices


@pytest.mark.parametrize("search", [knn.search_by_tiles, knn.search_by_top_k])
@given(image_count=st.integers(2, 260), k=st.integers(1, 12), camera_count=st.integers(1, 5))
def test_exact_searches_find_the_nearest_inside_and_outside_the_group(search, image_count, k, camera_count):
    features, _ = make_identity_features(image_count, 1, 6, seed=image_count)
    groups = np.arange(image_count) % camera_count
    k = min(k, image_count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(knn, "TILE_SIZE", 100)
        neighbors = search(torch.from_numpy(features), (image_count, 2, k), groups, True)
    assert np.array_equal(neighbors.indices, find_reference_neighbors(features, k, groups))
    assert neighbors.min_similarity == pytest.approx((features @ features.T).min(1), abs=1e-5)


def test_image_precedes_its_duplicates():
    neighbor_indices = knn.find_nearest_neighbors(torch.ones(4, 4) / 2, 3).indices[:, 0]
    assert neighbor_indices.tolist() == [[0, 1, 2], [1, 0, 2], [2, 0, 1], [3, 0, 1]]


@pytest.mark.parametrize("with_groups", [False, True])
def test_index_is_used_above_the_size_limit_and_has_high_recall(monkeypatch, with_groups):
    features = torch.from_numpy(make_identity_features(150, 20)[0])
    groups = np.arange(3000) % 3 if with_groups else None
    exact = knn.find_nearest_neighbors(features, 5, groups).indices
    monkeypatch.setattr(knn, "APPROXIMATE_ABOVE", 2999)
    monkeypatch.setattr(knn, "search_by_tiles", None)
    approximate = knn.find_nearest_neighbors(features, 5, groups).indices
    assert (exact[..., None] == approximate[..., None, :]).any(3).mean() > 0.97
    assert np.array_equal(approximate[:, 0, 0], np.arange(3000))


@given(st.integers(0, 1000), st.sampled_from([0.35, 0.5, 0.6]))
def test_clusters_equal_dbscan_on_a_dense_jaccard_matrix(seed, eps):
    features, _ = make_identity_features(12, 8, 8, noise=0.7, seed=seed)
    distances = references.compute_reciprocal_jaccard(references.compute_squared_distances(features), 10, 6, 3)
    expected = DBSCAN(eps=eps, min_samples=4, metric="precomputed").fit_predict(distances.clip(min=0))
    assert np.array_equal(reid.cluster(features, k1=10, k2=3, eps=eps), expected)


def test_balanced_jaccard_equals_a_dense_reference():
    features, _ = make_identity_features(10, 9)
    groups = np.arange(90) % 3
    within_group, across_groups = find_reference_neighbors(features, 6, groups).transpose(1, 0, 2)
    is_neighbor = np.zeros((90, 90), bool)
    np.put_along_axis(is_neighbor, np.hstack([within_group[:, :3], across_groups]), True, axis=1)
    weights = np.exp(-references.compute_squared_distances(features)) * (is_neighbor & is_neighbor.T)
    weights /= weights.sum(1, keepdims=True)
    expanded = weights[np.hstack([within_group[:, :2], across_groups[:, :3]])].mean(1)
    graph = build_balanced_jaccard(torch.from_numpy(features), groups, (3, 6), (2, 3)).build_graph(0)
    assert 1 - graph.toarray() == pytest.approx(references.compute_weighted_jaccard(expanded), abs=1e-5)


def test_k_is_clipped_to_the_number_of_features():
    assert reid.cluster(make_identity_features(1, 5)[0], k1=20).tolist() == [0] * 5
    assert reid.cluster(make_identity_features(3, 1)[0]).tolist() == [-1] * 3


def test_memory_is_linear_in_the_number_of_images():
    def measure_peak_memory(identity_count):
        features, _ = make_identity_features(identity_count, 20)
        tracemalloc.start()
        cluster_count = reid.cluster(features).max() + 1
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert cluster_count == pytest.approx(identity_count, rel=0.1)
        return peak_bytes

    measure_peak_memory(50)  # compiles the kernels
    assert measure_peak_memory(1000) < 6 * measure_peak_memory(250)


def test_clustering_respects_the_thread_limit_of_the_process():
    script = (
        "import numba, numpy, torch, reid_toolkit\n"
        "reid_toolkit.cluster(numpy.random.rand(50, 8))\n"
        "print(torch.get_num_threads(), numba.get_num_threads())"
    )
    limits = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "4"}
    assert subprocess.check_output([sys.executable, "-c", script], env=os.environ | limits).split() == [b"1", b"1"]


def test_whitening_gives_cosines_under_the_shrunk_within_class_covariance():
    features, identities = make_identity_features(10, 6, 8)
    labels = np.where(np.arange(60) < 45, identities, -1)
    deviations = np.vstack([features[labels == label] - features[labels == label].mean(0) for label in range(10)])
    products = features @ np.linalg.inv(ShrunkCovariance(shrinkage=0.4).fit(deviations).covariance_) @ features.T
    norms = np.sqrt(products.diagonal())
    whitened = whiten_features(torch.from_numpy(features), torch.from_numpy(labels), 0.6).numpy()
    assert whitened @ whitened.T == pytest.approx(products / np.outer(norms, norms), abs=1e-3)


def test_whitening_changes_nothing_when_no_class_has_two_images():
    features = torch.from_numpy(make_identity_features(5, 1)[0])
    assert torch.allclose(whiten_features(features, torch.arange(5), 1.0), features, atol=1e-6)
