"""BatchNorm over groups of a fixed size, so that training does not depend on the number of processes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from reid_toolkit import distributed
from reid_toolkit.errors import require


def group_batch_norm(group_size: int, batch_size: int) -> AbstractContextManager[Any]:
    """Returns a context in which BatchNorm takes its statistics from each `group_size` images of the global batch.

    `batch_size` is over all processes. A `group_size` of 0 is the whole batch.
    """
    world_size = distributed.get_world_size()
    group_size = group_size or batch_size
    shard_size = batch_size // world_size
    require(batch_size % world_size == 0, f"{world_size} processes cannot divide a batch of {batch_size} evenly.")
    require(
        (group_size > 1 or batch_size == 1)
        and batch_size % group_size == 0
        and (shard_size % group_size == 0 or group_size % shard_size == 0),
        f"MODEL.BN_GROUP_SIZE {group_size} must be over 1, divide the batch of {batch_size}, "
        f"and divide or be a multiple of each process's {shard_size} images.",
    )
    if group_size == shard_size:
        return nullcontext()
    return _GroupedBatchNorm(max(1, shard_size // group_size), max(1, group_size // shard_size))


class _GroupedBatchNorm(TorchFunctionMode):
    """Overrides the function and not the module, so it serves any backbone and leaves its weights unchanged."""

    def __init__(self, groups_per_process: int, processes_per_group: int) -> None:
        super().__init__()
        self.groups_per_process = groups_per_process
        self.processes_per_group = processes_per_group

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._normalize if func is F.batch_norm else func)(*args, **(kwargs or {}))

    def _normalize(
        self,
        inputs: Tensor,
        running_mean: Tensor,
        running_variance: Tensor,
        weight: Any = None,
        bias: Any = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor:
        if not training or running_mean is None:
            return F.batch_norm(inputs, running_mean, running_variance, weight, bias, training, momentum, eps)
        if self.processes_per_group > 1:
            return self._normalize_across_processes(inputs, running_mean, running_variance, weight, bias, momentum, eps)
        groups = inputs.chunk(self.groups_per_process)
        means = [running_mean.clone() for _ in groups]
        variances = [running_variance.clone() for _ in groups]
        outputs = [
            F.batch_norm(group, mean, variance, weight, bias, True, momentum, eps)
            for group, mean, variance in zip(groups, means, variances)
        ]
        running_mean.copy_(torch.stack(means).mean(0))
        running_variance.copy_(torch.stack(variances).mean(0))
        return torch.cat(outputs)

    def _normalize_across_processes(
        self,
        inputs: Tensor,
        running_mean: Tensor,
        running_variance: Tensor,
        weight: Any,
        bias: Any,
        momentum: float,
        eps: float,
    ) -> Tensor:
        values = inputs.float()
        axes = (0, *range(2, inputs.ndim))
        shape = (-1, *[1] * (inputs.ndim - 2))
        local_count = torch.full_like(running_mean, values.numel() // values.shape[1])
        local_mean = values.sum(axes) / local_count.clamp_min(1)
        local_squared_error = (values - local_mean.view(shape)).square().sum(axes)
        all_statistics = distributed.all_gather(torch.stack([local_count, local_mean, local_squared_error])[None])
        first_rank = distributed.get_rank() // self.processes_per_group * self.processes_per_group
        counts, means, squared_errors = all_statistics[first_rank : first_rank + self.processes_per_group].unbind(1)
        total_count = counts.sum(0).clamp_min(2)
        mean = (counts * means).sum(0) / total_count
        variance = (squared_errors + counts * (means - mean).square()).sum(0) / total_count
        running_mean.lerp_(mean.detach(), momentum)
        running_variance.lerp_((variance * total_count / (total_count - 1)).detach(), momentum)
        scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
        outputs = (values - mean.view(shape)) * scale.view(shape) + (0 if bias is None else bias.view(shape))
        return outputs.to(inputs.dtype)
