import tracemalloc

import numpy as np
import pytest
import torch
from helpers import make_identity_features
from helpers.assigners import assign, is_same_partition, make_view, mask_first_images
from scipy import sparse

from reid_toolkit.assigners.anchored import assigner
from reid_toolkit.assigners.anchored.graph import estimate_nodes_per_identity
from reid_toolkit.assigners.anchored.selection import fill_unanimous_clusters
from reid_toolkit.errors import UserError


def make_similar_identities(images_per_identity=16):
    """Identities 10 to 19 are close to identities 0 to 9."""
    rng = np.random.default_rng(0)
    identities = np.repeat(np.arange(20), images_per_identity)
    centers = rng.normal(size=(10, 64))
    centers = np.vstack([centers, centers + 0.25 * rng.normal(size=(10, 64))])
    return (centers[identities] + 0.3 * rng.normal(size=(len(identities), 64))).astype(np.float32), identities


def make_features_with_pose_variation():
    features, identities = make_identity_features(40, 20, noise=0.5)
    features[:, :3] += np.random.default_rng(1).normal(size=(800, 3)) * 0.45
    return features, identities


def test_assigns_known_identities_despite_camera_bias_and_creates_novel_classes():
    features, identities = make_identity_features(20, 24, noise=0.3)
    cameras = np.arange(480) % 4
    biased = features + 2 * np.random.default_rng(1).normal(size=(4, 32))[cameras] / 32**0.5
    is_known = identities < 14
    view = make_view(biased, identities, mask_first_images(identities) & is_known, camera=cameras)
    labels = assign("anchored", view).label.numpy()
    assert np.array_equal(labels[is_known], identities[is_known])
    assert sorted(dict(zip(identities[~is_known], labels[~is_known])).values()) == list(range(14, 20))


def test_never_changes_an_input_label():
    features, _ = make_identity_features(1, 12)
    targets = assign("anchored", make_view(features, np.arange(12), np.arange(12) < 3))
    assert targets.label[:3].tolist() == [0, 1, 2]
    assert targets.num_classes == 3


def test_second_round_learns_within_identity_variation_from_one_shot_labels():
    features, identities = make_features_with_pose_variation()
    view = make_view(features, identities, mask_first_images(identities))
    one_round, two_rounds = (assign("anchored", view, whitening=0.4, enough_repeats=n).label.numpy() for n in (0, 1))
    assert np.array_equal(one_round, assign("anchored", view).label)  # one image per identity has no scatter
    assert (two_rounds == identities).mean() > (one_round == identities).mean() + 0.1


def test_enough_repeats_is_compared_with_the_extra_label_count():
    features, identities = make_features_with_pose_variation()
    is_labeled = mask_first_images(identities)
    is_labeled[np.flatnonzero(~is_labeled)[::76]] = True  # ten extra labels
    view = make_view(features, identities, is_labeled)
    disabled, enough, too_few = (assign("anchored", view, whitening=0.4, enough_repeats=n).label for n in (0, 10, 11))
    assert torch.equal(enough, disabled)
    assert not torch.equal(too_few, disabled)


def test_only_unanimous_clusters_are_filled():
    clusters = np.array([0, 0, 0, 1, 1, 1, 2, 2, -1, -1])
    labels = np.array([4, -1, 4, 5, 6, -1, -1, -1, 7, -1])
    assert fill_unanimous_clusters(labels, clusters).tolist() == [4, 4, 4, 5, 6, -1, -1, -1, 7, -1]


@pytest.mark.parametrize(("progress", "expected_fraction"), [(0, 0.2), (0.5, 0.4), (1, 0.6)])
def test_pace_keeps_the_most_confident_known_identities_and_all_novel_classes(progress, expected_fraction):
    features, identities = make_identity_features(20, 21, noise=0.4)
    view = make_view(features, identities, mask_first_images(identities) & (identities < 16), camera=np.arange(420) % 3)
    view.progress = progress
    unlimited, limited = (assign("anchored", view, pace=pace) for pace in ((1, 1), (0.2, 0.6)))
    is_candidate = torch.from_numpy(~view.samples.labeled) & (unlimited.label >= 0) & (unlimited.label < 16)
    is_kept = is_candidate & (limited.label >= 0)
    is_deferred = is_candidate & ~is_kept
    assert int(is_kept.sum()) == round(expected_fraction * 404)
    assert unlimited.confidence[is_kept].min() >= unlimited.confidence[is_deferred].max()
    assert torch.equal(limited.label[~is_deferred], unlimited.label[~is_deferred])
    assert limited.num_classes == 20


def test_similar_identities_become_novel_classes_when_identities_are_disjoint():
    features, identities = make_similar_identities()
    view = make_view(features, identities, identities < 10, camera=np.arange(320) % 4)
    assert is_same_partition(assign("anchored", view).label, identities)
    overlapping = assign("anchored", view, regime="overlapping").label
    assert (overlapping[identities >= 10] < 10).sum() > 30
    assert torch.equal(assign("anchored", view, stranger_eps=0).label, overlapping)


def test_disjoint_regime_can_be_set_where_one_camera_prevents_its_detection():
    features, identities = make_similar_identities()
    view = make_view(features, identities, identities < 10)
    known_classes = np.arange(10)
    assert np.isin(assign("anchored", view).label[identities >= 10], known_classes).any()
    assert not np.isin(assign("anchored", view, regime="disjoint").label[identities >= 10], known_classes).any()
    with pytest.raises(UserError, match="stranger_eps above 0"):
        assign("anchored", view, regime="disjoint", stranger_eps=0)


