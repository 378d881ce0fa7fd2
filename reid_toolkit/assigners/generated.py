"""Targets for images that show no training identity: generated images, or real ones treated as such."""

from dataclasses import dataclass, replace

import numpy as np

from reid_toolkit.assigners.base import Assigner
from reid_toolkit.data.images.generated import C_IMAGES
from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.options import NonNegativeFloat
from reid_toolkit.registry import ASSIGNERS


@ASSIGNERS.register("lsro")
@dataclass
class Uniform(Assigner):
    """Gives each unlabeled image a uniform target: label smoothing regularization for outliers (Zheng et al., 2017).

    Args:
        weight: The loss weight of an unlabeled image. A labeled image has weight 1.
    """

    weight: NonNegativeFloat = 1.0
    needs_classifier = True

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with smoothing 1 for the unlabeled images of `view`."""
        return targets.set(view.unlabeled, smoothing=1.0, weight=self.weight)


@ASSIGNERS.register("all_in_one")
@dataclass
class AllInOne(Assigner):
    """Assigns every unlabeled image to one extra class (Salimans et al., 2016).

    Args:
        weight: The loss weight of an unlabeled image. A labeled image has weight 1.
    """

    weight: NonNegativeFloat = 1.0
    needs_classifier = True

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with the extra class, which holds the unlabeled images of `view`."""
        return targets.with_extra_class().set(view.unlabeled, label=targets.num_known, weight=self.weight)


@ASSIGNERS.register("stgdec")
@dataclass
class STGDEC(Assigner):
    """Assigns C-images to the extra class, and gives all other unlabeled images a uniform target (Zhu et al.)."""

    needs_classifier = True

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with `all_in_one` applied to the C-images of `view`, and `lsro` to the rest."""
        return BySource(Uniform(), {C_IMAGES: AllInOne()}).assign(targets, view)


class BySource(Assigner):
    """Runs several assigners, each with its scope narrowed to the images of one source.

    Args:
        default: The assigner of the images whose source is not in `by_source`.
        by_source: An assigner for each value of `Samples.source`.
    """

    def __init__(self, default: Assigner, by_source: dict[str, Assigner]) -> None:
        self.default = default
        self.by_source = by_source
        self.needs_labels = default.needs_labels
        self.closed_set = default.closed_set
        self.obeys_constraints = default.obeys_constraints
        self.networks = default.networks
        self.needs_classifier = any(assigner.needs_classifier for assigner in (default, *by_source.values()))

    def check(self, view: TrainingView) -> None:
        """Runs every assigner's check on `view`."""
        for assigner in (self.default, *self.by_source.values()):
            assigner.check(view)

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` after each assigner has labeled its part of `view`, `default` first."""
        sources = view.samples.source
        assigner_scopes = [(self.default, ~np.isin(sources, list(self.by_source)))]
        assigner_scopes += [(assigner, sources == source) for source, assigner in self.by_source.items()]
        for assigner, scope in assigner_scopes:
            scoped_view = replace(view, scope=view.scope & scope)
            if len(scoped_view.unlabeled):
                targets = assigner.assign(targets, scoped_view)
        return targets
