import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import make_image, save_image

from reid_toolkit import UserError
from reid_toolkit.data.images import cache, cache_files, decoding
from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.data.images.store import ImageStore

SAME_SIZE = Resize(32, 16)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REID_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def decoded_paths(monkeypatch):
    """Records every image that is decoded."""
    paths = []
    convert_to_rgb = decoding.convert_to_rgb

    def record_and_convert(image):
        paths.append(image)
        return convert_to_rgb(image)

    monkeypatch.setattr(decoding, "convert_to_rgb", record_and_convert)
    return paths


def save_images(seeds):
    return [str(save_image(f"{seed}.png", seed)) for seed in seeds]


def has_images(store, seeds):
    return np.array_equal(store.read(np.arange(len(store))), [make_image(seed) for seed in seeds])


def list_segments():
    return sorted(Path("cache").rglob("*.h5"))


def measure_cache():
    return sum(path.stat().st_size for path in list_segments())


def test_only_added_or_changed_images_are_decoded(decoded_paths):
    paths = save_images(range(5))
    ImageStore(paths[:4], SAME_SIZE)
    decoded_paths.clear()
    assert has_images(ImageStore(paths[1:4], SAME_SIZE), [1, 2, 3])
    assert decoded_paths == []
    store = ImageStore([paths[4], *paths], SAME_SIZE)
    assert has_images(store, [4, 0, 1, 2, 3, 4])
    assert has_images(store.subset(np.array([5, 1])), [4, 0])
    assert store.read(np.arange(0)).shape == (0, 32, 16, 3)
    status = Path(paths[0]).stat()
    save_image(paths[0], 7)
    os.utime(paths[0], ns=(status.st_atime_ns, status.st_mtime_ns))
    assert has_images(ImageStore(paths, SAME_SIZE), [7, 1, 2, 3, 4])
    assert decoded_paths == [paths[4], paths[0]]


def test_another_size_filter_or_decoder_version_is_decoded_again(decoded_paths, monkeypatch):
    paths = save_images([0])
    for resize in (SAME_SIZE, Resize(16, 8), Resize(16, 8, "bicubic")):
        assert ImageStore(paths, resize).read(np.array([0])).shape == (1, resize.height, resize.width, 3)
    monkeypatch.setattr(cache, "DECODER_VERSION", 99)
    ImageStore(paths, SAME_SIZE)
    assert len(decoded_paths) == 4


def test_random_edits_always_give_current_pixels_from_few_files(decoded_paths, monkeypatch):
    monkeypatch.setattr(cache, "MAX_SEGMENT_COUNT", 4)
    rng = np.random.default_rng(0)
    seed_by_path = {}
    for step in range(25):
        edited_paths = [f"{number}.png" for number in rng.choice(30, rng.integers(1, 6), replace=False)]
        for path in edited_paths:
            seed_by_path[path] = rng.integers(10**6)
            save_image(path, seed_by_path[path])
        decoded_paths.clear()
        assert has_images(ImageStore(list(seed_by_path), SAME_SIZE), seed_by_path.values()), step
        assert sorted(decoded_paths) == sorted(edited_paths)
        assert len(list_segments()) <= 4


def test_rewriting_every_image_does_not_grow_the_cache():
    ImageStore(save_images(range(8)), SAME_SIZE)
    initial_size = measure_cache()
    for _ in range(3):
        ImageStore(save_images(range(8)), SAME_SIZE)
    assert measure_cache() == initial_size


def test_readable_images_stay_cached_when_one_is_unreadable(decoded_paths):
    paths = save_images(range(3))
    Path(paths[1]).write_bytes(b"")
    for _ in range(2):
        with pytest.raises(UserError, match=r"(?s)1 of 3 images.*1\.png"):
            ImageStore(paths, SAME_SIZE)
    save_image(paths[1], 1)
    decoded_paths.clear()
    assert has_images(ImageStore(paths, SAME_SIZE), range(3))
    assert decoded_paths == [paths[1]]


@pytest.mark.parametrize("kept_fraction", [0, 0.3, 0.95])
def test_a_truncated_segment_is_a_cache_miss(kept_fraction):
    paths = save_images(range(8))
    ImageStore(paths, SAME_SIZE)
    os.truncate(list_segments()[0], int(kept_fraction * measure_cache()))
    assert has_images(ImageStore(paths, SAME_SIZE), range(8))


def test_the_limit_evicts_the_least_recently_used_images(decoded_paths, monkeypatch):
    first, second, third = (save_images(range(start, start + 4)) for start in (0, 10, 20))
    ImageStore(first, SAME_SIZE)
    limit = 2.5 * measure_cache()
    monkeypatch.setenv("REID_CACHE_LIMIT_GB", str(limit / 1e9))
    ImageStore(second, SAME_SIZE)
    for timestamp, path in enumerate(list_segments()):
        os.utime(path, (timestamp, timestamp))
    decoded_paths.clear()
    for paths in (first, third, first):
        ImageStore(paths, SAME_SIZE)
    assert decoded_paths == third
    assert measure_cache() <= limit


def test_data_over_the_limit_is_still_served(monkeypatch):
    monkeypatch.setenv("REID_CACHE_LIMIT_GB", "0")
    stores = [ImageStore(save_images([seed]), SAME_SIZE) for seed in range(2)]
    assert all(has_images(store, [seed]) for seed, store in enumerate(stores))


def test_clear_deletes_only_decoded_images_that_are_not_in_use(reid):
    assert "limited to 20.0 GB" in reid("cache").out
    running_store = ImageStore(save_images([0]), SAME_SIZE)
    in_use = list_segments()
    ImageStore(save_images([1]), Resize(16, 8))
    Path("cache/images", "0" * 32 + ".h5").write_bytes(b"format version 1")
    unrelated_paths = [save_image("cache/images/photo.png"), save_image("cache/downloads/weights.bin")]
    listing = reid("cache", "list").out
    assert all(text in listing for text in ("32x16-bilinear", "16x8-bilinear", "older release", "downloads"))
    assert "in use" in reid("cache", "clear").out
    assert list_segments() == in_use
    assert has_images(running_store, [0])
    del running_store
    assert "in use" not in reid("cache", "clear").out
    assert list_segments() == []
    assert all(path.exists() for path in unrelated_paths)


def test_concurrent_jobs_and_clearing_do_not_disturb_each_other():
    paths = save_images(range(24))

    def run_job(start):
        cache_files.evict_files(max_bytes=0)
        return has_images(ImageStore(paths[start : start + 8], SAME_SIZE), range(start, start + 8))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(run_job, range(16)))


@pytest.mark.parametrize("limit", ["20GB", "-1", "nan"])
def test_an_invalid_limit_is_named(reid, monkeypatch, limit):
    monkeypatch.setenv("REID_CACHE_LIMIT_GB", limit)
    assert "$REID_CACHE_LIMIT_GB must be a number" in reid.error("cache")
