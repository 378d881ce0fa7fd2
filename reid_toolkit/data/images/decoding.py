"""Decoding of files, PIL images and arrays to uint8 RGB at one size, for training, evaluation and search alike."""

import math
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from reid_toolkit.console import track_progress
from reid_toolkit.data.images.thermal import stretch_to_uint8
from reid_toolkit.errors import UserError, format_list, require

DECODER_VERSION = 2  # version 1 stretched high-bit-depth images between their minimum and maximum, outliers included
MAX_PIXELS = 25_000_000
DEFAULT_BATCH_SIZE = 512
CHUNK_SIZE = 16  # images per thread-pool task
PREFETCH_IMAGE_COUNT = 1024  # decoded ahead of the consumer, rounded up to whole batches
THREAD_COUNT = min(12, os.cpu_count() or 1)  # further threads would wait for the GIL
DECODING_ERRORS = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
PIXEL_LIMIT_MESSAGE = f"it is over the limit of {MAX_PIXELS:,} pixels"

# A three-channel baseline JPEG as libjpeg writes it: the JFIF segment, quantization tables, then the frame header.
PLAIN_JPEG_HEADER = re.compile(
    rb"\xff\xd8\xff\xe0\x00\x10JFIF.{10}(?:\xff\xdb\x00\x43.{65})+\xff\xc0\x00\x11\x08(?P<height>..)(?P<width>..)\x03",
    re.DOTALL,
)
JPEG_METADATA_MARKER = re.compile(rb"\xff\xe1")  # APP1 holds EXIF or XMP, either of which can rotate the image
JPEG_END_MARKER = b"\xff\xd9"
MAX_PLAIN_JPEG_BYTES = 100_000  # decoding a larger file takes long enough to hide the cost of `Image.open`


class UnreadableImages(UserError):
    """Names every input of `decode_batches` that cannot be decoded."""


@dataclass(frozen=True)
class Resize:
    """The output `height` and `width` in pixels, and the name of a Pillow resampling `filter`."""

    height: int
    width: int
    filter: str = "bilinear"

    def __call__(self, image: Any) -> np.ndarray:
        """Converts `image` (a path, PIL image or array) to uint8 [height, width, 3]."""
        return np.frombuffer(self.decode_to_bytes(image), np.uint8).reshape(self.height, self.width, 3)

    def decode_to_bytes(self, image: Any) -> bytes:
        """Converts `image` (a path, PIL image or array) to packed RGB bytes, row by row."""
        resampling = Image.Resampling[self.filter.upper()]
        return convert_to_rgb(image).resize((self.width, self.height), resampling).tobytes()


def decode_batches(
    images: Sequence[Any], resize: Resize, batch_size: int = DEFAULT_BATCH_SIZE, errors: dict[int, str] | None = None
) -> Iterator[np.ndarray]:
    """Decodes `images` in order, in threads that run up to `PREFETCH_IMAGE_COUNT` images ahead of the consumer.

    Args:
        images: Paths, PIL images or arrays; see `convert_to_rgb`.
        resize: The output size and filter.
        batch_size: Images per batch. The last batch can be smaller.
        errors: If given, an unreadable image yields a black row and does not raise. Its index in `images` and a
            "name: reason" message are added to this dict before its batch is yielded.

    Yields:
        uint8 [n, height, width, 3], each in memory of its own.

    Raises:
        UnreadableImages: If `errors` is None, after every image has been tried. No batch is yielded from the first
            unreadable image on.
    """
    messages = {} if errors is None else errors
    for batch, batch_errors in _prefetch_batches(images, resize, batch_size):
        messages.update(batch_errors)
        if errors is not None or not messages:
            yield batch
    if errors is None and messages:
        raise make_unreadable_images_error(list(messages.values()), len(images))


def make_unreadable_images_error(messages: Sequence[str], image_count: int) -> UnreadableImages:
    """Builds one error from the "name: reason" `messages` of the unreadable images among `image_count`."""
    return UnreadableImages(
        f"{len(messages)} of {image_count} images cannot be read. Replace or remove them:{format_list(messages)}"
    )


def check_readable(paths: Sequence[str]) -> None:
    """Decodes every file in `paths`, and raises `UnreadableImages` if any fails."""
    batches = decode_batches(paths, Resize(1, 1, "nearest"))
    for _ in track_progress(batches, "Reading images", math.ceil(len(paths) / DEFAULT_BATCH_SIZE)):
        pass


def has_high_bit_depth(path: str) -> bool:
    """Whether the file at `path` is a 16-bit, 32-bit or float image. Reads only its header; False if unreadable."""
    with suppress(*DECODING_ERRORS), Image.open(path) as image:
        return _is_high_bit_depth_mode(image.mode)
    return False


