"""Writes constraints.csv and reviewed.csv, and never replaces a version that the user wrote or edited."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from reid_toolkit.data.constraints import write_constraints
from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.files import compute_file_digest, write_text
from reid_toolkit.storage.table import write_table
from reid_toolkit.workflows.review import ReviewInput

REVIEWED_FILE = "reviewed.csv"
CONSTRAINTS_FILE = "constraints.csv"
MAX_SYNCHRONOUS_ROW_COUNT = 5_000  # a longer file would delay the response
DEBOUNCE_SECONDS = 1.0
ROW_BATCH_SIZE = 200

type Writer = Callable[[Path], None]


class OutputFile:
    """A file that is rewritten after each edit: before the response if it is short, otherwise in a thread.

    Attributes:
        error: Why the last write failed, or "".
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error = ""
        self._digests_path = path.with_name(f".{path.name}.digests")
        self._executor = ThreadPoolExecutor(1)
        self._is_closing = threading.Event()
        self._version = 0

    def check_unedited(self) -> str:
        """Returns the file's digest, or "" if it is absent. Raises `UserError` unless this class wrote it."""
        if not self.path.exists():
            return ""
        digest = compute_file_digest(self.path)
        require(
            self._digests_path.exists() and digest.encode() in self._digests_path.read_bytes(),
            f"{self.path} was edited, or was not written by `reid review`, so it is not replaced. "
            "Rename or move it. The review's own version is then written again.",
        )
        return digest

    def update(self, writer: Writer | None, row_count: int) -> None:
        """Replaces the file with the `row_count` rows that `writer` writes, or deletes it if `writer` is None."""
        self._version += 1
        is_synchronous = row_count <= MAX_SYNCHRONOUS_ROW_COUNT
        future = self._executor.submit(self._write, writer, self._version, 0 if is_synchronous else DEBOUNCE_SECONDS)
        if is_synchronous:
            future.result()

    def close(self) -> None:
        """Completes the pending write."""
        self._is_closing.set()
        self._executor.shutdown()

    def _write(self, writer: Writer | None, version: int, delay_seconds: float) -> None:
        if version == self._version:
            self._is_closing.wait(delay_seconds)
        if version != self._version:
            return
        staged_path = self.path.with_name(f".{self.path.name}.staged")
        try:
            if writer:
                writer(staged_path)
                # Both digests are valid, so a crash on either side of the replacement does not look like an edit.
                write_text(self._digests_path, f"{self.check_unedited()} {compute_file_digest(staged_path)}")
                staged_path.replace(self.path)
            elif self.check_unedited():
                self.path.unlink()
            self.error = ""
        except (UserError, OSError) as error:
            staged_path.unlink(missing_ok=True)
            self.error = f"{self.path.name} is out of date, but every action is saved. {error}"


class Outputs:
    """The CSV files of `review_input`. Hold `pause_lock` to keep a background write from competing for the GIL."""

    def __init__(self, review_input: ReviewInput) -> None:
        self.files = [OutputFile(review_input.directory / name) for name in (CONSTRAINTS_FILE, REVIEWED_FILE)]
        self.pause_lock = threading.Lock()
        self.constraint_count = 0
        self._input = review_input
        for file in self.files:
            file.check_unedited()

    @property
    def warnings(self) -> list[str]:
        """The reasons why files are out of date."""
        return [file.error for file in self.files if file.error]

    def update(self) -> None:
        """Rewrites both files from the current partition."""
        partition = self._input.partition
        constraints_file, reviewed_file = self.files
        constraints = partition.get_constraints()
        self.constraint_count = len(constraints)
        writer = partial(write_constraints, constraints=constraints, paths=partition.images.paths)
        constraints_file.update(writer if constraints else None, len(constraints))
        state = (partition.clusters.copy(), partition.is_labeled.copy())
        reviewed_file.update(lambda path: write_table(path, self._iterate_rows(*state)), len(self._input.rows))

    def close(self) -> None:
        """Completes the pending writes."""
        for file in self.files:
            file.close()

    def _iterate_rows(self, clusters: np.ndarray, is_labeled: np.ndarray) -> Iterator[dict[str, str]]:
        partition = self._input.partition
        image_clusters = clusters[partition.images.tracklets].tolist()
        is_image_labeled = is_labeled[partition.images.tracklets].tolist()
        is_in_background = len(self._input.rows) > MAX_SYNCHRONOUS_ROW_COUNT
        for batch in batched(zip(self._input.rows, self._input.image_index_by_row.tolist()), ROW_BATCH_SIZE):
            if is_in_background:
                with self.pause_lock:
                    pass
            for row, image in batch:
                if image < 0:
                    yield row
                else:
                    name = partition.names[image_clusters[image]]
                    yield _update_row(row, partition.images.paths[image], name, is_image_labeled[image])


def _update_row(row: dict[str, str], path: str, name: str, is_labeled: bool) -> dict[str, str]:
    """A label from the review also stays in `guess`, which marks it as an accepted pseudo-label."""
    updated = row | {"path": path, "identity": name if is_labeled else ""}
    if not is_labeled or name != row.get("identity"):
        updated["guess"] = name
    for column in ("accepted", "different_from"):  # `identity` and constraints.csv now carry these decisions
        if column in updated:
            updated[column] = ""
    return updated
