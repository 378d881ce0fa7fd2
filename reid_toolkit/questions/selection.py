"""Ranks candidate merges and splits by the expected number of images that the answer corrects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.special import expit

from reid_toolkit.questions.evidence import PRIOR_WEIGHTS, Groups, compute_evidence, compute_within_similarity
from reid_toolkit.questions.partition import CAMERA_BIN_COUNT, Partition, compute_norms

ANSWER_ERROR_RATE = 0.05
MERGES_PER_CLUSTER = 4
SINGLE_NODE_MERGES_PER_CLUSTER = 2  # a separate quota, because outliers would crowd out the larger merges
SPLITS_PER_CLUSTER = 3
TYPICAL_IDENTITY_SIZE = 20  # images
CLOSEST_PAIR_COUNT = 3
MAX_LINKAGE_SIZE = 128  # nodes; the others of a larger cluster follow the most similar of these
FIRST_BATCH_SIZE = 500  # clusters that are examined before the first question, largest first
BATCH_SIZE = 8  # clusters that are examined before each later question
SIMILARITY_BLOCK_SIZE = 64


@dataclass(frozen=True)
class Question:
    """Asks whether two groups of nodes show one identity.

    Attributes:
        first: A cluster's nodes, or the part that keeps the cluster's name if it is split. Most typical node first.
        second: Another cluster's nodes, or the other part. The answer is recorded between `first[0]` and `second[0]`.
        evidence: The inputs [W] of the probability model.
        expected_gain: The expected number of images that the answer corrects.
    """

    first: np.ndarray
    second: np.ndarray
    evidence: np.ndarray
    expected_gain: float

    @property
    def key(self) -> list[int]:
        """The two nodes between which the answer is recorded."""
        return [int(self.first[0]), int(self.second[0])]


@dataclass(frozen=True)
class _Candidate:
    clusters: tuple[int, int]  # the examined cluster, and the cluster to merge with or the same one again
    revision: int
    split_nodes: np.ndarray | None = None


class QuestionSelector:
    """Keeps the candidate questions of `partition`, and re-examines the clusters that have changed.

    Each call examines a bounded number of clusters, so latency does not depend on how many have not been examined.

    Attributes:
        weights: The weights [W] of the probability model. Assign the result of `fit_weights` to learn from answers.
    """

    def __init__(self, partition: Partition, first_batch_size: int = FIRST_BATCH_SIZE) -> None:
        self.partition = partition
        self.weights = PRIOR_WEIGHTS.ravel()
        self._within_similarity = compute_within_similarity(partition)
        self._candidates: list[_Candidate] = []
        self._evidence = np.empty((0, PRIOR_WEIGHTS.size))
        self._image_counts = np.empty(0)  # that each candidate would move, or 0 once it is obsolete
        self._revision = partition.revision
        self._examined_at: dict[int, int] = {}
        self._pending = np.argsort(partition.image_counts[: len(partition.names)], kind="stable").tolist()
        self._batch_size = first_batch_size

    def select_question(self) -> Question | None:
        """Returns the question with the highest expected gain, or None if no candidate is left."""
        modified = np.flatnonzero(self.partition.modified_at > self._revision)
        self._revision = self.partition.revision
        self._pending += modified[np.argsort(self.partition.image_counts[modified], kind="stable")].tolist()
        self._examine_pending(self._batch_size)
        self._batch_size = BATCH_SIZE
        while (question := next(self.iterate_questions(), None)) is None and self._pending:
            self._examine_pending(FIRST_BATCH_SIZE)
        return question

    def iterate_questions(self) -> Iterator[Question]:
        """Yields the questions about the examined clusters, in descending order of expected gain."""
        gains = self._compute_gains(self._evidence, self._image_counts)
        while len(gains) and gains[index := int(gains.argmax())] > 0:
            if groups := self._get_groups(self._candidates[index]):
                first, second = map(self.partition.sort_by_typicality, groups)
                yield Question(first, second, self._evidence[index], float(gains[index]))
            else:
                self._image_counts[index] = 0
            gains[index] = 0

    def _compute_gains(self, evidence: np.ndarray, image_counts: np.ndarray) -> np.ndarray:
        """A wrong answer to a question about a correct partition does as much harm as a right one would do good."""
        is_split = evidence[:, PRIOR_WEIGHTS.shape[1]] > 0
        error_probabilities = expit(np.where(is_split, -1, 1) * (evidence @ self.weights))
        return image_counts * np.maximum(error_probabilities - ANSWER_ERROR_RATE, 0.01 * error_probabilities)

    def _get_groups(self, candidate: _Candidate) -> Sequence[np.ndarray]:
        """Returns the two groups of `candidate`, or nothing if it is obsolete or its answer is known."""
        partition = self.partition
        cluster, other = candidate.clusters
        if max(partition.modified_at[cluster], partition.modified_at[other]) > candidate.revision:
            if self._examined_at.get(cluster) == candidate.revision >= partition.modified_at[cluster]:
                del self._examined_at[cluster]  # only the other cluster changed, so this one needs new candidates
                self._pending.append(cluster)
            return ()
        if candidate.split_nodes is None:
            groups = [partition.members[cluster], partition.members[other]]
            if partition.share_frame(*groups):
                return ()
        else:
            groups = [np.setdiff1d(partition.members[cluster], candidate.split_nodes), candidate.split_nodes]
        return sorted(groups, key=lambda nodes: (not partition.is_labeled[nodes].any(), -len(nodes)))

    def _examine_pending(self, max_cluster_count: int) -> None:
        partition = self.partition
        clusters: list[int] = []
        while self._pending and len(clusters) < max_cluster_count:
            cluster = self._pending.pop()
            if partition.is_user_named(cluster) and partition.is_labeled[partition.members[cluster]].all():
                continue  # it cannot be split, and the clusters that may merge into it propose that themselves
            if partition.node_counts[cluster] and self._examined_at.get(cluster, -1) < partition.modified_at[cluster]:
                self._examined_at[cluster] = partition.revision
                clusters.append(cluster)
        additions = [(self._evidence, self._image_counts)]
        for start in range(0, len(clusters), SIMILARITY_BLOCK_SIZE):
            block = clusters[start : start + SIMILARITY_BLOCK_SIZE]
            sums = partition.feature_sums[block]
            for cluster, similarities in zip(
                block, partition.compute_similarities(sums / compute_norms(sums)[:, None])
            ):
                additions.append(self._add_merges(cluster, similarities))
                if partition.node_counts[cluster] > 1:
                    additions.append(self._add_splits(cluster))
        self._evidence, self._image_counts = map(np.concatenate, zip(*additions))

    def _add_merges(self, cluster: int, similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Adds the nearest clusters that `cluster` may merge with, and returns their evidence and image counts."""
        partition = self.partition
        related_nodes = [other for _, other, _ in partition.get_relations(partition.members[cluster])]
        similarities[[cluster, *partition.clusters[related_nodes]]] = -np.inf
        is_user_named = partition.is_user_named(cluster)
        is_single = partition.node_counts[: len(similarities)] == 1
        nearest = _find_largest(np.where(is_single, -np.inf, similarities), MERGES_PER_CLUSTER)
        nearest += _find_largest(np.where(is_single, similarities, -np.inf), SINGLE_NODE_MERGES_PER_CLUSTER)
        others = [other for other in nearest if not (is_user_named and partition.is_user_named(other))]
        second_best, best = np.sort(np.append(similarities[nearest], [0, 0]))[-2:]
        margins = similarities[others] - np.where(similarities[others] == best, second_best, best)
        self._candidates += [_Candidate((cluster, other), partition.revision) for other in others]
        closest_similarities = [_compute_closest_similarity(partition, cluster, other) for other in others]
        context = np.array([margins, closest_similarities])
        group = Groups.of_clusters(partition, [cluster])
        other_groups = Groups.of_clusters(partition, others)
        evidence = compute_evidence(group, other_groups, context, self._within_similarity, False)
        return evidence, _count_corrected_images(partition.image_counts[cluster], partition.image_counts[others])

    def _add_splits(self, cluster: int) -> tuple[np.ndarray, np.ndarray]:
        """Adds the best subtrees of the dendrogram of `cluster`, and returns their evidence and image counts."""
        partition = self.partition
        nodes = partition.members[cluster]
        features = partition.features[nodes]
        masks, sibling_similarities = _find_subtrees(features)
        labeled_masks = masks[:, partition.is_labeled[nodes]]
        is_open = labeled_masks.all(1) | ~labeled_masks.any(1)
        for node, other, _ in partition.get_relations(nodes):
            if node < other and partition.clusters[other] == cluster:
                is_open &= masks[:, nodes.searchsorted(node)] == masks[:, nodes.searchsorted(other)]
        masks = masks[is_open]
        sibling_similarities = sibling_similarities[is_open]

        indicators = masks.astype(np.float32)
        camera_indicators = np.eye(CAMERA_BIN_COUNT, dtype=np.float32)[partition.camera_bins[nodes]]
        parts = Groups(indicators @ features, indicators @ camera_indicators, masks.sum(1))
        remainders = Groups.of_clusters(partition, [cluster]) - parts
        evidence = compute_evidence(parts, remainders, sibling_similarities[None], self._within_similarity, True)
        part_sizes = masks @ partition.sizes[nodes]
        image_counts = _count_corrected_images(part_sizes, partition.image_counts[cluster] - part_sizes)
        # A clearer cut of comparable size goes first. Otherwise a balanced cut through one identity would outrank it.
        is_clearer = sibling_similarities < sibling_similarities[:, None]
        is_deferred = (is_clearer & (2 * image_counts > image_counts[:, None])).any(1)
        best = np.argsort(-self._compute_gains(evidence, image_counts), kind="stable")
        best = best[~is_deferred[best]][:SPLITS_PER_CLUSTER]
        self._candidates += [_Candidate((cluster, cluster), partition.revision, nodes[mask]) for mask in masks[best]]
        return evidence[best], image_counts[best]


