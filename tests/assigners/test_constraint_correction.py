from pathlib import Path

import numpy as np
import pytest
from helpers import make_identity_features
from helpers.assigners import assign, is_same_partition, make_view, mask_first_images
from hypothesis import given, settings
from hypothesis import strategies as st

from reid_toolkit.data.constraints import Constraints, write_constraints
from reid_toolkit.registry import DATASETS
from reid_toolkit.storage.table import read_table, write_table


def make_grouped_features(centers, group_size=24, noise=0.25):
    """Returns `group_size` features around each of `centers` and of 12 random distractors, and each feature's group."""
    rng = np.random.default_rng(0)
    centers = np.vstack([centers, rng.normal(size=(12, 64))])
    groups = np.repeat(np.arange(len(centers)), group_size)
    return centers[groups] + noise * rng.normal(size=(len(groups), 64)), groups


CENTER, OFFSET, UNRELATED = np.random.default_rng(1).normal(size=(3, 64))


@settings(max_examples=30)
@given(
    seed=st.integers(0, 10_000),
    regime=st.sampled_from(["overlapping", "disjoint", "tracklets"]),
    labeled_fraction=st.sampled_from([0, 0.1, 0.4]),
    frame_count=st.sampled_from([1, 2]),
    modality_count=st.sampled_from([1, 2]),
)
def test_no_constraint_is_violated_even_when_it_disagrees_with_the_features(
    seed, regime, labeled_fraction, frame_count, modality_count
):
    rng = np.random.default_rng(seed)
    node_features, identities = make_identity_features(8, 10, noise=0.6, seed=seed)
    is_reassigned = rng.random(80) < 0.3
    identities[is_reassigned] = rng.integers(8, size=is_reassigned.sum())
    nodes = np.repeat(np.arange(80), frame_count)
    identities = identities[nodes]
    pairs = rng.integers(len(nodes), size=(rng.integers(1, 200), 2))
    is_same = identities[pairs[:, 0]] == identities[pairs[:, 1]]
    is_labeled = (rng.random(80) < labeled_fraction)[nodes]
    columns = {"tracklet": nodes, "camera": nodes % 3, "modality": nodes % modality_count}
    constraints = Constraints.from_pairs(pairs[is_same], pairs[~is_same])
    view = make_view(node_features[nodes], identities, is_labeled, constraints, **columns)

    options = {"pace": (0.3, 1), "whitening": 0.4, "enough_repeats": 5, "fit_to_data": True}
    targets = assign("anchored", view, regime=regime, **options)
    labels = targets.label.numpy()
    first_labels, second_labels = labels[pairs].T
    assert (first_labels == second_labels)[is_same].all()
    assert ((first_labels != second_labels) | (first_labels < 0))[~is_same].all()
    assert np.array_equal(labels[is_labeled], view.samples.classes[is_labeled])
    assert np.unique(labels[labels >= 0]).tolist() == list(range(targets.num_classes))


def test_one_must_link_merges_two_whole_clusters():
    features, groups = make_grouped_features([CENTER, CENTER + 0.7 * OFFSET])
    assert is_same_partition(assign("anchored", make_view(features, groups, False)).label, groups)
    view = make_view(features, groups, False, Constraints.from_pairs(must_link=[(0, 24)]))
    assert is_same_partition(assign("anchored", view).label, np.maximum(groups, 1))


def test_must_link_between_dissimilar_clusters_moves_only_its_own_image():
    features, groups = make_grouped_features([CENTER, UNRELATED])
    labels = assign("anchored", make_view(features, groups, False, Constraints.from_pairs(must_link=[(0, 24)]))).label
    assert labels[0] == labels[24]
    is_unconstrained = ~np.isin(np.arange(len(groups)), [0, 24])
    assert is_same_partition(labels[is_unconstrained], groups[is_unconstrained])


