"""A bias-free linear classifier whose classes may change between epochs."""

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    """Classifies features of length `feature_dim` among `num_known` identities, the extra class and novel classes.

    Attributes:
        lasting: The weights of the known identities and the extra class, which last the whole run.
        discovered: The weights of the novel classes, which last one epoch.
    """

    def __init__(self, feature_dim: int, num_known: int) -> None:
        super().__init__()
        self.lasting = nn.Parameter(0.001 * torch.randn(num_known + 1, feature_dim))
        self.discovered = nn.Parameter(torch.zeros(0, feature_dim))

    def get_weight(self, first_novel_class: int) -> Tensor:
        """Returns the weights [classes, D], with the novel classes starting at `first_novel_class`."""
        return torch.cat([self.lasting[:first_novel_class], self.discovered])

    def compute_known_logits(self, features: Tensor) -> Tensor:
        """Returns the logits [N, num_known] of `features` [N, D]."""
        return features @ self.lasting[:-1].detach().T

    def reset_novel_weights(self, directions: Tensor, optimizer: torch.optim.Optimizer) -> None:
        """Replaces the novel classes, in `optimizer` too, with L2-normalized `directions` at the mean weight norm."""
        previous = self.discovered
        trained_weights = torch.cat([self.lasting[:-1], previous])
        norms = (trained_weights if len(trained_weights) else self.lasting).detach().norm(dim=1)
        self.discovered = nn.Parameter(directions * norms.mean())
        optimizer.state.pop(previous, None)
        for group in optimizer.param_groups:
            group["params"] = [self.discovered if parameter is previous else parameter for parameter in group["params"]]
