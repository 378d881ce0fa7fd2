"""Losses: each is a module from a batch to a scalar."""

from reid_toolkit.losses import classification, memory, metric, modality, noisy_pairs
from reid_toolkit.losses.base import Batch, Loss

__all__ = ["Batch", "Loss", "classification", "memory", "metric", "modality", "noisy_pairs"]
