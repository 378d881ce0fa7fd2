"""The device, precision, seeding and optimizer updates, as a task sees them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from reid_toolkit import distributed
from reid_toolkit.config import Config
from reid_toolkit.hardware import autocast, choose_precision
from reid_toolkit.modeling.batch_norm import group_batch_norm
from reid_toolkit.modeling.winograd import enable_winograd
from reid_toolkit.profiling import SectionTimer

MAX_COMPILED_VARIANTS = 128  # of one block class: a variant for each width and each image size


class RandomStream(IntEnum):
    """The first part of a seed key. The values determine every run's random numbers."""

    EPOCH = 1
    STEP = 2
    LABELING = 3
    GENERATION = 4
    SHUFFLING = 5


class Runtime:
    """Runs a task's networks on `device`, with the precision and parallelism that `config` selects."""

    def __init__(self, config: Config, device: torch.device) -> None:
        self.config = config
        self.device = device
        self.dtype = torch.float32
        self.scaler = torch.amp.GradScaler("cuda", enabled=False)
        self.timer = SectionTimer(device)
        self._manually_reduced: set[Tensor] = set()
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.backends.cudnn.benchmark = True

    def seed(self, *seed_key: int) -> np.random.Generator:
        """Seeds PyTorch from SEED and `seed_key`, and returns a NumPy generator. Resuming then needs no RNG state."""
        rng = np.random.default_rng([self.config.SEED, *seed_key])
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        return rng

    def move_to_device(self, module: nn.Module) -> None:
        """Moves `module` to the device, in channels-last format."""
        module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def wrap_for_training(
        self, network: nn.Module, batch_size: int, manual_all_reduce: bool = False, blocks: Sequence[nn.Module] = ()
    ) -> Callable[..., Any]:
        """Returns a function that runs `network` with autocast, DDP, compilation and BatchNorm groups.

        Args:
            network: The module to run on this process's shard of each batch.
            batch_size: Images in a batch, over all processes.
            manual_all_reduce: Whether `update` averages the gradients, in place of DDP, which allows only one forward
                pass for each update.
            blocks: The submodules that COMPILE compiles separately. Empty compiles the whole network.
        """
        self.dtype = dtype = choose_precision(self.config.PRECISION, self.device, network)
        scaler_device = "cuda" if self.device.type == "cuda" else "cpu"
        self.scaler = torch.amp.GradScaler(scaler_device, enabled=dtype == torch.float16)
        batch_norm_groups = group_batch_norm(self.config.MODEL.BN_GROUP_SIZE, batch_size)
        is_compiled = self.config.COMPILE
        if is_compiled:
            for block in blocks or [network]:
                block.compile(dynamic=False)
        wrapped = network
        if manual_all_reduce:
            self._manually_reduced.update(network.parameters())
        elif distributed.get_world_size() > 1:
            wrapped = DistributedDataParallel(network, broadcast_buffers=False, gradient_as_bucket_view=True)

        def run_network(*inputs: Any) -> Any:
            limit = torch._dynamo.config.patch(recompile_limit=MAX_COMPILED_VARIANTS) if is_compiled else nullcontext()
            with limit, autocast(self.device, dtype), batch_norm_groups, enable_winograd(self.device, dtype):
                return wrapped(*inputs)

        return run_network

    def update(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        """Backpropagates the scalar `loss`, clips the gradients to SOLVER.MAX_GRADIENT_NORM, and steps `optimizer`."""
        optimizer.zero_grad()
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        manually_reduced = [parameter for parameter in parameters if parameter in self._manually_reduced]
        self.scaler.scale(loss).backward(inputs=manually_reduced or None)  # skips an adversary's unused gradients
        distributed.all_reduce_mean(parameter.grad for parameter in manually_reduced if parameter.grad is not None)
        self.scaler.unscale_(optimizer)
        if self.config.SOLVER.MAX_GRADIENT_NORM:
            nn.utils.clip_grad_norm_(parameters, self.config.SOLVER.MAX_GRADIENT_NORM)
        self.scaler.step(optimizer)
        self.scaler.update()
