"""A searchable, editable collection of embedded images."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.console import log_message
from reid_toolkit.data.images.decoding import make_unreadable_images_error
from reid_toolkit.deploy import gallery_file
from reid_toolkit.deploy.entries import Entries, find_members, is_manifest, read_entries
from reid_toolkit.deploy.feature_index import ApproximateIndex, ExactIndex
from reid_toolkit.deploy.gallery_update import embed_entries
from reid_toolkit.deploy.model import Model, encode_modalities, list_images
from reid_toolkit.deploy.searcher import Match, Query, Searcher
from reid_toolkit.deploy.threshold import resolve_threshold
from reid_toolkit.errors import require
from reid_toolkit.neighbors.similarity import l2_normalize
from reid_toolkit.storage.files import get_file_signature


class Gallery:
    """Embedded images with their identities, cameras and tracklets, held in memory. `save` writes them to a file.

    Args:
        model: The model that embeds the images and the queries.
        source: A gallery file from `reid embed` or `save`; a directory or CSV file of images, which are embedded
            now; or None for an empty gallery.
        pool_tracklets: Whether each tracklet is matched as one entry, by its mean feature, under its first path.
    """

    def __init__(self, model: Model, source: str | Path | None = None, pool_tracklets: bool = False) -> None:
        self.model = model
        self._pool_tracklets = pool_tracklets
        self._entries = Entries([])
        self._index: ExactIndex | ApproximateIndex = ExactIndex(torch.empty(0, model.feature_dim))
        self._additions: list[tuple[Entries, Tensor]] = []  # merged on demand, so that `add` copies no earlier feature
        self._searcher: Searcher | None = None
        if source is not None:
            source = Path(source).expanduser()
            if is_manifest(source):
                self._embed_readable(read_entries(source))
            else:
                self._read_file(source)

    def __len__(self) -> int:
        return len(self._get_searcher().candidates)

    @property
    def entries(self) -> Entries:
        """The columns `path`, `name`, `camera`, `tracklet` and `modality`, with one row per image."""
        self._merge_additions()
        return self._entries

    def get_features(self, indices: Any = None) -> np.ndarray:
        """Returns the features, float32 [N, D], of the rows of `entries` at the integer `indices`, or of all rows."""
        self._merge_additions()
        return self._index.get_features(None if indices is None else np.asarray(indices, np.int64)).numpy()

    def add(
        self,
        images: Any,
        name: Any = "",
        camera: Any = "",
        tracklet: Any = "",
        modality: Any = "visible",
        bgr: bool = False,
    ) -> None:
        """Embeds `images` and adds them. A path that is already in the gallery replaces its entry.

        Args:
            images: One image or an iterable of N, as `Model.embed` takes them.
            name: The identity. This and the next three are one value for all images, or a sequence of N.
            camera: The camera's name.
            tracklet: The tracklet ID within its camera.
            modality: "visible" or "infrared".
            bgr: Whether the arrays have OpenCV's channel order.
        """
        images = list_images(images)
        paths = [os.path.abspath(image) if isinstance(image, str | os.PathLike) else "" for image in images]  # noqa: PTH100
        entries = _make_entries(paths, name, camera, tracklet, modality)
        self._append(entries, self.model.embed(images, entries.modality, bgr))

    def add_features(
        self, features: Any, name: Any = "", camera: Any = "", tracklet: Any = "", modality: Any = "visible"
    ) -> None:
        """Adds `features` [N, D] that this gallery's model computed, with metadata as in `add`."""
        features = self._normalize_features(features)
        self._append(_make_entries([""] * len(features), name, camera, tracklet, modality), features.clone())

    def remove(self, name: Any = None, camera: Any = None, tracklet: Any = None, path: Any = None) -> int:
        """Removes the entries that satisfy all the given criteria, and returns how many images those were.

        `name`, `camera` and `tracklet` are each one value or a sequence. `path` is an image, a directory of images or
        a source, or a sequence of those.
        """
        criteria = {"name": name, "camera": camera, "tracklet": tracklet}
        masks = [
            find_members(getattr(self.entries, column_name), np.ravel(_convert_to_text(values)))
            for column_name, values in criteria.items()
            if values is not None
        ]
        if path is not None:
            masks.append(self.entries.find_under_paths(np.ravel(_convert_to_text(path))))
        require(masks, "remove needs at least one of name, camera, tracklet and path.")
        is_removed = np.all(masks, axis=0)
        if is_removed.any():
            self._set_contents(self._entries[~is_removed], self._index.get_features(np.flatnonzero(~is_removed)))
        return int(is_removed.sum())

    def save(self, file: str | Path) -> None:
        """Writes the gallery to `file`, which must be absent or a gallery of the same model."""
        file = Path(file).expanduser()
        with gallery_file.lock_gallery(file, self.model):
            gallery_file.write_gallery(file, self.model, self.entries, self.get_features())

    def search(
        self, images: Any, top: int = 10, modality: Any = "visible", bgr: bool = False, **options: Any
    ) -> list[list[Match]]:
        """Returns the `top` matches of each image, best first.

        `images`, `modality` and `bgr` are as in `Model.embed`, and `options` as in `search_features`.
        """
        return self.search_features(self.model.embed(images, modality, bgr), top, **options)

    def search_tracklet(
        self, images: Any, top: int = 10, modality: Any = "visible", bgr: bool = False, **options: Any
    ) -> list[Match]:
        """Like `search`, but `images` show one person, and their mean feature is the one query."""
        features = self._normalize_features(self.model.embed(images, modality, bgr))
        require(len(features), "search_tracklet needs at least one image.")
        query = Query(features, _convert_to_text(options.pop("exclude_camera", None)))
        return self.search_queries([query], top, **options)[0]

    def search_features(
        self,
        features: Any,
        top: int = 10,
        among: str | None = None,
        rerank: bool = False,
        threshold: float | str | Path | None = None,
        false_match_rate: float | None = None,
        exclude_camera: Any = None,
    ) -> list[list[Match]]:
        """Searches for each of `features` [Q, D].

        Args:
            features: Query features from this gallery's model.
            top: The maximum number of matches per query.
            among: "visible" or "infrared", to search only the entries of that modality.
            rerank: Whether to apply k-reciprocal re-ranking to each query's 200 nearest entries.
            threshold: The minimum cosine of a match, in [-1, 1]; or the run or test directory of this model, from
                whose results the threshold for `false_match_rate` is computed.
            false_match_rate: The fraction of queries of people who are not in the gallery that may get any match, at
                the gallery's current size. The default is 0.001.
            exclude_camera: A camera whose entries are not returned: one for all queries, or a sequence of Q.

        Returns:
            Q lists of `Match`, best first. A list is empty if no entry reaches the threshold.
        """
        features = self._normalize_features(features)
        cameras = Entries([""] * len(features), camera=_convert_to_text(exclude_camera)).camera
        queries = [Query(feature[None], camera) for feature, camera in zip(features, cameras)]
        return self.search_queries(queries, top, among, rerank, threshold, false_match_rate)

    def search_queries(
        self,
        queries: Sequence[Query],
        top: int = 10,
        among: str | None = None,
        rerank: bool = False,
        threshold: float | str | Path | None = None,
        false_match_rate: float | None = None,
    ) -> list[list[Match]]:
        """Like `search_features`, for `queries` that each have their own frames and exclusions."""
        require(top >= 1, f"top must be at least 1, got {top}.")
        if among is not None:
            encode_modalities(among, 1)
            require(not len(self) or among in self.entries.modality, f"The gallery has no {among} images.")
        resolved_threshold = resolve_threshold(threshold, false_match_rate, self.model)
        return self._get_searcher().search(queries, top, among, rerank, resolved_threshold)

    def _read_file(self, file: Path) -> None:
        with gallery_file.open_gallery(file, self.model) as stored:
            self._entries = gallery_file.read_stored_entries(stored)
            if "index" in stored and not self._pool_tracklets:
                self._index = ApproximateIndex(stored["index"][:])
            else:
                self._index = ExactIndex(self._normalize_features(stored["features"][:]))
        outdated = self._entries[gallery_file.find_outdated_entries(self._entries)]
        outdated = replace(outdated, stamp=list(map(get_file_signature, outdated.path)))
        outdated = outdated[outdated.stamp != ""]
        if len(outdated):
            log_message(f"Embedding {len(outdated):,} outdated images again. `reid embed` stores the result in {file}.")
            self._embed_readable(outdated)

    def _embed_readable(self, entries: Entries) -> None:
        errors: list[str] = []
        self._append(*embed_entries(self.model, entries, errors))
        if errors:
            error = make_unreadable_images_error(errors, len(entries))
            if len(errors) == len(entries):
                raise error
            log_message(str(error))

    def _normalize_features(self, features: Any) -> Tensor:
        if hasattr(features, "__len__") and len(features) == 0:
            return torch.empty(0, self.model.feature_dim)
        features = l2_normalize(features, "features", torch.device("cpu"))
        require(
            features.shape[1] == self.model.feature_dim,
            f"features must have shape [N, {self.model.feature_dim}] for this model, got {list(features.shape)}.",
        )
        return features

    def _append(self, entries: Entries, features: np.ndarray | Tensor) -> None:
        self._additions.append((entries, torch.as_tensor(features)))
        self._searcher = None

    def _merge_additions(self) -> None:
        if not self._additions:
            return
        entries = Entries.concatenate([self._entries, *(entries for entries, _ in self._additions)])
        features = torch.cat([self._index.get_features(), *(features for _, features in self._additions)])
        last_indices = {entries.path[index]: index for index in np.flatnonzero(entries.path)}
        is_current = entries.path == ""
        is_current[list(last_indices.values())] = True
        self._additions.clear()
        self._set_contents(entries[is_current], features if is_current.all() else features[is_current])

    def _set_contents(self, entries: Entries, features: Tensor) -> None:
        self._entries = entries
        self._index = ExactIndex(features)
        self._searcher = None

    def _get_searcher(self) -> Searcher:
        if self._searcher is None:
            self._merge_additions()
            self._searcher = Searcher(self._entries, self._index, self._pool_tracklets)
        return self._searcher


def _make_entries(paths: list[str], name: Any, camera: Any, tracklet: Any, modality: Any) -> Entries:
    modality = _convert_to_text(modality)
    encode_modalities(modality, len(paths))
    return Entries(
        path=paths,
        name=_convert_to_text(name),
        modality=modality,
        tracklet=_convert_to_text(tracklet),
        stamp=[path and get_file_signature(path) for path in paths],
        camera=_convert_to_text(camera),
    )


def _convert_to_text(values: Any) -> Any:
    """Converts one value to a string, or a sequence to a list of strings. None becomes the empty string."""
    if isinstance(values, np.ndarray | Tensor):
        values = values.tolist()
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        return "" if values is None else str(values)
    return list(map(_convert_to_text, values))
