"""Synchronizes a gallery file with its images on disk."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from reid_toolkit.console import log_message, track_progress
from reid_toolkit.deploy.entries import Entries, find_members, read_entries
from reid_toolkit.deploy.gallery_file import lock_gallery, read_gallery, write_gallery
from reid_toolkit.deploy.model import Model
from reid_toolkit.errors import require
from reid_toolkit.storage.files import get_file_signature

PART_SIZE = 2048  # images per checkpoint file; an interruption loses at most one part


@dataclass(frozen=True)
class GalleryUpdate:
    """What `update_gallery` did. `errors` has one "path: reason" message for each unreadable image."""

    embedded_count: int
    removed_count: int
    entry_count: int
    errors: list[str]


def update_gallery(
    file: Path, model: Model, source: Path | None, modality: str | None = None, remove: Sequence[str] = ()
) -> GalleryUpdate:
    """Creates or updates the gallery `file`, embedding only new and changed images.

    An entry is removed when its file is deleted or unreadable, or when `source` listed it and no longer does.

    Args:
        file: The gallery file.
        model: The model that embeds the images.
        source: A directory or CSV file of images to add, or None to refresh the existing entries only.
        modality: The modality of all the images in `source`.
        remove: Identities, image paths, directories or sources whose entries are removed.
    """
    require(
        source or file.exists(), f"There is no gallery {file}. Pass a directory or CSV file of images to create it."
    )
    parts_directory = file.with_name(f".{file.name}.parts")
    with lock_gallery(file, model):
        embedded = [read_gallery(file, model)] if file.exists() else []
        previous = embedded[0][0] if embedded else Entries([])
        entries = _list_current_entries(previous, source, modality)
        entries = entries[~_select_for_removal(entries, remove)]

        embedded += [read_gallery(part, model) for part in sorted(parts_directory.glob(f"{model.fingerprint}-*.h5"))]
        missing = entries[~find_members(entries.get_feature_keys(), _index_features(embedded))]
        if len(missing) < len(entries):
            log_message(f"{len(entries) - len(missing):,} images are already embedded.")
        errors: list[str] = []
        for start in track_progress(range(0, len(missing), PART_SIZE), "Embedding"):
            embedded.append(embed_entries(model, missing[start : start + PART_SIZE], errors))
            write_gallery(parts_directory / f"{model.fingerprint}-{uuid.uuid4().hex}.h5", model, *embedded[-1])

        features_by_key = _index_features(embedded)
        entries = entries[find_members(entries.get_feature_keys(), features_by_key)]
        features = np.array([features_by_key[key] for key in entries.get_feature_keys()], np.float32)
        write_gallery(file, model, entries, features.reshape(len(entries), model.feature_dim))
        shutil.rmtree(parts_directory, ignore_errors=True)
    removed_count = int((~find_members(previous.path, entries.path)).sum())
    return GalleryUpdate(len(missing) - len(errors), removed_count, len(entries), errors)


def embed_entries(model: Model, entries: Entries, errors: list[str]) -> tuple[Entries, np.ndarray]:
    """Returns the readable `entries` and their features [N, D], and appends the messages of the rest to `errors`."""
    errors_by_index: dict[int, str] = {}
    features = model.embed(entries.path, entries.modality, errors=errors_by_index)
    errors.extend(errors_by_index.values())
    is_readable = ~find_members(range(len(entries)), errors_by_index)
    return entries[is_readable], features[is_readable]


def _index_features(embedded: Sequence[tuple[Entries, np.ndarray]]) -> dict[tuple[str, str, str], np.ndarray]:
    return {
        key: feature for entries, features in embedded for key, feature in zip(entries.get_feature_keys(), features)
    }


def _list_current_entries(previous: Entries, source: Path | None, modality: str | None) -> Entries:
    """Returns the entries of `source`, after the `previous` entries of other sources that still exist."""
    listed = Entries([])
    if source is not None:
        listed = read_entries(source, modality, previous)
        previous = previous[~find_members(previous.path, listed.path) & (previous.source != str(source.resolve()))]
    stamps = np.array(
        [stamp and get_file_signature(path) for path, stamp in zip(previous.path, previous.stamp)], object
    )
    is_absent = (stamps == "") & (previous.stamp != "")
    is_offline = np.zeros(len(previous), bool)
    is_offline[is_absent] = _find_offline_entries(previous[is_absent], listed)
    if is_offline.any():
        log_message(
            f"Kept {is_offline.sum():,} entries on unavailable storage, such as {previous.path[is_offline][0]}. "
            "To delete them, pass their directory to --remove."
        )
    previous = replace(previous, stamp=np.where(is_absent, previous.stamp, stamps))
    return Entries.concatenate([previous[~is_absent | is_offline], listed])


def _find_offline_entries(absent: Entries, listed: Entries) -> np.ndarray:
    """Returns bool [N], true for `absent` files on an unmounted drive or another machine, false for deleted ones.

    Storage counts as offline if the directory that contained the source is missing or empty, and none of the source's
    files reappears in `listed`, as it would after a move.
    """
    sources = [source or str(Path(path).parent.parent) for path, source in zip(absent.path, absent.source)]
    is_moved = find_members(_get_move_keys(absent), _get_move_keys(listed) if len(absent) else ())
    moved_sources = {source for source, moved in zip(sources, is_moved) if moved}

    @cache
    def is_offline(source: str) -> bool:
        return source not in moved_sources and not any(Path(source).parent.glob("*"))

    return np.array(list(map(is_offline, sources)), bool)


def _get_move_keys(entries: Entries) -> list[tuple[str, ...]]:
    """Returns each file's name, size and modification time, which a move preserves."""
    return [(Path(path).name, *stamp.split()[:2]) for path, stamp in zip(entries.path, entries.stamp)]


def _select_for_removal(entries: Entries, targets: Sequence[str]) -> np.ndarray:
    is_selected = np.zeros(len(entries), bool)
    for target in targets:
        require(target, "--remove needs an identity or a path, got an empty string.")
        is_target = entries.name == target
        if not is_target.any():
            is_target = entries.find_under_paths([target])
        require(is_target.any(), f"--remove {target} matches no identity, image, directory or source in the gallery.")
        is_selected |= is_target
    return is_selected
