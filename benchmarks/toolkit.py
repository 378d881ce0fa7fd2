"""Each job through this toolkit. A function prepares the input, and returns the job that is timed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import reid_toolkit as reid
from benchmarks import inputs
from benchmarks.measure import MAX_REPEATS

type Job = Callable[[], Any]


def prepare_score(directory: Path, query_count: int, gallery_count: int, rerank: bool = False) -> Job:
    data = inputs.make_features(query_count + gallery_count)
    query = data[:query_count]
    gallery = data[query_count:]

    def run_job() -> list[float]:
        labels = query.ids, gallery.ids, query.cameras, gallery.cameras
        scores = reid.evaluate(query.features, gallery.features, *labels, rerank=rerank)
        return [scores.mAP, scores.rank(1), scores.rank(5)]

    return run_job


prepare_rerank = partial(prepare_score, rerank=True)


def prepare_cluster(directory: Path, image_count: int) -> Job:
    return partial(reid.cluster, inputs.make_features(image_count).features)


def prepare_label(directory: Path, image_count: int) -> Job:
    """The default assigner, from a tenth of the labels. The job returns its accuracy and coverage."""
    from reid_toolkit.assigners import TrainingView
    from reid_toolkit.data.samples import Samples
    from reid_toolkit.registry import ASSIGNERS
    from reid_toolkit.tasks.reid.diagnostics import HiddenLabels

    data = inputs.make_features(image_count)
    identities = data.ids.astype(str)
    samples = Samples.of([""] * image_count, np.where(np.arange(image_count) % 10 == 0, identities, ""), data.cameras)
    view = TrainingView.of_features(samples, data.features)
    return lambda: HiddenLabels(identities).score(ASSIGNERS["anchored"]().assign(view.labeled_only(), view), samples)


def prepare_index(directory: Path, image_count: int) -> Job:
    """The 30 nearest neighbors, from the faiss index. The job returns its recall of the true 10 and 30 nearest."""
    from reid_toolkit.neighbors.knn import search_by_index

    features = torch.from_numpy(inputs.make_features(image_count).features)
    expected = torch.cat([(block @ features.T).topk(30).indices for block in features[:1000].split(50)]).numpy()

    def run_job() -> dict[str, float]:
        neighbors = search_by_index(features, (image_count, 1, 30), np.zeros(image_count, np.int64), False)
        is_recalled = (expected[:, :, None] == neighbors.indices[:1000]).any(2)
        return {f"recall@{k}": 100 * float(is_recalled[:, :k].mean()) for k in (10, 30)}

    return run_job


def prepare_search(directory: Path, image_count: int) -> Job:
    """100 queries, one at a time, against an open gallery. The job returns its recall of the true top 10."""
    from reid_toolkit.deploy.gallery_file import Entries, write_gallery
    from reid_toolkit.deploy.model import Model
    from reid_toolkit.modeling.encoder import Architecture, Encoder
    from reid_toolkit.zoo.model_card import ModelCard

    query_features, gallery_features = np.split(inputs.make_features(image_count + 100).features, [100])
    encoder = Encoder(Architecture("resnet18"))  # its features have inputs.FEATURE_DIM values
    model = Model(encoder, ModelCard(encoder.architecture))
    columns = np.arange(image_count).astype(str), "", "visible", "", ""
    entries = Entries(*(np.broadcast_to(column, image_count) for column in columns))
    write_gallery(directory / "large.h5", model, entries, gallery_features)
    expected = (torch.from_numpy(query_features) @ torch.from_numpy(gallery_features).T).topk(10).indices.numpy()
    gallery = reid.Gallery(model, directory / "large.h5")

    def run_job() -> dict[str, float]:
        actual = [[int(match.path) for match in gallery.search_features(query[None])[0]] for query in query_features]
        recall = np.mean([np.isin(*pair).mean() for pair in zip(expected, actual)])
        return {"100 queries; recall@10": 100 * float(recall)}

    return run_job


def make_training_overrides(
    directory: Path, step_count: int, precision: str = "auto", epoch_count: int = 1
) -> list[str]:
    """Overrides for torchreid's work: flip, crop and erase; cross-entropy and triplet; Adam."""
    settings = {
        "DATA.ROOT": inputs.write_crops(directory, step_count * inputs.BATCH_SIZE),
        "MODEL.WEIGHTS": inputs.write_resnet50_weights(directory),
        "LOSS.NAMES": "cross_entropy,triplet",
        "SOLVER.EPOCHS": epoch_count,
        "TEST.AFTER_TRAINING": False,
        "PRECISION": precision,
    }
    return [str(argument) for pair in settings.items() for argument in pair]


def prepare_train(directory: Path, step_count: int, precision: str = "auto") -> Job:
    """One epoch of `step_count` steps, with its sampling and graph capture, as the command line runs it."""
    from reid_toolkit.engine.runtime import Runtime
    from reid_toolkit.hardware import choose_device, reuse_freed_memory
    from reid_toolkit.workflows.configure import load_training_config
    from reid_toolkit.workflows.train import build_trainer

    reuse_freed_memory()
    overrides = make_training_overrides(directory, step_count, precision, MAX_REPEATS)
    trainer = build_trainer(Runtime(load_training_config("market1501/bot_r50.yaml", overrides), choose_device()))

    def run_job() -> None:
        for _ in range(step_count):
            trainer.take_step()
        trainer.read_mean_losses()

    return run_job


def prepare_embed(directory: Path, image_count: int, precision: str = "auto") -> Job:
    model = reid.load(inputs.write_resnet50_weights(directory), precision=precision)
    return partial(model.embed, inputs.list_crop_files(directory, image_count))
