"""Throughput of `decode_batches` by thread count, on Market-size JPEGs resized to 256 x 128.

Run with `python -m benchmarks.decoding`.
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from reid_toolkit.data.images import decoding
from reid_toolkit.data.images.pedestrians import Camera, Person, render_tracklet

FILE_COUNT = 1024
IMAGE_COUNT = 8192
RESIZE = decoding.Resize(256, 128)


def write_crops(directory: Path) -> list[str]:
    """Writes `FILE_COUNT` synthetic crops to `directory`, and returns their paths, repeated to `IMAGE_COUNT`."""
    rng = np.random.default_rng(0)
    crops = render_tracklet(Person.sample(rng), Camera.sample(rng, False), rng, FILE_COUNT)
    paths = [str(directory / f"{index}.jpg") for index in range(FILE_COUNT)]
    for crop, path in zip(crops, paths):
        crop.save(path)
    return paths * (IMAGE_COUNT // FILE_COUNT)


def decode_serially(paths: list[str]) -> None:
    """The baseline: Pillow's documented calls, one image at a time."""
    for path in paths:
        np.asarray(Image.open(path).convert("RGB").resize((RESIZE.width, RESIZE.height), Image.Resampling.BILINEAR))


def decode_in_batches(paths: list[str]) -> None:
    """Consumes `decode_batches` as fast as it yields."""
    for _ in decoding.decode_batches(paths, RESIZE):
        pass


def print_throughput(name: str, decode: Callable[[list[str]], None], paths: list[str]) -> None:
    """Prints the images per second and the CPU time per image of `decode(paths)`."""
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    decode(paths)
    images_per_second = len(paths) / (time.perf_counter() - wall_start)
    cpu_microseconds = 1e6 * (time.process_time() - cpu_start) / len(paths)
    print(f"{name:28}{images_per_second:8,.0f} images/s{cpu_microseconds:8,.0f} us of CPU per image")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        paths = write_crops(Path(directory))
        print_throughput("serial Pillow loop", decode_serially, paths)
        for thread_count in (1, 2, 4, 6, 8, 12, 16):
            if thread_count <= (os.cpu_count() or 1):
                with patch.object(decoding, "THREAD_COUNT", thread_count):
                    print_throughput(f"decode_batches, {thread_count} threads", decode_in_batches, paths)


if __name__ == "__main__":
    main()
