"""The supervised baseline and self-training."""

from dataclasses import dataclass

from reid_toolkit.assigners.base import Assigner
from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.options import NonNegativeFloat, Share
from reid_toolkit.registry import ASSIGNERS


@ASSIGNERS.register("none")
@dataclass
class LabeledOnly(Assigner):
    """Trains on the labeled images only."""

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` unchanged."""
        return targets


@ASSIGNERS.register("pseudo_label")
@dataclass
class PseudoLabel(Assigner):
    """Assigns each unlabeled image the classifier's top class (Lee, 2013).

    Args:
        threshold: The lowest softmax probability at which the top class is assigned.
        weight: The loss weight of a pseudo-labeled image. A labeled image has weight 1.
    """

    threshold: Share = 0.0
    weight: NonNegativeFloat = 1.0
    needs_classifier = True

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with the confident predictions for the unlabeled images of `view`."""
        probability, labels = view.logits(view.unlabeled).softmax(1).cpu().max(1)
        is_confident = probability >= self.threshold
        indices = view.unlabeled[is_confident.numpy()]
        return targets.set(
            indices, label=labels[is_confident], weight=self.weight, confidence=probability[is_confident]
        )
