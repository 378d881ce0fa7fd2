"""A finished run, or a weights file, opened for inspection. Each part is read on first use."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from reid_toolkit.artifacts import metrics_log, run_directory
from reid_toolkit.artifacts.pseudo_labels import FILE_NAME as PSEUDO_LABELS_FILE
from reid_toolkit.artifacts.pseudo_labels import read_records
from reid_toolkit.config import Config
from reid_toolkit.data.dataset import Dataset, EvaluationSplit
from reid_toolkit.deploy.model import Model, load
from reid_toolkit.errors import require
from reid_toolkit.evaluation.evaluator import Evaluator
from reid_toolkit.evaluation.features import FILE_NAME as FEATURES_FILE
from reid_toolkit.evaluation.features import Features, collect_images
from reid_toolkit.evaluation.metrics import Scores
from reid_toolkit.evaluation.results import load_results
from reid_toolkit.evaluation.scoring import compute_scores
from reid_toolkit.storage.download import is_remote
from reid_toolkit.storage.files import read_text
from reid_toolkit.storage.table import read_table
from reid_toolkit.workflows.configure import load_follow_up_config
from reid_toolkit.zoo import index
from reid_toolkit.zoo.provenance import read_dataset_for_model
from reid_toolkit.zoo.weights import FILE_NAME as WEIGHTS_FILE


class Run:
    """A finished run, as `train` returns it.

    Args:
        source: A run directory. A weights file, URL or zoo name also works, and has no training outputs.
        overrides: KEY VALUE arguments over the run's config, such as `DATA.ROOT` for data that has moved.
        user_dir: The directory of the user's components.
    """

    def __init__(self, source: str, overrides: Sequence[str] = (), user_dir: str | None = None) -> None:
        self.source = source
        self.path = Path(source).expanduser()
        require(
            self.path.exists() or is_remote(source) or source in index.load_entries(),
            f"There is no run, weights file or zoo model {source}. `reid train` or `reid demo` makes one.",
        )
        self.name = (self.path.parent if self.path.name == WEIGHTS_FILE else self.path).resolve().name
        self._overrides = ["MODEL.WEIGHTS", source, *overrides]
        self._user_dir = user_dir

    def __repr__(self) -> str:
        return f"Run({self.source!r})"

    @property
    def output_directory(self) -> Path:
        """The directory that holds the run's files."""
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def config(self) -> Config:
        """The run's config."""
        return load_follow_up_config(None, self._overrides, self._user_dir)

    @cached_property
    def model(self) -> Model:
        """The trained model, as `load` returns it."""
        return load(self.source, self.config.DEVICE)

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of `results.json`, or `{}` if the run had no test.

        `results["results"]` has one entry per protocol, the primary one first, with `mAP` and `rank1` in percent.
        """
        if run_directory.is_finished(self.path) and not self.has_file(run_directory.RESULTS_FILE):
            return {}
        return load_results(self.get_file(run_directory.RESULTS_FILE, "Finish it with `reid train --resume`."))

    @property
    def pseudo_labels(self) -> list[dict[str, str]]:
        """The rows of `pseudo_labels.csv` as text, by column. `guess` is the pseudo-label, or empty."""
        return read_table(self.get_file(PSEUDO_LABELS_FILE)).rows

    @cached_property
    def metrics(self) -> list[dict[str, float]]:
        """The rows of `metrics.jsonl`, one per epoch."""
        return [json.loads(line) for line in read_text(self.get_file(metrics_log.FILE_NAME)).splitlines()]

    @cached_property
    def dataset(self) -> Dataset:
        """The run's dataset, as it is on disk now."""
        return read_dataset_for_model(self.config)

    @cached_property
    def evaluation_splits(self) -> list[EvaluationSplit]:
        """The primary evaluation split and, if it crosses modalities, the opposite direction."""
        splits = self.dataset.evaluation_splits
        require(splits, f"{self.dataset.title} has no query and gallery to draw.")
        primary_split = splits[0]
        query = primary_split.query
        gallery = primary_split.galleries[0]
        if set(query.modality) & set(gallery.modality):
            return [primary_split]
        opposite_splits = (split for split in splits if split.query.modality[0] != query.modality[0])
        unscored_split = EvaluationSplit("the other direction, which is not scored", gallery, [query], "regdb")
        return [primary_split, next(opposite_splits, unscored_split)]

    @cached_property
    def features(self) -> Features:
        """The features of `evaluation_splits`: saved by the run's test, or computed now for a weights file."""
        if not self.path.is_dir():
            resize = self.model.card.architecture.resize
            evaluator = Evaluator(self.config, self.evaluation_splits, resize, self.model.embedder.device)
            return evaluator.embed(self.model.encoder)
        hint = f"To embed the images now, pass {self.path / WEIGHTS_FILE} in place of the directory."
        features = Features.load(self.get_file(FEATURES_FILE, hint).parent, self.dataset)
        require(
            set(collect_images(self.evaluation_splits).image) <= set(features.index_by_path),
            f"{self.dataset.root} no longer holds the images that {self.source} was tested on. {hint}",
        )
        return features

    @cached_property
    def scores(self) -> list[Scores]:
        """The per-query scores of each of `evaluation_splits`."""
        return [compute_scores(self.features.build_matcher(split)) for split in self.evaluation_splits]

    @cached_property
    def training_pseudo_labels(self) -> list[dict[str, str]]:
        """The `pseudo_labels` of the training images, with each one's full `path`, and its `truth` where known."""
        train = self.dataset.train
        names = train.image if self.dataset.table else self.dataset.image_names
        columns_by_name = {
            name: {"path": path, "true_identity": identity}
            for name, path, identity in zip(names, train.image, train.identity)
        }
        return [row | columns_by_name[row["path"]] for row in self.pseudo_labels if row["path"] in columns_by_name]

    @cached_property
    def assigner_records(self) -> dict[str, np.ndarray]:
        """The arrays that the assigner saved from its last round, by name."""
        return read_records(self.path)

    def has_file(self, name: str) -> bool:
        """Returns whether the run directory contains the file `name`."""
        return (self.path / name).is_file()

    def get_file(self, name: str, hint: str = "Pass the directory of a run that `reid train` has finished.") -> Path:
        """Returns the run's file `name`. Raises UserError, ending in `hint`, if it is missing."""
        require(self.has_file(name), f"{self.source} has no {name}. {hint}")
        return self.path / name
