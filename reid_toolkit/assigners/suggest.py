"""Selects the images whose labels would resolve the most uncertainty."""

import heapq

import numpy as np

from reid_toolkit.assigners.anchored import Anchored, Prediction, compute_node_features
from reid_toolkit.data.targets import NONE
from reid_toolkit.data.view import TrainingView


def predict_node_labels(view: TrainingView, assigner: Anchored) -> Prediction:
    """Returns the final prediction of `assigner` for the nodes of `view`, in the order of `index_tracklets`."""
    first_images, node_indices = view.samples.index_tracklets()
    nodes = view.samples[first_images]
    features = compute_node_features(view.features(), nodes, node_indices)
    constraints = view.constraints.map_to_groups(node_indices)
    return assigner.predict_labels(features, nodes, len(nodes.identities), 1.0, constraints)


def suggest_labels(view: TrainingView, count: int, assigner: Anchored | None = None) -> list[tuple[int, float]]:
    """Returns up to `count` image indices of `view`, best first, each with its expected gain in images.

    This is greedy maximum coverage: a label removes the uncertainty of its neighbors in proportion to their similarity.
    """
    first_images = view.samples.index_tracklets()[0]
    nodes = view.samples[first_images]
    prediction = predict_node_labels(view, assigner or Anchored())
    graph = prediction.graph
    has_known_identity = (prediction.labels != NONE) & (prediction.labels < len(nodes.identities))
    uncertainty = np.where(has_known_identity, 1 - prediction.confidence, 1) * ~nodes.labeled

    initial_gains = graph @ uncertainty
    queue = sorted((-initial_gains[node], node) for node in np.flatnonzero(~nodes.labeled).tolist())
    suggestions: list[tuple[int, float]] = []
    while queue and len(suggestions) < count:
        node = heapq.heappop(queue)[1]
        edges = slice(graph.indptr[node], graph.indptr[node + 1])
        neighbors = graph.indices[edges]
        expected_gain = float(uncertainty[neighbors] @ graph.data[edges])
        if queue and expected_gain < -queue[0][0]:  # gains only decrease, so a stale one is an upper bound
            heapq.heappush(queue, (-expected_gain, node))
        else:
            uncertainty[neighbors] *= (1 - 2 * graph.data[edges]).clip(min=0)
            suggestions.append((int(first_images[node]), expected_gain))
    return suggestions
