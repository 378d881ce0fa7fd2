"""How much of an epoch the GPU works, in a whole training run with its logging and checkpoints."""

import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.toolkit import make_training_overrides
from reid_toolkit.workflows.configure import load_training_config
from reid_toolkit.workflows.runtime_scope import open_runtime
from reid_toolkit.workflows.train import build_trainer

EPOCH_COUNT = 4
REPLAY_COUNT = 50


def measure_gpu_utilization(directory: Path, steps_per_epoch: int) -> tuple[float, float]:
    """Returns an epoch's mean duration after the first, and the time of its steps alone, both in seconds.

    The latter comes from replaying the step's CUDA graph back to back, with no host work in between.
    """
    overrides = make_training_overrides(directory, steps_per_epoch, epoch_count=EPOCH_COUNT)
    with open_runtime(load_training_config("market1501/bot_r50.yaml", overrides)) as (runtime, _):
        trainer = build_trainer(runtime)
        graph_runner = trainer.graph_runner
        (directory / "utilization").mkdir()
        trainer.train(directory / "utilization")
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(REPLAY_COUNT):
            graph_runner.last_graph.replay()
        torch.cuda.synchronize()
        step_seconds = (time.perf_counter() - started) / REPLAY_COUNT
    epoch_seconds = 60 * np.diff([row["minutes"] for row in trainer.history]).mean()
    return epoch_seconds, steps_per_epoch * step_seconds
