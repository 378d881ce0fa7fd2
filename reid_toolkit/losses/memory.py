"""Contrastive losses against a memory bank of mean features, which is initialized again in every epoch."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit.data.targets import NONE, Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.losses.base import MASKED_LOGIT, Batch, Loss
from reid_toolkit.neighbors.similarity import iterate_similarity_blocks
from reid_toolkit.options import NonNegativeInt, PositiveFloat, PositiveInt, Share
from reid_toolkit.registry import LOSSES

UpdateRule = Literal["mean", "sequential", "hardest"]


class Memory(Loss):
    """A memory bank with one L2-normalized entry for each class, or for each class and camera or modality.

    A novel class is often a fragment of a known identity. False-negative masking therefore masks the logits between
    each novel class and its `lookalikes` nearest known identities, in both directions.

    Attributes:
        vectors: The entries, [entries + 1, D]. The last absorbs the updates of images that have no entry.
        slot_label: Each entry's class.
        slot_of_image: Each training image's entry.
        may_be: The known identities that are masked for each class, [classes, lookalikes].
    """

    vectors: Tensor
    slot_label: Tensor
    slot_of_image: Tensor
    may_be: Tensor

    def __init__(self, temperature: float, momentum: float, update: UpdateRule, lookalikes: int) -> None:
        super().__init__()
        self.temperature = temperature
        self.momentum = momentum
        self.update = update
        self.lookalikes = lookalikes
        self.register_buffer("vectors", torch.zeros(0))
        self.register_buffer("slot_label", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("slot_of_image", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("may_be", torch.zeros(0, dtype=torch.int64), persistent=lookalikes > 0)

    def initialize_memory(self, targets: Targets, strata: Tensor, view: TrainingView) -> None:
        """Sets an entry to the mean feature in `view` of each pair of a label in `targets` and a value of `strata`."""
        labels = targets.pair_label
        indices = (labels != NONE).nonzero()[:, 0]
        stratum_count = int(strata.max()) + 1
        entry_keys, entry_indices = (labels[indices] * stratum_count + strata[indices]).unique(return_inverse=True)
        features = view.features(indices)
        device = features.device
        feature_sums = features.new_zeros(len(entry_keys) + 1, features.shape[1])
        self.vectors = F.normalize(feature_sums.index_add_(0, entry_indices.to(device), features))
        self.slot_label = (entry_keys // stratum_count).to(device)
        self.slot_of_image = torch.full_like(labels, len(entry_keys)).index_put((indices,), entry_indices).to(device)
        if self.lookalikes:
            self.may_be = self._find_nearest_known(targets)

    def forward(self, batch: Batch) -> Tensor:
        logits = batch.normalized @ self.vectors[:-1].T / self.temperature
        labels = batch.targets.pair_label
        if self.lookalikes:
            entry_is_near_label = (self.may_be[labels, :, None] == self.slot_label).any(1)
            label_is_near_entry = (labels[:, None, None] == self.may_be[self.slot_label].T).any(1)
            logits = logits.masked_fill(entry_is_near_label | label_is_near_entry, MASKED_LOGIT)
        positive_mask = self.slot_label == labels[:, None]
        positive_logits = (logits * positive_mask).sum(1) / positive_mask.sum(1).clamp_min(1)
        losses = self.select_contrast_logits(logits, positive_mask).logsumexp(1) - positive_logits
        return batch.mean(batch.targets.weight * losses, batch.paired)

    def select_contrast_logits(self, logits: Tensor, positive_mask: Tensor) -> Tensor:
        """Returns those of `logits` [N, entries] that enter the softmax's denominator."""
        return logits

    def after_step(self, batch: Batch) -> None:
        entry_indices = self.slot_of_image[batch.indices]
        same_entry_mask = entry_indices[:, None] == entry_indices
        features = batch.normalized
        if self.update == "mean":
            self._update_entries(entry_indices, F.normalize(same_entry_mask.float() @ features))
        elif self.update == "hardest":
            similarities = (features * self.vectors[entry_indices]).sum(1)
            self._update_entries(entry_indices, features[similarities.where(same_entry_mask, 2).argmin(1)])
        else:
            occurrence_indices = same_entry_mask.tril(-1).sum(1)
            spare_entry = len(self.vectors) - 1
            for occurrence_index in range(batch.max_instances_per_label):
                self._update_entries(entry_indices.where(occurrence_indices == occurrence_index, spare_entry), features)

    def _find_nearest_known(self, targets: Targets) -> Tensor:
        class_sums = self.vectors.new_zeros(targets.num_classes, self.vectors.shape[1])
        class_means = F.normalize(class_sums.index_add_(0, self.slot_label, self.vectors[:-1]))
        neighbor_count = min(self.lookalikes, targets.num_known)
        nearest = self.slot_label.new_full((targets.num_classes, neighbor_count), NONE)
        novel_means = class_means[targets.first_novel_class :]
        if neighbor_count and len(novel_means):
            for block, similarities in iterate_similarity_blocks(novel_means, class_means[: targets.num_known]):
                nearest[targets.first_novel_class :][block] = similarities.topk(neighbor_count).indices
        return nearest

    def _update_entries(self, entry_indices: Tensor, features: Tensor) -> None:
        self.vectors[entry_indices] = F.normalize(features.lerp(self.vectors[entry_indices], self.momentum))


@LOSSES.register("cluster_memory")
class ClusterMemory(Memory):
    """Cluster Contrast (Dai et al., 2022): cross-entropy over the similarities to one entry for each class.

    Args:
        temperature: Divides the cosine similarities.
        momentum: Weight of an entry's old value in an update.
        update: An entry moves towards the `mean` of its images, towards each (`sequential`), or towards the `hardest`.
        lookalikes: False-negative masking: the nearest known identities that a novel class ignores. 0: off.
    """

    def __init__(
        self,
        temperature: PositiveFloat = 0.05,
        momentum: Share = 0.3,
        update: UpdateRule = "mean",
        lookalikes: NonNegativeInt = 0,
    ) -> None:
        super().__init__(temperature, momentum, update, lookalikes)

    def begin_epoch(self, targets: Targets, view: TrainingView) -> None:
        self.initialize_memory(targets, torch.zeros_like(targets.label), view)


@LOSSES.register("proxies")
class Proxies(Memory):
    """Camera-aware proxies (Wang et al., 2021): all of a class's proxies are positives, against hard negatives.

    Args:
        per: A class has one proxy for each camera, or for each modality.
        temperature: Divides the cosine similarities.
        negatives: The most similar proxies of other classes that enter the loss.
        momentum: Weight of a proxy's old value in an update.
        lookalikes: False-negative masking: the nearest known identities that a novel class ignores. 0: off.
    """

    def __init__(
        self,
        per: Literal["camera", "modality"] = "camera",
        temperature: PositiveFloat = 0.07,
        negatives: PositiveInt = 50,
        momentum: Share = 0.3,
        lookalikes: NonNegativeInt = 0,
    ) -> None:
        super().__init__(temperature, momentum, "mean", lookalikes)
        self.per = per
        self.negatives = negatives

    def begin_epoch(self, targets: Targets, view: TrainingView) -> None:
        self.initialize_memory(targets, torch.tensor(getattr(view.samples, self.per)), view)

    def select_contrast_logits(self, logits: Tensor, positive_mask: Tensor) -> Tensor:
        negative_count = min(self.negatives, logits.shape[1])
        hard_negatives = logits.masked_fill(positive_mask, MASKED_LOGIT).topk(negative_count).values
        return torch.cat([logits.masked_fill(~positive_mask, MASKED_LOGIT), hard_negatives], dim=1)
