"""Device and precision selection, and transfers to the device."""

import ctypes
import os
import platform
import re

import numpy as np
import torch
from torch import Tensor, nn

from reid_toolkit.errors import require

MALLOPT_TRIM_THRESHOLD = -1
MALLOPT_MMAP_THRESHOLD = -3


def choose_device(name: str = "auto") -> torch.device:
    """Returns the device for `name`: auto, cpu, cuda or cuda:N. Without N, the index is torchrun's local rank."""
    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", name), f"DEVICE must be auto, cpu, cuda or cuda:N, not '{name}'.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    device_count = torch.cuda.device_count()
    require(
        index < device_count, f"DEVICE is cuda:{index}, but PyTorch sees {device_count} CUDA devices. Try DEVICE auto."
    )
    return torch.device("cuda", index)


def choose_precision(name: str, device: torch.device, network: nn.Module) -> torch.dtype:
    """Returns the dtype called `name` or, for auto, the fastest one for `network` on `device`."""
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.bfloat16 if has_fast_bfloat16(device) else torch.float16
    # Even on a CPU that has the instructions, depthwise convolutions are slower in bfloat16.
    has_depthwise = any(
        isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels for layer in network.modules()
    )
    return torch.bfloat16 if has_fast_bfloat16(device) and not has_depthwise else torch.float32


def has_fast_bfloat16(device: torch.device) -> bool:
    """Returns whether `device` has bfloat16 instructions."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Returns `torch.autocast` to `dtype` on `device`, disabled for float32."""
    device_type = "cuda" if device.type == "cuda" else "cpu"
    is_enabled = dtype != torch.float32
    return torch.autocast(device_type, dtype=dtype if is_enabled else None, enabled=is_enabled)


def copy_to_device_async(tensor: Tensor, device: torch.device) -> Tensor:
    """Returns `tensor` on `device`, without host synchronization."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def copy_into(buffer: Tensor, values: np.ndarray) -> None:
    """Fills the preallocated `buffer` with `values` of the same shape, without host synchronization."""
    source = torch.from_numpy(values)
    buffer.copy_(source.pin_memory() if buffer.is_cuda else source, non_blocking=True)


def synchronize_device(device: torch.device) -> None:
    """Blocks until the work queued on `device` has finished."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def reuse_freed_memory() -> None:
    """Stops glibc from returning large blocks to the system, which causes page faults for every activation.

    The setting is process-wide, so only the command line applies it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(MALLOPT_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(MALLOPT_TRIM_THRESHOLD, (1 << 31) - 1)


def describe_device(device: torch.device) -> str:
    """Returns the name of a GPU `device`, or the CPU's instruction set and thread count."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads"


def get_peak_memory_gb(device: torch.device) -> float | None:
    """Returns this process's peak memory on `device` in GB, or None for a CPU on Windows."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e9
    if platform.system() == "Windows":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if platform.system() == "Darwin" else 1e6)