def select_batch(partition: Partition, max_question_count: int) -> list[Question]:
    """Returns the best questions to answer without updates in between: at most one per cluster or pair of clusters."""
    selector = QuestionSelector(partition, first_batch_size=max(FIRST_BATCH_SIZE, 10 * max_question_count))
    selector.select_question()
    question_by_clusters: dict[frozenset[int], Question] = {}
    for question in selector.iterate_questions():
        question_by_clusters.setdefault(frozenset(partition.clusters[question.key].tolist()), question)
        if len(question_by_clusters) == max_question_count:
            break
    return list(question_by_clusters.values())


def _count_corrected_images(first_sizes: np.ndarray, second_sizes: np.ndarray) -> np.ndarray:
    """The smaller group moves. Its images count for less if the other group is only a fragment of an identity."""
    weights = np.sqrt(np.maximum(first_sizes, second_sizes) / TYPICAL_IDENTITY_SIZE)
    return np.minimum(first_sizes, second_sizes) * weights


def _compute_closest_similarity(partition: Partition, first: int, second: int) -> float:
    """Returns the mean cosine of the closest pairs of nodes between the clusters `first` and `second`."""
    first_nodes, second_nodes = (partition.members[cluster][:MAX_LINKAGE_SIZE] for cluster in (first, second))
    similarities = partition.features[first_nodes] @ partition.features[second_nodes].T
    return float(np.sort(similarities, axis=None)[-CLOSEST_PAIR_COUNT:].mean())


