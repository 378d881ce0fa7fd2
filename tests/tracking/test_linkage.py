from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from reid_toolkit.errors import UserError
from reid_toolkit.neighbors.linkage import link_features
from reid_toolkit.neighbors.linkage_continuations import Continuations
from reid_toolkit.neighbors.linkage_tree import build_merge_tree
from reid_toolkit.tracking.linking import link_tracklets
from reid_toolkit.tracking.motion import find_continuations
from reid_toolkit.tracking.tracks import Tracks

CROPS_PER_TRACKLET = 3


def make_tracklets(identity_count, camera_count, visit_count=1, noise=0.4, seed=0):
    """Returns each crop's features, camera, tracklet and identity. Camera bias is twice as strong as identity."""
    rng = np.random.default_rng(seed)
    identities, cameras, _ = np.indices((identity_count, camera_count, visit_count)).reshape(3, -1)
    features = rng.normal(size=(identity_count, 64))[identities] + 2 * rng.normal(size=(camera_count, 64))[cameras]
    features += noise * rng.normal(size=features.shape)
    tracklets = np.arange(len(features)).repeat(CROPS_PER_TRACKLET)
    crop_features = features[tracklets] + noise * rng.normal(size=(len(tracklets), 64))
    return crop_features, cameras[tracklets], tracklets, identities[tracklets]


@pytest.mark.parametrize("shape", [(3, 2), (40, 2), (20, 6), (10, 40), (6, 1, 3), (4, 1, 40), (12, 3, 4)], ids=str)
def test_identities_are_recovered_at_every_size(shape):
    features, cameras, tracklets, expected = make_tracklets(*shape)
    assert adjusted_rand_score(expected, link_tracklets(features, cameras, tracklets)) == 1


def test_unmatched_tracklets_get_their_own_identities():
    features, cameras, tracklets, expected = make_tracklets(80, 2)
    for shared_count in (0, 10):
        is_kept = (expected < shared_count) | (expected % 2 == cameras)
        identities = link_tracklets(features[is_kept], cameras[is_kept], tracklets[is_kept])
        assert adjusted_rand_score(expected[is_kept], identities) > 0.95


def test_track_ids_are_per_camera_and_placeholders_are_not_tracks():
    features, cameras, _, expected = make_tracklets(10, 2)
    track_ids = (expected + cameras) % 10
    camera_names = np.take(["door", "hall"], cameras).tolist()
    assert adjusted_rand_score(expected, link_tracklets(torch.tensor(features), camera_names, track_ids)) == 1
    assert adjusted_rand_score(expected, link_tracklets(features, cameras, np.where(expected < 3, -1, track_ids))) == 1


@pytest.mark.parametrize(
    ("second_frames", "is_linked"),
    [([20, 30, 40], False), ([5, 15, 25], False), ([2, 3, 4], False), ([21, 30, 40], True)],
    ids=["shared", "interleaved", "nested", "consecutive"],
)
def test_tracklets_that_overlap_in_time_are_not_linked(second_frames, is_linked):
    features, _, tracklets, _ = make_tracklets(10, 1, 2)
    frames = [0, 10, 20, *second_frames] + [-1] * (len(features) - 6)
    identities = link_tracklets(features, None, tracklets, frames)
    assert (identities[0] == identities[3]) == is_linked