def convert_to_rgb(image: Any) -> Image.Image:
    """Converts `image` to an upright 8-bit RGB image.

    `image` is a path, a PIL image, a uint8 array [height, width, 3 or 4], or a uint8 or uint16 array [height, width].
    """
    if isinstance(image, str | os.PathLike):
        return _read_plain_jpeg(image) or _read_image_file(image)
    if isinstance(image, Image.Image):
        return _convert_mode_to_rgb(ImageOps.exif_transpose(image))
    pixels = np.asarray(image)
    require(
        pixels.dtype in (np.uint8, np.uint16),
        f"the value range of a {pixels.dtype} array is ambiguous (0 to 1, or 0 to 255); pass uint8",
    )
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    is_color = pixels.ndim == 3 and pixels.shape[2] in (3, 4) and pixels.dtype == np.uint8
    require(pixels.size and (is_color or pixels.ndim == 2), f"its shape is {pixels.shape}, not (height, width, 3)")
    return _convert_mode_to_rgb(Image.fromarray(pixels))


def _prefetch_batches(
    images: Sequence[Any], resize: Resize, batch_size: int
) -> Iterator[tuple[np.ndarray, dict[int, str]]]:
    """Yields each batch with the error messages of its unreadable images, by index."""
    pool = ThreadPoolExecutor(THREAD_COUNT, "decode")

    def submit_batch(start: int) -> tuple[np.ndarray, Iterator[dict[int, str]]]:
        batch = np.empty((min(batch_size, len(images) - start), resize.height, resize.width, 3), np.uint8)

        def decode_chunk(offset: int) -> dict[int, str]:
            return _decode_into(batch[offset : offset + CHUNK_SIZE], images, start + offset, resize)

        map_chunks = pool.map if len(images) > CHUNK_SIZE else map  # starting a thread would delay a single query
        return batch, map_chunks(decode_chunk, range(0, len(batch), CHUNK_SIZE))

    try:
        submissions = map(submit_batch, range(0, len(images), batch_size))
        pending = deque(islice(submissions, math.ceil(PREFETCH_IMAGE_COUNT / batch_size)))
        while pending:
            batch, chunk_errors = pending.popleft()
            pending.extend(islice(submissions, 1))
            yield batch, {index: message for errors in chunk_errors for index, message in errors.items()}
        pool.shutdown()
    finally:
        # An abandoned generator is finalized in any thread, under any lock, so waiting here could deadlock.
        pool.shutdown(wait=False, cancel_futures=True)


def _decode_into(output: np.ndarray, images: Sequence[Any], start: int, resize: Resize) -> dict[int, str]:
    """Fills `output` [n, height, width, 3] from `images[start:]`, and returns the error messages by index."""
    errors = {}
    decoded = []
    for index in range(start, start + len(output)):
        image = images[index]
        try:
            decoded.append(resize.decode_to_bytes(image))
        except DECODING_ERRORS as error:
            name = image if isinstance(image, str | os.PathLike) else f"image {index}"
            errors[index] = f"{name}: {_describe_error(error)}"
            decoded.append(bytes(output[0].nbytes))
    # Two bulk copies release the GIL twice per chunk, where `np.stack` would release it once per image.
    output[:] = np.frombuffer(b"".join(decoded), np.uint8).reshape(output.shape)
    return errors


def _read_plain_jpeg(path: str | os.PathLike) -> Image.Image | None:
    """Decodes a small JPEG that has no metadata, or returns None for any other file.

    The pixels equal those from `Image.open`, which parses headers in Python and releases the GIL for each of a dozen
    system calls. For person crops, that overhead limits the throughput of all threads together.
    """
    if not os.fspath(path).lower().endswith((".jpg", ".jpeg")):
        return None
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        content = os.read(descriptor, MAX_PLAIN_JPEG_BYTES)
    finally:
        os.close(descriptor)
    header = PLAIN_JPEG_HEADER.match(content)
    if not header or not content.endswith(JPEG_END_MARKER) or JPEG_METADATA_MARKER.search(content):
        return None
    size = int.from_bytes(header["width"]), int.from_bytes(header["height"])
    if 0 < math.prod(size) <= MAX_PIXELS:
        with suppress(ValueError):  # `_read_image_file` reports the cause
            return Image.frombytes("RGB", size, content, "jpeg", "RGB", "")
    return None


def _read_image_file(path: str | os.PathLike) -> Image.Image:
    with Image.open(path) as image:
        require(image.width * image.height <= MAX_PIXELS, PIXEL_LIMIT_MESSAGE)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _convert_mode_to_rgb(image)


def _is_high_bit_depth_mode(mode: str) -> bool:
    return mode.startswith(("I", "F"))


def _convert_mode_to_rgb(image: Image.Image) -> Image.Image:
    if _is_high_bit_depth_mode(image.mode):
        image = Image.fromarray(stretch_to_uint8(np.asarray(image)))
    if image.mode == "P":
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def _describe_error(error: Exception) -> str:
    if isinstance(error, Image.UnidentifiedImageError):
        return "it is empty, or not an image"
    if isinstance(error, Image.DecompressionBombError):
        return PIXEL_LIMIT_MESSAGE
    return getattr(error, "strerror", None) or str(error)
