"""Readers, galleries and splits on real Market-1501, and on full-size skeletons of other datasets' index files."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

import reid_toolkit as reid
from reid_toolkit.data.splits import Split
from reid_toolkit.registry import DATASETS

pytestmark = pytest.mark.real_data
DATA = Path(os.environ.get("REID_DATA", "")).absolute()


def read_benchmark(name, **options):
    for root in (DATA / "skeletons", DATA):
        try:
            return DATASETS[name](root, **options)
        except reid.UserError as error:
            is_missing = re.search("Point DATA.ROOT|None of the images|has no images", str(error))  # or only its index
            if not is_missing:
                raise
    return pytest.skip(f"{name} is not under REID_DATA")


@pytest.mark.parametrize(
    ("name", "options", "identity_count", "counts"),
    [
        ("market1501", {}, 751, [12936, 3368, 15913]),
        ("dukemtmc", {}, 702, [16522, 2228, 17661]),
        ("msmt17", {}, 1041, [30248, 11659, 82161]),
        ("msmt17", {"with_validation": True}, 1041, [32621, 11659, 82161]),
        ("sysu_mm01", {}, 395, [22258 + 11909, 3803, 301]),
        ("regdb", {"trial": 7}, 206, [4120, 2060, 2060]),
        ("llcm", {}, 713, [16946 + 13975, 7166]),
        ("viper", {"split": 3}, 316, [632, 316, 316]),
    ],
)
def test_counts(name, options, identity_count, counts):
    dataset = read_benchmark(name, **options)
    assert list(dataset.counts.values())[: len(counts)] == counts
    assert (len(dataset.train.identities), dataset.non_standard) == (identity_count, [])
    assert not set(dataset.train.identities) & set(dataset.evaluation_splits[0].query.identities)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("market1501", [[1294], [3234], [6468]]),
        ("sysu_mm01", [[2226, 1191], [5565, 2977], [11129, 5955]]),
        ("regdb", [[206, 206], [515, 515], [1030, 1030]]),
    ],
)
def test_splits_hold_the_published_numbers_of_labels(name, expected):
    dataset = read_benchmark(name)
    parts = [dataset.train[Split.sample(dataset, ratio, "image", 0, 0).labeled] for ratio in (0.1, 0.25, 0.5)]
    assert [np.bincount(part.modality).tolist() for part in parts] == expected
    assert len(parts[0].identities) == len(dataset.train.identities)


def test_sysu_draws():
    splits = {split.title: split for split in read_benchmark("sysu_mm01").evaluation_splits}
    assert [len(split.galleries[0]) for split in splits.values()] == [301, 112, 3010, 1120] * 2
    first_images = {"community": [25, 25, 14, 2, 17, 17, 16, 13], "official": [5, 7, 10, 15, 18, 11, 12, 9]}
    for draw, expected in first_images.items():
        galleries = splits[f"all-search single-shot, {draw} draws"].galleries
        assert (len(galleries), [int(Path(path).stem) for path in galleries[0].image[:8]]) == (10, expected)
    indoor = splits["indoor single-shot, community draws"]
    query = indoor.query
    gallery = indoor.galleries[0]
    labels = query.identity, gallery.identity, query.camera, gallery.camera
    assert reid.evaluate(np.ones((3803, 2)), np.ones((112, 2)), *labels, "sysu").scored == 2208


def test_llcm_galleries_hold_one_image_of_each_identity_and_camera():
    to_visible, to_infrared, _ = read_benchmark("llcm").evaluation_splits
    assert len(to_infrared.query) == 8680
    gallery = to_visible.galleries[0]
    assert sorted(zip(gallery.identity, gallery.camera)) == sorted(
        set(zip(to_infrared.query.identity, to_infrared.query.camera))
    )


def test_the_market_protocol_agrees_with_the_authors_lists():
    dataset = read_benchmark("market1501")
    query = dataset.evaluation_splits[0].query[::17]
    gallery = dataset.evaluation_splits[0].galleries[0]
    names = sorted(path.name for path in (dataset.root / "bounding_box_test").glob("*.jpg"))
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(1502, 16))
    queries, images = (
        centers[part.identity.astype(int)] + rng.normal(size=(len(part), 16)) for part in (query, gallery)
    )
    images /= np.linalg.norm(images, axis=1, keepdims=True)
    gallery_names = np.array([Path(path).name for path in gallery.image])
    expected = []
    for path, feature in zip(query.image, queries):
        stem = dataset.root / "gt_query" / Path(path).name.split(".")[0]
        good, junk = (
            [names[n - 1] for n in loadmat(f"{stem}_{category}.mat")[f"{category}_index"].ravel()]
            for category in ("good", "junk")
        )
        ranking = gallery_names[np.argsort(-images @ feature)]
        ranks = 1 + np.flatnonzero(np.isin(ranking[~np.isin(ranking, junk)], good))
        expected.append(np.mean(np.arange(1, len(good) + 1) / ranks))
    scores = reid.evaluate(queries, images, query.identity, gallery.identity, query.camera, gallery.camera)
    assert scores.average_precision == pytest.approx(expected, abs=1e-4)