def test_one_cannot_link_splits_a_cluster_between_its_two_identities():
    features, groups = make_grouped_features([CENTER, CENTER + 0.25 * OFFSET], group_size=10)
    assert is_same_partition(assign("anchored", make_view(features, groups, False)).label, np.maximum(groups, 1))
    view = make_view(features, groups, False, Constraints.from_pairs(cannot_link=[(0, 10)]))
    assert is_same_partition(assign("anchored", view).label, groups)


def test_rejected_identity_is_removed_from_the_image_and_its_neighbors():
    features, groups = make_grouped_features([CENTER, CENTER + 0.25 * OFFSET], group_size=10)
    is_labeled = mask_first_images(groups) & (groups != 1)
    assert (assign("anchored", make_view(features, groups, is_labeled)).label[:20] == 0).all()
    view = make_view(features, groups, is_labeled, Constraints.from_pairs(cannot_link=[(10, 0)]))
    assert is_same_partition(assign("anchored", view).label, groups)


def test_must_link_gives_outliers_a_class_that_their_neighbors_join():
    features, groups = make_grouped_features([CENTER], group_size=22)
    options = {"min_samples": 30}  # no group is large enough to be a cluster
    assert (assign("anchored", make_view(features, groups, False), **options).label == -1).all()
    labels = assign("anchored", make_view(features, groups, False, Constraints.from_pairs([(0, 1)])), **options).label
    assert np.array_equal(labels, np.where(groups == 0, 0, -1))


@pytest.mark.parametrize("error_rate", [0, 0.05])
def test_answers_about_class_pairs_improve_pairwise_f1(error_rate):
    rng = np.random.default_rng(0)
    identities = np.repeat(np.arange(40), 40)
    poses = 2 * identities + np.arange(1600) % 2
    features = rng.normal(size=(40, 64))[identities] + 0.6 * rng.normal(size=(80, 64))[poses]
    features += 0.3 * rng.normal(size=features.shape)

    def compute_f1(constraints):
        labels = assign("anchored", make_view(features, identities, False, constraints)).label.numpy()
        is_predicted = np.equal.outer(labels, labels) & (labels >= 0)
        is_true = np.equal.outer(identities, identities)
        return 2 * (is_predicted & is_true).sum() / (is_predicted.sum() + is_true.sum())

    first_images = 40 * np.arange(40)
    pairs = np.vstack([np.column_stack([first_images, first_images + offset]) for offset in (1, 41)]) % 1600
    is_answered_same = (np.arange(80) < 40) != (rng.permutation(80) < 80 * error_rate)
    assert compute_f1(None) < 0.8
    assert compute_f1(Constraints.from_pairs(pairs[is_answered_same], pairs[~is_answered_same])) > 0.95


def test_training_obeys_the_constraints_file(reid):
    samples = DATASETS["synthetic"](Path(), people=16, test_people=1, sightings=2).train
    write_table(Path("crops.csv"), [{"path": path} for path in samples.image])
    first_images = np.flatnonzero(mask_first_images(samples.identity))
    # The pairs contradict the images, so that the features alone cannot satisfy them.
    must_link = first_images.reshape(-1, 2)
    cannot_link = np.column_stack([first_images, first_images + 1])
    write_constraints(Path("constraints.csv"), Constraints.from_pairs(must_link, cannot_link), samples.image)
    data = ["DATA.NAME", "custom", "DATA.ROOT", "crops.csv", "DATA.LABELED_RATIO", "1"]
    run = reid.train(*data, "DATA.CONSTRAINTS_FILE", "constraints.csv")

    pseudo_label_by_name = {Path(row["path"]).name: row["guess"] for row in read_table(run / "pseudo_labels.csv").rows}
    guesses = np.array([pseudo_label_by_name[Path(path).name] for path in samples.image])
    assert all(guesses[first_images])
    assert (guesses[must_link[:, 0]] == guesses[must_link[:, 1]]).all()
    assert (guesses[cannot_link[:, 0]] != guesses[cannot_link[:, 1]]).all()