@given(st.integers(0, 10**6), st.booleans())
def test_no_constraint_is_violated(seed, one_track_per_camera):
    rng = np.random.default_rng(seed)
    features, cameras, tracklets, _ = make_tracklets(5, 3, 2, noise=1, seed=seed)
    # The constraints follow a partition that contradicts the features, with one tracklet per camera in each part.
    parts = np.array([rng.permutation(10).reshape(5, 2) for _ in range(3)]).swapaxes(0, 1).ravel()[tracklets]
    frames = 10 * parts + rng.integers(0, 25, len(parts))
    labels = np.where(rng.random(len(parts)) < 0.05, parts, -1)
    pairs = rng.integers(0, len(parts), (40, 2))
    is_same = parts[pairs[:, 0]] == parts[pairs[:, 1]]
    links = link_features(
        torch.tensor(features),
        cameras,
        tracklets,
        frames,
        labels,
        pairs[is_same],
        pairs[~is_same],
        one_track_per_camera,
    )
    identities = links.identities[tracklets]
    assert ((identities[pairs[:, 0]] == identities[pairs[:, 1]]) == is_same).all()
    assert (identities == labels)[labels >= 0].all()
    keys = np.column_stack([identities, cameras] if one_track_per_camera else [identities, cameras, frames])
    assert len(np.unique(keys, axis=0)) == len(np.unique(np.column_stack([keys, tracklets]), axis=0))
    assert ((links.confidences >= 0) & (links.confidences <= 1)).all()


def test_constraints_correct_the_neighbors_of_their_pairs():
    features, cameras, tracklets, expected = make_tracklets(20, 4)
    first_crops = [np.flatnonzero(expected == identity)[0] for identity in range(4)]
    links = link_features(torch.tensor(features), cameras, tracklets, must_link=np.array([first_crops[:2]]))
    assert adjusted_rand_score(np.maximum(expected, 1), links.identities[tracklets]) == 1

    features[expected == 3] = features[expected == 2] + 0.4 * np.random.default_rng(1).normal(size=64)
    unconstrained = link_tracklets(features, cameras, tracklets)
    assert unconstrained[first_crops[2]] == unconstrained[first_crops[3]]
    links = link_features(torch.tensor(features), cameras, tracklets, cannot_link=np.array([first_crops[2:]]))
    assert adjusted_rand_score(expected, links.identities[tracklets]) == 1


def test_a_tracklet_that_switches_identity_has_the_lowest_confidence():
    features, cameras, tracklets, identities = make_tracklets(20, 4)
    features[tracklets == 0] = (features[tracklets == 0] + features[(identities == 1) & (cameras == 0)]) / 2
    assert link_features(torch.tensor(features), cameras, tracklets).confidences.argmin() == 0


def test_a_continuation_needs_little_similarity_but_is_rejected_by_dissimilarity():
    features, cameras, tracklets, _ = make_tracklets(30, 1, 2)
    features[tracklets == 1] += 2 * np.random.default_rng(1).normal(size=64)
    features[tracklets == 3] = 2 * features.mean(0) - features[tracklets == 2]
    for continuations in (None, Continuations(np.array([[0, 1], [2, 3]]), np.full(2, -10))):
        identities = link_features(torch.tensor(features), cameras, tracklets, continuations=continuations).identities
        assert (identities[0] == identities[1]) == (continuations is not None)
        assert identities[2] != identities[3]


def test_continuations_are_matched_one_to_one_and_obey_constraints():
    features = torch.eye(12)
    tracklets = np.arange(12)
    # Tracklets 0 and 1 both prefer 2 to 3. The chain 4, 5, 6 contains a cannot-link pair.
    pairs = np.array([[0, 2], [0, 3], [1, 2], [1, 3], [4, 5], [5, 6]])
    continuations = Continuations(pairs, np.array([-8, -6, -9, -7, -8, -8]))
    cannot_link = np.array([[4, 6]])
    links = link_features(features, np.zeros(12), tracklets, cannot_link=cannot_link, continuations=continuations)
    assert adjusted_rand_score([0, 1, 1, 0], links.identities[:4]) == 1
    assert len(set(links.identities[4:7])) == 2
    assert links.identities[4] != links.identities[6]


def test_frames_link_the_pieces_of_a_track_whose_appearance_drifts():
    rng = np.random.default_rng(0)
    expected, pieces = np.indices((12, 10)).reshape(2, -1)
    # Each piece shares half of its appearance with the next one, and nothing with the others.
    components = rng.normal(size=(12, 11, 512))
    features = (components[:, :-1] + components[:, 1:]).reshape(120, -1)
    tracklets = np.arange(120)
    assert adjusted_rand_score(expected, link_tracklets(features, None, tracklets, 20 * pieces)) == 1
    assert adjusted_rand_score(expected, link_tracklets(features, None, tracklets, 1000 * pieces)) < 0.7


