"""Counts an encoder's parameters and operations."""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from reid_toolkit.modeling.encoder import Encoder


def count_parameters(encoder: Encoder) -> int:
    """Returns the number of values in the parameters of `encoder`, frozen or not."""
    return sum(parameter.numel() for parameter in encoder.parameters())


def count_flops(encoder: Encoder, flip: bool) -> int:
    """Returns the FLOPs of convolutions and matrix products per crop, counting a multiply-add as two.

    `encoder` is on the CPU in evaluation mode. With `flip`, each crop passes through it twice.
    """
    # The difference excludes work that is done once per batch, such as resizing position embeddings.
    flops_per_view = _count_batch_flops(encoder, 2) - _count_batch_flops(encoder, 1)
    return 2 * flops_per_view if flip else flops_per_view


def _count_batch_flops(encoder: Encoder, batch_size: int) -> int:
    # The counter does not see inside the CPU's fused attention kernel.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        encoder(torch.zeros(batch_size, 3, *encoder.architecture.size))
    return counter.get_total_flops()
