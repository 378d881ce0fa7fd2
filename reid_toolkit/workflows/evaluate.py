"""Scores saved weights on a dataset."""

from pathlib import Path
from typing import Any

from reid_toolkit import distributed
from reid_toolkit.artifacts import run_directory
from reid_toolkit.config import Config
from reid_toolkit.console import log_message
from reid_toolkit.deploy.onnx_evaluator import OnnxEvaluator
from reid_toolkit.deploy.onnx_file import is_onnx_file
from reid_toolkit.deploy.onnx_model import OnnxModel
from reid_toolkit.errors import require
from reid_toolkit.evaluation.evaluator import Evaluator
from reid_toolkit.evaluation.report import report_test
from reid_toolkit.workflows.runtime_scope import open_runtime
from reid_toolkit.zoo.provenance import build_encoder, check_no_test_leak, read_dataset_for_model, read_initial_card
from reid_toolkit.zoo.weights import find_weights


def evaluate_weights(config: Config) -> Path:
    """Scores MODEL.WEIGHTS on the dataset of `config`, and returns the directory that contains results.json."""
    with open_runtime(config) as (runtime, stack):
        distributed.run_on_main(lambda: run_directory.check_unused(config.OUTPUT_DIR))
        weights_file = find_weights(config.MODEL.WEIGHTS)
        is_onnx = is_onnx_file(weights_file)
        encoder: Any = OnnxModel(weights_file, config.DEVICE) if is_onnx else build_encoder(config)
        card = encoder.card if is_onnx else read_initial_card(config)
        dataset = read_dataset_for_model(config, card)
        require(
            dataset.evaluation_splits,
            " ".join([f"{dataset.title} has no query and gallery to test on.", *dataset.warnings]),
        )
        check_no_test_leak(card, dataset)
        for note in dataset.notes:
            log_message(note)
        evaluator_class = OnnxEvaluator if is_onnx else Evaluator
        evaluator = evaluator_class(config, dataset.evaluation_splits, encoder.architecture.resize, runtime.device)
        directory = distributed.run_on_main(
            lambda: stack.enter_context(run_directory.lock_output_directory(config.OUTPUT_DIR, "test"))
        )
        report_test(directory, evaluator, encoder, card, dataset)
    return directory
