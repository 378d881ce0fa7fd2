"""Builds the queries of `reid search` from images, directories, CSV files and gallery tracklets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from reid_toolkit.deploy.entries import DEFAULT_MODALITY, Entries, is_manifest, list_absolute_paths, read_entries
from reid_toolkit.deploy.gallery import Gallery
from reid_toolkit.deploy.searcher import Query
from reid_toolkit.errors import require


@dataclass(frozen=True)
class QueryImages:
    """The `entries` of one query, which is an image or a tracklet, and their `features` [frames, D]."""

    entries: Entries
    features: np.ndarray

    @property
    def title(self) -> str:
        """The tracklet and its camera, or the image's path."""
        if not self.entries.tracklet[0]:
            return self.entries.path[0]
        return format_location(self.entries.camera[0], self.entries.tracklet[0])

    def build_query(self, exclude_camera: bool) -> Query:
        """Builds the query. It excludes a tracklet's own images, and with `exclude_camera` all of its camera."""
        camera = self.entries.camera[0]
        require(
            camera or not exclude_camera,
            f"--exclude-same-camera needs the camera of the query {self.title}. Pass --camera, or a CSV file with a "
            "camera column.",
        )
        is_tracklet = self.entries.tracklet[0] or len(self.entries) > 1
        excluded_paths = list_absolute_paths(self.entries.path if is_tracklet else ())
        return Query(torch.from_numpy(self.features), camera if exclude_camera else "", frozenset(excluded_paths))


def format_location(camera: str, tracklet: str) -> str:
    """Returns "camera C, tracklet T", without the parts that are unknown."""
    return ", ".join(f"{label} {value}" for label, value in (("camera", camera), ("tracklet", tracklet)) if value)


def list_query_entries(paths: Sequence[Path], modality: str | None) -> Entries:
    """Lists the images of `paths`, which are images, directories or CSV files. `modality` overrides a CSV file's."""
    tables = [Entries([])]
    for path in paths:
        if path.is_dir():
            entries = read_entries(path, modality)
            root = f"{path.resolve()}{os.sep}"
            typed_paths = [str(path / image_path.removeprefix(root)) for image_path in entries.path]
            tables.append(replace(entries, path=typed_paths, tracklet=""))  # each image of a directory is one query
        elif is_manifest(path):
            tables.append(read_entries(path, modality))
        else:
            tables.append(Entries([str(path)], modality=modality or DEFAULT_MODALITY))
    return Entries.concatenate(tables)


def collect_queries(
    entries: Entries, gallery: Gallery, tracklet: str | None, camera: str | None, as_tracklet: bool
) -> list[QueryImages]:
    """Embeds query images and groups them by tracklet.

    Args:
        entries: The query images. If there are none, `tracklet` is taken from `gallery`.
        gallery: Provides the model, and the camera of query images that it contains.
        tracklet: If given, the one tracklet ID to search for.
        camera: The camera of `tracklet`, and of query images whose camera is unknown.
        as_tracklet: Whether all the images are one query.
    """
    if not len(entries):
        indices = _find_tracklet(gallery.entries, tracklet, camera, "the gallery")
        return [QueryImages(gallery.entries[indices], gallery.get_features(indices))]
    _fill_cameras(entries, gallery.entries, camera)
    if tracklet is not None:
        entries = entries[_find_tracklet(entries, tracklet, camera, "the query files")]
    features = gallery.model.embed(entries.path, entries.modality)
    groups = [list(range(len(entries)))] if as_tracklet else entries.group_tracklets()
    return [QueryImages(entries[group], features[group]) for group in groups]


def _fill_cameras(entries: Entries, gallery_entries: Entries, camera: str | None) -> None:
    cameras_by_path = dict(zip(gallery_entries.path, gallery_entries.camera))
    for index in np.flatnonzero(entries.camera == ""):
        gallery_cameras = [cameras_by_path.get(path, "") for path in list_absolute_paths([entries.path[index]])]
        entries.camera[index] = camera or max(gallery_cameras)


def _find_tracklet(entries: Entries, tracklet: str | None, camera: str | None, description: str) -> np.ndarray:
    indices = np.flatnonzero((entries.tracklet == tracklet) & ((entries.camera == camera) | (camera is None)))
    require(len(indices), f"There is no {format_location(camera or '', tracklet or '')} in {description}.")
    matching = entries[indices]
    cameras = sorted(set(matching.camera))
    require(len(cameras) == 1, f"Tracklet {tracklet} exists in cameras {', '.join(cameras)}. Choose one with --camera.")
    require(
        len(matching.group_tracklets()) == 1,
        f"Several sources or modalities in {description} have a tracklet {tracklet}. Pass its CSV file as the query.",
    )
    return indices
