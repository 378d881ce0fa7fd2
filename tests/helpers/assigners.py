"""Runs assigners on precomputed features."""

import numpy as np

from reid_toolkit.assigners import TrainingView
from reid_toolkit.data.samples import Samples
from reid_toolkit.registry import ASSIGNERS


def make_view(features, identities, labeled=True, constraints=None, **columns):
    """Builds a view in which the `labeled` images have their identity. Its logits are the features."""
    known_identities = np.where(labeled, np.char.mod("%03d", np.asarray(identities)), "")
    samples = Samples.of([""] * len(identities), known_identities, **columns)
    view = TrainingView.of_features(samples, features, constraints)
    view.classify = lambda features: features
    return view


def assign(name, view, **options):
    """Returns the targets of the registered assigner `name`."""
    return ASSIGNERS[name](**options).assign(view.labeled_only(), view)


def mask_first_images(identities):
    """Returns a mask of the first image of each identity."""
    return np.isin(np.arange(len(identities)), np.unique(identities, return_index=True)[1])


def is_same_partition(labels, identities):
    """Tests whether every image is assigned, and `labels` equal `identities` up to renaming."""
    labels = np.asarray(labels)
    return (labels >= 0).all() and np.array_equal(
        np.equal.outer(labels, labels), np.equal.outer(identities, identities)
    )
