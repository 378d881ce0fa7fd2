"""One review: validates each action, logs it, applies it, and selects the next question."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from reid_toolkit.data.constraints import SAME
from reid_toolkit.errors import UserError, require
from reid_toolkit.questions import edits
from reid_toolkit.questions.evidence import fit_weights
from reid_toolkit.questions.partition import RELATIONS, SKIPPED, Edit, Snapshot
from reid_toolkit.questions.selection import Question, QuestionSelector
from reid_toolkit.review import commands, journal
from reid_toolkit.review.journal import Entry, Journal
from reid_toolkit.review.outputs import Outputs
from reid_toolkit.workflows.review import ReviewInput

LOCK_FILE = ".review.lock"


class StaleActionError(UserError):
    """The action refers to a state that another tab has changed."""

    def __init__(self) -> None:
        super().__init__("Another tab changed this first. The page is now up to date; please try again.")


@dataclass(frozen=True)
class Step:
    """An entry that is in effect, the `snapshot` that undoes it, and the `question` that was open before it."""

    entry: Entry
    snapshot: Snapshot
    question: Question | None = None


class Session:
    """The state of the review of `review_input`, restored from its journal. It is not thread-safe."""

    def __init__(self, review_input: ReviewInput) -> None:
        self.input = review_input
        self.partition = review_input.partition
        self.outputs = Outputs(review_input)
        self._journal = Journal(review_input.directory / journal.FILE_NAME, self.partition)
        self._selector = QuestionSelector(self.partition)
        self._input_clusters = self.partition.clusters.copy()
        self._was_labeled = self.partition.is_labeled.copy()
        self.steps = [Step(entry, self.partition.apply(entry.edit)) for entry in self._journal.read_entries()]
        self.question = self._select_question()
        self.outputs.update()

    def build_commands(self) -> dict[str, str]:
        """Returns the shell commands that use the review's files in their current state, by purpose."""
        is_labeled = self.partition.is_labeled
        is_moved = self.partition.clusters != self._input_clusters
        has_new_labels = bool(((is_labeled != self._was_labeled) | (is_labeled & is_moved)).any())
        return commands.build_commands(self.input, self.outputs.constraint_count > 0, has_new_labels)

    def perform(self, action: dict[str, Any]) -> str:
        """Performs `action`, and returns its summary once it is in the journal.

        Args:
            action: `type`, the `revision` of the partition that the page shows, and the arguments of that type:
                `question` and `relation` (answer), `identities` (accept, merge), `identities` and `name` (rename),
                `images` (split, remove), `images` and `identities` (move), or none (undo).

        Raises:
            StaleActionError: What the action refers to has changed since `revision`.
            UserError: The action is invalid. Nothing was changed.
        """
        require(type(action.get("revision")) is int, "The action must have an integer `revision`.")
        with self.outputs.pause_lock:
            summary = self._undo(action["revision"]) if action.get("type") == "undo" else self._apply(action)
        self.outputs.update()
        return summary

    def _apply(self, action: dict[str, Any]) -> str:
        entry = self._make_answer(action) if action.get("type") == "answer" else Entry(self._make_edit(action))
        self._journal.append_entry(entry)
        self.steps.append(Step(entry, self.partition.apply(entry.edit), self.question))
        self.question = self._select_question()
        return entry.edit.summary

    def _undo(self, revision: int) -> str:
        if revision != self.partition.revision:
            raise StaleActionError
        require(self.steps, "There is nothing to undo.")
        self._journal.append_undo()
        step = self.steps.pop()
        self.partition.restore(step.snapshot)
        self.question = step.question or self._select_question()
        return f"Undone: {step.entry.edit.summary}"

    def _select_question(self) -> Question | None:
        answers = [step.entry for step in self.steps if step.entry.relation not in ("", SKIPPED)]
        if answers:
            is_same = np.array([answer.relation == SAME for answer in answers])
            self._selector.weights = fit_weights(np.array([answer.evidence for answer in answers]), is_same)
        return self._selector.select_question()

    def _make_answer(self, action: dict[str, Any]) -> Entry:
        require(action.get("relation") in RELATIONS, f"`relation` must be one of {', '.join(RELATIONS)}.")
        question = self.question
        if question is None or action.get("question") != question.key:
            raise StaleActionError
        self._check_unchanged(self.partition.clusters[question.key], action["revision"])
        edit = edits.make_answer_edit(self.partition, question.first, question.second, action["relation"])
        return Entry(edit, action["relation"], question.evidence.round(4).tolist())

    def _make_edit(self, action: dict[str, Any]) -> Edit:
        partition = self.partition
        match action.get("type"):
            case "accept":
                return edits.make_accept_edit(partition, self._get_clusters(action))
            case "merge":
                return edits.make_merge_edit(partition, self._get_clusters(action))
            case "rename":
                require(isinstance(action.get("name"), str), "`name` must be a string.")
                return edits.make_rename_edit(partition, self._get_clusters(action)[0], action["name"])
            case "split":
                return edits.make_split_edit(partition, self._get_nodes(action))
            case "remove":
                return edits.make_remove_edit(partition, self._get_nodes(action))
            case "move":
                return edits.make_move_edit(partition, self._get_nodes(action), self._get_clusters(action)[0])
        raise UserError(f"Unknown action type {action.get('type')!r}.")

    def _get_clusters(self, action: dict[str, Any]) -> list[int]:
        clusters = _get_indices(action, "identities", len(self.partition.names))
        self._check_unchanged(clusters, action["revision"])
        require(
            all(self.partition.names[cluster] and self.partition.node_counts[cluster] for cluster in clusters),
            "`identities` must list identities that have crops.",
        )
        return clusters.tolist()

    def _get_nodes(self, action: dict[str, Any]) -> np.ndarray:
        tracklets = self.partition.images.tracklets
        nodes = np.unique(tracklets[_get_indices(action, "images", len(tracklets))])
        self._check_unchanged(self.partition.clusters[nodes], action["revision"])
        return nodes

    def _check_unchanged(self, clusters: np.ndarray, revision: int) -> None:
        if self.partition.modified_at[clusters].max() > revision:
            raise StaleActionError


@contextmanager
def open_session(review_input: ReviewInput) -> Iterator[Session]:
    """Yields the session of `review_input`, locked against other processes, and completes its files on exit."""
    review_input.directory.mkdir(exist_ok=True)
    try:
        lock = FileLock(review_input.directory / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another `reid review` has {review_input.source} open. Use its URL, or stop it.") from None
    with lock:
        session = Session(review_input)
        try:
            yield session
        finally:
            session.outputs.close()


def _get_indices(action: dict[str, Any], key: str, limit: int) -> np.ndarray:
    indices = action.get(key)
    require(
        isinstance(indices, list) and indices and all(type(index) is int and 0 <= index < limit for index in indices),
        f"`{key}` must be a non-empty list of integers from 0 to {limit - 1}.",
    )
    return np.unique(np.array(indices))
