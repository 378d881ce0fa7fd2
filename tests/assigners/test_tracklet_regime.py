import numpy as np
import pytest
from helpers.assigners import assign, is_same_partition, make_view
from scipy.optimize import linear_sum_assignment

from reid_toolkit.errors import UserError
from reid_toolkit.registry import ASSIGNERS

FRAME_COUNT = 5


def make_two_camera_tracklets(noise):
    """Returns the image columns of 120 tracklets. 45 identities are in both cameras, and 30 in one."""
    rng = np.random.default_rng(0)
    identities = np.concatenate([np.arange(60), np.arange(15, 75)])
    cameras = np.arange(120) // 60
    means = rng.normal(size=(75, 128))[identities] + 2 * rng.normal(size=(2, 128))[cameras]
    means += noise * rng.normal(size=means.shape)
    tracklets = np.repeat(np.arange(120), FRAME_COUNT)
    features = means[tracklets] + 0.5 * rng.normal(size=(len(tracklets), 128))
    return features, identities[tracklets], cameras[tracklets], tracklets


@pytest.mark.parametrize("one_track_per_camera", [False, True])
def test_few_tracklets_per_identity_are_linked_at_least_as_well_as_by_hungarian_matching(one_track_per_camera):
    features, identities, cameras, tracklets = make_two_camera_tracklets(noise=1.0)
    view = make_view(features, identities, False, camera=cameras, tracklet=tracklets)
    labels = assign("anchored", view, fit_to_data=True, one_track_per_camera=one_track_per_camera).label.numpy()
    assert (labels >= 0).all()

    means = features.reshape(2, 60, FRAME_COUNT, -1).mean(2)
    means -= means.mean(1, keepdims=True)
    first, second = linear_sum_assignment(means[0] @ means[1].T, maximize=True)
    is_true = np.triu(np.equal.outer(identities[::FRAME_COUNT], identities[::FRAME_COUNT]), 1)
    is_predicted = np.triu(np.equal.outer(labels[::FRAME_COUNT], labels[::FRAME_COUNT]), 1)
    hungarian_f1 = 2 * is_true[first, 60 + second].sum() / (60 + 45)
    assert 2 * (is_true & is_predicted).sum() / (is_predicted.sum() + 45) >= hungarian_f1


@pytest.mark.parametrize("regime", ["auto", "overlapping"])
def test_tracklets_that_share_a_frame_get_different_classes(regime):
    rng = np.random.default_rng(0)
    tracklets = np.repeat(np.arange(96), FRAME_COUNT)
    appearances = tracklets // 8
    features = rng.normal(size=(12, 64))[appearances] + 0.3 * rng.normal(size=(len(tracklets), 64))
    frames = np.arange(len(tracklets))
    options = {"regime": regime, "neighbors": (2, 6)}
    view = make_view(features, appearances, False, tracklet=tracklets, frame=frames)
    assert is_same_partition(assign("anchored", view, **options).label, appearances)

    frames[tracklets == 1] = frames[tracklets == 0]
    view = make_view(features, appearances, False, tracklet=tracklets, frame=frames)
    labels = assign("anchored", view, **options).label
    assert labels[0] != labels[FRAME_COUNT]
    assert is_same_partition(labels[appearances > 0], appearances[appearances > 0])


def test_one_track_per_camera_separates_tracklets_of_one_camera():
    features, identities, cameras, tracklets = make_two_camera_tracklets(noise=0.3)
    features[tracklets == 1] = features[tracklets == 0]
    view = make_view(features, identities, False, camera=cameras, tracklet=tracklets)
    default, exclusive = (assign("anchored", view, one_track_per_camera=flag).label for flag in (False, True))
    assert default[0] == default[FRAME_COUNT]
    assert is_same_partition(exclusive, identities)


def test_unmatched_tracklet_is_a_class_and_unmatched_loose_image_is_not():
    features, identities, cameras, tracklets = make_two_camera_tracklets(noise=0.3)
    indices = np.flatnonzero((tracklets > 0) | (np.arange(len(tracklets)) == 0))
    names = np.where(tracklets > 0, tracklets.astype(str), "")
    view = make_view(features[indices], identities[indices], False, camera=cameras[indices], tracklet=names[indices])
    labels = assign("anchored", view).label
    assert labels[0] == -1
    assert is_same_partition(labels[1:], identities[indices[1:]])


def test_one_track_per_camera_is_rejected_without_tracklets():
    features, identities, cameras, _ = make_two_camera_tracklets(noise=0.3)
    with pytest.raises(UserError, match="requires tracklets from at least two cameras"):
        ASSIGNERS["anchored"](one_track_per_camera=True).check(make_view(features, identities, False, camera=cameras))


def test_pace_keeps_the_most_confident_tracklets_without_labels():
    features, identities, cameras, tracklets = make_two_camera_tracklets(noise=1.0)
    view = make_view(features, identities, False, camera=cameras, tracklet=tracklets)
    unlimited, limited = (assign("anchored", view, pace=pace) for pace in ((1, 1), (0.5, 1)))
    is_kept = limited.label >= 0
    assert int(is_kept.sum()) == 60 * FRAME_COUNT
    assert unlimited.confidence[is_kept].min() >= unlimited.confidence[~is_kept].max()
    assert is_same_partition(limited.label[is_kept], unlimited.label[is_kept].numpy())
    assert limited.label[is_kept].unique().tolist() == list(range(limited.num_classes))
