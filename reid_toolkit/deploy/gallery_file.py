"""gallery.h5: entries and their features, tied to the model that computed them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np
from filelock import FileLock, Timeout

from reid_toolkit.data.images.decoding import DECODER_VERSION, has_high_bit_depth
from reid_toolkit.deploy.entries import Entries, is_manifest
from reid_toolkit.deploy.model import Model
from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.hdf5 import open_hdf5, write_hdf5
from reid_toolkit.storage.outputs import check_output

FORMAT_VERSION = 2  # version 1 had no camera and source columns, and wrote both into the tracklet
MAX_UNINDEXED_ENTRIES = 100_000
OUTDATED_SUFFIX = " outdated"  # appended to the stamp of an entry whose file now decodes differently
VERSION_1_TRACKLET = re.compile(
    r"(?s)(?P<tracklet>.*?)(?: of camera (?P<camera>.*?))?(?: in (?P<source>(?:/|\w:\\).*))?"
)


def read_gallery(file: Path, model: Model) -> tuple[Entries, np.ndarray]:
    """Returns the entries of `file` and their features, float32 [N, D]. Rejects the gallery of another `model`."""
    with open_gallery(file, model) as stored:
        return read_stored_entries(stored), stored["features"][:]


@contextmanager
def open_gallery(file: Path, model: Model) -> Iterator[h5py.File]:
    """Opens `file` for reading, if it is a gallery that `model` wrote."""
    with open_hdf5(file, FORMAT_VERSION, "features", "path") as stored:
        require(
            stored.attrs["model"] == model.fingerprint,
            f"{file} was made by another model. Use that model, or embed the images into a new gallery.",
        )
        yield stored


def read_stored_entries(stored: h5py.File) -> Entries:
    """Reads the entries of the open gallery `stored`, migrating those of older formats and decoders."""
    column_names = [field.name for field in fields(Entries) if field.name in stored]
    entries = Entries(**{name: stored[name].asstr(errors="surrogateescape")[:] for name in column_names})
    if stored.attrs["format_version"] == 1:
        entries = _split_version_1_tracklets(entries)
    if stored.attrs.get("decoder_version", 1) < DECODER_VERSION:
        is_outdated = np.array([_may_have_high_bit_depth(path) for path in entries.path], bool) & (entries.stamp != "")
        entries.stamp[is_outdated] += OUTDATED_SUFFIX
    return entries


def find_outdated_entries(entries: Entries) -> np.ndarray:
    """Returns bool [N], true for `entries` whose features come from an older decoder."""
    return np.array([stamp.endswith(OUTDATED_SUFFIX) for stamp in entries.stamp], bool)


def write_gallery(file: Path, model: Model, entries: Entries, features: np.ndarray) -> None:
    """Writes `entries` and their `features` [N, D] to `file`, with a faiss index above MAX_UNINDEXED_ENTRIES."""
    with write_hdf5(file, FORMAT_VERSION) as stored:
        stored.attrs.update(model=model.fingerprint, decoder_version=DECODER_VERSION)
        stored["features"] = features
        for name, column in vars(entries).items():
            stored.create_dataset(name, len(column), h5py.string_dtype(), list(map(os.fsencode, column)))
        if len(entries) > MAX_UNINDEXED_ENTRIES:
            from reid_toolkit.neighbors import index

            stored["index"] = index.serialize_index(index.build_index(features))


@contextmanager
def lock_gallery(file: Path, model: Model) -> Iterator[None]:
    """Excludes other writers of `file`, which must be absent or a gallery of `model`."""
    require(file.is_dir() or not is_manifest(file), f"{file} is named like a table. Give the gallery the suffix .h5.")
    if file.is_file():
        with open_gallery(file, model):
            pass
    else:
        check_output(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(file.with_name(f".{file.name}.lock"), timeout=0):
            yield
    except Timeout:
        raise UserError(f"Another process is writing {file}. Wait for it to finish.") from None


def _split_version_1_tracklets(entries: Entries) -> Entries:
    matches = [match.groupdict("") for match in map(VERSION_1_TRACKLET.fullmatch, entries.tracklet) if match]
    return replace(entries, **{name: [match[name] for match in matches] for name in VERSION_1_TRACKLET.groupindex})


def _may_have_high_bit_depth(path: str) -> bool:
    return not path.lower().endswith((".jpg", ".jpeg")) and (has_high_bit_depth(path) or not Path(path).exists())
