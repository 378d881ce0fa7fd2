"""From a config to a finished run. Cheap checks come first, and nothing is written until all have passed."""

from pathlib import Path

from reid_toolkit import distributed
from reid_toolkit.artifacts import run_directory
from reid_toolkit.artifacts.metrics_log import write_test_scores
from reid_toolkit.config import Config
from reid_toolkit.console import log_message
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.engine.trainer import Trainer
from reid_toolkit.errors import UserError, format_list
from reid_toolkit.evaluation import results
from reid_toolkit.registry import TASKS
from reid_toolkit.workflows import input_digests, staleness
from reid_toolkit.workflows.epoch_profile import report_epoch_profile
from reid_toolkit.workflows.runtime_scope import open_runtime


def build_trainer(runtime: Runtime) -> Trainer:
    """Seeds `runtime`, and builds the task of its config with a trainer for it."""
    config = runtime.config
    runtime.seed()
    return Trainer(TASKS.build(config.TASK.NAME, config.TASK, config, runtime), runtime)


def train(config: Config, resume: bool = False, user_dir: str | None = None) -> Path:
    """Trains `config` to the end, and returns the run directory.

    Args:
        config: The training config.
        resume: Whether to continue the run in OUTPUT_DIR. If that has finished, nothing is written.
        user_dir: The directory that the user's components were imported from, whose digests are recorded.
    """
    with open_runtime(config) as (runtime, stack):
        if distributed.run_on_main(lambda: _check_output_directory(config, resume, user_dir)):
            return Path(config.OUTPUT_DIR).expanduser()
        if resume:
            config = staleness.restore_added_defaults(config)
            runtime.config = config
        trainer = build_trainer(runtime)

        def start_run() -> Path:
            directory = stack.enter_context(run_directory.lock_output_directory(config.OUTPUT_DIR, config.DATA.NAME))
            # Checked again, now that no other process can be writing.
            if not resume:
                run_directory.check_unused(config.OUTPUT_DIR)
            elif run_directory.is_finished(directory):
                raise UserError(f"Another process has just finished the run in {directory}.")
            run_directory.save_config(directory, config)  # first, so that a run with any file can be resumed
            if not (directory / run_directory.CHECKPOINT_FILE).exists():
                trainer.task.start(directory)
                input_digests.save_input_digests(directory, input_digests.compute_input_digests(config, user_dir))
            return directory

        directory = distributed.run_on_main(start_run)
        log_message(f"Writing to {directory}")
        trainer.train(directory)
        if distributed.is_main_process():
            _finish_run(directory, config)
    return directory


def dry_run(config: Config, resume: bool = False, user_dir: str | None = None) -> None:
    """Makes every check that `train` makes with the same arguments, then times a few steps. Writes no run."""
    with open_runtime(config) as (runtime, _):
        if not distributed.run_on_main(lambda: _check_output_directory(config, resume, user_dir)):
            report_epoch_profile(build_trainer(runtime))


def _check_output_directory(config: Config, resume: bool, user_dir: str | None) -> bool:
    """Raises UserError if `config` cannot train in its OUTPUT_DIR. Returns whether that run has already finished."""
    if not resume:
        run_directory.check_unused(config.OUTPUT_DIR, "Add --resume to continue it, or choose another OUTPUT_DIR")
        return False
    run_directory.check_has_run(config.OUTPUT_DIR)
    directory = Path(config.OUTPUT_DIR).expanduser()
    is_finished = staleness.is_run_finished(config)
    if changes := staleness.list_changes(config, input_digests.compute_input_digests(config, user_dir)):
        status = "has already finished, and was" if is_finished else "cannot resume, because it was"
        raise UserError(
            f"The run in {directory} {status} started with other settings, data or code:{format_list(changes, 10)}\n"
            f"Its own config is {directory / run_directory.CONFIG_FILE}. For a new run, choose another OUTPUT_DIR."
        )
    if is_finished:
        log_message(f"The run in {directory} has already finished. Nothing was written.")
    return is_finished


def _finish_run(directory: Path, config: Config) -> None:
    run_directory.mark_finished(directory)
    if config.TASK.NAME == "reid" and (directory / results.FILE_NAME).exists():
        rows = results.load_results(directory)["results"]
        write_test_scores(directory, rows, list(results.METRIC_HEADINGS), config.SOLVER.EPOCHS)
