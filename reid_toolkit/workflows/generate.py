"""Writes a generated set from a trained generator."""

from pathlib import Path

from reid_toolkit import distributed
from reid_toolkit.artifacts import run_directory
from reid_toolkit.config import Config
from reid_toolkit.workflows.runtime_scope import open_runtime
from reid_toolkit.workflows.train import build_trainer


def generate_from_weights(config: Config) -> Path:
    """Samples a new set from the generator in MODEL.WEIGHTS, without training, and returns its directory."""
    with open_runtime(config) as (runtime, stack):
        distributed.run_on_main(lambda: run_directory.check_unused(config.OUTPUT_DIR))
        task = build_trainer(runtime).task
        directory = distributed.run_on_main(
            lambda: stack.enter_context(run_directory.lock_output_directory(config.OUTPUT_DIR, "generated"))
        )
        task.finish(directory, {})
    return directory
