"""A partition of images into identities, with the labels and pairwise relations that a user has confirmed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, filterfalse

import numpy as np
from scipy import sparse

from reid_toolkit.artifacts.training_features import TrainingFeatures
from reid_toolkit.data.constraints import DIFFERENT, SAME, Constraints
from reid_toolkit.data.samples import group_indices

SKIPPED = "skip"
RELATIONS = (SAME, DIFFERENT, SKIPPED)
UNASSIGNED = ""
GENERATED_PREFIX = "new_"
CAMERA_BIN_COUNT = 32

type Pair = tuple[int, int, str]  # two nodes and one of RELATIONS


@dataclass(frozen=True)
class Move:
    """Gives `nodes` the identity `name`, or none if it is UNASSIGNED. `is_labeled` None keeps each node's flag."""

    nodes: list[int]
    name: str
    is_labeled: bool | None = None


@dataclass(frozen=True)
class Edit:
    """One undoable change: `moves` are applied, then `pairs` are recorded. `summary` describes it to the user."""

    summary: str
    moves: list[Move] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)


@dataclass(frozen=True)
class Snapshot:
    """What an edit overwrote: the `clusters` and `is_labeled` flags of `nodes`, and `pairs` ("" if there was none)."""

    nodes: np.ndarray
    clusters: np.ndarray
    is_labeled: np.ndarray
    pairs: list[Pair]


