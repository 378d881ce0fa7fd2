"""The features of a dataset's test images, and features.h5, which stores them for plots."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.data.samples import Samples
from reid_toolkit.evaluation.matcher import QueryGalleryMatcher
from reid_toolkit.storage.hdf5 import open_hdf5, write_hdf5

FORMAT_VERSION = 1
FILE_NAME = "features.h5"


class Features:
    """The `features` [N, D] of the images at `paths` [N], looked up by path."""

    def __init__(self, paths: Sequence[str] | np.ndarray, features: Tensor) -> None:
        self.features = features
        self.index_by_path = {path: index for index, path in enumerate(paths)}

    def get_features(self, samples: Samples) -> Tensor:
        """Returns the features [len(samples), D] of `samples`."""
        return self.features[[self.index_by_path[path] for path in samples.image]]

    def build_matcher(
        self, split: EvaluationSplit, trial: int = 0, queries: np.ndarray | slice = slice(None)
    ) -> QueryGalleryMatcher:
        """Returns a matcher for the gallery `trial` of `split`, and its queries at the indices `queries`."""
        split = replace(split, query=split.query[queries])
        members, member_groups, query_groups = _group_query_images(split)
        group_sums = self.features.new_zeros(query_groups.max() + 1, self.features.shape[1])
        group_sums.index_add_(0, torch.tensor(member_groups, device=group_sums.device), self.get_features(members))
        query = split.query
        gallery = split.galleries[trial]
        query_features = group_sums[query_groups]
        gallery_features = self.get_features(gallery)
        if split.swapped:
            query, gallery = gallery, query
            query_features, gallery_features = gallery_features, query_features
        annotations = query.identity, gallery.identity, query.camera, gallery.camera
        device = str(self.features.device)
        return QueryGalleryMatcher(query_features, gallery_features, *annotations, split.protocol, device)

    def save(self, directory: Path, dataset: Dataset) -> None:
        """Writes FILE_NAME to `directory`, without multi-query images. Paths are relative to `dataset`."""
        images = collect_images([split for split in dataset.evaluation_splits if split.pooled is None])
        with write_hdf5(directory / FILE_NAME, FORMAT_VERSION) as stored:
            stored["paths"] = [os.fsencode(path.removeprefix(f"{dataset.root}{os.sep}")) for path in images.image]
            stored["features"] = self.get_features(images).cpu().numpy()

    @classmethod
    def load(cls, directory: Path, dataset: Dataset) -> Self:
        """Reads what `save` wrote to `directory` for `dataset`."""
        with open_hdf5(directory / FILE_NAME, FORMAT_VERSION, "paths", "features") as stored:
            paths = [str(dataset.root / os.fsdecode(path)) for path in stored["paths"][:]]
            return cls(paths, torch.from_numpy(stored["features"][:]))


def collect_images(splits: Sequence[EvaluationSplit]) -> Samples:
    """Returns each image that `splits` need, once."""
    images = Samples.join([part for split in splits for part in (_group_query_images(split)[0], *split.galleries)])
    return images[np.unique(images.image, return_index=True)[1]]


def _group_query_images(split: EvaluationSplit) -> tuple[Samples, np.ndarray, np.ndarray]:
    """Returns the images whose mean feature represents a query, the group index of each, and that of each query."""
    query = split.query
    if split.pooled is None:
        return query, np.arange(len(query)), np.arange(len(query))
    images = Samples.join([query, split.pooled])
    groups = np.unique(np.char.add(images.identity, np.char.mod(" %d", images.camera)), return_inverse=True)[1]
    query_groups, multi_query_groups = np.split(groups, [len(query)])
    # A query without multi-query images represents itself.
    is_member = np.concatenate([~np.isin(query_groups, multi_query_groups), np.isin(multi_query_groups, query_groups)])
    return images[is_member], groups[is_member], query_groups