def _find_largest(values: np.ndarray, max_count: int) -> list[int]:
    """Returns the indices of up to `max_count` of the largest `values` above -inf."""
    indices = np.argpartition(-values, min(max_count, len(values) - 1))[:max_count]
    return indices[values[indices] > -np.inf].tolist()


def _find_subtrees(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the subtrees of the dendrogram of `features` [n, D]: masks [T, n], and mean cosines [T] to siblings."""
    leaf_count = min(len(features), MAX_LINKAGE_SIZE)
    leaves = np.linspace(0, len(features) - 1, leaf_count).astype(np.int64)
    similarities = features @ features[leaves].T
    distances = (1 - similarities[leaves][np.triu_indices(leaf_count, 1)]).clip(min=0)
    merges = linkage(distances.astype(np.float64), "average")
    children = merges[:, :2].astype(np.int64)
    sibling_similarities = np.empty(2 * leaf_count - 1)
    sibling_similarities[children] = 1 - merges[:, 2:3]
    masks = np.eye(2 * leaf_count - 1, leaf_count, dtype=bool)
    for parent, (left, right) in enumerate(children.tolist(), leaf_count):
        masks[parent] = masks[left] | masks[right]
    nearest_leaves = similarities.argmax(1)
    nearest_leaves[leaves] = np.arange(leaf_count)
    subtrees = slice(-2)  # omits the root, and its last child, which is the complement of the other
    return masks[subtrees, nearest_leaves], sibling_similarities[subtrees]
