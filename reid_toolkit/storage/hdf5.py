"""Writes and opens the toolkit's HDF5 files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.files import check_version, write_atomically


@contextmanager
def write_hdf5(file: Path, version: int) -> Iterator[h5py.File]:
    """Yields a new HDF5 file of format `version`, which replaces `file` atomically.

    The caller must hold a lock on `file` or its directory.
    """
    # Uses a Python file object, because HDF5's own driver reports a full disk as an internal error.
    with (
        write_atomically(file, locked=True) as temporary_path,
        temporary_path.open("w+b") as stream,
        h5py.File(stream, "w") as hdf5_file,
    ):
        hdf5_file.attrs["format_version"] = version
        yield hdf5_file


def open_hdf5(file: Path, version: int, *datasets: str) -> h5py.File:
    """Opens `file` for reading. Its format version must be at most `version`, and it must contain `datasets`."""
    require(file.exists(), f"There is no file {file}.")
    try:
        hdf5_file = h5py.File(file, locking=False)
    except OSError:
        raise UserError(f"{file} is not a whole HDF5 file.") from None
    try:
        check_version(file, hdf5_file.attrs.get("format_version"), version)
        for name in datasets:
            require(name in hdf5_file, f"{file} is another type of HDF5 file: it has no dataset {name}.")
    except UserError:
        hdf5_file.close()
        raise
    return hdf5_file
