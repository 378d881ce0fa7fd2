"""Parameter groups: layer-wise learning rate decay, the head's learning rate, and exemptions from weight decay."""

from collections import defaultdict
from typing import Any

from torch import nn

from reid_toolkit.config import Config
from reid_toolkit.modeling.encoder import Trunk


def build_parameter_groups(solver: Config, trunk: Trunk, head: nn.Module) -> list[dict[str, Any]]:
    """Returns the optimizer's groups, each with its peak `lr`. The first has the rate of the backbone's last layer.

    Args:
        solver: The config's SOLVER section.
        trunk: Its backbone and stems train at SOLVER.LR, decayed towards the input by SOLVER.LAYER_DECAY.
        head: All else, which trains at SOLVER.HEAD_LR_FACTOR times that rate.
    """
    depths = trunk.backbone.get_parameter_depths()
    max_depth = max(depths.values(), default=0)

    def group_parameters(module: nn.Module, is_head: bool) -> list[dict[str, Any]]:
        groups: dict[tuple[float, float], list[nn.Parameter]] = defaultdict(list)
        # The backbone has a group even if it is frozen, so that checkpoints hold the same number of groups.
        groups[solver.HEAD_LR_FACTOR if is_head else 1, solver.WEIGHT_DECAY] = []
        for parameter in module.parameters():
            if not parameter.requires_grad:
                continue
            lr_factor = (
                solver.HEAD_LR_FACTOR if is_head else solver.LAYER_DECAY ** (max_depth - depths.get(parameter, 0))
            )
            is_matrix = parameter.ndim in (2, 4)  # timm stores tokens and position embeddings as [1, N, C]
            weight_decay = solver.WEIGHT_DECAY if is_matrix or not solver.DECAY_MATRICES_ONLY else 0.0
            groups[lr_factor, weight_decay].append(parameter)
        return [
            {"params": parameters, "lr": solver.LR * lr_factor, "weight_decay": weight_decay}
            for (lr_factor, weight_decay), parameters in groups.items()
        ]

    backbone = nn.ModuleList([trunk.backbone, trunk.stems])
    return group_parameters(backbone, is_head=False) + group_parameters(head, is_head=True)
