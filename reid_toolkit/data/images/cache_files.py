"""The files of the image cache: their location, size limit and removal.

Decoded images are stored in immutable segment files, in one directory per input size. A process holds a shared lock
on each segment that it maps, and a segment is only deleted under an exclusive lock, so removal is safe at any time.
"""

import math
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock

from reid_toolkit.errors import UserError
from reid_toolkit.storage.files import get_cache_directory

LIMIT_VARIABLE = "REID_CACHE_LIMIT_GB"
DEFAULT_LIMIT_GB = 20
MAX_FILE_COUNT = 128  # bounds the time of a lookup, which opens every segment of one input size
SEGMENT_PATTERN = "[0-9a-f]" * 32 + ".h5"
PARTIAL_PATTERN = f".{SEGMENT_PATTERN}.*.partial"


@dataclass(frozen=True)
class CacheFile:
    """A segment at `path`, with its size in bytes and the POSIX time of its last use."""

    path: Path
    byte_count: int
    last_used: float


def get_image_cache_directory() -> Path:
    """Returns the directory that holds the segments of every input size."""
    return get_cache_directory() / "images"


def get_size_limit() -> float:
    """Returns the limit of the image cache in bytes, from `$REID_CACHE_LIMIT_GB`."""
    text = os.environ.get(LIMIT_VARIABLE) or str(DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise UserError(f"${LIMIT_VARIABLE} must be a number of gigabytes, 0 or greater, got '{text}'.")


def list_cache_files() -> list[CacheFile]:
    """Returns all segments and partially written files, least recently used first."""
    files = []
    for pattern in (SEGMENT_PATTERN, PARTIAL_PATTERN):
        for path in get_image_cache_directory().rglob(pattern):
            with suppress(FileNotFoundError):  # another process removed it
                status = path.stat()
                files.append(CacheFile(path, status.st_size, status.st_mtime))
    return sorted(files, key=lambda file: file.last_used)


def evict_files(max_bytes: float, max_count: int = MAX_FILE_COUNT) -> list[CacheFile]:
    """Deletes the least recently used files down to `max_bytes` and `max_count`, and returns those deleted.

    Files that a running job maps or writes are kept, even if they exceed the limits.
    """
    files = list_cache_files()
    remaining_bytes = sum(file.byte_count for file in files)
    deleted: list[CacheFile] = []
    for file in files:
        if remaining_bytes <= max_bytes and len(files) - len(deleted) <= max_count:
            break
        with suppress(OSError), make_writer_lock(file.path.parent).acquire(blocking=False):
            if delete_if_unused(file.path):
                deleted.append(file)
                remaining_bytes -= file.byte_count
    return deleted


def make_writer_lock(directory: Path) -> BaseFileLock:
    """Returns the lock that a process holds while it adds or deletes segments in `directory`."""
    return FileLock(directory / ".lock")


def mark_in_use(file: BinaryIO) -> None:
    """Records the use of the open segment `file`, and prevents its deletion until it is closed and unmapped."""
    if sys.platform != "win32":  # Windows itself refuses to delete a mapped file
        import fcntl

        fcntl.flock(file, fcntl.LOCK_SH)
    with suppress(OSError):  # a read-only cache is still usable
        os.utime(file.name)


def delete_if_unused(path: Path) -> bool:
    """Deletes the segment at `path` unless a process maps it, and returns whether it was deleted."""
    with suppress(OSError):
        if sys.platform == "win32":
            path.unlink()
            return True
        import fcntl

        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
        return True
    return False
