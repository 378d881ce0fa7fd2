import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid_toolkit import UserError
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.splits import Split

sizes = st.lists(st.integers(1, 15), min_size=4, max_size=15)


def make_dataset(counts, root="/data", modality=0):
    identities = np.repeat(np.arange(len(counts)), counts)
    paths = [Path(root) / f"{n}.jpg" for n in range(len(identities))]
    return Dataset("test", Path(root), Samples.of(paths, identities, 1 + np.arange(len(identities)) % 3, modality), [])


@given(sizes, st.integers(0, 100), st.integers(0, 100), st.integers(0, 99))
def test_splits_by_image_are_exact_nested_and_cover_every_identity_first(counts, smaller, larger, seed):
    dataset = make_dataset(counts)
    smaller, larger = sorted((smaller, larger))
    few, many = (Split.sample(dataset, percent / 100, "image", 0, seed).labeled for percent in (smaller, larger))
    assert few.sum() == (2 * smaller * sum(counts) + 100) // 200
    assert not (few & ~many).any()
    assert len(dataset.train[few].identities) == min(few.sum(), len(counts))


@given(sizes, st.integers(0, 99))
def test_validation_and_splits_by_identity_take_whole_identities(counts, seed):
    dataset = make_dataset(counts)
    split = Split.sample(dataset, 0.5, "identity", 2, seed)
    labeled, held_out = (dataset.train[mask].identities for mask in (split.labeled, split.held_out))
    assert (len(labeled), len(held_out)) == (math.ceil((len(counts) - 2) / 2), 2)
    assert not set(labeled) & set(held_out)
    assert np.array_equal(split.labeled, np.isin(dataset.train.identity, labeled))


def test_a_split_is_the_same_everywhere_and_can_be_saved():
    split = Split.sample(make_dataset([5] * 4), 0.3, "image", 0, 1)
    assert np.flatnonzero(split.labeled).tolist() == [1, 4, 8, 11, 12, 19]
    assert not np.array_equal(split.labeled, Split.sample(make_dataset([5] * 4), 0.3, "image", 0, 2).labeled)
    split.save(Path("split.json"), make_dataset([5] * 4))
    moved = make_dataset([5] * 4, "/elsewhere")
    assert np.array_equal(Split.load(Path("split.json"), moved).labeled, split.labeled)
    assert np.array_equal(Split.sample(moved, 0.3, "image", 0, 1).labeled, split.labeled)
    with pytest.raises(UserError, match="lists images"):
        Split.load(Path("split.json"), make_dataset([2]))


def test_a_split_by_modality_labels_the_visible_images():
    modality = np.arange(12) % 2
    assert np.array_equal(
        Split.sample(make_dataset([4] * 3, modality=modality), 1, "modality", 0, 0).labeled, modality == 0
    )
