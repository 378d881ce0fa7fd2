"""The hybrid label of DPIS (Shi et al., 2023): the transport label, or the majority label of the image's cluster."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.assigners.base import JaccardRadius
from reid_toolkit.assigners.otla import OptimalTransport
from reid_toolkit.data.samples import group_indices
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.errors import require
from reid_toolkit.neighbors.clustering import cluster
from reid_toolkit.options import PositiveInt, Share
from reid_toolkit.registry import ASSIGNERS


def estimate_clean_probability(losses: Tensor, records: dict[str, np.ndarray] | None = None) -> Tensor:
    """Fits a two-component Gaussian mixture to `losses` [N], and returns the posterior [N] of the lower component.

    If `records` is given, it receives the scaled `losses` and the `mixture` (weight, mean and variance per component).
    """
    from sklearn.mixture import GaussianMixture  # slow to import

    if losses.max() == losses.min():
        return torch.ones_like(losses)
    scaled = ((losses - losses.min()) / (losses.max() - losses.min())).double().numpy()[:, None]
    mixture = GaussianMixture(2, max_iter=100, tol=1e-2, reg_covar=5e-4, random_state=0).fit(scaled)
    if records is not None:
        components = np.column_stack([mixture.weights_, mixture.means_.ravel(), mixture.covariances_.ravel()])
        records.update(losses=scaled[:, 0], mixture=components[components[:, 1].argsort()])
    return torch.from_numpy(mixture.predict_proba(scaled)[:, mixture.means_.argmin()]).float()


def vote_within_clusters(labels: np.ndarray, clusters: np.ndarray, is_labeled: np.ndarray) -> np.ndarray:
    """Replaces `labels` [N] by the majority label of each of the `clusters` [N]. Outliers keep their label.

    In a cluster that has `is_labeled` [N] images, only those vote. A tie goes to the lower class.
    """
    majority_labels = labels.copy()
    for members in group_indices(clusters):
        if clusters[members[0]] != NONE:
            voters = members[is_labeled[members]] if is_labeled[members].any() else members
            majority_labels[members] = np.bincount(labels[voters]).argmax()
    return majority_labels


def group_by_previous_labels(targets: Targets, view: TrainingView) -> Targets:
    """Sets the sampler groups of `targets` to the labels in `view.taught`, or to random classes where it has none."""
    indices = view.real_unlabeled
    random_labels = torch.from_numpy(view.rng.integers(targets.num_known, size=len(indices)))
    previous_labels = view.taught.label[indices] if view.taught else random_labels
    return targets.set(indices, group=previous_labels.where(previous_labels != NONE, random_labels))


@ASSIGNERS.register("dpis")
@dataclass
class DualPseudoLabel(OptimalTransport):
    """Assigns the transport label or the cluster's majority label, whichever is more confident, with that weight.

    Args:
        sharpness: The inverse of the entropic regularization. Higher values give a plan nearer to one-hot.
        marginal: The fraction of the images that each identity receives: `uniform`, or in proportion to its `labeled`
            images.
        max_iterations: The limit on Sinkhorn iterations.
        training_mode: Whether BatchNorm uses the statistics of single-modality batches, as in the authors' code.
        networks: 1, or 2 for co-training, in which each network trains on the other's targets.
        order: `corrected`: each network computes the labels and weights of its peer. `released`: as in the authors'
            code, a network trains on its own labels, weighted by its confidence in its peer's.
        clusters: Whether the clusters are `refreshed` in each epoch, or `frozen` after the first stage.
        first_stage_share: The fraction of the run after which `frozen` clusters stop changing.
        clusters_file: A pseudo_labels.csv whose `guess` column gives fixed clusters. Empty: compute them.
        k1: The size of the k-reciprocal neighborhood, the image itself included.
        k2: The size of the neighborhood for local query expansion, the image itself included.
        eps: The DBSCAN radius, as a Jaccard distance.
        min_samples: The number of images within `eps`, itself included, that makes an image a DBSCAN core point.
    """

    networks: PositiveInt = 2
    order: Literal["corrected", "released"] = "corrected"
    clusters: Literal["refreshed", "frozen"] = "refreshed"
    first_stage_share: Share = 0.25
    clusters_file: str = ""
    k1: PositiveInt = 30
    k2: PositiveInt = 6
    eps: JaccardRadius = 0.6
    min_samples: PositiveInt = 4

    def __post_init__(self) -> None:
        require(self.networks <= 2, f"ASSIGNER.dpis.networks must be 1 or 2, got {self.networks}.")

    def check(self, view: TrainingView) -> None:
        """Raises `UserError` if `clusters_file` does not cover the images of `view`."""
        if self.clusters_file:
            view.read_pseudo_labels(Path(self.clusters_file))

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets`, on which the peer trains, with hybrid labels for the real unlabeled images of `view`."""
        is_released = self.order == "released"
        scoring_view = view.peer if is_released else view
        for indices in view.split_unlabeled_by_modality():
            transport_labels = self.compute_plan(scoring_view, indices).argmax(1)
            cluster_labels = self.compute_cluster_labels(scoring_view, indices, transport_labels, targets)
            peer_labels = transport_labels if scoring_view is view else self.compute_plan(view, indices).argmax(1)
            transport_confidence = self.estimate_confidence(scoring_view, indices, peer_labels)
            cluster_confidence = self.estimate_confidence(scoring_view, indices, cluster_labels)
            labels = cluster_labels.where(cluster_confidence > transport_confidence, transport_labels)
            weight = transport_confidence if is_released else transport_confidence.maximum(cluster_confidence)
            targets = targets.set(indices, label=labels, weight=weight, confidence=weight)
            view.figures["reliable"] = view.figures.get("reliable", 0) + int((weight >= 0.5).sum())
        return group_by_previous_labels(targets, view) if is_released else targets

    def estimate_confidence(self, view: TrainingView, indices: np.ndarray, labels: Tensor) -> Tensor:
        """Returns the probability [n] that `labels` [n] are correct for the images `indices` [n] of `view`."""
        losses = F.cross_entropy(view.logits(indices, self.training_mode).cpu(), labels, reduction="none")
        return estimate_clean_probability(losses, view.records)

    def compute_cluster_labels(
        self, view: TrainingView, indices: np.ndarray, transport_labels: Tensor, targets: Targets
    ) -> Tensor:
        """Returns the majority label [n] in the cluster of each image `indices` [n], which are of one modality.

        Labeled images of that modality vote with their label in `targets`, and the others with `transport_labels` [n].
        """
        samples = view.samples
        clustered = np.intersect1d(np.flatnonzero(samples.modality == samples.modality[indices[0]]), view.real)
        is_voter = np.isin(clustered, view.real_in_scope)
        voters = clustered[is_voter]
        clusters = self.find_clusters(view, clustered)[is_voter]
        labels = targets.set(indices, label=transport_labels).label.numpy()[voters]
        majority_labels = vote_within_clusters(labels, clusters, samples.labeled[voters])
        return torch.from_numpy(majority_labels[np.searchsorted(voters, indices)])

    def find_clusters(self, view: TrainingView, indices: np.ndarray) -> np.ndarray:
        """Returns the cluster [n], or NONE, of the images `indices` [n] of one modality: read, reused or computed."""
        if self.clusters_file:
            return view.read_pseudo_labels(Path(self.clusters_file))[indices]
        key = f"clusters of modality {view.samples.modality[indices[0]]}"  # stored in checkpoints
        if self.clusters == "refreshed" or view.progress <= self.first_stage_share or key not in view.state:
            features = view.features(indices)
            clusters = cluster(features, self.k1, self.k2, self.eps, self.min_samples, str(features.device))
            view.state[key] = torch.from_numpy(clusters)
        return view.state[key].numpy()
