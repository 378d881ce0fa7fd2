"""The rule for outputs: no command replaces an input, a user's edits, or a file of another type."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from reid_toolkit.errors import require
from reid_toolkit.storage.files import compute_file_digest, write_atomically, write_text

SIGNATURE_BYTES = 4096  # read from each end of a file
# Identifies the regenerable outputs that have no record, by suffix. Photos, tables and weights match none.
REGENERABLE_SIGNATURES = {
    ".h5": rb"\A\x89HDF",
    ".htm": rb"(?i)\A<!doctype html>.*default-src 'none'; img-src data:",
    ".html": rb"(?i)\A<!doctype html>.*default-src 'none'; img-src data:",
    ".pdf": rb"\A%PDF.*Matplotlib",
    ".png": rb"\A\x89PNG.*Matplotlib.*pHYs\0\0\x1a\x25",  # 170 dpi, unlike a crop from Matplotlib's imsave
    ".svg": rb"<svg.*Matplotlib",
}


def check_output(path: Path, *, inputs: Iterable[str | Path] = (), suffixes: Sequence[str] = ()) -> None:
    """Raises UserError if writing `path` would replace an input, a user's edits or a file of another type.

    Call it before any work. An existing file may be replaced if it is unchanged since `record_output`, or if it
    has no such record and its content matches REGENERABLE_SIGNATURES.

    Args:
        path: The file that the command will write.
        inputs: The files that the command reads. Entries that are not files, such as zoo names, are ignored.
        suffixes: The allowed suffixes of `path`, in lower case, such as `[".html", ".htm"]`. Empty allows any.
    """
    hint = "Choose another output path."
    require(not path.is_dir(), f"The output {path} is a directory. Pass a file name.")
    existing_parent = next(parent for parent in path.absolute().parents if parent.exists())
    require(existing_parent.is_dir(), f"Cannot write {path}, because {existing_parent} is a file. {hint}")
    if path.exists():
        require(
            not any(_is_same_file(path, input_path) for input_path in inputs),
            f"The output {path} is also an input. {hint}",
        )
    require(
        not suffixes or path.suffix.lower() in suffixes,
        f"The output {path} must end in {' or '.join(suffixes)}. {hint}",
    )
    require(
        is_replaceable(path),
        f"The output {path} already exists, and was edited or was not written by this command. "
        "Choose another output path, or delete the file.",
    )


def is_replaceable(path: Path) -> bool:
    """Returns whether `path` is absent, empty, or an unedited output of the toolkit."""
    if not path.exists():
        return True
    if not path.is_file():
        return False
    size = path.stat().st_size
    if size == 0:
        return True
    if get_record_path(path).is_file():
        return get_record_path(path).read_bytes() == compute_file_digest(path).encode()
    signature = REGENERABLE_SIGNATURES.get(path.suffix.lower())
    if signature is None:
        return False
    with path.open("rb") as file:
        head = file.read(SIGNATURE_BYTES)
        file.seek(max(size - SIGNATURE_BYTES, 0))
        tail = file.read()
    return re.search(signature, head + tail, re.DOTALL) is not None


def record_output(path: Path) -> None:
    """Stores the digest of the file `path` in a hidden file beside it, so that `check_output` detects edits."""
    write_text(get_record_path(path), compute_file_digest(path))


@contextmanager
def write_recorded_output(path: Path) -> Iterator[Path]:
    """Like `write_atomically`, and then calls `record_output`."""
    with write_atomically(path) as temporary_path:
        yield temporary_path
        get_record_path(path).unlink(missing_ok=True)
    record_output(path)


def get_record_path(path: Path) -> Path:
    """Returns the file in which `record_output` stores the digest of `path`."""
    return path.with_name(f".{path.name}.sha256")


def keep_backup(path: Path) -> Path:
    """Copies `path`, which may hold a user's edits and is about to be replaced, beside itself, and returns the copy."""
    backup_path = path.with_name(f"{path.name}.{path.stat().st_mtime_ns}.bak")
    with write_atomically(backup_path) as temporary_path:
        temporary_path.write_bytes(path.read_bytes())
    return backup_path


def _is_same_file(path: Path, other_path: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return path.samefile(other_path)
    return False
