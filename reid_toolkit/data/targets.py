"""The training target of each image, with its weight and confidence."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.hardware import copy_to_device_async

NONE = -1


@dataclass(frozen=True)
class Targets:
    """Immutable columns with one value for each of N images.

    Classes are numbered in this order: the known identities, the extra class if there is one, then novel classes.

    Attributes:
        label: The class, or NONE (-1).
        smoothing: The fraction of the target that is spread over all classes. 1 is uniform.
        weight: The image's weight in the classification and memory losses.
        group: The identity that the sampler batches the image with. With NONE it enters no pair or memory loss.
        confidence: How likely the label is to be correct, in [0, 1].
        pairable: False for generated images, which never get a group.
        num_known: The number of known identities.
        num_classes: The number of classes.
        has_extra_class: Whether class `num_known` is the shared K+1 class.
        distribution: Soft targets [N, classes], or None. A row that is not all zero replaces the label.
    """

    label: Tensor
    smoothing: Tensor
    weight: Tensor
    group: Tensor
    confidence: Tensor
    pairable: Tensor
    num_known: int
    num_classes: int
    has_extra_class: bool = False
    distribution: Tensor | None = None

    @classmethod
    def from_labels(cls, labels: Any, pairable: Any = True) -> Self:
        """Returns hard targets for the classes `labels` [N]. NONE gets no weight. `pairable` is one bool or N."""
        label = torch.as_tensor(labels, dtype=torch.int64)
        weight = (label != NONE).float()
        class_count = int(label.max()) + 1
        pairable_mask = torch.as_tensor(pairable).expand(len(label))
        return cls(label, torch.zeros_like(weight), weight, label, weight, pairable_mask, class_count, class_count)

    def set(
        self,
        rows: Any,
        *,
        label: Any = None,
        weight: Any = None,
        smoothing: Any = None,
        confidence: Any = None,
        group: Any = None,
        distribution: Tensor | None = None,
    ) -> Self:
        """Returns a copy with new values at the indices or mask `rows`. Each is one value, or one for each index.

        A `label` also sets the `group`, and one past the last class adds classes. A `distribution` also sets the label.
        """
        indices = torch.as_tensor(rows).cpu()

        def replace_values(column: Tensor, values: Any) -> Tensor:
            return column.index_put((indices,), torch.as_tensor(values).to(column))

        targets = self
        if distribution is not None:
            table = torch.zeros(len(self), distribution.shape[1]) if self.distribution is None else self.distribution
            targets = replace(self, distribution=replace_values(table, distribution))
            label = distribution.argmax(1) if label is None else label
        if label is not None:
            label = torch.as_tensor(label)
            class_count = max(self.num_classes, int(label.max()) + 1 if label.numel() else 0)
            targets = replace(targets, num_classes=class_count)
            if group is None:
                group = label.masked_fill((label == self.num_known) & self.has_extra_class, NONE)
        updates = {"label": label, "weight": weight, "smoothing": smoothing, "confidence": confidence, "group": group}
        columns: Any = {
            name: replace_values(getattr(self, name), values) for name, values in updates.items() if values is not None
        }
        targets = replace(targets, **columns)
        return replace(targets, group=targets.group.masked_fill(~self.pairable, NONE))

    def with_extra_class(self) -> Self:
        """Returns a copy with the extra class `num_known`, which stands for no identity. All assigners share it."""
        if self.has_extra_class:
            return self
        label = self.label + (self.label >= self.num_known)
        group = self.group + (self.group >= self.num_known)
        return replace(self, label=label, group=group, num_classes=self.num_classes + 1, has_extra_class=True)

    @property
    def first_novel_class(self) -> int:
        """The number of the first novel class."""
        return self.num_known + self.has_extra_class

    @property
    def trained(self) -> Tensor:
        """The mask [N] of the images that the sampler draws from."""
        return (self.weight > 0) | (self.group != NONE)

    @property
    def pair_label(self) -> Tensor:
        """The label of each image that pair and memory losses may use, else NONE."""
        return self.label.masked_fill(self.group == NONE, NONE)

    def compute_probabilities(self, label_smoothing: float = 0.0) -> Tensor:
        """Returns the targets [N, classes]. Each is smoothed by the larger of its `smoothing` and `label_smoothing`."""
        probabilities = (self.label[:, None] == torch.arange(self.num_classes, device=self.label.device)).float()
        if self.distribution is not None:
            soft_targets = F.pad(self.distribution, (0, self.num_classes - self.distribution.shape[1]))
            probabilities = torch.where(soft_targets.any(1, keepdim=True), soft_targets, probabilities)
        smoothing = self.smoothing.clamp_min(label_smoothing)[:, None]
        return (1 - smoothing) * probabilities + smoothing / self.num_classes

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, indices: Tensor) -> Self:
        return self._map_columns(lambda column: column[indices])

    def to(self, device: torch.device) -> Self:
        """Returns a copy on `device`."""
        return self._map_columns(lambda column: copy_to_device_async(column, device))

    def as_dict(self) -> dict[str, Any]:
        """Returns the fields by name, as checkpoints store them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _map_columns(self, function: Callable[[Tensor], Tensor]) -> Self:
        columns: Any = {name: function(value) for name, value in self.as_dict().items() if torch.is_tensor(value)}
        return replace(self, **columns)
