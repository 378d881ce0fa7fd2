"""training_features.h5: the final features of a run's training images, so that `reid review` opens without a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import h5py
import numpy as np

from reid_toolkit.data.samples import Samples
from reid_toolkit.storage.hdf5 import open_hdf5, write_hdf5

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
FILE_NAME = "training_features.h5"
MAX_FEATURE_DIM = 256
MAX_PROJECTION_SAMPLE_COUNT = 10_000
SUBSPACE_ITERATION_COUNT = 2
TEXT_COLUMNS = ("paths", "names")
NUMERIC_COLUMNS = ("cameras", "tracklets", "frames", "features")


@dataclass(frozen=True)
class TrainingFeatures:
    """Compact features of N images, with the columns that question selection needs. It holds no label.

    Attributes:
        paths: The absolute path [N] of each image.
        names: The path [N] of each image within its dataset.
        cameras: int64 [N], the camera number, or 0.
        tracklets: int64 [N], the tracklet index, from 0 with no gaps. An image without a tracklet has its own.
        frames: int64 [N], the frame number, or -1.
        features: float16 [N, D], centered per camera and modality, with D at most MAX_FEATURE_DIM.
    """

    paths: np.ndarray
    names: np.ndarray
    cameras: np.ndarray
    tracklets: np.ndarray
    frames: np.ndarray
    features: np.ndarray

    @classmethod
    def from_samples(cls, samples: Samples, names: np.ndarray, features: "Tensor") -> Self:
        """Centers and projects the L2-normalized `features` [N, D] of `samples`, whose dataset paths are `names`."""
        import torch  # reading the file must not wait for this import

        from reid_toolkit.neighbors.similarity import center_by_group

        features = center_by_group(features.float(), torch.tensor(2 * samples.camera + samples.modality)).cpu()
        if features.shape[1] > MAX_FEATURE_DIM:
            subset = features[:: 1 + len(features) // MAX_PROJECTION_SAMPLE_COUNT]
            basis = torch.randn(features.shape[1], MAX_FEATURE_DIM, generator=torch.Generator().manual_seed(0))
            for _ in range(SUBSPACE_ITERATION_COUNT):  # approaches the principal axes, far faster than an exact PCA
                basis = torch.linalg.qr(subset.T @ (subset @ basis)).Q
            features = features @ basis
        paths = np.array([str(Path(path).absolute()) for path in samples.image], dtype=object)
        return cls(paths, names, samples.camera, samples.index_tracklets()[1], samples.frame, features.half().numpy())

    def select(self, indices: np.ndarray) -> Self:
        """Returns the images `indices`, with their tracklets renumbered."""
        columns = {column: getattr(self, column)[indices] for column in (*TEXT_COLUMNS, *NUMERIC_COLUMNS)}
        columns["tracklets"] = np.unique(columns["tracklets"], return_inverse=True)[1]
        return type(self)(**columns)

    def save(self, file: Path) -> None:
        """Writes `file` atomically."""
        with write_hdf5(file, FORMAT_VERSION) as stored:
            for column in TEXT_COLUMNS:
                stored.create_dataset(column, data=getattr(self, column), dtype=h5py.string_dtype())
            for column in NUMERIC_COLUMNS:
                stored[column] = getattr(self, column)

    @classmethod
    def load(cls, file: Path) -> Self:
        """Reads a `file` that `save` wrote."""
        with open_hdf5(file, FORMAT_VERSION, *TEXT_COLUMNS, *NUMERIC_COLUMNS) as stored:
            text_columns = [stored[column].asstr()[()] for column in TEXT_COLUMNS]
            return cls(*text_columns, *(stored[column][()] for column in NUMERIC_COLUMNS))
