"""What all stored files share: atomic writes, format versions and the cache directory."""

import glob
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from reid_toolkit.errors import UserError, require

NUMBER_LIST_PATTERN = r"\[\n[-+.,e\d\s]+\]"  # a JSON list of numbers, which is written on one line


def get_cache_directory() -> Path:
    """Returns `$REID_CACHE`, or `~/.cache/reid_toolkit` if it is unset."""
    return Path(os.environ.get("REID_CACHE") or Path.home() / ".cache" / "reid_toolkit")


def get_package_resource(name: str) -> Path:
    """Returns the directory `name` inside the installed package, or beside the package in a checkout."""
    package_directory = Path(__file__).resolve().parents[1]
    if (package_directory / name).is_dir():
        return package_directory / name
    return package_directory.parent / name


def get_file_signature(path: str) -> str:
    """Returns the size and timestamps of `path`, which change with its content, or "" if it does not exist."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def compute_file_digest(path: str | Path) -> str:
    """Returns the SHA-256 of the content of `path`, in hexadecimal."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def name_path_in_errors(path: Path) -> Iterator[None]:
    """Sets `path` as the file name of an OSError that has none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def write_atomically(path: Path, locked: bool = False) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` once the block has finished writing it.

    Args:
        path: The destination. Its parent directories are created.
        locked: Whether the caller holds a lock that excludes other writers. If so, temporary files that a killed
            process left for `path` are removed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if locked:
        for stale_path in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            stale_path.unlink(missing_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with name_path_in_errors(path):
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Writes `content` to `path` atomically, as indented JSON."""
    text = re.sub(NUMBER_LIST_PATTERN, lambda match: " ".join(match[0].split()), json.dumps(content, indent=1))
    write_text(path, text + "\n")


def read_text(path: Path) -> str:
    """Returns the UTF-8 text of `path`, without a byte-order mark. Raises UserError if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_json(path: Path, version: int) -> dict[str, Any]:
    """Returns the JSON object in `path`, whose `format_version` must be at most `version`."""
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None
    require(isinstance(content, dict), f"{path} was not written by reid_toolkit.")
    check_version(path, content.get("format_version"), version)
    return content


def check_version(path: Path, actual: Any, supported: int) -> None:
    """Raises UserError unless `actual`, the format version stored in `path`, is an integer up to `supported`."""
    require(str(actual).isdigit(), f"{path} was not written by reid_toolkit: it has no format version.")
    require(
        int(actual) <= supported,
        f"{path} has format version {actual}, and this release reads up to {supported}. Upgrade reid_toolkit.",
    )
