"""An immutable column table of images and their annotations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

VISIBLE = 0
INFRARED = 1
MODALITIES = ("visible", "infrared")
UNKNOWN = ""
UNKNOWN_FRAME = -1
REAL = "real"


@dataclass(frozen=True)
class Samples:
    """Read-only columns of shape [N], one row per image. Indexing selects rows.

    Attributes:
        image: File paths.
        identity: Identity names, or UNKNOWN for an unlabeled image.
        camera: Camera numbers, from 1; 0 if unknown.
        modality: VISIBLE or INFRARED.
        tracklet: Tracklet names, unique across cameras, or UNKNOWN for an untracked image.
        source: REAL, or the name of a generated set.
        frame: Frame numbers within each camera, or UNKNOWN_FRAME.
    """

    image: np.ndarray
    identity: np.ndarray
    camera: np.ndarray
    modality: np.ndarray
    tracklet: np.ndarray
    source: np.ndarray
    frame: np.ndarray

    def __post_init__(self) -> None:
        for column in self._get_columns():
            column.flags.writeable = False

    @classmethod
    def of(
        cls,
        image: Iterable[Any],
        identity: Any = UNKNOWN,
        camera: Any = 0,
        modality: Any = VISIBLE,
        tracklet: Any = UNKNOWN,
        source: Any = REAL,
        frame: Any = UNKNOWN_FRAME,
    ) -> Self:
        """Builds a table from N `image` paths. Every other column is a sequence of N values, or one value for all."""
        paths = np.array([str(path) for path in image], dtype=object)

        def make_column(values: Any, dtype: type) -> np.ndarray:
            return np.broadcast_to(np.asarray(values, dtype), len(paths)).copy()

        return cls(
            image=paths,
            identity=make_column(identity, str),
            camera=make_column(camera, np.int64),
            modality=make_column(modality, np.int64),
            tracklet=make_column(tracklet, str),
            source=make_column(source, str),
            frame=make_column(frame, np.int64),
        )

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> Self:
        """Concatenates the rows of `parts`."""
        return cls(*map(np.concatenate, zip(*(part._get_columns() for part in parts))))

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, indices: np.ndarray | slice | list[int]) -> Self:
        return type(self)(*(column[indices] for column in self._get_columns()))

    def replace(self, **columns: np.ndarray) -> Self:
        """Returns a copy in which `columns`, each of shape [N], replace the columns of the same names."""
        return replace(self, **columns)

    @property
    def labeled(self) -> np.ndarray:
        """Boolean [N]: the images that have an identity."""
        return self.identity != UNKNOWN

    @property
    def identities(self) -> np.ndarray:
        """The distinct known identities, sorted. An identity's index here is its class."""
        return np.unique(self.identity[self.labeled])

    @property
    def classes(self) -> np.ndarray:
        """int64 [N]: each image's class, or -1 if it is unlabeled."""
        return np.where(self.labeled, np.searchsorted(self.identities, self.identity), -1)

    def index_tracklets(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns each tracklet's first image index [T], ascending, and each image's tracklet index [N].

        An untracked image is a tracklet of its own.
        """
        _, first_indices, inverse = np.unique(self.tracklet, return_index=True, return_inverse=True)
        first_index_by_image = np.where(self.tracklet == UNKNOWN, np.arange(len(self)), first_indices[inverse])
        return np.unique(first_index_by_image, return_inverse=True)

    def with_tracklet_labels(self) -> Self:
        """Returns a copy in which the identity of any labeled image is propagated to its whole tracklet."""
        representatives, tracklet_indices = self.index_tracklets()
        representatives[tracklet_indices[self.labeled]] = np.flatnonzero(self.labeled)
        return self.replace(identity=self.identity[representatives[tracklet_indices]])

    def _get_columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]


def group_indices(groups: np.ndarray) -> list[np.ndarray]:
    """Returns the indices of each distinct value of `groups` [N], in ascending order of value."""
    order = np.argsort(groups, kind="stable")
    if not len(order):
        return []
    starts = np.unique(groups[order], return_index=True)[1]
    return np.split(order, starts[1:])
