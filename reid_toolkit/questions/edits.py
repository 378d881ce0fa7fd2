"""Translates a user's decisions into edits of a partition."""

import unicodedata
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from reid_toolkit.data.annotations import is_placeholder
from reid_toolkit.data.constraints import DIFFERENT, SAME, Constraints
from reid_toolkit.data.samples import group_indices
from reid_toolkit.errors import require
from reid_toolkit.questions.partition import SKIPPED, UNASSIGNED, Edit, Move, Pair, Partition, group_by

MAX_NAME_LENGTH = 100


def make_answer_edit(partition: Partition, first: np.ndarray, second: np.ndarray, relation: str) -> Edit:
    """Answers whether two groups of nodes show one identity, and records `relation` between their first nodes.

    Args:
        partition: The current partition.
        first: A whole cluster, or the part of one that keeps its name after a split.
        second: Another whole cluster, or the rest of that cluster.
        relation: SAME, DIFFERENT or SKIPPED.
    """
    pairs = [(int(first[0]), int(second[0]), relation)]
    clusters = partition.clusters[[first[0], second[0]]].tolist()
    is_split = clusters[0] == clusters[1]
    if relation == SAME and not is_split:
        move = _make_merge_move(partition, clusters)
        return Edit(f"Same person: merged into {move.name}", [move], pairs)
    if relation == DIFFERENT and is_split:
        move = Move(second.tolist(), partition.generate_name())
        return Edit(f"Different people: split {move.name} off {partition.names[clusters[0]]}", [move], pairs)
    return Edit({SAME: "Same person", DIFFERENT: "Different people", SKIPPED: "Skipped"}[relation], [], pairs)


def make_accept_edit(partition: Partition, clusters: Sequence[int]) -> Edit:
    """Makes each of `clusters` a label of all its nodes."""
    moves = [Move(partition.members[cluster].tolist(), partition.names[cluster], True) for cluster in clusters]
    return Edit(f"Accepted {moves[0].name if len(moves) == 1 else f'{len(moves)} identities'}", moves)


def make_rename_edit(partition: Partition, cluster: int, name: str) -> Edit:
    """Labels all nodes of `cluster` with `name`, which no other cluster may have."""
    name = unicodedata.normalize("NFKC", name).strip()
    require(
        0 < len(name) <= MAX_NAME_LENGTH and name.isprintable(),
        f"A name must have 1 to {MAX_NAME_LENGTH} printable characters.",
    )
    require(not is_placeholder(name), f"In a CSV file, {name} means that the identity is unknown. Choose another name.")
    require(name not in partition.reserved_names, f"{name} is an identity of the test set. Choose another name.")
    existing = partition.cluster_by_key.get(name, cluster)
    require(
        existing == cluster or not partition.node_counts[existing],
        f"There is already an identity named {name}. If it is the same person, merge the two.",
    )
    return Edit(
        f"Renamed {partition.names[cluster]} to {name}", [Move(partition.members[cluster].tolist(), name, True)]
    )


def make_merge_edit(partition: Partition, clusters: Sequence[int]) -> Edit:
    """Merges `clusters` into one identity."""
    require(len(clusters) >= 2, "Select at least two identities to merge.")
    groups = [partition.sort_by_typicality(partition.members[cluster]) for cluster in clusters]
    _check_no_shared_frame(partition, groups)
    move = _make_merge_move(partition, clusters)
    pairs = _make_must_links([group[0] for group in groups])
    return Edit(f"Merged {len(clusters)} identities into {move.name}", [move], pairs)


def make_split_edit(partition: Partition, nodes: np.ndarray) -> Edit:
    """Moves `nodes` out of their clusters into one new identity."""
    _check_no_shared_frame(partition, [group for _, group in group_by(nodes, partition.clusters[nodes])])
    nodes = partition.sort_by_typicality(nodes)
    remaining_nodes = _find_remaining_representatives(partition, nodes)
    is_whole_cluster = not remaining_nodes and len(set(partition.clusters[nodes])) == 1
    require(not is_whole_cluster, "A split must leave at least one crop in the identity. To name it, use Rename.")
    move = Move(nodes.tolist(), partition.generate_name(), False)
    cannot_links = [(int(nodes[0]), remaining, DIFFERENT) for remaining in remaining_nodes.values()]
    summary = f"Split {_format_crop_count(partition, nodes)} off as {move.name}"
    return Edit(summary, [move], _make_must_links(move.nodes) + cannot_links)


def make_remove_edit(partition: Partition, nodes: np.ndarray) -> Edit:
    """Rejects the identity of `nodes`: they become unassigned, with a cannot-link to the rest of their cluster."""
    nodes = nodes[[partition.names[cluster] != UNASSIGNED for cluster in partition.clusters[nodes]]]
    require(len(nodes), "The selected crops are already unassigned.")
    pairs = _make_rejections(partition, nodes)
    for cluster, group in group_by(nodes, partition.clusters[nodes]):
        require(
            len(group) < partition.node_counts[cluster] or len(group) == 1,
            f"Leave at least one crop in {partition.names[cluster]}: removed crops are recorded as different from it.",
        )
    return Edit(f"Removed {_format_crop_count(partition, nodes)}", [Move(nodes.tolist(), UNASSIGNED, False)], pairs)


