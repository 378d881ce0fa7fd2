"""The images, labels and constraints that training may see."""

from pathlib import Path

import numpy as np
import torch

from reid_toolkit.config import Config
from reid_toolkit.data.constraints import Constraints, check_constraints, read_constraints
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.data.images.device_images import DeviceImages
from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.data.loading import read_generated_sets
from reid_toolkit.data.manifest import list_rejections
from reid_toolkit.data.samples import UNKNOWN, UNKNOWN_FRAME, Samples
from reid_toolkit.data.splits import Split


class TrainingSet:
    """The training images of `dataset` under `split`, resized by `resize` for `device`, then the generated images.

    The real images are shuffled and have no paths, since order and file names reveal identities.

    Attributes:
        origin: int64 [R], the index in `dataset.train` of each real image.
        samples: The annotations of all N images, without hidden labels.
        images: Their pixels.
        camera: int64 [N], on `device`.
        modality: int64 [N], on `device`.
        constraints: DATA.CONSTRAINTS_FILE and the rejected pseudo-labels, as indices into `samples`.
        scope: Boolean [N], false for the images that may get no pseudo-label in the current epoch.
        generated_terms: The license terms of the generated sets.
    """

    def __init__(self, config: Config, dataset: Dataset, split: Split, resize: Resize, device: torch.device) -> None:
        self.dataset_indices = np.random.default_rng(config.SEED).permutation(np.flatnonzero(~split.held_out))
        generated_sets = read_generated_sets(config)
        self.generated_terms = [terms for _, terms in generated_sets if terms]
        train = select_visible_annotations(config, dataset, split)
        all_samples = Samples.join([train, *(samples for samples, _ in generated_sets)])
        indices = np.append(self.dataset_indices, np.arange(len(train), len(all_samples)))
        self.constraints = _read_constraints(config, dataset, train).select(self.dataset_indices, len(train))
        self.images = DeviceImages(ImageStore(all_samples.image, resize).subset(indices), device)
        self.images.upload()
        samples = all_samples[indices]
        self.samples = samples.replace(
            image=np.full(len(samples), "", object),
            camera=samples.camera if config.DATA.USE_CAMERAS else np.zeros_like(samples.camera),
            frame=samples.frame if config.DATA.USE_CAMERAS else np.full_like(samples.frame, UNKNOWN_FRAME),
            tracklet=np.where(samples.tracklet == UNKNOWN, UNKNOWN, samples.index_tracklets()[1].astype(str)),
        )
        self.scope = np.ones(len(samples), bool)
        self.camera = torch.tensor(self.samples.camera, device=device)
        self.modality = torch.tensor(self.samples.modality, device=device)


def select_visible_annotations(config: Config, dataset: Dataset, split: Split) -> Samples:
    """Returns `dataset.train` with only the labels that `split` keeps, and without tracklets if `config` hides them."""
    train = dataset.train
    if not config.DATA.USE_TRACKLETS:
        train = train.replace(tracklet=np.full(len(train), UNKNOWN), frame=np.full_like(train.frame, UNKNOWN_FRAME))
    return split.hide_labels(train)


def _read_constraints(config: Config, dataset: Dataset, train: Samples) -> Constraints:
    file = config.DATA.CONSTRAINTS_FILE
    constraints = read_constraints(Path(file).expanduser(), train) if file else Constraints()
    rejections = list_rejections(dataset.training_rows)
    if not rejections:
        return constraints
    index_by_path = {path: index for index, path in enumerate(train.image)}
    pairs = [[index_by_path[path] for path in pair] for pair in rejections if index_by_path.keys() >= set(pair)]
    rejected = Constraints.from_pairs(cannot_link=pairs).cannot_link
    # A label or tracklet that has joined the two images since the rejection is the user's later decision.
    identities = train.identity[rejected]
    tracklets = train.index_tracklets()[1][rejected]
    is_overruled = (identities[:, 0] == identities[:, 1]) & (identities[:, 0] != UNKNOWN)
    is_overruled |= tracklets[:, 0] == tracklets[:, 1]
    constraints += Constraints.from_pairs(cannot_link=rejected[~is_overruled])
    check_constraints(constraints, train, f"{file}, with the rejected pseudo-labels of {dataset.title},")
    return constraints
