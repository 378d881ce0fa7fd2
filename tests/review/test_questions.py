"""Question selection, and the invariants of a partition under any sequence of edits."""

from contextlib import suppress

import numpy as np
import pytest
from helpers.review import make_images
from sklearn.metrics import adjusted_rand_score

from reid_toolkit.data.constraints import find_contradiction
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import UserError
from reid_toolkit.questions import edits
from reid_toolkit.questions.evidence import PRIOR_WEIGHTS, fit_weights
from reid_toolkit.questions.partition import Partition
from reid_toolkit.questions.selection import QuestionSelector, select_batch


def make_partition(identities, names, is_labeled=False, **options):
    names = np.array([str(name) for name in names], object)
    return Partition(make_images(identities, **options), names, np.broadcast_to(is_labeled, len(names)))


def answer_truthfully(partition, question, identities):
    first, second = identities[question.key]
    relation = "same" if first == second else "different"
    partition.apply(edits.make_answer_edit(partition, question.first, question.second, relation))


def test_errors_are_asked_in_order_of_the_images_that_they_correct():
    identities = np.repeat(np.arange(6), [90, 60, 20, 6, 20, 20])
    names = np.repeat(["merged", "a", "b", "c", "d", "e", "f"], [150, 10, 10, 3, 3, 20, 20])
    partition = make_partition(identities, names)
    selector = QuestionSelector(partition)
    corrected_identities = []
    for _ in range(8):
        question = selector.select_question()
        previous_clusters = partition.clusters.copy()
        answer_truthfully(partition, question, identities)
        if (partition.clusters != previous_clusters).any():
            corrected_identities.append(sorted(identities[question.key]))
    assert corrected_identities == [[0, 1], [2, 2], [3, 3]]
    assert adjusted_rand_score(identities, partition.clusters) == 1


def test_questions_never_repeat_and_end_with_the_true_partition():
    rng = np.random.default_rng(0)
    identities = np.repeat(np.arange(8), 5)
    partition = make_partition(identities, np.where(rng.random(40) < 0.3, rng.integers(10, size=40), identities))
    selector = QuestionSelector(partition, first_batch_size=1)
    keys = []
    while question := selector.select_question():
        keys.append(frozenset(question.key))
        answer_truthfully(partition, question, identities)
    assert len(set(keys)) == len(keys)
    assert adjusted_rand_score(identities, partition.clusters) == 1


def test_labels_and_shared_frames_settle_a_question():
    identities = np.zeros(4, int)
    assert select_batch(make_partition(identities, "aabb", is_labeled=True), 9) == []
    simultaneous = make_partition(identities, "aabb", tracklets=np.array([0, 0, 1, 1]), frames=np.array([5, 6, 6, 7]))
    assert len(select_batch(simultaneous, 9)) == 1  # the two cameras differ
    simultaneous.images.cameras[:] = 1
    assert select_batch(simultaneous, 9) == []
    with pytest.raises(UserError, match="same frame"):
        edits.make_merge_edit(simultaneous, [0, 1])


def test_answers_recalibrate_the_probabilities():
    evidence = np.zeros((60, PRIOR_WEIGHTS.size))
    evidence[:, :8] = [1, 0.9, 1, 1, 2, 0, 0.2, 1.1]
    assert evidence[0] @ PRIOR_WEIGHTS.ravel() > 0
    logit = evidence[0] @ fit_weights(evidence, np.arange(60) < 12)
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(0.2, abs=0.03)


def make_random_edit(partition, selector, rng):
    nodes = rng.choice(len(partition.clusters), rng.integers(1, 4), replace=False)
    clusters = [cluster for cluster in rng.permutation(np.unique(partition.clusters)) if partition.names[cluster]]
    question = selector.select_question()
    relation = str(rng.choice(["same", "different", "skip"]))
    edit_factories = [
        lambda: edits.make_answer_edit(partition, question.first, question.second, relation),
        lambda: edits.make_accept_edit(partition, clusters[:1]),
        lambda: edits.make_rename_edit(partition, clusters[0], str(rng.integers(9))),
        lambda: edits.make_merge_edit(partition, clusters[:2]),
        lambda: edits.make_split_edit(partition, nodes),
        lambda: edits.make_remove_edit(partition, nodes),
        lambda: edits.make_move_edit(partition, nodes, clusters[0]),
    ]
    return edit_factories[max(rng.integers(-3, len(edit_factories)), 0 if question else 1)]()


def describe_partition(partition):
    constraints = partition.get_constraints()
    names = [partition.names[cluster] for cluster in partition.clusters]
    return names, partition.is_labeled.tolist(), constraints.must_link.tolist(), constraints.cannot_link.tolist()


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_never_contradict_and_can_all_be_undone(seed):
    rng = np.random.default_rng(seed)
    tracklets = np.arange(60) // 2
    partition = make_partition(tracklets // 5, tracklets // 4, np.arange(60) % 17 == 0, tracklets=tracklets, seed=seed)
    selector = QuestionSelector(partition)
    history = []
    for _ in range(60):
        with suppress(UserError):
            history.append((describe_partition(partition), partition.apply(make_random_edit(partition, selector, rng))))
        names, is_labeled, _, _ = describe_partition(partition)
        samples = Samples.of(partition.images.paths, np.where(is_labeled, names, "")[tracklets], tracklet=tracklets)
        assert find_contradiction(partition.get_constraints(), samples) == []
        assert partition.get_constraints().count_violations(partition.clusters[tracklets]) == 0
        for cluster, members in enumerate(partition.members):
            assert members.tolist() == np.flatnonzero(partition.clusters == cluster).tolist()
    assert len(history) > 30
    for expected, snapshot in reversed(history):
        partition.restore(snapshot)
        assert describe_partition(partition) == expected
