import numpy as np
import pytest
import torch
from helpers import make_identity_features, references
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import reid_toolkit as reid
from reid_toolkit.evaluation.metrics import compute_ranks, compute_ranks_by_sorting

X_AXIS_QUERY = [[1.0, 0.0]]


def make_ordered_gallery(image_count):
    """Returns gallery features that X_AXIS_QUERY retrieves in order."""
    angles = np.linspace(0.1, 1.5, image_count)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1)


def score_ranking(gallery_ids, **options):
    return reid.evaluate(
        X_AXIS_QUERY, make_ordered_gallery(len(gallery_ids)), [1], gallery_ids, [1], [2] * len(gallery_ids), **options
    )


@pytest.mark.parametrize(
    ("ranking", "step", "trapezoid"),
    [([1, 2, 1, 2], 83.333, 79.167), ([1, 2, 1, 2, 2, 1], 72.222, 67.778), ([2, 1], 50, 25), ([1, 1, 1], 100, 100)],
)
def test_both_rules_of_average_precision(ranking, step, trapezoid):
    assert score_ranking(ranking).mAP == pytest.approx(step, abs=1e-3)
    assert score_ranking(ranking, ap_rule="trapezoid").mAP == pytest.approx(trapezoid, abs=1e-3)
    assert "trapezoid AP" in repr(score_ranking(ranking, ap_rule="trapezoid"))


@pytest.mark.parametrize(
    ("protocol", "camera", "curve", "precision", "penalty"),
    [
        ("sysu", 6, [0, 100, 100], 41.1111, 50),
        ("sysu", 3, [0, 0, 100], 32.5, 40),
        ("regdb", 1, [0, 0, 100], 41.1111, 50),
        ("llcm", 4, [0, 100, 100], 36.6667, 40),
    ],
)
def test_infrared_protocols_give_their_reference_evaluators_values(protocol, camera, curve, precision, penalty):
    scores = reid.evaluate(
        X_AXIS_QUERY, make_ordered_gallery(6), [1], [2, 2, 1, 3, 1, 1], [camera], [1, 4, 2, 5, 4, 5], protocol
    )
    assert [scores.rank(k) for k in (1, 2, 3)] == curve
    assert (scores.mAP, scores.mINP) == pytest.approx((precision, penalty), abs=1e-3)


@given(st.integers(0, 10**6), st.sampled_from(["market", "sysu", "regdb", "llcm"]), st.booleans())
def test_scores_equal_a_naive_reference_with_and_without_ties(seed, protocol, has_ties):
    rng = np.random.default_rng(seed)
    features = np.eye(4)[rng.integers(4, size=220)] if has_ties else make_identity_features(22, 10, 8, seed=seed)[0]
    ids = rng.integers(-1, 9, 220)
    cameras = rng.integers(1, 5, 220)
    labels = np.abs(ids[:70]), ids[70:], cameras[:70], cameras[70:]
    scores = reid.evaluate(features[:70], features[70:], *labels, protocol)
    first_ranks, precisions, penalties = references.compute_query_scores(
        -features[:70] @ features[70:].T, *labels, protocol
    ).T
    assert scores.scored == len(first_ranks)
    assert [scores.rank(1), scores.rank(3)] == pytest.approx([100 * (first_ranks <= k).mean() for k in (1, 3)])
    assert (scores.mAP, scores.mINP) == pytest.approx((100 * precisions.mean(), 100 * penalties.mean()), abs=0.01)


def test_many_blocks_agree_with_scikit_learn():
    features, ids = make_identity_features(60, 30, noise=1.5)
    scores = reid.evaluate(3 * features[:600], features[600:], ids[:600], ids[600:], protocol="regdb")
    expected = [
        average_precision_score(ids[600:] == identity, features[600:] @ query)
        for identity, query in zip(ids, features[:600])
    ]
    assert scores.mAP == pytest.approx(100 * np.mean(expected), abs=1e-3)


@given(st.integers(0, 10**6))
def test_counting_and_sorting_give_the_same_ranks(seed):
    rng = np.random.default_rng(seed)
    similarities = torch.tensor(rng.integers(0, 30, (5, 150))).float()
    indices = rng.integers(-1, 150, (5, 9))
    assert np.array_equal(compute_ranks(similarities, indices), compute_ranks_by_sorting(similarities, indices))


