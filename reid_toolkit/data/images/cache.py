"""A disk cache of decoded images, keyed per image so that only new or changed files are decoded."""

import hashlib
import math
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np

from reid_toolkit.console import track_progress
from reid_toolkit.data.images import cache_files
from reid_toolkit.data.images.decoding import (
    DECODER_VERSION,
    DEFAULT_BATCH_SIZE,
    Resize,
    decode_batches,
    make_unreadable_images_error,
)
from reid_toolkit.data.images.generated import LazyImages, get_source_file
from reid_toolkit.errors import require
from reid_toolkit.storage.files import get_file_signature
from reid_toolkit.storage.hdf5 import write_hdf5

FORMAT_VERSION = 2
MAX_SEGMENT_COUNT = 16  # per set of paths; beyond it, the smaller half are merged
MAX_SUPERSEDED_FRACTION = 0.5  # of a segment's images; beyond it, the rest are moved and the segment is deleted
INVALID_VERSION_HASH = 0  # marks the row of an unreadable image


@dataclass(frozen=True)
class SegmentMatch:
    """The requested images that one segment file provides.

    Args:
        path: The segment file.
        pixels: Its memory-mapped images, uint8 [row_count, height, width, 3]. Empty if it provides no image.
        indices: The indices of the provided images among the requested paths.
        rows: Their rows in `pixels`.
        row_count: The number of images in the file.
        superseded_count: Its images of requested paths that have since changed, or that a newer segment provides.
    """

    path: Path
    pixels: np.ndarray
    indices: np.ndarray
    rows: np.ndarray
    row_count: int
    superseded_count: int

    @property
    def is_obsolete(self) -> bool:
        """Whether most of the file is superseded."""
        return self.superseded_count > MAX_SUPERSEDED_FRACTION * self.row_count


class CachedImages:
    """Memory-mapped pixels of `paths` at the size `resize`. Images that the cache lacks are decoded into it.

    Args:
        paths: Distinct image files, or references to rows of a generated set.
        resize: The output size and filter.

    Raises:
        UnreadableImages: If any image cannot be decoded. The others stay cached.
    """

    def __init__(self, paths: Sequence[str], resize: Resize) -> None:
        self.image_shape = (resize.height, resize.width, 3)
        matches = _load_segments(paths, resize)
        matches.sort(key=lambda match: len(match.indices), reverse=True)
        self._segments = [match.pixels for match in matches]
        self._segment_numbers = np.empty(len(paths), np.int64)
        self._rows = np.empty(len(paths), np.int64)
        for number, match in enumerate(matches):
            self._segment_numbers[match.indices] = number
            self._rows[match.indices] = match.rows

    def read(self, indices: np.ndarray | slice) -> np.ndarray:
        """Returns a copy of the images at `indices` of `paths`, as uint8 [n, height, width, 3]."""
        numbers = self._segment_numbers[indices]
        rows = self._rows[indices]
        if len(rows) == 0:
            return np.empty((0, *self.image_shape), np.uint8)
        # One gather from the largest segment allocates the result, so that most images are copied only once.
        pixels = self._segments[0][np.where(numbers == 0, rows, 0)]
        for number in np.unique(numbers[numbers > 0]):
            pixels[numbers == number] = self._segments[number][rows[numbers == number]]
        return pixels


def _load_segments(paths: Sequence[str], resize: Resize) -> list[SegmentMatch]:
    """Returns mapped segments that together provide every path once, after writing a new one if needed."""
    size_limit = cache_files.get_size_limit()
    directory = cache_files.get_image_cache_directory() / f"{resize.height}x{resize.width}-{resize.filter}"
    keys = _compute_keys(paths)
    matches = _match_segments(directory, keys)
    if _count_images(matches) < len(paths):
        del matches  # unmaps the segments, which would otherwise count as in use
        directory.mkdir(parents=True, exist_ok=True)
        with cache_files.make_writer_lock(directory):
            for partial_path in directory.glob(cache_files.PARTIAL_PATTERN):  # left by a killed process
                partial_path.unlink()
            error_messages = _add_segment(directory, paths, keys, resize)
            matches = _match_segments(directory, keys)
            for match in matches:
                if match.is_obsolete:
                    cache_files.delete_if_unused(match.path)
        cache_files.evict_files(size_limit)
        if error_messages:
            raise make_unreadable_images_error(error_messages, len(paths))
        require(
            _count_images(matches) == len(paths),
            f"Cannot read back the images written to {directory}. Set $REID_CACHE to another directory.",
        )
    return [match for match in matches if len(match.indices)]


