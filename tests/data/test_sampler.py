from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reid_toolkit.data.sampler import Sampler, count_max_instances
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import Targets


def make_samples(image_counts, modality=0):
    identities = np.repeat(np.arange(len(image_counts)), image_counts)
    return Samples.of([""] * len(identities), identities, 1 + np.arange(len(identities)) % 3, modality)


def sample_batches(sampler, samples, step_count, targets=None):
    targets = Targets.from_labels(samples.classes) if targets is None else targets
    return sampler.sample_epoch(targets, samples, step_count, np.random.default_rng(0))


@given(st.lists(st.integers(1, 15), min_size=4, max_size=15), st.sampled_from(["none", "camera", "modality"]))
def test_batches_hold_distinct_identities_and_repeat_an_image_only_when_they_must(image_counts, balance):
    samples = make_samples(image_counts)
    labels = np.where(samples.classes == 0, -1, samples.classes)
    batches = sample_batches(Sampler(12, 4, balance), samples, 5, Targets.from_labels(labels))
    for batch in batches.reshape(5, 3, 4):
        assert len(set(labels[batch[:, 0]]) - {-1}) == 3
        for indices in batch:
            image_count = (labels == labels[indices[0]]).sum()
            assert len(set(labels[indices])) == 1
            if balance == "camera":
                assert len(set(samples.camera[indices])) == min(3, image_count)
            else:
                assert len(set(indices)) == min(4, image_count)


@pytest.mark.parametrize(("size_power", "expected"), [(0, [1, 1, 1]), (0.5, [1, 2, 4]), (1, [1, 4, 16])])
def test_size_power_sets_each_identitys_probability(size_power, expected):
    samples = make_samples([1, 4, 16])
    first_identities = samples.classes[sample_batches(Sampler(2, 1, size_power=size_power), samples, 4000)[:, 0]]
    assert np.bincount(first_identities) / 4000 == pytest.approx(np.divide(expected, sum(expected)), abs=0.025)


def test_modalities_are_balanced_and_the_second_view_repeats_the_visible_images():
    samples = make_samples([9] * 5, modality=np.arange(45) % 9 == 0)
    batches = sample_batches(Sampler(8, 4, "modality", channel_view=True), samples, 9)
    assert (samples.modality[batches] == [0, 1] * 4 + [0] * 4).all()
    assert np.array_equal(batches[:, 8:], batches[:, :8:2])


def test_plain_shuffling_samples_every_image_equally_often():
    batches = sample_batches(Sampler(4, 0), make_samples([3] * 4), 6)
    assert Counter(batches.ravel()) == dict.fromkeys(range(12), 2)


def test_ungrouped_images_fill_their_fraction_of_a_batch():
    samples = make_samples([10] * 8)
    targets = Targets.from_labels(np.where(np.arange(80) < 40, samples.classes, -1))
    targets = targets.set(np.arange(40, 80), weight=1, smoothing=1)
    assert ((sample_batches(Sampler(16, 2), samples, 3, targets) >= 40).sum(1) == 8).all()


@given(st.lists(st.lists(st.integers(-1, 3), min_size=6, max_size=6), min_size=1, max_size=5))
def test_max_instances_is_the_largest_count_of_a_label_in_one_batch(batch_labels):
    expected = max(labels.count(label) for labels in batch_labels for label in range(4))
    assert count_max_instances(np.array(batch_labels)) == expected
