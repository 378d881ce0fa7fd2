"""Collective operations among the processes that torchrun starts. With one process, each is a no-op."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from reid_toolkit.errors import UserError

TIMEOUT = timedelta(hours=2)  # the workers wait while the main process clusters


def get_world_size() -> int:
    """Returns the number of processes."""
    return dist.get_world_size() if dist.is_initialized() else 1


def get_rank() -> int:
    """Returns this process's index, from 0."""
    return dist.get_rank() if dist.is_initialized() else 0


def is_main_process() -> bool:
    """Returns whether this is the process of rank 0, which logs and writes files."""
    return get_rank() == 0


@contextmanager
def init_process_group(device: torch.device) -> Iterator[None]:
    """Joins torchrun's process group, with the backends that `device` needs, and destroys it on exit."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield
        return
    # Imported later, it would keep the group as a default argument, and gloo's threads would abort the exit.
    import_module("torch.distributed.nn")
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield
    finally:
        dist.destroy_process_group()


def get_shard_slice(item_count: int) -> slice:
    """Returns this process's contiguous shard of `item_count` items."""
    return slice(item_count * get_rank() // get_world_size(), item_count * (get_rank() + 1) // get_world_size())


def broadcast[Value](value: Value) -> Value:
    """Returns the main process's `value` in every process."""
    objects = [value]
    if get_world_size() > 1:
        dist.broadcast_object_list(objects)
    return objects[0]


def run_on_main[Value](function: Callable[[], Value]) -> Value:
    """Runs `function` in the main process. Every process gets its result, or raises its UserError."""
    result: Any = None
    if is_main_process():
        try:
            result = function()
        except UserError as error:
            result = error
    result = broadcast(result)
    if isinstance(result, UserError):
        raise result
    return result


def run_on_main_with_workers[Value](
    function: Callable[[Callable[..., Any]], Value], collective: Callable[..., Any]
) -> Value:
    """As `run_on_main`, for `function(call)`. Each `call(...)` runs `collective(...)` in every process."""

    def call_collective(*arguments: Any) -> Any:
        return collective(*broadcast(arguments))

    def run_then_send_stop() -> Value:
        try:
            return function(call_collective)
        finally:
            broadcast(None)

    while not is_main_process() and (arguments := broadcast(None)) is not None:
        collective(*arguments)
    return run_on_main(run_then_send_stop)


def all_gather_shards(shard: Tensor) -> Tensor:
    """Concatenates every process's `shard`, which may differ in length, on the CPU and without gradients."""
    if get_world_size() == 1:
        return shard
    shards: list[Any] = [None] * get_world_size()
    dist.all_gather_object(shards, shard.cpu())
    return torch.cat(shards)


def all_reduce_any(flag: bool) -> bool:
    """Returns whether `flag` is set in any process."""
    if get_world_size() == 1:
        return flag
    flag_count = torch.tensor(int(flag))
    dist.all_reduce(flag_count)
    return bool(flag_count)


@torch.no_grad()
def all_reduce_mean(tensors: Iterable[Tensor]) -> None:
    """Replaces each floating-point tensor of `tensors` with its mean over the processes, in place."""
    if get_world_size() > 1:
        for tensor in tensors:
            if tensor.is_floating_point():
                dist.all_reduce(tensor.div_(get_world_size()))


class _AllGather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shard: Tensor) -> Tensor:
        shards = [torch.empty_like(shard) for _ in range(get_world_size())]
        dist.all_gather(shards, shard.contiguous())
        return torch.cat(shards)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        gradient_sum = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(gradient_sum)
        return gradient_sum[get_shard_slice(len(gradient_sum))]


def all_gather(shard: Tensor) -> Tensor:
    """Concatenates every process's `shard`. Gradients are summed over the processes, and DDP then averages them."""
    return shard if get_world_size() == 1 else _AllGather.apply(shard)