def _compute_keys(paths: Sequence[str]) -> np.ndarray:
    """Returns uint64 [n, 2]: a hash of each path, and a hash of what its pixels depend on."""
    versions = (f"{DECODER_VERSION} {get_file_signature(get_source_file(path))}" for path in paths)
    return np.stack([_hash_strings(paths), _hash_strings(versions)], axis=1)


def _hash_strings(strings: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(os.fsencode(string), digest_size=8).digest() for string in strings)
    return np.frombuffer(b"".join(digests), "<u8")


def _match_segments(directory: Path, keys: np.ndarray) -> list[SegmentMatch]:
    """Looks `keys` [n, 2] up in every segment of `directory`. The newest segment that has an image provides it."""
    if len(keys) == 0:
        return []
    order = np.argsort(keys[:, 0])
    sorted_path_hashes = keys[order, 0]
    is_missing = np.ones(len(keys), bool)
    matches = []
    for path in sorted(directory.glob(cache_files.SEGMENT_PATTERN), reverse=True):
        with ExitStack() as stack:
            try:
                file = stack.enter_context(path.open("rb"))
                stored = stack.enter_context(h5py.File(file))
                stored_keys = stored["keys"][:]
            except (OSError, KeyError):  # a damaged segment, or one that another process just deleted, is a miss
                continue
            candidates = order[np.searchsorted(sorted_path_hashes, stored_keys[:, 0]).clip(max=len(keys) - 1)]
            is_requested, is_current = (keys[candidates] == stored_keys).T
            rows = np.flatnonzero(is_requested & is_current & is_missing[candidates])
            pixels = _map_images(file, stored["images"]) if len(rows) else np.empty(0, np.uint8)
        superseded_count = int(is_requested.sum()) - len(rows)
        matches.append(SegmentMatch(path, pixels, candidates[rows], rows, len(stored_keys), superseded_count))
        is_missing[candidates[rows]] = False
    return matches


def _map_images(file: BinaryIO, images: h5py.Dataset) -> np.ndarray:
    cache_files.mark_in_use(file)
    return np.asarray(np.memmap(file, np.uint8, "r", images.id.get_offset(), images.shape))


def _count_images(matches: list[SegmentMatch]) -> int:
    return sum(len(match.indices) for match in matches)


def _add_segment(directory: Path, paths: Sequence[str], keys: np.ndarray, resize: Resize) -> list[str]:
    """Writes the uncached images of `paths` to a new segment, with those of any segments that need merging.

    The caller holds the writer lock. Returns the error message of each unreadable image.
    """
    matches = [match for match in _match_segments(directory, keys) if len(match.indices)]
    is_missing = np.ones(len(paths), bool)
    for match in matches:
        is_missing[match.indices] = False
    missing_indices = np.flatnonzero(is_missing)
    if len(missing_indices) == 0:  # another process wrote them while this one waited for the lock
        return []
    merged = _select_segments_to_merge(matches)
    new_keys = keys[np.concatenate([missing_indices, *(match.indices for match in merged)])]
    errors: dict[int, str] = {}
    batches = decode_batches(LazyImages([paths[index] for index in missing_indices.tolist()]), resize, errors=errors)
    path = directory / f"{time.time_ns():032x}.h5"
    with write_hdf5(path, FORMAT_VERSION) as stored:
        images = stored.create_dataset("images", (len(new_keys), resize.height, resize.width, 3), np.uint8)
        row = 0
        for batch in track_progress(batches, "Decoding images", math.ceil(len(missing_indices) / DEFAULT_BATCH_SIZE)):
            images[row : row + len(batch)] = batch
            row += len(batch)
        for match in merged:
            for rows in np.array_split(match.rows, math.ceil(len(match.rows) / DEFAULT_BATCH_SIZE)):
                images[row : row + len(rows)] = match.pixels[rows]
                row += len(rows)
        new_keys[list(errors), 1] = INVALID_VERSION_HASH
        stored["keys"] = new_keys
    return list(errors.values())


def _select_segments_to_merge(matches: list[SegmentMatch]) -> list[SegmentMatch]:
    by_size = sorted(matches, key=lambda match: len(match.indices), reverse=True)
    kept_count = MAX_SEGMENT_COUNT // 2 if len(matches) >= MAX_SEGMENT_COUNT else len(matches)
    return [match for rank, match in enumerate(by_size) if rank >= kept_count or match.is_obsolete]