def test_few_strangers_are_linked_although_their_similarities_are_skewed():
    identity_counts = []
    for seed in range(5):
        # Non-negative features make some people much more alike than normal noise would.
        features = np.random.default_rng(seed).exponential(size=(150, 64)) ** 1.5
        identity_counts.append(link_tracklets(features, None, np.arange(150)).max() + 1)
    assert np.mean(identity_counts) > 0.8 * 150


@pytest.mark.parametrize("visit_count", [2, 5, 30])
def test_a_single_person_is_one_identity_unless_two_tracklets_are_simultaneous(visit_count):
    features, _, tracklets, _ = make_tracklets(1, 1, visit_count, noise=0.1)
    features += np.random.default_rng(1).normal(size=features.shape)
    assert not link_tracklets(features, None, tracklets).any()
    identities = link_tracklets(features, None, tracklets, np.where(tracklets < 2, 0, -1))
    assert identities[0] != identities[CROPS_PER_TRACKLET]


def test_continuations_follow_position_direction_and_size():
    def make_track(track_id, start_frame, left, speed=4, height=100):
        steps = np.arange(20)
        return [(start_frame + step, track_id, left + speed * step, 100 - height / 2, 40, height) for step in steps]

    rows = np.array(
        make_track(1, 0, 0)
        + make_track(2, 40, 160)
        + make_track(3, 40, 76)
        + make_track(4, 40, 160, speed=-4)
        + make_track(5, 40, 160, height=200)
        + make_track(6, 400, 1600)
        + make_track(7, 19, 76)
    )
    tracks = Tracks(rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2:], np.ones(len(rows)))
    continuations = find_continuations(tracks)
    costs = {
        later: cost
        for (earlier, later), cost in zip(tracks.ids[continuations.pairs], continuations.costs)
        if earlier == 1
    }
    assert costs.keys() <= {2, 3, 4, 5}
    assert all(costs.get(track_id, np.inf) > costs[2] + 2 for track_id in (3, 4, 5))
    assert costs[2] < 0

    # Twice the resolution and a mirror image change no cost.
    boxes = 2 * tracks.boxes
    boxes[:, 0] = 5000 - boxes[:, 0] - boxes[:, 2]
    assert find_continuations(replace(tracks, boxes=boxes)).costs == pytest.approx(continuations.costs)


@given(st.integers(0, 10**6))
def test_merge_tree_equals_scipy_average_linkage(seed):
    features = np.random.default_rng(seed).normal(size=(25, 8)).astype(np.float32)
    pairs = np.triu_indices(25, 1)
    expected = hierarchy.average(100 - (features @ features.T)[pairs].astype(float))
    tokens = sparse.csr_array((25, 1))
    tree = build_merge_tree(features, np.column_stack(pairs), tokens, np.arange(25), -np.inf)
    assert tree.scores == pytest.approx(100 - expected[:, 2], abs=1e-4)
    assert adjusted_rand_score(hierarchy.fcluster(expected, 99, "distance"), tree.cut(1)) == 1


def test_degenerate_inputs():
    assert link_tracklets(np.empty((0, 8)), [], []).shape == (0,)
    assert link_tracklets(np.ones((1, 8)), [1], [1]).tolist() == [0]
    assert link_tracklets(np.eye(2), [1, 1], [1, 2]).tolist() == [0, 1]
    assert link_tracklets(np.ones((3, 8)), [1, 1, 1], [1, 2, 3], [5, 5, 5]).tolist() == [0, 1, 2]
    for arguments, expected in [
        ((np.eye(2), [1], [1, 2]), "cameras must have one value"),
        ((np.eye(2), [1, 1], [1, 2], [0.5, 1]), "frames must be integers"),
        ((np.full((2, 2), np.nan), [1, 1], [1, 2]), "NaN"),
    ]:
        with pytest.raises(UserError, match=expected):
            link_tracklets(*arguments)
