"""The plug-in point for semi-supervised methods."""

import math
from typing import Annotated

from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.options import Range

MAX_JACCARD_RADIUS = math.nextafter(1, 0)  # at 1, DBSCAN would join images that share no neighbor

JaccardRadius = Annotated[float, Range(math.ulp(0), MAX_JACCARD_RADIUS, "a Jaccard distance in (0, 1)")]


class Assigner:
    """Decides, before each epoch, which target each unlabeled image gets and how much it weighs.

    The constructor parameters of a registered subclass are its options, under ASSIGNER.<name>.

    Attributes:
        needs_labels: Whether it requires at least two known identities.
        needs_classifier: Whether it reads logits, or gives targets that only a classification loss can use.
        closed_set: Whether it assumes that every image shows a known identity.
        obeys_constraints: Whether it reads `view.constraints`. If not, DATA.CONSTRAINTS_FILE is rejected.
        networks: The number of networks. Two are co-trained, each on the targets computed from the other.
    """

    needs_labels = True
    needs_classifier = False
    closed_set = False
    obeys_constraints = False
    networks = 1

    def check(self, view: TrainingView) -> None:
        """Raises `UserError`, before training starts, if the data in `view` does not suit the method."""

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns the targets for the next epoch.

        Args:
            targets: The known labels, with weight 0 for every other image.
            view: The training images and their features. Only the images in `view.unlabeled` may get new targets.
        """
        raise NotImplementedError
