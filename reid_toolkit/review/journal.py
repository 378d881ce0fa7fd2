"""review.jsonl: the append-only log of a review's edits, from which everything else is rebuilt."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reid_toolkit.errors import UserError
from reid_toolkit.questions.evidence import PRIOR_WEIGHTS
from reid_toolkit.questions.partition import RELATIONS, Edit, Move, Partition
from reid_toolkit.storage.files import check_version

FORMAT_VERSION = 1
FILE_NAME = "review.jsonl"


@dataclass(frozen=True)
class Entry:
    """An edit. For the answer to a question, also its `relation` and the question's `evidence`."""

    edit: Edit
    relation: str = ""
    evidence: list[float] | None = None


class Journal:
    """Stores the edits of `partition` in `file`, one JSON object per line. Nodes are stored as image paths."""

    def __init__(self, file: Path, partition: Partition) -> None:
        self.file = file
        self._partition = partition
        self._node_paths = partition.images.names[partition.representative_images]
        self._size = 0  # bytes in complete lines

    def read_entries(self) -> list[Entry]:
        """Returns the entries that were not undone. It must be called before the first append."""
        content = self.file.read_bytes() if self.file.exists() else b""
        self._size = content.rfind(b"\n") + 1  # an incomplete last line was never confirmed to the page
        images = self._partition.images
        node_by_path = dict(zip(images.names, images.tracklets.tolist())) if content else {}
        entries: list[Entry] = []
        for line_number, line in enumerate(content[: self._size].splitlines(), 1):
            try:
                record = json.loads(line)
                check_version(self.file, record["format_version"], FORMAT_VERSION)
                if record.get("undo"):
                    entries.pop()
                else:
                    entries.append(_decode_entry(record, node_by_path))
            except UserError:
                raise
            except (ValueError, LookupError, TypeError) as error:
                raise UserError(f"{self.file}, line {line_number} is corrupt ({error!r}). Delete that line.") from None
        return entries

    def append_entry(self, entry: Entry) -> None:
        """Returns once `entry` is on disk."""
        paths = self._node_paths
        edit = entry.edit
        moves = [
            {"paths": paths[move.nodes].tolist(), "identity": move.name, "is_labeled": move.is_labeled}
            for move in edit.moves
        ]
        pairs = [[paths[first], paths[second], relation] for first, second, relation in edit.pairs]
        answer = {"relation": entry.relation, "evidence": entry.evidence} if entry.relation else {}
        self._append({"summary": edit.summary, "moves": moves, "pairs": pairs, **answer})

    def append_undo(self) -> None:
        """Returns once the reversal of the last entry is on disk."""
        self._append({"undo": True})

    def _append(self, record: dict[str, Any]) -> None:
        line = json.dumps({"format_version": FORMAT_VERSION, **record}).encode() + b"\n"
        with self.file.open("ab") as stream:
            stream.truncate(self._size)  # drops what a crash or a full disk left of the previous line
            stream.write(line)
            stream.flush()
            os.fsync(stream.fileno())
        self._size += len(line)


def _decode_entry(record: dict[str, Any], node_by_path: dict[str, int]) -> Entry:
    """Omits images that the user has since deleted from the input table."""
    moves = [
        Move(
            [node_by_path[path] for path in move["paths"] if path in node_by_path],
            str(move["identity"]),
            None if move["is_labeled"] is None else bool(move["is_labeled"]),
        )
        for move in record["moves"]
    ]
    pairs = [
        (node_by_path[first], node_by_path[second], _check_relation(relation))
        for first, second, relation in record["pairs"]
        if first in node_by_path and second in node_by_path
    ]
    edit = Edit(str(record["summary"]), moves, pairs)
    if "relation" not in record:
        return Entry(edit)
    evidence = [float(value) for value, _ in zip(record["evidence"], PRIOR_WEIGHTS.flat, strict=True)]
    return Entry(edit, _check_relation(record["relation"]), evidence)


def _check_relation(relation: str) -> str:
    if relation not in RELATIONS:
        raise ValueError(f"unknown relation {relation!r}")
    return relation
