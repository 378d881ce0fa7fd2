"""The device and process group that a workflow runs in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from reid_toolkit import distributed
from reid_toolkit.config import Config
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.hardware import choose_device


@contextmanager
def open_runtime(config: Config) -> Iterator[tuple[Runtime, ExitStack]]:
    """Yields the runtime of `config`, and a stack whose contexts exit before the process group is destroyed.

    On exit it restores the caller's random number generators, current GPU and cuDNN autotuning.
    """
    device = choose_device(config.DEVICE)
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
        stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        runtime = Runtime(config, device)
        stack.enter_context(distributed.init_process_group(device))
        yield runtime, stack
