import numpy as np
import pytest
from helpers import make_identity_features, make_image, references

from reid_toolkit import Gallery, UserError
from reid_toolkit.deploy import gallery_file
from reid_toolkit.deploy.feature_index import ApproximateIndex
from reid_toolkit.neighbors import index


def get_indices(matches):
    return [int(match.name) for match in matches]


def make_gallery(model, features, pool_tracklets=False, **metadata):
    """Each entry is named by its index in `features`."""
    gallery = Gallery(model, pool_tracklets=pool_tracklets)
    gallery.add_features(features, range(len(features)), **metadata)
    return gallery


def test_an_in_memory_gallery_adds_searches_removes_and_saves(model, crops):
    gallery = Gallery(model)
    assert gallery.search(crops[0]) == [[]]
    gallery.add(crops[:2], "ann", camera=[1, 2])
    gallery.add(crops[0], "amy")
    bgr_image = np.asarray(make_image(50))[..., ::-1]
    gallery.add(bgr_image, "bob", camera=1, tracklet=7, bgr=True)
    assert gallery.entries.name.tolist() == ["ann", "amy", "bob"]
    assert gallery.search([]) == []
    for [match] in gallery.search(bgr_image, top=1, bgr=True) + gallery.search(make_image(50), top=1):
        assert (match.name, match.camera, match.tracklet) == ("bob", "1", "7")
        assert match.similarity == pytest.approx(1)
    assert {match.name for match in gallery.search_tracklet(crops[:2], exclude_camera=1)} == {"ann", "amy"}
    assert gallery.remove(path=crops[1]) == 1
    gallery.save("gallery.h5")
    assert Gallery(model, "gallery.h5").search(crops) == gallery.search(crops)
    assert gallery.remove(["amy", "bob"], camera=1) == 1
    assert gallery.search_features(model.embed_boxes(bgr_image, [[-9, -9, -1, -1]])) == [[]]


def test_random_additions_and_removals_match_a_brute_force_search(model):
    rng = np.random.default_rng(0)
    features = make_identity_features(60, 3, model.feature_dim)[0]
    cameras = rng.integers(3, size=len(features))
    gallery = Gallery(model)
    is_present = np.zeros(len(features), bool)
    for indices in np.array_split(np.arange(len(features)), 20):
        gallery.add_features(features[indices], indices, cameras[indices])
        is_present[indices] = True
        removed = np.unique(rng.integers(len(features), size=rng.integers(20)))
        assert gallery.remove(removed) == is_present[removed].sum()
        is_present[removed] = False
        for query_index, matches in enumerate(gallery.search_features(features[:4], 7, exclude_camera=cameras[:4])):
            ranking = np.argsort(-features @ features[query_index])
            is_allowed = is_present & (cameras != cameras[query_index])
            assert get_indices(matches) == ranking[is_allowed[ranking]][:7].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gallery: gallery.remove(), "at least one"),
        (lambda gallery: gallery.add([make_image()], ["ann", "bob"]), "name has 2 values for 1 images"),
        (lambda gallery: gallery.add(make_image(), modality="sonar"), "sonar"),
        (lambda gallery: gallery.add_features(np.ones((1, 3))), r"got \[1, 3\]"),
        (lambda gallery: gallery.search_features(np.ones((1, 3))), r"got \[1, 3\]"),
        (lambda gallery: gallery.search(make_image(), threshold=70), "got 70"),
        (lambda gallery: gallery.search_tracklet([]), "at least one image"),
    ],
)
def test_invalid_arguments_are_rejected(model, call, message):
    with pytest.raises(UserError, match=message):
        call(Gallery(model))


def test_a_large_gallery_is_searched_through_its_index_and_stays_editable(model, monkeypatch):
    monkeypatch.setattr(gallery_file, "MAX_UNINDEXED_ENTRIES", 1000)
    features = make_identity_features(100, 20, model.feature_dim)[0]
    make_gallery(model, features).save("gallery.h5")
    gallery = Gallery(model, "gallery.h5")
    assert isinstance(gallery._index, ApproximateIndex)
    expected = np.argsort(-features[:50] @ features.T)[:, :10]
    actual = map(get_indices, gallery.search_features(features[:50]))
    assert np.mean([np.isin(*pair).mean() for pair in zip(expected, actual)]) > 0.98
    assert gallery.search_features(features[:1], rerank=True)[0][0].name == "0"
    gallery.remove(0)
    assert get_indices(gallery.search_features(features[:1], top=1)[0]) == [expected[0, 1]]


@pytest.mark.parametrize("feature_dim", [7, 30, 512])
def test_the_index_returns_true_cosines_of_allowed_entries_only(feature_dim):
    features = make_identity_features(100, 5, feature_dim)[0]
    is_allowed = np.arange(500) % 200 == 0
    cosines, indices = index.search_index(index.build_index(features), features[:1], 5, is_allowed, 1)
    assert indices[0].tolist() == [*200 * np.argsort(-features[is_allowed] @ features[0]), -1, -1]
    assert cosines[0, :3] == pytest.approx(features[indices[0, :3]] @ features[0], abs=1e-3)


def test_reranking_matches_the_reference(model):
    features = make_identity_features(8, 10, model.feature_dim, 1.0)[0]
    [matches] = make_gallery(model, features[1:]).search_features(features[:1], rerank=True)
    assert (
        get_indices(matches)
        == np.argsort(references.compute_reranked_distances(features[:1], features[1:])[0])[:10].tolist()
    )


def test_pooled_tracklets_are_matched_by_their_mean_feature(model):
    features, identities = make_identity_features(8, 10, model.feature_dim, 1.0)
    [matches] = make_gallery(model, features[1:], True, tracklet=identities[1:]).search_features(features[:1], top=99)
    mean_feature = features[1:][identities[1:] == identities[0]].mean(0)
    assert len(matches) == 8
    assert matches[0].similarity == pytest.approx(mean_feature @ features[0] / np.linalg.norm(mean_feature))
