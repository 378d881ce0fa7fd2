"""Runs the final test and writes results.json."""

from pathlib import Path
from typing import Any

import torch

from reid_toolkit import __version__, distributed
from reid_toolkit.data.dataset import Dataset
from reid_toolkit.evaluation.evaluator import Evaluator
from reid_toolkit.evaluation.results import print_results, save_results
from reid_toolkit.evaluation.verification import compute_verification_metrics
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.zoo.model_card import ModelCard


def report_test(
    directory: Path,
    evaluator: Evaluator,
    encoder: Encoder,
    card: ModelCard,
    dataset: Dataset,
    training: dict[str, Any] | None = None,
) -> None:
    """Scores `encoder`, prints the results, and writes results.json and features.h5. Every process calls it.

    Args:
        directory: The output directory.
        evaluator: An evaluator of `dataset`.
        encoder: The model to test.
        card: Its model card.
        dataset: The test data.
        training: The training statistics, if the test ends a training run.
    """
    test = evaluator.config.TEST
    features = evaluator.embed(encoder)
    rows = evaluator.score(features, test.RERANK)
    if not distributed.is_main_process():
        return
    results = {
        "results": rows,
        "dataset": dataset.title,
        "non_standard": dataset.non_standard,
        "mirror_averaging": test.MIRROR,
        "model": encoder.architecture.as_settings(),
        "model_fingerprint": evaluator.compute_fingerprint(encoder),
        "trained_on": card.trained_on,
        **({"training": training} if training else {}),
        "versions": {"reid_toolkit": __version__, "torch": str(torch.__version__)},
        "verification": compute_verification_metrics(features.build_matcher(evaluator.evaluation_splits[0])),
    }
    features.save(directory, dataset)
    save_results(directory, results)
    print_results(results)
