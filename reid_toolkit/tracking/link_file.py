"""The HDF5 file beside links.csv, which holds each crop's features and link for `reid review`."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from reid_toolkit.storage.hdf5 import open_hdf5, write_hdf5

FORMAT_VERSION = 1
TEXT_COLUMNS = ("images", "cameras", "tracklets", "labels", "identities")
NUMBER_COLUMNS = ("features", "frames", "confidences")


@dataclass(frozen=True)
class LinkFile:
    """The result of `reid link`, with one element for each row of its input.

    Attributes:
        manifest: The absolute path of the input.
        model: The model's zoo name, URL or absolute path.
        constraints_file: The absolute path of the constraints, or "".
        one_track_per_camera: Whether that rule applied.
        images: [N] absolute paths.
        features: float32 [N, D].
        cameras: [N] the input's text.
        tracklets: [N] the input's text.
        frames: [N] frame numbers, or -1.
        labels: [N] given identities, or "".
        identities: [N] linked identities, as text.
        confidences: [N] in [0, 1].
    """

    manifest: Path
    model: str
    constraints_file: str
    one_track_per_camera: bool
    images: np.ndarray
    features: np.ndarray
    cameras: np.ndarray
    tracklets: np.ndarray
    frames: np.ndarray
    labels: np.ndarray
    identities: np.ndarray
    confidences: np.ndarray


def get_link_file_path(links_table: Path) -> Path:
    """Returns the HDF5 file that belongs to the CSV file `links_table`."""
    return links_table.with_suffix(".features.h5")


def write_link_file(links_table: Path, content: LinkFile) -> None:
    """Writes `content` atomically beside the CSV file `links_table`."""
    with write_hdf5(get_link_file_path(links_table), FORMAT_VERSION) as file:
        file.attrs["manifest"] = str(content.manifest)
        file.attrs["model"] = content.model
        file.attrs["constraints_file"] = content.constraints_file
        file.attrs["one_track_per_camera"] = content.one_track_per_camera
        for name in TEXT_COLUMNS:
            file.create_dataset(name, data=getattr(content, name).astype(object), dtype=h5py.string_dtype())
        for name in NUMBER_COLUMNS:
            file[name] = getattr(content, name)


def read_link_file(links_table: Path) -> LinkFile:
    """Reads what `write_link_file` wrote beside the CSV file `links_table`."""
    with open_hdf5(get_link_file_path(links_table), FORMAT_VERSION, *TEXT_COLUMNS, *NUMBER_COLUMNS) as file:
        columns = {name: file[name].asstr()[:].astype(str) for name in TEXT_COLUMNS}
        columns |= {name: file[name][:] for name in NUMBER_COLUMNS}
        return LinkFile(
            manifest=Path(file.attrs["manifest"]),
            model=file.attrs["model"],
            constraints_file=file.attrs["constraints_file"],
            one_track_per_camera=bool(file.attrs["one_track_per_camera"]),
            **columns,
        )
