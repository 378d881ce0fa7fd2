"""Generated image sets: one HDF5 file of images, or a directory of images from any other generator."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from PIL import Image

from reid_toolkit.console import track_progress
from reid_toolkit.data.layout import list_images_recursively
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import require
from reid_toolkit.storage.hdf5 import open_hdf5, write_hdf5

FORMAT_VERSION = 1
FILE_NAME = "generated.h5"
D_IMAGES = "d_images"
C_IMAGES = "c_images"
GENERATOR_BY_SOURCE = {D_IMAGES: "dcgan", C_IMAGES: "cyclegan"}
INDEX_SEPARATOR = "::"  # "generated.h5::7" refers to image 7 of a set, wherever an image path is expected


def write_set(
    path: Path, batches: Iterable[np.ndarray], image_count: int, image_size: Sequence[int], **metadata: Any
) -> None:
    """Writes a generated set atomically.

    Args:
        path: The HDF5 file.
        batches: uint8 [n, height, width, 3], with `image_count` images in total.
        image_count: The number of images.
        image_size: The height and width in pixels.
        **metadata: Stored as attributes: `kind`, `generator`, `source`, `seed` and `terms`.
    """
    with write_hdf5(path, FORMAT_VERSION) as stored:
        stored.attrs.update(metadata)
        images = stored.create_dataset("images", (image_count, *image_size, 3), np.uint8)
        start = 0
        for batch in batches:
            images[start : start + len(batch)] = batch
            start += len(batch)


def unpack_set(path: Path, output_directory: Path) -> int:
    """Writes each image of the set at `path` as a PNG file in the empty `output_directory`, and returns their count."""
    require(
        not output_directory.exists() or (output_directory.is_dir() and not any(output_directory.iterdir())),
        f"{output_directory} is not empty. Choose a new directory.",
    )
    with open_hdf5(path, FORMAT_VERSION, "images") as stored:
        output_directory.mkdir(parents=True, exist_ok=True)
        for index, pixels in enumerate(track_progress(stored["images"], "Writing images")):
            Image.fromarray(pixels).save(output_directory / f"{index:06d}.png")
        return len(stored["images"])


def read_generated_samples(location: str, image_count: int, source: str, dataset_name: str) -> tuple[Samples, str]:
    """Lists the images of a generated set.

    Args:
        location: A set's file, the directory that holds it, or a directory of images.
        image_count: The number of images to take from the start. 0 takes all.
        source: `D_IMAGES` or `C_IMAGES`.
        dataset_name: The training dataset, which error messages use to name the generator's config.

    Returns:
        The samples, and the set's license terms.
    """
    path = Path(location).expanduser().absolute()
    if (path / FILE_NAME).exists():
        path = path / FILE_NAME
    config_name = f"gan/{GENERATOR_BY_SOURCE[source]}_{dataset_name}.yaml"
    hint = f"Generate the images with: python tools/generate.py --config-file {config_name}"
    if image_count:
        hint += f" GENERATE.COUNT {image_count}"
    require(path.exists(), f"DATA.{source.upper()} is {location}, which does not exist. {hint} OUTPUT_DIR {location}")
    if path.is_dir():
        images = list_images_recursively(path)
        terms = ""
    else:
        with open_hdf5(path, FORMAT_VERSION, "images") as stored:
            images = [f"{path}{INDEX_SEPARATOR}{index}" for index in range(len(stored["images"]))]
            terms = str(stored.attrs["terms"])
        hint += f" MODEL.WEIGHTS {path.parent} OUTPUT_DIR <a new directory>"
    required_count = max(image_count, 1)
    require(
        len(images) >= required_count,
        f"{path} holds {len(images):,} images, and this run needs {required_count:,}. {hint}",
    )
    return Samples.of(images[: image_count or None], source=source), terms


def get_source_file(reference: str) -> str:
    """Returns the file that holds the image `reference`: a generated set's file, or `reference` itself."""
    path, separator, index = reference.rpartition(INDEX_SEPARATOR)
    return path if separator and index.isdigit() else reference


class LazyImages(Sequence[Any]):
    """Resolves `references` for decoding: an image path stays as it is, and an image of a set is read as pixels."""

    def __init__(self, references: list[str]) -> None:
        self.references = references
        set_paths = {get_source_file(reference) for reference in references} - set(references)
        self.images_by_set = {path: h5py.File(path, locking=False)["images"] for path in set_paths}

    def __len__(self) -> int:
        return len(self.references)

    def __getitem__(self, index: Any) -> Any:
        reference = self.references[index]
        path, _, index_in_set = reference.rpartition(INDEX_SEPARATOR)
        return self.images_by_set[path][int(index_in_set)] if path in self.images_by_set else reference
