"""Samples an epoch's batches from its targets."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from reid_toolkit.config import Config
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.errors import require


@dataclass(frozen=True)
class Sampler:
    """P x K sampling: P identities in a batch, with K images of each. The fields are the SAMPLER keys."""

    batch_size: int = 64
    images_per_identity: int = 4
    balance: str = "none"
    size_power: float = 1.0
    frames_per_tracklet: int = 4
    channel_view: bool = False

    @classmethod
    def from_config(cls, config: Config, image_count: int) -> Self:
        """Returns the sampler of `config`. A batch size of 0 follows `image_count`."""
        options = {key.lower(): value for key, value in config.SAMPLER.items()}
        if not options["batch_size"]:
            options["batch_size"] = 32 if image_count < 2_000 else 64 if image_count < 100_000 else 128
        return cls(**options)

    def __post_init__(self) -> None:
        instance_count = max(self.images_per_identity, 1)
        require(
            self.batch_size % instance_count == 0 and self.batch_size >= 2 * instance_count,
            f"SAMPLER.BATCH_SIZE {self.batch_size} must hold two or more whole identities "
            f"of SAMPLER.IMAGES_PER_IDENTITY {instance_count}.",
        )
        require(
            not self.channel_view or (self.balance == "modality" and instance_count % 2 == 0),
            "SAMPLER.CHANNEL_VIEW needs SAMPLER.BALANCE modality and an even SAMPLER.IMAGES_PER_IDENTITY.",
        )

    @property
    def images_per_step(self) -> int:
        """The batch size, plus the visible images again if they get a second view."""
        return self.batch_size + self.batch_size // 2 if self.channel_view else self.batch_size

    def sample_epoch(self, targets: Targets, samples: Samples, step_count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns indices into `samples`, as [step_count, images_per_step], of the images that `targets` trains on."""
        is_trained = targets.trained.numpy() & self._sample_tracklet_frames(samples, rng)
        group = targets.group.numpy()
        grouped_indices = np.flatnonzero(is_trained & (group != NONE))
        if not self.images_per_identity or not len(grouped_indices):
            indices = sample_with_reshuffle(np.flatnonzero(is_trained), step_count * self.images_per_step, rng)
            return indices.reshape(step_count, -1)

        # Images with no group, such as generated ones, replace identities in proportion to their number.
        ungrouped_indices = np.flatnonzero(is_trained & (group == NONE))
        identities_per_batch = self.batch_size // self.images_per_identity
        replaced_count = math.ceil(identities_per_batch * len(ungrouped_indices) / is_trained.sum())
        replaced_count = min(replaced_count, max(1, identities_per_batch - 2))
        shape = (step_count, identities_per_batch - replaced_count, self.images_per_identity)
        grouped_batches = self._sample_identities(grouped_indices, group, samples, shape, rng)
        ungrouped_count = step_count * replaced_count * self.images_per_identity
        ungrouped_batches = sample_with_reshuffle(ungrouped_indices, ungrouped_count, rng)
        batches = np.hstack([grouped_batches.reshape(step_count, -1), ungrouped_batches.reshape(step_count, -1)])
        return np.hstack([batches, batches[:, ::2]]) if self.channel_view else batches

    def _sample_tracklet_frames(self, samples: Samples, rng: np.random.Generator) -> np.ndarray:
        """Masks a few random frames of each tracklet, so that a long one cannot dominate the epoch."""
        tracklets = samples.index_tracklets()[1]
        order = np.lexsort((rng.random(len(tracklets)), tracklets))
        occurrence_index = np.arange(len(tracklets)) - np.searchsorted(tracklets[order], tracklets[order])
        return (occurrence_index < self.frames_per_tracklet)[np.argsort(order)]

    def _sample_identities(
        self,
        indices: np.ndarray,
        group: np.ndarray,
        samples: Samples,
        shape: tuple[int, int, int],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Returns `shape` (steps, identities, images) of `indices`. A stratum is one group's camera or modality."""
        stratum = np.zeros(len(samples), np.int64) if self.balance == "none" else getattr(samples, self.balance)
        indices = indices[np.lexsort((stratum[indices], group[indices]))]
        starts_group = np.diff(group[indices], prepend=NONE) != 0
        starts_stratum = starts_group | (np.diff(stratum[indices], prepend=0) != 0)
        stratum_bounds = np.append(np.flatnonzero(starts_stratum), len(indices))
        group_bounds = np.append(np.flatnonzero(starts_group[starts_stratum]), starts_stratum.sum())
        sampling_weights = np.diff(stratum_bounds[group_bounds]).astype(float) ** self.size_power
        if self.channel_view:  # its second views need visible images at the even positions, and infrared at the odd
            has_both_modalities = np.diff(group_bounds) == 2
            if has_both_modalities.sum() >= shape[1]:
                sampling_weights *= has_both_modalities
        sampling_weights /= sampling_weights.sum()
        batches = np.empty(shape, np.int64)
        _fill_batches(batches, indices, stratum_bounds, group_bounds, sampling_weights, self.balance == "camera", rng)
        return batches


def sample_with_reshuffle(indices: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Samples `sample_count` of `indices` without replacement, reshuffling whenever `indices` is exhausted."""
    samples = np.empty(sample_count, np.int64)
    for start in range(0, sample_count, max(len(indices), 1)):
        permutation = indices.copy()
        rng.shuffle(permutation)
        samples[start : start + len(indices)] = permutation[: sample_count - start]
    return samples


def count_max_instances(batch_labels: np.ndarray) -> int:
    """Returns the most times that a label other than NONE occurs in one row of `batch_labels` [steps, batch size]."""
    steps, positions = np.nonzero(batch_labels != NONE)
    step_label_pairs = steps * (batch_labels.max() + 1) + batch_labels[steps, positions]
    return int(np.unique(step_label_pairs, return_counts=True)[1].max(initial=0))


_sample_with_reshuffle = njit(cache=True)(sample_with_reshuffle)


@njit(cache=True)
def _fill_batches(
    batches: np.ndarray,
    indices: np.ndarray,
    stratum_bounds: np.ndarray,
    group_bounds: np.ndarray,
    sampling_weights: np.ndarray,
    shuffle_strata: bool,
    rng: np.random.Generator,
) -> None:
    """Fills `batches` [steps, identities, images]. Each identity's images alternate among its strata."""
    step_count, identity_count, image_count = batches.shape
    for step in range(step_count):
        groups = _sample_distinct(sampling_weights, min(identity_count, len(sampling_weights)), rng)
        for position in range(identity_count):
            group = groups[position % len(groups)]
            strata = np.arange(group_bounds[group], group_bounds[group + 1])
            if shuffle_strata:
                rng.shuffle(strata)
            for offset, stratum in enumerate(strata[:image_count]):
                members = indices[stratum_bounds[stratum] : stratum_bounds[stratum + 1]]
                output = batches[step, position, offset :: len(strata)]
                for index, sample in enumerate(_sample_with_reshuffle(members, len(output), rng)):
                    output[index] = sample


@njit(cache=True)
def _sample_distinct(weights: np.ndarray, sample_count: int, rng: np.random.Generator) -> list[int]:
    """Samples `sample_count` indices by `weights` without replacement, like `rng.choice`, which numba lacks."""
    remaining_weights = weights.copy()
    samples: list[int] = []
    while len(samples) < sample_count:
        cumulative = np.cumsum(remaining_weights)
        for _ in range(sample_count - len(samples)):
            index = np.searchsorted(cumulative, rng.random() * cumulative[-1], side="right")
            if remaining_weights[index]:
                samples.append(int(index))
                remaining_weights[index] = 0
    return samples
