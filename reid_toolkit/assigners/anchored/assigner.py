"""The default assigner's options, and the order in which its stages run."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from reid_toolkit.assigners.anchored.correction import correct_labels, label_clusters
from reid_toolkit.assigners.anchored.curriculum import apply_curriculum, renumber_novel_classes
from reid_toolkit.assigners.anchored.graph import (
    build_similarity_graph,
    compute_mean_similarity,
    compute_node_features,
    estimate_nodes_per_identity,
)
from reid_toolkit.assigners.anchored.known_scores import score_known_identities
from reid_toolkit.assigners.anchored.novel_classes import (
    cluster_unlabeled_nodes,
    create_novel_classes,
    find_class_creators,
    find_novel_nodes,
)
from reid_toolkit.assigners.anchored.regime import (
    REGIME_DESCRIPTIONS,
    Regime,
    count_extra_labels,
    has_disjoint_identities,
    has_mostly_tracklets,
)
from reid_toolkit.assigners.anchored.selection import fill_unanimous_clusters, select_known_identities
from reid_toolkit.assigners.anchored.tracklets import link_nodes
from reid_toolkit.assigners.base import MAX_JACCARD_RADIUS, Assigner, JaccardRadius
from reid_toolkit.console import log_message
from reid_toolkit.data.constraints import Constraints
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.errors import require
from reid_toolkit.neighbors.clustering import run_dbscan
from reid_toolkit.neighbors.linkage_constraints import build_frame_tokens, build_pair_tokens
from reid_toolkit.neighbors.similarity import whiten_features
from reid_toolkit.options import NonNegativeInt, PositiveInt, Range, Share
from reid_toolkit.registry import ASSIGNERS

DEFAULT_NODES_PER_IDENTITY = 17  # the density that the default neighborhood sizes suit

OptionalJaccardRadius = Annotated[float, Range(0, MAX_JACCARD_RADIUS, "a Jaccard distance in [0, 1)")]


@dataclass(frozen=True)
class Prediction:
    """The result of `Anchored.predict_labels` for T nodes.

    Attributes:
        graph: Jaccard similarities [T, T].
        labels: The class [T] of each node, or NONE.
        confidence: The confidence [T] of each label, in [0, 1].
        regime: The regime that was detected or set.
    """

    graph: sparse.csr_array
    labels: np.ndarray
    confidence: np.ndarray
    regime: Regime


@ASSIGNERS.register("anchored")
@dataclass
class Anchored(Assigner):
    """Propagates the known identities over a neighbor graph, and makes the remaining clusters novel classes.

    It needs no labels. A tracklet is one node of the graph.

    Args:
        group: The column by which neighbor lists are balanced. `auto` is `modality` if there are two, else `camera`.
        whitening: The strength with which the directions of within-identity variation are shrunk. 0 disables it.
        neighbors: The number of nearest neighbors taken from a node's own group, and from the other groups.
        smoothing: The same two counts for local query expansion (k2).
        min_share: The lowest class probability at which a node is assigned a known identity.
        min_reach: The lowest probability that a random walk from the node ends at a labeled node, for that assignment.
            It does not apply in a cluster that contains a labeled node.
        enough_repeats: With fewer labels than this beyond each identity's first, the labels count as one-shot: a
            cluster whose assigned nodes agree is filled, and a second round is whitened by the first round's labels.
        pace: The curriculum: the largest fraction of the unlabeled nodes that are assigned a known identity, at the
            start and at the end of the run. In the `tracklets` regime it limits novel classes too.
        eps: The DBSCAN radius, as a Jaccard distance.
        stranger_eps: The DBSCAN radius for novel identities in the `disjoint` regime. 0 disables that regime.
        min_samples: The number of nodes within the radius, itself included, that makes a node a DBSCAN core point.
        fit_to_data: Whether to shrink the neighborhoods, and move `stranger_eps` towards `eps`, where identities have
            few nodes.
        regime: `overlapping`: an unlabeled image may show a known identity. `disjoint`: none does. `tracklets`: the
            nodes are linked as by `reid link`, and of the options above only `pace` applies. `auto` detects the regime.
        one_track_per_camera: Whether each identity passes each camera at most once, so that two tracklets of one camera
            are different identities. It selects the `tracklets` regime.
    """

    group: Literal["auto", "camera", "modality"] = "auto"
    whitening: Share = 0.0
    neighbors: tuple[PositiveInt, PositiveInt] = (6, 16)
    smoothing: tuple[PositiveInt, PositiveInt] = (3, 3)
    min_share: Share = 0.7
    min_reach: Share = 0.25
    enough_repeats: NonNegativeInt = 0
    pace: tuple[Share, Share] = (1.0, 1.0)
    eps: JaccardRadius = 0.5
    stranger_eps: OptionalJaccardRadius = 0.58
    min_samples: PositiveInt = 4
    fit_to_data: bool = False
    regime: Literal["auto", "overlapping", "disjoint", "tracklets"] = "auto"
    one_track_per_camera: bool = False
    needs_labels = False
    obeys_constraints = True

    def __post_init__(self) -> None:
        require(
            self.stranger_eps or self.regime != Regime.DISJOINT,
            "ASSIGNER.anchored.regime disjoint requires ASSIGNER.anchored.stranger_eps above 0, got 0.",
        )
        require(
            not self.one_track_per_camera or self.regime in ("auto", Regime.TRACKLETS),
            f"ASSIGNER.anchored.one_track_per_camera requires the regime auto or tracklets, got {self.regime}.",
        )

    def check(self, view: TrainingView) -> None:
        """Raises `UserError` if `one_track_per_camera` is set and `view` lacks tracklets or cameras."""
        if self.one_track_per_camera and len(view.real_unlabeled):
            samples = view.samples[view.real_in_scope]
            require(
                has_mostly_tracklets(samples) and np.ptp(2 * samples.camera + samples.modality),
                "ASSIGNER.anchored.one_track_per_camera requires tracklets from at least two cameras. Add the columns "
                "'tracklet' and 'camera' to the data, and keep DATA.USE_TRACKLETS and DATA.USE_CAMERAS true.",
            )

    def assign(self, targets: Targets, view: TrainingView) -> Targets:
        """Returns `targets` with pseudo-labels for the real unlabeled images in the scope of `view`."""
        if not len(view.real_unlabeled):
            return targets
        indices = view.real_in_scope
        samples = view.samples[indices]
        constraints = view.constraints.select(indices, len(view.samples))
        first_images, node_indices = samples.index_tracklets()
        nodes = samples[first_images]
        node_constraints = constraints.map_to_groups(node_indices)
        features = view.features(indices)
        if self._uses_linking(samples):
            regime = Regime.TRACKLETS
            labels, confidence = link_nodes(
                features, samples, node_indices, constraints, self.one_track_per_camera, targets.num_classes
            )
            labels = apply_curriculum(
                labels,
                confidence,
                nodes.classes,
                node_constraints.must_link,
                self.pace,
                view.progress,
                includes_novel=True,
            )
            labels = renumber_novel_classes(labels, targets.num_classes)
        else:
            prediction = self.predict_labels(
                compute_node_features(features, nodes, node_indices),
                nodes,
                targets.num_classes,
                view.progress,
                node_constraints,
                build_frame_tokens(2 * nodes.camera + nodes.modality, node_indices, samples.frame),
            )
            regime = prediction.regime
            labels = prediction.labels
            confidence = prediction.confidence
        self._log_regime_change(regime, nodes, view)

        labels = labels[node_indices]
        confidence = confidence[node_indices]
        view.figures["new_people"] = max(0, labels.max() + 1 - targets.num_classes)
        view.figures["left_out"] = (labels == NONE).sum()
        is_new = (labels != NONE) & (targets.label.numpy()[indices] == NONE)
        return targets.set(indices[is_new], label=labels[is_new], weight=1.0, confidence=confidence[is_new])

    def predict_labels(
        self,
        features: Tensor,
        nodes: Samples,
        next_class: int,
        progress: float,
        constraints: Constraints | None = None,
        frame_tokens: sparse.csr_array | None = None,
    ) -> Prediction:
        """Runs all stages: once, or twice where one-shot labels leave the whitening to the first round's pseudo-labels.

        Args:
            features: The result [T, D] of `compute_node_features`.
            nodes: One sample per node.
            next_class: The first class that is free for novel classes.
            progress: The completed fraction of the run, for the curriculum.
            constraints: Must-link and cannot-link pairs of node indices.
            frame_tokens: The result [T, K] of `build_frame_tokens`. Simultaneous nodes get different classes.
        """
        constraints = constraints or Constraints()
        tokens = build_pair_tokens(len(nodes), constraints.cannot_link)
        if frame_tokens is not None:
            tokens = sparse.hstack([tokens, frame_tokens], format="csr")
        whitened = self._whiten(features, nodes.classes)
        prediction = self._run_stages(whitened, nodes, next_class, progress, constraints.must_link, tokens)
        if self.whitening and self._is_one_shot(nodes) and (prediction.labels != NONE).any():
            whitened = self._whiten(features, prediction.labels)
            prediction = self._run_stages(whitened, nodes, next_class, progress, constraints.must_link, tokens)
        return prediction

    def _run_stages(
        self,
        features: Tensor,
        nodes: Samples,
        next_class: int,
        progress: float,
        must_link: np.ndarray,
        tokens: sparse.csr_array,
    ) -> Prediction:
        options = self._fit_options(features, nodes) if self.fit_to_data else self
        input_labels = nodes.classes
        group_column = self._resolve_group_column(nodes)
        groups = getattr(nodes, group_column)
        max_eps = max(options.eps, options.stranger_eps)
        graph = build_similarity_graph(features, groups, options.neighbors, options.smoothing, max_eps)

        regime = self._resolve_regime(graph, nodes, groups)
        if regime == Regime.DISJOINT:
            clusters = cluster_unlabeled_nodes(graph, nodes.labeled, options.stranger_eps, options.min_samples)
        else:
            clusters = run_dbscan(graph, options.eps, options.min_samples)
        if regime == Regime.OVERLAPPING and nodes.labeled.any():
            scores = score_known_identities(features, graph, input_labels)
            labels, confidence = select_known_identities(scores, clusters, input_labels, self.min_share, self.min_reach)
        else:
            labels = input_labels
            confidence = np.zeros(len(nodes))

        is_novel = find_novel_nodes(clusters, input_labels, labels)
        if self._is_one_shot(nodes):
            labels = fill_unanimous_clusters(labels, clusters)
        can_create_class = find_class_creators(nodes.modality, group_column == "modality")
        labels = create_novel_classes(labels, clusters, is_novel, can_create_class, next_class)
        confidence[is_novel] = compute_mean_similarity(graph)[is_novel]

        if len(must_link) or tokens.nnz:
            clusters = correct_labels(labels, features.cpu().numpy(), graph, input_labels, must_link, tokens)
            corrected_labels = label_clusters(clusters, input_labels, can_create_class, next_class)
            is_relabeled = (corrected_labels != labels) & (np.minimum(labels, corrected_labels) < next_class)
            confidence[is_relabeled] = compute_mean_similarity(graph)[is_relabeled]
            labels = corrected_labels

        labels = apply_curriculum(labels, confidence, input_labels, must_link, self.pace, progress)
        return Prediction(graph, labels, confidence.clip(0, 1), regime)

    def _whiten(self, features: Tensor, labels: np.ndarray) -> Tensor:
        if not self.whitening or (labels == NONE).all():
            return features
        return whiten_features(features, torch.tensor(labels), self.whitening)

    def _uses_linking(self, samples: Samples) -> bool:
        if self.regime != "auto":
            return self.regime == Regime.TRACKLETS
        return self.one_track_per_camera or (has_mostly_tracklets(samples) and not np.ptp(samples.modality))

    def _is_one_shot(self, nodes: Samples) -> bool:
        return count_extra_labels(nodes) < self.enough_repeats

    def _resolve_group_column(self, nodes: Samples) -> str:
        if self.group != "auto":
            return self.group
        return "modality" if np.ptp(nodes.modality) else "camera"

    def _resolve_regime(self, graph: sparse.csr_array, nodes: Samples, groups: np.ndarray) -> Regime:
        if self.regime in (Regime.OVERLAPPING, Regime.DISJOINT):
            return Regime(self.regime)
        if self.stranger_eps and has_disjoint_identities(graph, nodes.labeled, groups):
            return Regime.DISJOINT
        return Regime.OVERLAPPING

    def _fit_options(self, features: Tensor, nodes: Samples) -> Self:
        """Returns a copy whose neighborhoods are scaled down to the estimated number of nodes per identity."""
        scale = min(1, estimate_nodes_per_identity(features, nodes) / DEFAULT_NODES_PER_IDENTITY)

        def scale_counts(counts: tuple[int, int]) -> tuple[int, int]:
            return max(1, round(counts[0] * scale)), max(1, round(counts[1] * scale))

        return replace(
            self,
            neighbors=scale_counts(self.neighbors),
            smoothing=scale_counts(self.smoothing),
            min_samples=max(2, round(self.min_samples * scale)),
            stranger_eps=self.eps + (self.stranger_eps - self.eps) * scale if self.stranger_eps else 0.0,
        )

    def _log_regime_change(self, regime: Regime, nodes: Samples, view: TrainingView) -> None:
        regime_index = list(Regime).index(regime)
        if view.state.get("regime") == regime_index:
            return
        view.state["regime"] = torch.tensor(regime_index)
        origin = "detected" if self.regime == "auto" else "set"
        message = f"ASSIGNER.anchored.regime is {regime} ({origin}): {REGIME_DESCRIPTIONS[regime]}."
        if regime == Regime.OVERLAPPING and nodes.labeled.any() and self._is_one_shot(nodes):
            message += f" The labels count as one-shot: {count_extra_labels(nodes)} is under enough_repeats."
        log_message(message)
