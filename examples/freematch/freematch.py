"""FreeMatch's self-adaptive thresholds (Wang et al., 2023), a FixMatch whose threshold follows the model's confidence.

The weak view is the plain image, seen once an epoch, and the strong view is the training augmentation. So the running
means are updated once per epoch, not per step. The paper's fairness loss is omitted.
"""

from dataclasses import dataclass

import torch

from reid_toolkit.assigners import Assigner, Targets, TrainingView
from reid_toolkit.options import Share
from reid_toolkit.registry import ASSIGNERS


@ASSIGNERS.register("freematch")
@dataclass
class FreeMatch(Assigner):
    """Keeps predictions above the mean confidence. That threshold is scaled down for rarely predicted classes.

    Args:
        momentum: The weight of the previous value in each running mean, which is updated once per epoch.
    """

    momentum: Share = 0.3
    needs_classifier = True
    closed_set = True

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        predictions = view.logits(view.unlabeled).softmax(1).cpu()
        confidence, label = predictions.max(1)

        def update_running_mean(name: str, value: torch.Tensor) -> torch.Tensor:
            uniform_probability = torch.full_like(value, 1 / targets.num_known)
            view.state[name] = value.lerp(view.state.get(name, uniform_probability), self.momentum)
            return view.state[name]

        global_threshold = update_running_mean("overall", confidence.mean())
        class_probabilities = update_running_mean("by class", predictions.mean(0))
        class_thresholds = global_threshold * class_probabilities / class_probabilities.max()
        is_confident = confidence >= class_thresholds[label]
        return targets.set(
            view.unlabeled[is_confident], label=label[is_confident], weight=1.0, confidence=confidence[is_confident]
        )
