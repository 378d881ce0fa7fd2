"""Label assigners: each decides the target and the loss weight of every unlabeled image."""

from reid_toolkit.assigners import anchored, cluster, dpis, generated, otla, simple
from reid_toolkit.assigners.base import Assigner
from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView

__all__ = ["Assigner", "Targets", "TrainingView", "anchored", "cluster", "dpis", "generated", "otla", "simple"]