class Partition:
    """Assigns each node (a tracklet, or an image without one) to a cluster. An unassigned node is a nameless cluster.

    Every SAME pair lies within a cluster and every DIFFERENT pair across two, so the pairs never contradict one
    another or the labels. An edit deletes the earlier pairs that it violates.

    Args:
        images: The features and columns of N images.
        names: Each image's identity [N], or UNASSIGNED.
        is_labeled: bool [N], whether that identity is a label rather than a pseudo-label.

    Attributes:
        features: float32 [M, D], the L2-normalized mean feature of each node.
        clusters: int64 [M], the cluster of each node. `members` lists the nodes of each cluster.
        feature_sums: float32 [capacity, D] per cluster, as are `camera_counts`, `node_counts` and `image_counts`.
        reserved_names: Names of identities outside the partition, such as the test set's. They cannot be assigned.
        revision: The number of changes so far. `modified_at` [capacity] is its value at each cluster's last change.
    """

    def __init__(self, images: TrainingFeatures, names: np.ndarray, is_labeled: np.ndarray) -> None:
        self.images = images
        self._images_by_node = _build_membership(images.tracklets, images.tracklets.max() + 1)
        self.sizes = np.diff(self._images_by_node.indptr)
        self.representative_images = self._images_by_node.indices[self._images_by_node.indptr[:-1] + self.sizes // 2]
        self.features = self._images_by_node @ images.features.astype(np.float32)
        self.features /= compute_norms(self.features)[:, None]
        self.camera_bins = images.cameras[self.representative_images] % CAMERA_BIN_COUNT

        naming_images = self.representative_images.copy()
        naming_images[images.tracklets[is_labeled]] = np.flatnonzero(is_labeled)
        self.is_labeled = is_labeled[naming_images]
        self.names: list[str] = []
        self.members: list[np.ndarray] = []
        self.cluster_by_key: dict[str | int, int] = {}  # by name, or by node for the cluster of an unassigned node
        self.clusters = np.array([self._get_cluster(name, node) for node, name in enumerate(names[naming_images])])
        self._pseudo_label_names = set(self.names) - set(names[is_labeled])
        self._input_cluster_count = len(self.names)
        self.reserved_names: set[str] = set()
        self.relations: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self.revision = 0
        self._new_numbers = count(1)
        self._initialize_statistics()

    def get_images(self, nodes: np.ndarray) -> np.ndarray:
        """Returns the image indices of `nodes`, node by node."""
        return self._images_by_node[nodes].indices

    def get_relations(self, nodes: np.ndarray) -> list[Pair]:
        """Returns the recorded pairs whose first node is one of `nodes`."""
        related_nodes = self.relations.keys() & nodes.tolist()
        return [(node, other, relation) for node in related_nodes for other, relation in self.relations[node].items()]

    def get_constraints(self) -> Constraints:
        """Returns the SAME and DIFFERENT pairs as constraints between the nodes' representative images."""
        pairs: dict[str, list[tuple[int, int]]] = {SAME: [], DIFFERENT: [], SKIPPED: []}
        for node, others in self.relations.items():
            for other, relation in others.items():
                if node < other:
                    pairs[relation].append((node, other))
        constraints = Constraints.from_pairs(sorted(pairs[SAME]), sorted(pairs[DIFFERENT]))
        return constraints.map_to_groups(self.representative_images.astype(np.int64))

    def sort_by_typicality(self, nodes: np.ndarray) -> np.ndarray:
        """Returns `nodes` in descending order of similarity to their mean feature."""
        features = self.features[nodes]
        return nodes[np.argsort(-(features @ features.sum(0)), kind="stable")]

    def share_frame(self, first_nodes: np.ndarray, second_nodes: np.ndarray) -> bool:
        """Returns whether one camera shows both groups of nodes in one frame, which makes them two identities."""
        if not self._has_frames:
            return False
        return not self._get_frames(first_nodes).isdisjoint(self._get_frames(second_nodes))

    def compute_similarities(self, directions: np.ndarray) -> np.ndarray:
        """Returns the cosine [K, cluster count] of unit `directions` [K, D] to each centroid, or -inf if empty."""
        cluster_count = len(self.names)
        similarities = directions @ self.feature_sums[:cluster_count].T / self._sum_norms[:cluster_count]
        similarities[:, self.node_counts[:cluster_count] == 0] = -np.inf
        return similarities

    def generate_name(self) -> str:
        """Returns an identity name that has not been used."""
        names = (f"{GENERATED_PREFIX}{number:04d}" for number in self._new_numbers)
        return next(name for name in names if name not in self.cluster_by_key and name not in self.reserved_names)

    def is_user_named(self, cluster: int) -> bool:
        """Returns whether the name of `cluster` is an input label or was typed by the user, rather than generated."""
        name = self.names[cluster]
        if cluster < self._input_cluster_count:
            return name not in self._pseudo_label_names
        return name != UNASSIGNED and not name.startswith(GENERATED_PREFIX)

    def apply(self, edit: Edit) -> Snapshot:
        """Applies `edit`, and returns the snapshot with which `restore` undoes it."""
        nodes = np.array([node for move in edit.moves for node in move.nodes], np.int64)
        snapshot = Snapshot(nodes, self.clusters[nodes], self.is_labeled[nodes], [])
        for move in edit.moves:
            self.clusters[move.nodes] = [self._get_cluster(move.name, node) for node in move.nodes]
            if move.is_labeled is not None:
                self.is_labeled[move.nodes] = move.is_labeled
        deletions = [(first, second, "") for first, second, _ in filter(self._is_violated, self.get_relations(nodes))]
        for first, second, relation in [*deletions, *filterfalse(self._is_violated, edit.pairs)]:
            snapshot.pairs.append((first, second, self.relations[first].get(second, "")))
            self._set_relation(first, second, relation)
        self._update_statistics(nodes, snapshot.clusters, snapshot.pairs)
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        """Undoes the most recent edit that is still in effect, given its `snapshot`."""
        previous_clusters = self.clusters[snapshot.nodes]
        self.clusters[snapshot.nodes] = snapshot.clusters
        self.is_labeled[snapshot.nodes] = snapshot.is_labeled
        for pair in reversed(snapshot.pairs):
            self._set_relation(*pair)
        self._update_statistics(snapshot.nodes, previous_clusters, snapshot.pairs)

    def _get_cluster(self, name: str, node: int) -> int:
        cluster = self.cluster_by_key.setdefault(name or node, len(self.names))
        if cluster == len(self.names):
            self.names.append(name)
            self.members.append(_NO_NODES)
        return cluster

    def _get_frames(self, nodes: np.ndarray) -> set[tuple[int, int]]:
        images = self.get_images(nodes)
        images = images[self.images.frames[images] >= 0]
        return set(zip(self.images.cameras[images].tolist(), self.images.frames[images].tolist()))

    def _is_violated(self, pair: Pair) -> bool:
        first, second, relation = pair
        return relation == (DIFFERENT if self.clusters[first] == self.clusters[second] else SAME)

    def _set_relation(self, first: int, second: int, relation: str) -> None:
        for node, other in ((first, second), (second, first)):
            if relation:
                self.relations[node][other] = relation
            else:
                self.relations[node].pop(other, None)

    def _initialize_statistics(self) -> None:
        cluster_count = len(self.names)
        membership = _build_membership(self.clusters, cluster_count)
        self.members = np.split(membership.indices.astype(np.int64), membership.indptr[1:-1])
        self.feature_sums = membership @ self.features
        self.camera_counts = np.zeros((cluster_count, CAMERA_BIN_COUNT), np.float32)
        np.add.at(self.camera_counts, (self.clusters, self.camera_bins), 1)
        self.node_counts = np.bincount(self.clusters)
        self.image_counts = np.bincount(self.clusters[self.images.tracklets])
        self.modified_at = np.zeros(cluster_count, np.int64)
        self._sum_norms = compute_norms(self.feature_sums)
        self._has_frames = bool((self.images.frames >= 0).any())
        self._reserve_capacity()

    def _reserve_capacity(self) -> None:
        """Grows the per-cluster arrays geometrically, so that there is a row for every cluster."""
        if len(self.names) < len(self.node_counts):
            return
        for name in ("feature_sums", "camera_counts", "node_counts", "image_counts", "modified_at", "_sum_norms"):
            current = getattr(self, name)
            grown = np.zeros((2 * len(self.names), *current.shape[1:]), current.dtype)
            grown[: len(current)] = current
            setattr(self, name, grown)

    def _update_statistics(self, nodes: np.ndarray, previous_clusters: np.ndarray, pairs: Iterable[Pair]) -> None:
        self._reserve_capacity()
        self.revision += 1
        for first, second, _ in pairs:
            self.modified_at[self.clusters[[first, second]]] = self.revision
        arrivals = dict(group_by(nodes, self.clusters[nodes]))
        for cluster in arrivals.keys() | previous_clusters.tolist():
            previous_members = self.members[cluster]
            remaining = previous_members[self.clusters[previous_members] == cluster]
            members = self.members[cluster] = np.union1d(remaining, arrivals.get(cluster, _NO_NODES))
            self.feature_sums[cluster] = self.features[members].sum(0)
            self.camera_counts[cluster] = np.bincount(self.camera_bins[members], minlength=CAMERA_BIN_COUNT)
            self.node_counts[cluster] = len(members)
            self.image_counts[cluster] = self.sizes[members].sum()
            self.modified_at[cluster] = self.revision
            self._sum_norms[cluster] = compute_norms(self.feature_sums[cluster])


_NO_NODES = np.empty(0, np.int64)


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Returns the L2 norms of `vectors` [..., D], raised to a small positive number so that they can divide."""
    return np.maximum(np.sqrt(np.einsum("...d,...d->...", vectors, vectors)), 1e-12)


def group_by(nodes: np.ndarray, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each distinct integer of `keys` [K], ascending, with those of `nodes` [K] that have it."""
    return zip(np.unique(keys).tolist(), (nodes[indices] for indices in group_indices(keys)))


def _build_membership(groups: np.ndarray, group_count: int) -> sparse.csr_array:
    ones = np.ones(len(groups), np.float32)
    return sparse.csr_array((ones, (groups, np.arange(len(groups)))), shape=(group_count, len(groups)))
