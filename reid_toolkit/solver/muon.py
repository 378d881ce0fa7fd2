"""Muon (Jordan et al., 2024) for linear layers and for convolutions, which torch.optim.Muon does not take."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import Tensor

from reid_toolkit.hardware import has_fast_bfloat16

MOMENTUM = 0.9
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
ITERATIONS = 4
ADAMW_UPDATE_RMS = 0.2  # of a typical AdamW update, so that one learning rate serves both


class Muon(torch.optim.AdamW):
    """Updates `linear_weights`, and convolutions past the first, along their orthogonalized Nesterov momentum.

    AdamW updates all other parameters of `groups`, and takes the `options`.
    """

    def __init__(
        self, groups: Iterable[dict[str, Any]], linear_weights: Collection[Tensor] = (), **options: Any
    ) -> None:
        super().__init__(groups, **options)
        self.linear_weights = set(linear_weights)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        # Weights of one shape are orthogonalized as a batch, across groups: one at a time would not fill a GPU.
        by_shape: dict[torch.Size, dict[Tensor, dict[str, Any]]] = defaultdict(dict)
        for group in self.param_groups:
            for weight in group["params"]:
                is_hidden_convolution = weight.ndim == 4 and weight.shape[1] > 3
                if weight.grad is not None and (is_hidden_convolution or weight in self.linear_weights):
                    by_shape[weight.shape][weight] = group
        for group_by_weight in by_shape.values():
            self._update_weights(group_by_weight)
        super().step()

    def _update_weights(self, group_by_weight: dict[Any, dict[str, Any]]) -> None:
        has_overflowed = getattr(self, "found_inf", None)  # set by the gradient scaler, in float16
        nesterov_updates = self._advance_momentum(list(group_by_weight), has_overflowed)
        # Channels last, which is the memory order of a convolution's weight.
        matrices = torch.stack([update.movedim(1, -1) for update in nesterov_updates])
        directions = orthogonalize(matrices.flatten(2))
        scale = ADAMW_UPDATE_RMS * max(directions.shape[1:]) ** 0.5
        for (weight, group), direction in zip(group_by_weight.items(), directions.view(matrices.shape).movedim(-1, 2)):
            lr = group["lr"] if has_overflowed is None else group["lr"] * (has_overflowed == 0)
            weight.mul_(1 - lr * group["weight_decay"])
            if isinstance(lr, Tensor):
                weight.addcmul_(direction, lr, value=-scale)
            else:
                weight.add_(direction, alpha=-lr * scale)

    def _advance_momentum(self, weights: list[Any], has_overflowed: Tensor | None) -> list[Tensor]:
        """Returns the Nesterov updates of `weights`, and takes their gradients, so that AdamW skips them."""
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None
            if "momentum" not in self.state[weight]:
                self.state[weight] = {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
        momenta = [self.state[weight]["momentum"] for weight in weights]
        if has_overflowed is not None:
            gradients = [momentum.where(has_overflowed > 0, gradient) for momentum, gradient in zip(momenta, gradients)]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)
        return gradients


def orthogonalize(matrices: Tensor) -> Tensor:
    """Returns `matrices` [N, rows, columns] with every singular value near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    # Iterations can be fused on the small Gram matrix, at half the cost, but bfloat16's errors would grow there.
    dtype, fused_count = (torch.bfloat16, 1) if has_fast_bfloat16(matrices.device) else (torch.float32, ITERATIONS)
    matrices = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(ITERATIONS // fused_count):
        matrices = _compute_iteration_factor(matrices @ matrices.mT, fused_count) @ matrices
    return matrices


def _compute_iteration_factor(gram: Tensor, iterations: int) -> Tensor:
    """Returns what that many `iterations` multiply a matrix by, given its Gram matrix."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    factor = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
    factor.diagonal(dim1=1, dim2=2).add_(linear)
    if iterations == 1:
        return factor
    return _compute_iteration_factor(factor @ gram @ factor, iterations - 1) @ factor
