"""Measures pseudo-label accuracy on the hidden labels."""

from dataclasses import dataclass

import numpy as np

from reid_toolkit.data.samples import UNKNOWN, Samples, group_indices
from reid_toolkit.data.targets import NONE, Targets


@dataclass(frozen=True)
class HiddenLabels:
    """The `true_identities` [R] of the real training images. No assigner, loss or learner holds this object."""

    true_identities: np.ndarray

    def score(self, targets: Targets, samples: Samples) -> dict[str, float]:
        """Returns the coverage and accuracy, in percent, of `targets` on the `samples` whose label is hidden.

        An image in a novel class is correct if it shows that class's majority identity.
        """
        image_count = len(self.true_identities)
        is_hidden = ~samples.labeled[:image_count] & (self.true_identities != UNKNOWN)
        if not is_hidden.any():
            return {}
        labels = targets.pair_label.numpy()[:image_count]
        assigned = np.flatnonzero(is_hidden & (labels != NONE))
        known = assigned[labels[assigned] < targets.num_known]
        novel = assigned[labels[assigned] >= targets.num_known]
        correct_known_count = int((samples.identities[labels[known]] == self.true_identities[known]).sum())
        correct_novel_count = sum(
            int(np.unique(self.true_identities[novel[indices]], return_counts=True)[1].max())
            for indices in group_indices(labels[novel])
        )
        metrics = {"pseudo_coverage": 100 * len(assigned) / int(is_hidden.sum())}
        if len(assigned):
            metrics["pseudo_accuracy"] = 100 * (correct_known_count + correct_novel_count) / len(assigned)
        if len(known) and len(novel):
            metrics["named_accuracy"] = 100 * correct_known_count / len(known)
        return metrics
