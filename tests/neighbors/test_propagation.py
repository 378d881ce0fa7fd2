import numpy as np
import pytest
from scipy import sparse

from reid_toolkit.neighbors import propagation


def test_labeled_edge_fractions_count_only_edges_between_groups():
    graph = np.eye(4, dtype=np.float32)
    graph[0, 1:] = graph[1:, 0] = 1, 0.5, 0.9  # the last edge is within a group
    graph[2, 3] = graph[3, 2] = 0.5
    is_labeled = np.array([True, True, False, False])
    fractions = propagation.compute_labeled_edge_fractions(sparse.csr_array(graph), is_labeled, np.array([0, 1, 1, 0]))
    assert fractions == pytest.approx((32 / 33, 1 / 3))
    assert propagation.compute_labeled_edge_fractions(sparse.csr_array(graph), is_labeled, np.zeros(4)) == (0, 0)


def test_propagation_matches_a_worked_example(monkeypatch):
    monkeypatch.setattr(propagation, "SINKHORN_ITERATIONS", 0)
    graph = np.eye(4, dtype=np.float32)
    graph[2, :2] = graph[:2, 2] = 0.3, 0.15  # edge weights of 16 to the first label, 1 to the second and 1 to the sink
    probabilities, absorption = propagation.propagate_labels(sparse.csr_array(graph), np.array([0, 1, -1, -1]))
    assert probabilities.toarray() == pytest.approx(np.array([[1, 0], [0, 1], [16 / 17, 1 / 17], [0, 0]]), abs=1e-5)
    assert absorption == pytest.approx([1, 1, 17 / 18, 0])
