"""The pseudo-labels of Cluster Contrast (Dai et al., 2022)."""

from dataclasses import dataclass

from reid_toolkit.assigners.base import Assigner, JaccardRadius
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.neighbors.clustering import cluster
from reid_toolkit.options import PositiveInt
from reid_toolkit.registry import ASSIGNERS


@ASSIGNERS.register("cluster")
@dataclass
class Cluster(Assigner):
    """Makes each DBSCAN cluster of the unlabeled images a novel class. Outliers are excluded from the epoch.

    Args:
        k1: The size of the k-reciprocal neighborhood, the image itself included.
        k2: The size of the neighborhood for local query expansion, the image itself included.
        eps: The DBSCAN radius, as a Jaccard distance.
        min_samples: The number of images within `eps`, itself included, that makes an image a DBSCAN core point.
        per_modality: Whether visible and infrared images are clustered separately.
    """

    k1: PositiveInt = 30
    k2: PositiveInt = 6
    eps: JaccardRadius = 0.6
    min_samples: PositiveInt = 4
    per_modality: bool = False
    needs_labels = False

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with a novel class for each cluster of the real unlabeled images of `view`."""
        partitions = view.split_unlabeled_by_modality() if self.per_modality else [view.real_unlabeled]
        for indices in filter(len, partitions):
            features = view.features(indices)
            clusters = cluster(features, self.k1, self.k2, self.eps, self.min_samples, str(features.device))
            is_clustered = clusters != NONE
            labels = targets.num_classes + clusters[is_clustered]
            targets = targets.set(indices[is_clustered], label=labels, weight=1.0, confidence=1.0)
        view.figures["clusters"] = targets.num_classes - targets.first_novel_class
        return targets