@pytest.mark.parametrize("image_count", [5, 150])
def test_reranking_equals_a_dense_reference_and_clips_k(image_count):
    features, ids = make_identity_features(image_count // 5 + 1, 5, noise=1.2)
    query_count = len(ids) // 3
    cameras = np.arange(len(ids))
    labels = ids[:query_count], ids[query_count:], cameras[:query_count], cameras[query_count:]
    expected = references.compute_query_scores(
        references.compute_reranked_distances(features[:query_count], features[query_count:]), *labels
    )
    scores = reid.evaluate(features[:query_count], features[query_count:], *labels, rerank=True)
    assert scores.mAP == pytest.approx(100 * expected[:, 1].mean(), abs=0.01)


def test_junk_is_ignored_and_a_distractor_is_a_miss():
    assert score_ranking([-1, 1]).mAP == 100
    assert score_ranking([0, 1]).mAP == 50


@pytest.mark.parametrize("cameras", [(), ([1, 1], [1, 1, 1, 1])])
def test_without_cameras_a_query_excludes_only_itself(cameras):
    gallery = make_ordered_gallery(4)
    scores = reid.evaluate(gallery[[0, 3]], gallery, ["a", "b"], ["a", "b", "a", "b"], *cameras)
    assert (scores.mAP, scores.rank(1), scores.camera_free) == (50, 0, True)


def test_queries_with_no_match_are_counted_and_no_scored_query_is_an_error():
    scores = reid.evaluate(X_AXIS_QUERY * 3, make_ordered_gallery(2), [1, 2, 3], [1, 2], [1, 1, 1], [2, 2])
    assert "2 of 3 queries scored" in repr(scores)
    assert scores.mAP == 75
    with pytest.raises(reid.UserError, match="None of the 1 queries"):
        score_ranking([5, 6])


def test_cmc_is_constant_beyond_the_gallery_size():
    scores = score_ranking([2, 2, 2, 2, 1])
    assert [scores.rank(k) for k in (4, 5, 20)] == [0, 100, 100]


def test_a_collapsed_model_ranks_by_gallery_order():
    scores = reid.evaluate(np.ones((2, 8)), np.ones((4, 8)), [1, 2], [1, 2, 1, 2], [1, 1], [2] * 4)
    assert (scores.rank(1), scores.mAP) == pytest.approx((50, (83.3333 + 50) / 2))


def test_identities_are_text_and_tensors_are_accepted():
    assert (
        reid.evaluate(X_AXIS_QUERY, make_ordered_gallery(2), ["7"], ["007", "7"], ["door"], ["hall", "hall"]).mAP == 50
    )
    tensors = [torch.tensor(values) for values in (X_AXIS_QUERY, make_ordered_gallery(2), [1.0], [2, 1], [1], [2, 2])]
    assert reid.evaluate(tensors[0].requires_grad_().half(), *tensors[1:]).mAP == 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[np.nan, 0]], make_ordered_gallery(2), [1], [1, 1]), "1 of the 1 query features hold NaN"),
        (([[1, 0, 0]], make_ordered_gallery(2), [1], [1, 1]), "one model for both"),
        ((X_AXIS_QUERY, make_ordered_gallery(2), [1], [1]), "gallery_ids needs a value for each of 2"),
        ((X_AXIS_QUERY, make_ordered_gallery(2), [1], [1, 1], [1]), "gallery_cameras needs"),
        ((X_AXIS_QUERY, np.zeros((0, 2)), [1], []), r"shape \[N, D\]"),
        ((X_AXIS_QUERY, make_ordered_gallery(2), [1], [1, 1], [1], [2, 2], "sysy"), "Did you mean sysu"),
        ((X_AXIS_QUERY, make_ordered_gallery(2), [1], [1, 1], None, None, "sysu"), "needs query_cameras"),
    ],
)
def test_bad_input_is_rejected(arguments, message):
    with pytest.raises(reid.UserError, match=message):
        reid.evaluate(*arguments)
