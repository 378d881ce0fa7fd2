"""The files that a re-identification run writes."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from reid_toolkit import distributed
from reid_toolkit.artifacts import pseudo_labels, training_features
from reid_toolkit.assigners import Assigner
from reid_toolkit.console import log_message
from reid_toolkit.data.loading import SPLIT_FILE
from reid_toolkit.data.samples import UNKNOWN
from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.evaluation.report import report_test
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.necks import WhitenedNeck
from reid_toolkit.tasks.reid.inputs import Inputs
from reid_toolkit.tasks.reid.labeling import Labeling
from reid_toolkit.zoo import weights


def write_initial_outputs(directory: Path, inputs: Inputs) -> None:
    """Writes to `directory` the part of `inputs` that must be the same when the run resumes."""
    inputs.split.save(directory / SPLIT_FILE, inputs.dataset)


def write_final_outputs(
    directory: Path, inputs: Inputs, encoder: Encoder, labeling: Labeling, assigner: Assigner, training: dict[str, Any]
) -> None:
    """Writes the weights, pseudo-labels, training features and test results. Every process calls it.

    Args:
        directory: The run directory.
        inputs: The run's data.
        encoder: The trained encoder. A whitened neck is fitted here.
        labeling: A new round of labeling with `encoder`.
        assigner: The run's assigner.
        training: The training statistics for results.json.
    """
    if metrics := inputs.exclude_held_out_identities(encoder, labeling.build_views()[0]):
        match_count = metrics["held_out_matches"]
        log_message(f"{match_count:,.0f} unlabeled images match held-out identities, and are excluded from training.")
    # Lazy, so that the weights are saved before the assigner runs unless the neck needs its targets.
    get_targets = cache(lambda: labeling.assign(assigner)[0][0])
    if isinstance(encoder.neck, WhitenedNeck) and (is_paired := get_targets().pair_label != NONE).any():
        encoder.neck.fit(labeling.build_views()[0].features(is_paired), get_targets().label[is_paired])
        if inputs.validator:
            log_message(f"With the neck whitened, val_mAP is {inputs.validate(encoder)['val_mAP']:.1f}.")
    card = inputs.build_card()
    if distributed.is_main_process():
        weights.save_weights(directory / weights.FILE_NAME, encoder, card)
    targets = get_targets()
    if distributed.is_main_process():
        _write_pseudo_labels(directory, inputs, targets)
        pseudo_labels.write_records(directory, labeling.records)
    _write_training_features(directory, inputs, labeling)
    if inputs.evaluator:
        report_test(directory, inputs.evaluator, encoder, card, inputs.dataset, training)


def _write_pseudo_labels(directory: Path, inputs: Inputs, targets: Targets) -> None:
    file = directory / pseudo_labels.FILE_NAME
    if file.exists():  # the run is resuming its final test, and the user may have edited the file
        return
    dataset_indices = inputs.training_set.dataset_indices
    samples = inputs.training_set.samples[: len(dataset_indices)]
    pseudo_label_names = pseudo_labels.format_pseudo_labels(inputs.dataset, samples, targets)
    confidence = targets.confidence.numpy()[: len(dataset_indices)]
    if detector := inputs.detector:
        is_match = detector.identities != UNKNOWN
        pseudo_label_names = np.where(is_match, detector.identities, pseudo_label_names)
        confidence = np.where(is_match, detector.confidence, confidence)
    pseudo_labels.write_pseudo_labels(file, inputs.dataset, samples, dataset_indices, pseudo_label_names, confidence)


def _write_training_features(directory: Path, inputs: Inputs, labeling: Labeling) -> None:
    """Saves the features for `reid review`, where the last round of labeling has already computed them."""
    view = labeling.build_views()[0]
    if inputs.config.ASSIGNER.NAME == "none" or view.samples.labeled[view.real].all():
        return
    features = view.features(view.real)  # a collective call
    if distributed.is_main_process():
        dataset = inputs.dataset
        dataset_indices = inputs.training_set.dataset_indices
        stored = training_features.TrainingFeatures.from_samples(
            dataset.train[dataset_indices], dataset.image_names[dataset_indices], features
        )
        stored.save(directory / training_features.FILE_NAME)
