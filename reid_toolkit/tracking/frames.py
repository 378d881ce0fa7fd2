"""Streams the frames of a video file or an image directory, and crops them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from reid_toolkit.data.images.decoding import DECODING_ERRORS, convert_to_rgb
from reid_toolkit.data.layout import list_images
from reid_toolkit.errors import UserError, require


class FrameSource(Protocol):
    """A sequence of frames.

    Attributes:
        size: The width and height in pixels.
        frame_count: The number of frames, or 0 if only decoding would tell.
        stems: The frames' file names without suffix. A video has none.
    """

    size: tuple[int, int]
    frame_count: int
    stems: list[str]

    def __iter__(self) -> Iterator[Any]:
        """Yields a handle for each frame, once."""

    def crop(self, frame: Any, corners: np.ndarray) -> list[Image.Image]:
        """Returns the RGB crops of the handle `frame` at `corners` [N, 4]: left, top, right, bottom."""


@contextmanager
def open_frames(source: Path) -> Iterator[FrameSource]:
    """Opens `source`: a video file, a directory of frames, or a MOTChallenge sequence that has them in `img1`."""
    require(source.exists(), f"There is no video or frame directory {source}.")
    if source.is_dir():
        yield _DirectoryFrames(source / "img1" if (source / "img1").is_dir() else source)
        return
    require(find_spec("av"), "Reading a video requires PyAV: run pip install '.[video]' in the checkout.")
    import av

    try:
        # A playlist may name URLs, which must not be opened.
        with av.open(str(source.absolute()), options={"protocol_whitelist": "file"}) as container:
            yield _VideoFrames(source, container)
    except av.FFmpegError as error:
        raise UserError(f"Cannot decode {source} as a video: {error.strerror}.") from None


class _DirectoryFrames:
    """Image files in natural order, in which frame_9 precedes frame_10."""

    def __init__(self, directory: Path) -> None:
        self._paths = sorted(map(Path, list_images(directory)), key=_make_natural_key)
        require(self._paths, f"{directory} contains no images. Pass a video file, or a directory of its frames.")
        self.size = _load_frame(self._paths[0]).size
        self.frame_count = len(self._paths)
        self.stems = [path.stem for path in self._paths]

    def __iter__(self) -> Iterator[Path]:
        return iter(self._paths)

    def crop(self, frame: Path, corners: np.ndarray) -> list[Image.Image]:
        image = _load_frame(frame)
        require(image.size == self.size, f"{frame} has the size {image.size}, but the first frame has {self.size}.")
        return [image.crop(box) for box in corners.tolist()]


class _VideoFrames:
    """A video's first stream, rotated as its metadata says, as OpenCV and therefore most trackers see it."""

    def __init__(self, file: Path, container: Any) -> None:
        require(container.streams.video, f"{file} has no video stream.")
        self._file = file
        self._stream = container.streams.video[0]
        self._stream.codec_context.thread_type = "AUTO"
        self._frames = container.decode(self._stream)
        self._first_frame = next(self._frames, None)
        if self._first_frame is None:
            raise UserError(f"{file} has no frames.")
        self._stored_size = self._first_frame.width, self._first_frame.height
        self._quarter_turns = round(self._first_frame.rotation / 90) % 4  # counterclockwise
        self.size = self._stored_size[::-1] if self._quarter_turns % 2 else self._stored_size
        self.frame_count = self._stream.frames
        self.stems: list[str] = []

    def __iter__(self) -> Iterator[Any]:
        return chain([self._first_frame], self._frames)

    def crop(self, frame: Any, corners: np.ndarray) -> list[Image.Image]:
        require((frame.width, frame.height) == self._stored_size, f"The frame size of {self._file} changes midway.")
        if (
            self._quarter_turns
            or frame.format.name not in ("yuv420p", "yuvj420p")
            or frame.width % 2
            or frame.height % 2
        ):
            pixels = np.rot90(frame.to_ndarray(format="rgb24"), self._quarter_turns)
            return [Image.fromarray(pixels[top:bottom, left:right]) for left, top, right, bottom in corners]
        return [_crop_yuv420(frame, box) for box in corners]


def _crop_yuv420(frame: Any, box: np.ndarray) -> Image.Image:
    """Converts only `box` to RGB. Converting the whole `frame` would take longer than decoding it."""
    start = box[:2] - box[:2] % 2
    end = box[2:] + box[2:] % 2
    region = type(frame)(*(end - start).tolist(), frame.format.name)
    region.colorspace = frame.colorspace
    region.color_range = frame.color_range
    for source, destination, step in zip(frame.planes, region.planes, (1, 2, 2)):
        left, top = start // step
        _view_plane(destination)[:] = _view_plane(source)[
            top : top + destination.height, left : left + destination.width
        ]
    left, top, right, bottom = box - np.tile(start, 2)
    return Image.fromarray(region.to_ndarray(format="rgb24", threads=1)[top:bottom, left:right])


def _view_plane(plane: Any) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]


def _load_frame(path: Path) -> Image.Image:
    try:
        return convert_to_rgb(path)
    except DECODING_ERRORS as error:
        raise UserError(f"Cannot read the frame {path}: {error}") from None


def _make_natural_key(path: Path) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]
