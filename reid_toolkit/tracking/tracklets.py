"""The tracklets of a manifest, with the full tracks that `reid crop` stored beside their crops."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse

from reid_toolkit.data.annotations import normalize_names
from reid_toolkit.data.manifest import COLUMN_ALIASES, Manifest
from reid_toolkit.data.samples import UNKNOWN, group_indices
from reid_toolkit.errors import require
from reid_toolkit.neighbors.linkage_continuations import Continuations
from reid_toolkit.storage.table import read_table
from reid_toolkit.tracking.crop_directory import TRACKS_FILE
from reid_toolkit.tracking.motion import find_continuations
from reid_toolkit.tracking.tracks import Tracks, read_mot_file


@dataclass(frozen=True)
class CameraTracks:
    """All the `tracks` of one camera, and the tracklet index [N] of each box, or -1 if its track has no crop."""

    tracks: Tracks
    tracklet_indices: np.ndarray


@dataclass(frozen=True)
class Tracklets:
    """T tracklets. An image without a tracklet is one of its own, and is named by its path.

    Attributes:
        first_images: [T] index of each tracklet's first image.
        indices: [N] tracklet index of each image.
        cameras: [T] camera names.
        names: [T] tracklet names.
        tracks_by_camera: The full tracks of each camera whose tracklets all come from `reid crop`.
    """

    first_images: np.ndarray
    indices: np.ndarray
    cameras: np.ndarray
    names: np.ndarray
    tracks_by_camera: dict[str, CameraTracks]

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        """Groups the images of `manifest`, and reads the track files beside them."""
        first_images, indices = manifest.samples.index_tracklets()
        paths = manifest.samples.image[first_images]
        cameras = manifest.camera_names[first_images]
        names = np.where(manifest.tracklet_names[first_images] == UNKNOWN, paths, manifest.tracklet_names[first_images])
        tracks_by_camera = {}
        for members in group_indices(cameras):
            directories = {Path(path).parent for path in paths[members]}
            file = directories.pop() / TRACKS_FILE
            if directories or not file.is_file():
                continue
            tracks = read_mot_file(file, [])
            track_ids, track_indices = np.unique(tracks.ids, return_inverse=True)
            index_by_name = dict(zip(names[members], members))
            tracklet_indices = np.array([index_by_name.pop(str(track_id), -1) for track_id in track_ids])
            if not index_by_name:
                tracks_by_camera[str(cameras[members[0]])] = CameraTracks(tracks, tracklet_indices[track_indices])
        return cls(first_images, indices, cameras, names, tracks_by_camera)

    def __len__(self) -> int:
        return len(self.first_images)

    def find_simultaneous_pairs(self) -> np.ndarray:
        """Returns [M, 2] the first images of every two tracklets whose full tracks share a frame."""
        pairs = [np.empty((0, 2), np.int64)]
        for camera in self.tracks_by_camera.values():
            has_crop = camera.tracklet_indices >= 0
            frames = np.unique(camera.tracks.frames[has_crop], return_inverse=True)[1]
            presence = sparse.csr_array((np.ones(len(frames), bool), (camera.tracklet_indices[has_crop], frames)))
            pairs.append(np.column_stack(sparse.triu(presence @ presence.T, 1).coords))
        return self.first_images[np.concatenate(pairs)]

    def find_continuations(self) -> Continuations:
        """Returns the pairs of tracklets of which the second may continue the motion of the first."""
        continuations = Continuations()
        for camera in self.tracks_by_camera.values():
            box_continuations = find_continuations(camera.tracks)
            pairs = camera.tracklet_indices[box_continuations.pairs]
            has_crops = (pairs >= 0).all(1)
            continuations += Continuations(pairs[has_crops], box_continuations.costs[has_crops])
        return continuations

    def count_boxes(self) -> np.ndarray:
        """Returns [T] the number of boxes in each full track, or else the number of crops."""
        counts = np.bincount(self.indices)
        for camera in self.tracks_by_camera.values():
            members, box_counts = np.unique(camera.tracklet_indices[camera.tracklet_indices >= 0], return_counts=True)
            counts[members] = box_counts
        return counts

    def read_true_identities(self, file: Path) -> np.ndarray:
        """Returns [T] identities, or UNKNOWN, from the CSV `file` with the columns camera, tracklet and identity."""
        table = read_table(file, key="tracklet", aliases=COLUMN_ALIASES)
        require(
            "identity" in table.rows[0], f"{file} has no column 'identity'. It needs camera, tracklet and identity."
        )
        columns = [
            normalize_names([row.get(name, "") for row in table.rows], name, [])
            for name in ("camera", "tracklet", "identity")
        ]
        identity_by_key: dict[tuple[str, str], str] = {}
        for camera, name, identity, line_number in zip(*columns, table.lines):
            require(
                not identity or identity_by_key.setdefault((camera, name), identity) == identity,
                f"{file}, line {line_number}: tracklet '{name}' of camera '{camera}' already has another identity.",
            )
        identities = np.array([identity_by_key.get(key, UNKNOWN) for key in zip(self.cameras, self.names)])
        require(
            (identities != UNKNOWN).any(),
            f"{file} gives no identity to any tracklet, such as '{self.names[0]}' of camera '{self.cameras[0]}'.",
        )
        return identities
