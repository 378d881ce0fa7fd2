import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import make_identity_features
from sklearn.metrics import roc_curve

from reid_toolkit import Gallery, UserError
from reid_toolkit.deploy.searcher import Query
from reid_toolkit.evaluation.matcher import QueryGalleryMatcher
from reid_toolkit.evaluation.results import save_results
from reid_toolkit.evaluation.verification import compute_verification_metrics

NOISE = 0.35


def test_operating_points_agree_with_scikit_learn():
    features, identities = make_identity_features(40, 20, noise=1.2)
    cameras = np.arange(800) % 3
    matcher = QueryGalleryMatcher(
        features[:200], features[200:], identities[:200], identities[200:], cameras[:200], cameras[200:]
    )
    points = compute_verification_metrics(matcher)["operating_points"]
    is_positive = identities[:200, None] == identities[200:]
    is_allowed = ~(is_positive & (cameras[:200, None] == cameras[200:]))
    cosines = features[:200] @ features[200:].T
    false_rates, true_rates, thresholds = roc_curve(
        is_positive[is_allowed], cosines[is_allowed], drop_intermediate=False
    )
    assert len(points) == 3
    for point in points:
        index = np.searchsorted(false_rates, point["false_match_rate"], "right") - 1
        assert point["true_match_rate"] == pytest.approx(true_rates[index], abs=4e-3)
        assert point["threshold"] == pytest.approx(thresholds[index], abs=4e-3)


def write_test_results(model, identity_count, images_per_identity=4, noise=NOISE, seed=1):
    features, identities = make_identity_features(identity_count, images_per_identity, model.feature_dim, noise, seed)
    split = len(features) // 2
    matcher = QueryGalleryMatcher(features[:split], features[split:], identities[:split], identities[split:])
    save_results(
        Path(), {"model_fingerprint": model.fingerprint, "verification": compute_verification_metrics(matcher)}
    )


@pytest.mark.parametrize("frame_count", [1, 3])
@pytest.mark.parametrize(("test_identity_count", "gallery_identity_count"), [(600, 10), (600, 400), (60, 400)])
def test_the_false_match_rate_is_per_query_at_the_gallery_size(
    model, test_identity_count, gallery_identity_count, frame_count
):
    write_test_results(model, test_identity_count)
    features, identities = make_identity_features(gallery_identity_count + 500, 7, model.feature_dim, NOISE, seed=2)
    features = features[np.argsort(identities)].reshape(-1, 7, model.feature_dim)
    gallery = Gallery(model, pool_tracklets=frame_count > 1)
    names = np.arange(gallery_identity_count).repeat(4)
    gallery.add_features(np.concatenate(features[:gallery_identity_count, 3:]), names, tracklet=names)
    queries = [Query(frames) for frames in torch.from_numpy(features[:, :frame_count])]
    results = gallery.search_queries(queries, top=1, threshold=".", false_match_rate=0.02)
    has_match = np.array(list(map(bool, results)))
    assert has_match[gallery_identity_count:].mean() <= 0.03
    assert has_match[:gallery_identity_count].mean() > 0.7


@pytest.mark.parametrize(("identity_count", "seeds"), [(40, [1]), (8, range(10, 30))])
def test_correlated_images_of_the_test_identities_do_not_lower_the_threshold(model, identity_count, seeds):
    features = make_identity_features(1000, 1, model.feature_dim, 0.1, seed=2)[0]
    gallery = Gallery(model)
    gallery.add_features(features[:500])
    results = []
    for seed in seeds:
        write_test_results(model, identity_count, images_per_identity=20, noise=0.1, seed=seed)
        results += gallery.search_features(features[500:], threshold=".", false_match_rate=0.02)
    assert np.mean(list(map(bool, results))) <= 0.03


def test_the_results_of_another_model_are_rejected(model, trained):
    results = json.loads((trained / "results.json").read_text())
    Path("results.json").write_text(json.dumps(results | {"model_fingerprint": "0" * 16}))
    assert Gallery(model).search([], threshold=trained) == []
    with pytest.raises(UserError, match="another model"):
        Gallery(model).search([], threshold="results.json")
