"""Models by name: the shipped index, and a user's index in $REID_ZOO."""

import os
import re
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.download import download_file, is_remote, verify_checksum
from reid_toolkit.storage.files import get_package_resource, read_json, write_json

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """One model in index.json.

    Attributes:
        name: The zoo name, such as `market1501/semi10`.
        source: A URL, or a path relative to the index's directory.
        sha256: The digest of the weights file, in hexadecimal.
        terms: The license terms of the training data.
        config: The name of the training config.
        labels: A description of the training labels.
        input_size: The input height and width, in pixels.
        metrics: The test scores of the stored file, in percent.
        bytes: The size of the file.
    """

    name: str
    source: str
    sha256: str
    terms: str
    config: str = ""
    labels: str = ""
    input_size: list[int] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    bytes: int = 0

    def fetch_file(self) -> Path:
        """Returns the local weights file, downloading it if necessary, after verifying its checksum."""
        if is_remote(self.source):
            return download_file(self.source, self.sha256)
        require(Path(self.source).is_file(), f"The zoo lists {self.name} as {self.source}, which is not a file.")
        return verify_checksum(Path(self.source), self.sha256, self.source)


def load_entries() -> dict[str, Entry]:
    """Returns every model by name, with local sources resolved. An entry in $REID_ZOO overrides a shipped one."""
    index_files = [get_package_resource("model_zoo") / "index.json"]
    if user_index := os.environ.get("REID_ZOO"):
        index_files.append(Path(user_index))
    entries = {}
    for index_file in index_files:
        for entry in read_index(index_file):
            source = entry.source if is_remote(entry.source) else str(index_file.parent / entry.source)
            entries[entry.name] = replace(entry, source=source)
    return entries


def read_index(index_file: Path) -> list[Entry]:
    """Returns the entries in `index_file`, in order."""
    content = read_json(index_file, FORMAT_VERSION)
    try:
        return [_parse_entry(record) for record in content["models"]]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{index_file} must list `models`, each with a name, source, sha256 and terms ({error})."
        ) from None


def write_index(index_file: Path, entries: list[Entry]) -> None:
    """Writes `entries` to `index_file`."""
    write_json(index_file, {"format_version": FORMAT_VERSION, "models": [asdict(entry) for entry in entries]})


def _parse_entry(record: dict[str, Any]) -> Entry:
    """Accepts what manual editing leaves: spaces, backslashes, upper-case digits, nulls and unknown keys."""
    for key in ("name", "source", "sha256", "terms"):
        require(isinstance(record.get(key), str), f"an entry's {key} is missing or is not a string")
    field_names = [entry_field.name for entry_field in fields(Entry)]
    values = {name: record[name] for name in field_names if record.get(name) is not None}
    values["name"] = record["name"].strip()
    values["source"] = record["source"].strip().replace("\\", "/")
    values["sha256"] = record["sha256"].strip().lower()
    values["bytes"] = int(values.get("bytes", 0))
    values["metrics"] = dict(values.get("metrics", {}))
    require(re.fullmatch("[0-9a-f]{64}", values["sha256"]), f"the sha256 of {values['name']} must be 64 hex digits")
    return Entry(**values)
