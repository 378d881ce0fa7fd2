"""The data of a re-identification run: its dataset, split, training set and evaluators."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import torch

from reid_toolkit.assigners import Assigner, TrainingView
from reid_toolkit.config import Config
from reid_toolkit.console import log_message
from reid_toolkit.data.generator_history import check_generated_sets
from reid_toolkit.data.history import compute_image_digests
from reid_toolkit.data.images.decoding import UnreadableImages
from reid_toolkit.data.inspection import check_images
from reid_toolkit.data.loading import choose_split
from reid_toolkit.data.samples import Samples
from reid_toolkit.errors import require
from reid_toolkit.evaluation.evaluator import Evaluator
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.tasks.reid.diagnostics import HiddenLabels
from reid_toolkit.tasks.reid.held_out import HeldOutDetector
from reid_toolkit.tasks.reid.training_set import TrainingSet, select_visible_annotations
from reid_toolkit.zoo.model_card import ModelCard
from reid_toolkit.zoo.provenance import build_model_card, check_no_test_leak, read_dataset_for_model, read_initial_card


class Inputs:
    """Reads the dataset and split of `config`, and checks that they suit `assigner` and leak no evaluation image."""

    def __init__(self, config: Config, assigner: Assigner) -> None:
        self.config = config
        self.dataset = read_dataset_for_model(config)
        self.split = choose_split(config, self.dataset)
        visible_samples = select_visible_annotations(config, self.dataset, self.split)[~self.split.held_out]
        self.label_count = int(visible_samples.labeled.sum())
        self._check_labels(assigner, visible_samples)
        check_no_test_leak(read_initial_card(config), self.dataset)
        check_generated_sets(config, self.dataset, self.split)

    def load_images(self, encoder: Encoder, device: torch.device) -> None:
        """Sets `training_set`, `hidden_labels`, `validator`, `evaluator` and `detector`, for `encoder` on `device`."""
        dataset = self.dataset
        image_count = int((~self.split.held_out).sum())
        log_message(f"{dataset.title}: {image_count:,} training images, {self.label_count:,} of them labeled.")
        for warning in dataset.warnings:
            log_message(warning)
        try:
            self._decode_images(encoder, device)
        except UnreadableImages:
            check_images(dataset)  # names the unreadable images of all splits at once
            raise
        generated_terms = self.training_set.generated_terms
        self._card = build_model_card(self.config, dataset, encoder, self.label_count, generated_terms)
        self._training_digests = compute_image_digests(dataset.train.image[self.training_set.dataset_indices])
        self._test_digests = compute_image_digests(dataset.held_out.image)

    def exclude_held_out_identities(self, encoder: Encoder, view: TrainingView) -> dict[str, float]:
        """Takes the unlabeled images that `encoder`, with its `view`, matches to a held-out identity out of scope.

        Call it in every process before each round of labeling. Returns their count as a metric, where it applies.
        """
        if self.detector is None:
            return {}
        self.detector.detect(encoder, view)
        return {"held_out_matches": float((~self.training_set.scope).sum())}

    def build_card(self) -> ModelCard:
        """Returns the trained model's card, which lists its training and test images by content."""
        trained = self._training_digests[self.training_set.scope[: len(self._training_digests)]]
        return replace(self._card, image_digests=self.dataset.history.extend(trained, self._test_digests).encode())

    def compute_digest(self) -> str:
        """Returns a digest of the training data, which checkpoints store."""
        samples = self.training_set.samples
        names = self.dataset.image_names[self.training_set.dataset_indices]
        columns = [names.tolist(), samples.identity.tolist(), samples.camera.tolist()]
        if constraints := self.training_set.constraints:
            columns += [constraints.must_link.tolist(), constraints.cannot_link.tolist()]
        return hashlib.sha256(json.dumps(columns).encode()).hexdigest()

    def check_digest(self, digest: str) -> None:
        """Raises UserError if a checkpoint's `digest` is of other images, labels or constraints."""
        require(
            digest == self.compute_digest(),
            f"The images or labels of {self.dataset.title} have changed since this run began. Start a new run.",
        )

    def validate(self, encoder: Encoder) -> dict[str, float]:
        """Returns the scores of `encoder` on the validation identities, in percent."""
        assert self.validator
        [row] = self.validator.score(self.validator.embed(encoder))
        return {"val_mAP": row["mAP"], "val_rank1": row["rank1"]}

    def _decode_images(self, encoder: Encoder, device: torch.device) -> None:
        config = self.config
        dataset = self.dataset
        resize = encoder.architecture.resize
        self.training_set = TrainingSet(config, dataset, self.split, resize, device)
        dataset_indices = self.training_set.dataset_indices
        self.hidden_labels = HiddenLabels(dataset.train.identity[dataset_indices])

        validation_split = self.split.build_validation_split(dataset)
        self.validator = Evaluator(config, [validation_split], resize, device) if validation_split else None
        is_tested = config.TEST.AFTER_TRAINING and dataset.evaluation_splits
        self.evaluator = Evaluator(config, dataset.evaluation_splits, resize, device) if is_tested else None
        for evaluator in filter(None, (self.validator, self.evaluator)):
            evaluator.check()

        held_out = Samples.join([dataset.held_out, self.split.select_validation_images(dataset)])
        is_candidate = ~dataset.train.labeled[dataset_indices]
        self.detector = None
        if len(held_out) and np.any(is_candidate):
            self.detector = HeldOutDetector(config, held_out, is_candidate, self.training_set, resize)

    def _check_labels(self, assigner: Assigner, visible_samples: Samples) -> None:
        name = self.config.ASSIGNER.NAME
        known_count = len(visible_samples.identities)
        identity_count = len(self.dataset.train[~self.split.held_out].identities)
        require(len(visible_samples) >= 2, f"{self.dataset.title} has fewer than two training images.")
        require(
            known_count >= 2 or (not assigner.needs_labels and not visible_samples.labeled.all()),
            f"The {name} assigner needs labels for two identities or more, and has them for {known_count}. "
            "Raise DATA.LABELED_RATIO, or choose an assigner that needs none: anchored or cluster.",
        )
        require(
            known_count == identity_count or not assigner.closed_set,
            f"The {name} assigner assumes that every image shows a labeled identity, but only {known_count} of "
            f"{identity_count} have a label. Raise DATA.LABELED_RATIO with DATA.LABELED_BY image, or use "
            "ASSIGNER.NAME anchored.",
        )
