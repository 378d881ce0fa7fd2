"""Builds the optimizer of an encoder and its head."""

from typing import Any

import torch
from torch import nn

from reid_toolkit.config import Config
from reid_toolkit.modeling.encoder import Trunk
from reid_toolkit.solver.muon import Muon
from reid_toolkit.solver.parameter_groups import build_parameter_groups

SGD_MOMENTUM = 0.9


def build_optimizer(solver: Config, trunk: Trunk, head: nn.Module) -> torch.optim.Optimizer:
    """Returns the optimizer that the SOLVER section selects, for the backbone of `trunk` and for `head`."""
    groups = build_parameter_groups(solver, trunk, head)
    if solver.OPTIMIZER == "sgd":
        # Only the fused kernel takes its learning rate as a tensor, which a CUDA graph requires.
        optimizer = torch.optim.SGD(groups, momentum=SGD_MOMENTUM, nesterov=True, fused=trunk.mean.is_cuda)
        optimizer.register_step_pre_hook(_initialize_momentum)
        return optimizer
    if solver.OPTIMIZER == "muon":
        linear_weights = {layer.weight for layer in trunk.backbone.modules() if isinstance(layer, nn.Linear)}
        return Muon(groups, linear_weights, fused=True)
    return {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[solver.OPTIMIZER](groups, fused=True)


def _initialize_momentum(optimizer: torch.optim.Optimizer, *arguments: Any) -> None:
    """Fused SGD cannot mix parameters that have momentum with new ones, such as each epoch's novel classes."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.grad is not None and optimizer.state[parameter].get("momentum_buffer") is None:
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
