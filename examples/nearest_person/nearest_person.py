from dataclasses import dataclass

from reid_toolkit.assigners import Assigner, Targets, TrainingView
from reid_toolkit.registry import ASSIGNERS


@ASSIGNERS.register("nearest_person")
@dataclass
class NearestPerson(Assigner):
    """Assigns the nearest labeled image's identity to the most similar unlabeled images, and to more each epoch.

    Args:
        first_share: The fraction of the unlabeled images that is assigned in the first epoch.
    """

    first_share: float = 0.2

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        is_labeled = view.samples.labeled
        similarity, nearest_indices = (view.features(view.unlabeled) @ view.features(is_labeled).T).cpu().max(1)
        fraction = self.first_share + (1 - self.first_share) * view.progress
        is_selected = similarity >= similarity.quantile(1 - fraction)
        labels = targets.label[is_labeled][nearest_indices[is_selected]]
        return targets.set(view.unlabeled[is_selected], label=labels, weight=1.0)