def make_move_edit(partition: Partition, nodes: np.ndarray, cluster: int) -> Edit:
    """Moves `nodes` out of their clusters into `cluster`."""
    name = partition.names[cluster]
    nodes = nodes[partition.clusters[nodes] != cluster]
    require(len(nodes), f"The selected crops are already in {name}.")
    _check_no_shared_frame(partition, [nodes, partition.members[cluster]])
    pairs = _make_must_links([find_representative(partition, partition.members[cluster]), *nodes])
    summary = f"Moved {_format_crop_count(partition, nodes)} to {name}"
    return Edit(summary, [Move(nodes.tolist(), name, False)], pairs + _make_rejections(partition, nodes))


def impose_constraints(partition: Partition, constraints: Constraints) -> None:
    """Records consistent `constraints` between images in `partition`, and moves the nodes that violate them."""
    if not constraints:
        return
    constraints = constraints.map_to_groups(partition.images.tracklets)
    labeled = np.flatnonzero(partition.is_labeled)
    label_links = [
        (group[0], node) for _, group in group_by(labeled, partition.clusters[labeled]) for node in group[1:]
    ]
    components = (constraints + Constraints.from_pairs(label_links)).find_components(len(partition.clusters))
    for nodes in group_indices(components):
        if len(nodes) > 1 and np.ptp(partition.clusters[nodes]):
            name = partition.names[partition.clusters[find_representative(partition, nodes)]]
            partition.apply(Edit("", [Move(nodes.tolist(), name or partition.generate_name())]))
    for first, second in constraints.cannot_link.tolist():
        if partition.clusters[first] == partition.clusters[second]:
            moved_nodes = divide_cluster(partition, first, second, components)[1]
            partition.apply(Edit("", [Move(moved_nodes.tolist(), partition.generate_name())]))
    pairs = [(first, second, SAME) for first, second in constraints.must_link.tolist()]
    pairs += [(first, second, DIFFERENT) for first, second in constraints.cannot_link.tolist() if first != second]
    partition.apply(Edit("", [], pairs))


def divide_cluster(partition: Partition, first: int, second: int, components: np.ndarray) -> list[np.ndarray]:
    """Divides the cluster of the nodes `first` and `second` in two, by similarity to each. Labeled nodes come first.

    The nodes of one must-link component, given as `components` [M], stay together.
    """
    nodes = partition.members[partition.clusters[first]]
    preferences = partition.features[nodes] @ (partition.features[second] - partition.features[first])
    preferences[nodes == first] = -np.inf
    preferences[nodes == second] = np.inf
    component_indices = np.unique(components[nodes], return_inverse=True)[1]
    is_second = np.bincount(component_indices, preferences)[component_indices] > 0
    return sorted([nodes[~is_second], nodes[is_second]], key=lambda group: not partition.is_labeled[group].any())


def find_representative(partition: Partition, nodes: np.ndarray) -> int:
    """Returns the most typical labeled node of `nodes`, or the most typical one if none is labeled."""
    nodes = partition.sort_by_typicality(nodes)
    return int(nodes[partition.is_labeled[nodes].argmax()])


def _make_merge_move(partition: Partition, clusters: Sequence[int]) -> Move:
    """Keeps a name that a user chose over a generated one, and otherwise that of the largest cluster."""

    def get_priority(cluster: int) -> tuple[bool, bool, int]:
        name = partition.names[cluster]
        return name != UNASSIGNED, partition.is_user_named(cluster), partition.image_counts[cluster]

    name = partition.names[max(clusters, key=get_priority)] or partition.generate_name()
    return Move(np.concatenate([partition.members[cluster] for cluster in clusters]).tolist(), name)


def _make_must_links(nodes: Sequence[int]) -> list[Pair]:
    return [(int(nodes[0]), int(node), SAME) for node in nodes[1:]]


def _make_rejections(partition: Partition, nodes: np.ndarray) -> list[Pair]:
    remaining_nodes = _find_remaining_representatives(partition, nodes)
    return [
        (node, remaining_nodes[cluster], DIFFERENT)
        for node, cluster in zip(nodes.tolist(), partition.clusters[nodes].tolist())
        if cluster in remaining_nodes
    ]


def _find_remaining_representatives(partition: Partition, nodes: np.ndarray) -> dict[int, int]:
    """Returns a representative of each cluster that still has members once `nodes` have left it."""
    clusters = np.unique(partition.clusters[nodes]).tolist()
    remainders = {cluster: np.setdiff1d(partition.members[cluster], nodes) for cluster in clusters}
    return {cluster: find_representative(partition, rest) for cluster, rest in remainders.items() if len(rest)}


def _check_no_shared_frame(partition: Partition, groups: Sequence[np.ndarray]) -> None:
    require(
        not any(partition.share_frame(*pair) for pair in combinations(groups, 2)),
        "These crops cannot be one person: a camera shows two of them in the same frame.",
    )


def _format_crop_count(partition: Partition, nodes: np.ndarray) -> str:
    crop_count = partition.sizes[nodes].sum()
    return "1 crop" if crop_count == 1 else f"{crop_count:,} crops"
