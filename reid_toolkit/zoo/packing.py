"""Stores weights in 8 or 16 bits. Only matrices and kernels are packed: vectors are small, and sensitive to error."""

import torch
from torch import Tensor

SCALE_SUFFIX = ":scale"  # names the quantization step of an 8-bit tensor, which is one value per output channel


def pack_tensors(tensors: dict[str, Tensor], bits: int) -> dict[str, Tensor]:
    """Returns `tensors` with matrices and kernels as float32, float16, or int8 and a scale, for `bits` 32, 16 or 8."""
    packed = dict(tensors)
    for name, tensor in tensors.items():
        if not name.endswith("weight") or tensor.ndim < 2:
            continue
        if bits == 16:
            packed[name] = tensor.half()
        elif bits == 8:
            scale = tensor.abs().amax(tuple(range(1, tensor.ndim)), keepdim=True).clamp_min(1e-30) / 127
            packed[name] = (tensor / scale).round().to(torch.int8)
            packed[name + SCALE_SUFFIX] = scale
    return packed


def unpack_tensors(packed: dict[str, Tensor]) -> dict[str, Tensor]:
    """Returns the tensors of `packed`, with each int8 tensor multiplied by its scale."""
    tensors = {name: tensor for name, tensor in packed.items() if not name.endswith(SCALE_SUFFIX)}
    for name, tensor in tensors.items():
        if name + SCALE_SUFFIX in packed:
            tensors[name] = tensor * packed[name + SCALE_SUFFIX].expand_as(tensor)
    return tensors
