"""Selects the images that are most useful to label next, or the pairs that are most useful to compare."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from reid_toolkit.artifacts.training_features import TrainingFeatures
from reid_toolkit.assigners.suggest import predict_node_labels, suggest_labels
from reid_toolkit.config import Config
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.data.loading import choose_split
from reid_toolkit.data.targets import NONE
from reid_toolkit.data.view import TrainingView
from reid_toolkit.errors import require
from reid_toolkit.questions.edits import impose_constraints
from reid_toolkit.questions.partition import UNASSIGNED, Partition
from reid_toolkit.questions.selection import select_batch
from reid_toolkit.registry import ASSIGNERS
from reid_toolkit.tasks.reid.feature_cache import FeatureCache
from reid_toolkit.tasks.reid.training_set import TrainingSet
from reid_toolkit.workflows.runtime_scope import open_runtime
from reid_toolkit.zoo.provenance import build_encoder, read_dataset_for_model


@contextmanager
def open_training_view(config: Config) -> Iterator[tuple[TrainingView, Dataset, np.ndarray]]:
    """Yields a view of the real training images of `config`, their dataset, and their indices in `dataset.train`."""
    with open_runtime(config) as (runtime, _):
        dataset = read_dataset_for_model(config)
        encoder = build_encoder(config)
        data = TrainingSet(config, dataset, choose_split(config, dataset), encoder.architecture.resize, runtime.device)
        view = TrainingView(
            data.samples[: len(data.dataset_indices)],
            FeatureCache(encoder, data, runtime),
            constraints=data.constraints,
        )
        yield view, dataset, data.dataset_indices


def suggest_images(config: Config, count: int) -> list[tuple[str, float]]:
    """Returns the paths of up to `count` images to label, best first, each with its expected gain in images."""
    with open_training_view(config) as (view, dataset, indices):
        _check_has_unlabeled_images(view, dataset)
        suggestions = suggest_labels(view, count, ASSIGNERS.build("anchored", config.ASSIGNER))
    return [(dataset.train.image[indices[image]], expected_gain) for image, expected_gain in suggestions]


def suggest_pairs(config: Config, count: int) -> list[tuple[str, str, float]]:
    """Returns the paths of up to `count` pairs to compare, best first, each with its expected gain in images."""
    with open_training_view(config) as (view, dataset, indices):
        _check_has_unlabeled_images(view, dataset)
        samples = view.samples.replace(image=dataset.train.image[indices])
        images = TrainingFeatures.from_samples(samples, dataset.image_names[indices], view.features())
        labels = predict_node_labels(view, ASSIGNERS.build("anchored", config.ASSIGNER)).labels[images.tracklets]
    partition = Partition(images, np.where(labels == NONE, UNASSIGNED, labels.astype(str)), samples.labeled)
    impose_constraints(partition, view.constraints)
    node_paths = images.paths[partition.representative_images]
    return [
        (node_paths[question.first[0]], node_paths[question.second[0]], question.expected_gain)
        for question in select_batch(partition, count)
    ]


def _check_has_unlabeled_images(view: TrainingView, dataset: Dataset) -> None:
    require(len(view.unlabeled), f"Every training image of {dataset.title} already has a label.")
