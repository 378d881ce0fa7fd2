import numpy as np
import pytest
import torch
from helpers import INFRARED, load_run_metrics, make_identity_features
from helpers.assigners import assign, make_view

from reid_toolkit.assigners.dpis import DualPseudoLabel, estimate_clean_probability, vote_within_clusters
from reid_toolkit.assigners.otla import solve_transport
from reid_toolkit.tasks.reid.learner import Learner

PROBABILITIES = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.6, 0.4]])


def test_transport_equals_plain_sinkhorn_scaling():
    kernel = PROBABILITIES.double().numpy() ** 25
    row_scale = np.full(4, 0.25)
    for _ in range(2000):
        column_scale = 0.5 / (row_scale @ kernel)
        row_scale = 0.25 / (kernel @ column_scale)
    plan = solve_transport(PROBABILITIES.log(), torch.ones(2))
    assert plan.numpy() == pytest.approx(4 * row_scale[:, None] * kernel * column_scale, abs=0.03)
    assert plan.argmax(1).tolist() == [0, 0, 1, 1]


def test_transport_stays_finite_on_395_near_uniform_classes():
    torch.manual_seed(0)
    plan = solve_transport(1e-3 * torch.randn(800, 395), torch.ones(395), max_iterations=20)
    assert plan.sum(0).numpy() == pytest.approx(800 / 395, rel=0.02)


@pytest.mark.parametrize(("marginal", "expected"), [("uniform", [0, 0, 1, 1]), ("labeled", [0, 0, 0, 1])])
def test_otla_follows_its_marginal(marginal, expected):
    view = make_view(PROBABILITIES.log().repeat(2, 1), [0, 0, 0, 1] * 2, np.arange(8) < 4, modality=np.arange(8) // 4)
    assert assign("otla", view, marginal=marginal).label.tolist() == [0, 0, 0, 1, *expected]


def test_confidence_is_the_posterior_of_the_lower_gaussian():
    losses = torch.tensor([9.0, 0.1, 0.2, 8.0, 0.0, 8.5])
    assert estimate_clean_probability(losses).tolist() == pytest.approx([0, 1, 1, 0, 1, 0], abs=1e-3)
    assert estimate_clean_probability(torch.full((3,), 2.0)).tolist() == [1, 1, 1]


def test_vote_breaks_ties_by_lower_class_skips_outliers_and_follows_input_labels():
    labels = np.array([5, 3, 7, 7, 2, 9, 4, 4, 6])
    clusters = np.array([0, 0, 1, 1, 1, -1, 2, 2, 2])
    assert vote_within_clusters(labels, clusters, np.arange(9) == 8).tolist() == [3, 3, 7, 7, 7, 9, 6, 6, 6]


class StubbedDualPseudoLabel(DualPseudoLabel):
    """Reads each step's result from the view's state, so that the hybrid label can be computed by hand."""

    def compute_plan(self, view, indices):
        return torch.eye(3)[view.state["transport_labels"]]

    def find_clusters(self, view, indices):
        return np.zeros(len(indices), int)

    def estimate_confidence(self, view, indices, labels):
        return torch.tensor(view.state["confidence"])[torch.arange(3), labels]


def test_hybrid_label_in_both_orders():
    first, second = (
        make_view(np.eye(6), [0, 1, 2] * 2, np.arange(6) < 3, modality=np.arange(6) // 3) for _ in range(2)
    )
    first.state = {"transport_labels": [0, 0, 1], "confidence": [[0.9, 0, 0], [0.2, 0, 0], [0.7, 0.4, 0]]}
    second.state = {"transport_labels": [2, 1, 2], "confidence": [[0.1, 0, 0.3], [0.8, 0, 0.6], [0, 0.5, 0.2]]}
    first.other = second
    input_targets = first.labeled_only()
    corrected = StubbedDualPseudoLabel().assign(input_targets, first)
    assert corrected.label[3:].tolist() == [0, 0, 0]
    assert corrected.weight.tolist() == pytest.approx([1, 1, 1, 0.9, 0.2, 0.7])

    first.taught = input_targets.set([3, 4, 5], label=[1, 1, 0])
    released = StubbedDualPseudoLabel(order="released").assign(input_targets, first)
    assert released.label[3:].tolist() == [2, 1, 2]  # the second network's labels
    assert released.group[3:].tolist() == [1, 1, 0]
    assert released.weight[3:].tolist() == pytest.approx([0.1, 0.8, 0.5])  # its confidence in the first's labels


def test_frozen_clusters_do_not_change_after_the_first_stage():
    early_view, late_view = (make_view(*make_identity_features(4, 10, noise=0.1, seed=seed)) for seed in (0, 1))
    late_view.state = early_view.state
    late_view.progress = 0.5
    indices = np.arange(40)
    frozen = DualPseudoLabel(clusters="frozen", k1=10)
    early_clusters = frozen.find_clusters(early_view, indices)
    assert np.array_equal(frozen.find_clusters(late_view, indices), early_clusters)
    assert not np.array_equal(DualPseudoLabel(k1=10).find_clusters(late_view, indices), early_clusters)


def test_two_networks_train_on_each_others_targets_and_read_clusters_from_a_file(reid, monkeypatch):
    first_stage = reid.train(*INFRARED, "DATA.LABELED_RATIO", "0", "DATA.LABELED_BY", "image", directory="stage")
    assigned_targets = []
    trained_targets = []
    original_assign = DualPseudoLabel.assign
    original_begin_epoch = Learner.begin_epoch

    def record_assign(*arguments):
        assigned_targets.append(original_assign(*arguments))
        return assigned_targets[-1]

    def record_begin_epoch(learner, targets, *arguments):
        trained_targets.append(targets)
        return original_begin_epoch(learner, targets, *arguments)

    monkeypatch.setattr("reid_toolkit.assigners.dpis.cluster", None)
    monkeypatch.setattr(DualPseudoLabel, "assign", record_assign)
    monkeypatch.setattr(Learner, "begin_epoch", record_begin_epoch)
    clusters_file = first_stage / "pseudo_labels.csv"
    run = reid.train(*INFRARED, "ASSIGNER.NAME", "dpis", "ASSIGNER.dpis.clusters_file", clusters_file)
    assert trained_targets[0] is assigned_targets[1]
    assert trained_targets[1] is assigned_targets[0]
    assert {"loss/cross_entropy", "loss/cross_entropy_2"} <= set(load_run_metrics(run)[0])