def test_regime_is_logged_when_it_changes(monkeypatch):
    messages = []
    monkeypatch.setattr(assigner, "log_message", messages.append)
    features, identities = make_similar_identities()
    view = make_view(features, identities, identities < 10, camera=np.arange(320) % 4)
    for regime in ("auto", "auto", "overlapping"):
        assign("anchored", view, regime=regime)
    assert [message.partition(":")[0] for message in messages] == [
        "ASSIGNER.anchored.regime is disjoint (detected)",
        "ASSIGNER.anchored.regime is overlapping (set)",
    ]


@pytest.mark.parametrize("outlier_count", [3, 12])
def test_assigns_no_known_identity_to_outliers_when_identities_are_disjoint(outlier_count):
    features, identities = make_identity_features(30, 16, noise=0.3)
    rng = np.random.default_rng(0)
    originals = features[identities < 10][rng.choice(160, outlier_count, replace=False)]
    outliers = originals + originals.std() * rng.normal(size=originals.shape).astype(np.float32)
    identities = np.append(identities, 30 + np.arange(outlier_count))
    cameras = rng.integers(4, size=len(identities))
    view = make_view(np.vstack([features, outliers]), identities, identities < 10, camera=cameras)
    known_classes = np.arange(10)
    assert not np.isin(assign("anchored", view).label[identities >= 10], known_classes).any()
    assert np.isin(assign("anchored", view, stranger_eps=0).label[identities >= 10], known_classes).any()


OCCURRENCE_INDEX = np.arange(240) % 24


@pytest.mark.parametrize(
    ("is_labeled", "columns"),
    [
        (OCCURRENCE_INDEX > 0, {"camera": OCCURRENCE_INDEX % 4}),
        (OCCURRENCE_INDEX < 12, {"camera": OCCURRENCE_INDEX // 6}),
        (OCCURRENCE_INDEX < 12, {"modality": OCCURRENCE_INDEX >= 12}),
        (OCCURRENCE_INDEX >= 0, {"camera": OCCURRENCE_INDEX % 4}),
    ],
    ids=["nearly every image", "two cameras of four", "one modality", "every image"],
)
def test_images_of_partly_labeled_identities_are_assigned(is_labeled, columns):
    features, identities = make_identity_features(10, 24, noise=0.3)
    order = np.argsort(identities)
    view = make_view(features[order], identities[order], is_labeled, **columns)
    assert np.array_equal(assign("anchored", view).label, identities[order])


@pytest.mark.parametrize("images_per_identity", [3, 8, 20])
def test_estimated_nodes_per_identity_is_near_the_true_count(images_per_identity):
    features, identities = make_identity_features(150, images_per_identity, noise=0.2)
    is_labeled = (identities < 100) & (np.random.default_rng(0).random(len(identities)) < 0.6)
    view = make_view(features, identities, is_labeled)
    assert estimate_nodes_per_identity(view.features(), view.samples) == pytest.approx(images_per_identity, rel=0.2)


def test_fit_to_data_recovers_novel_identities_of_two_images():
    features, identities = make_identity_features(60, 2, noise=0.3)
    view = make_view(features, identities, identities < 20, camera=~mask_first_images(identities))
    options = {"regime": "disjoint", "stranger_eps": 0.9}
    assert is_same_partition(assign("anchored", view, fit_to_data=True, **options).label, identities)
    assert not is_same_partition(assign("anchored", view, **options).label, identities)


def test_assigns_across_modalities_and_excludes_infrared_only_clusters(monkeypatch):
    features, identities = make_identity_features(16, 24, 64, noise=0.3)
    is_infrared = (np.arange(384) % 2 == 1) | (identities == 15)
    view = make_view(features + 0.3 * is_infrared[:, None], identities, ~is_infrared, modality=is_infrared)
    targets = assign("anchored", view, group="modality", neighbors=(6, 6), smoothing=(1, 1))
    assert (targets.label.numpy() == identities)[identities < 15].mean() > 0.97

    ideal_graph = sparse.csr_array(np.equal.outer(identities, identities).astype(np.float32))
    monkeypatch.setattr(assigner, "build_similarity_graph", lambda *_: ideal_graph)
    assert np.array_equal(assign("anchored", view, group="modality").label, np.where(identities < 15, identities, -1))
    assert view.figures == {"left_out": 24, "new_people": 0}


def test_all_frames_of_a_tracklet_get_one_label():
    features, identities = make_identity_features(10, 12, noise=0.3)
    tracklets = np.repeat(np.arange(120), 30)
    view = make_view(
        features[tracklets], identities[tracklets], mask_first_images(identities)[tracklets], tracklet=tracklets
    )
    assert np.array_equal(assign("anchored", view).label, identities[tracklets])


@pytest.mark.parametrize("name", ["anchored", "cluster"])
def test_identical_frames_form_one_class_in_linear_memory(name):
    def measure_peak_memory(frame_count):
        features, identities = make_identity_features(10, 30, noise=0.3)
        indices = np.append(np.arange(300), np.zeros(frame_count, int))
        view = make_view(
            features[indices], identities[indices], False, camera=np.append(np.arange(300) % 3, [3] * frame_count)
        )
        tracemalloc.start()
        labels = assign(name, view).label
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert labels[300:].unique().numel() == 1
        assert labels[300] >= 0
        return peak_bytes

    measure_peak_memory(10)  # compiles the kernels
    assert measure_peak_memory(2100) < 6 * measure_peak_memory(700)
