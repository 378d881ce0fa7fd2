"""Measures where an epoch's time goes, for --dry-run."""

from reid_toolkit.console import log_message
from reid_toolkit.engine.trainer import Trainer
from reid_toolkit.hardware import get_peak_memory_gb

WARMUP_STEPS = {"cpu": 2, "cuda": 3}
TIMED_STEPS = {"cpu": 2, "cuda": 20}


def report_epoch_profile(trainer: Trainer) -> None:
    """Runs the start of the last epoch of `trainer`, which does all that any epoch does, and logs its cost."""
    seconds = measure_epoch(trainer)
    epoch_seconds = sum(seconds.values())
    log_message(f"An epoch of {trainer.task.steps_per_epoch:,} steps takes about {epoch_seconds:.1f} s:")
    for section, duration in seconds.items():
        log_message(f"  {duration:8.2f} s  {duration / epoch_seconds:4.0%}  {section}")
    hours = trainer.epochs * epoch_seconds / 3600
    summary = f"Dry run passed. {trainer.total_steps:,} steps should take about {hours:.2f} hours."
    peak_memory = get_peak_memory_gb(trainer.runtime.device)
    log_message(f"{summary} Peak memory: {peak_memory:.1f} GB." if peak_memory else summary)


def measure_epoch(trainer: Trainer) -> dict[str, float]:
    """Returns the seconds of each section of the last epoch of `trainer`, extrapolated from a few steps."""
    timer = trainer.runtime.timer
    device_type = trainer.runtime.device.type
    steps_per_epoch = trainer.task.steps_per_epoch
    first_step = trainer.total_steps - steps_per_epoch

    def run_steps(step_count: int) -> None:
        for index in range(step_count):
            trainer.step = first_step + index % steps_per_epoch
            trainer.update()
        trainer.read_mean_losses()

    trainer.step = first_step
    if device_type == "cuda":  # compilation and kernel selection happen once in a run, and outlast an epoch
        trainer.begin_epoch()
        run_steps(WARMUP_STEPS[device_type])
        trainer.step = first_step
    timer.is_enabled = True
    with timer.measure("sampling and epoch setup"):
        trainer.begin_epoch()
    with timer.measure("step warm-up"):
        run_steps(WARMUP_STEPS[device_type])
    with timer.measure("training steps"):
        run_steps(TIMED_STEPS[device_type])
    with timer.measure("validation"):
        trainer.task.end_epoch(trainer.epochs - 1)
    seconds = dict(timer.seconds)
    step_seconds = seconds["training steps"] / TIMED_STEPS[device_type]
    seconds["training steps"] = steps_per_epoch * step_seconds
    warmup_seconds = seconds.pop("step warm-up") - WARMUP_STEPS[device_type] * step_seconds
    if trainer.graph_runner:
        seconds["CUDA graph capture"] = max(warmup_seconds, 0)
    return seconds
