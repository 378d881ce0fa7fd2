"""The features of the training images, computed on demand."""

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.data.samples import group_indices
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.errors import require
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.inference import Embedder
from reid_toolkit.tasks.reid.training_set import TrainingSet

BATCH_STATISTICS_SIZE = 64


class FeatureCache:
    """Embeds each image of `data` with `encoder` at most once between two calls of `clear`."""

    def __init__(self, encoder: Encoder, data: TrainingSet, runtime: Runtime) -> None:
        self.encoder = encoder
        self.data = data
        self.runtime = runtime
        self._features: dict[bool, tuple[Tensor, np.ndarray]] = {}  # by `training`, with the mask of computed rows
        self._embedders: dict[tuple[bool, bool], Embedder] = {}

    def clear(self) -> None:
        """Discards the features, after the encoder has changed."""
        self._features.clear()

    def __call__(self, indices: np.ndarray, training: bool) -> Tensor:
        """Returns the neck's features at `indices`. With `training`, BatchNorm sees batches of one modality."""
        modality = self.data.samples.modality
        if training not in self._features:
            features = torch.empty(len(modality), self.encoder.feature_dim, device=self.runtime.device)
            self._features[training] = features, np.zeros(len(modality), bool)
        features, is_computed = self._features[training]
        missing = np.unique(indices[~is_computed[indices]])
        for members in group_indices(modality[missing] * training):
            with self.runtime.timer.measure("embedding the training images"):
                embedder = self._refresh_embedder(training, batch_statistics=training and len(members) > 1)
                new_features = embedder.embed_images(self.data.images, missing[members], modality)
            require(new_features.sum().isfinite(), "The network's features are not finite. Lower SOLVER.LR.")
            features[missing[members]] = new_features
        is_computed[missing] = True
        return features[indices]

    def _refresh_embedder(self, training: bool, batch_statistics: bool) -> Embedder:
        key = training, batch_statistics
        if key in self._embedders:
            self._embedders[key].load_weights(self.encoder)
        else:
            config = self.runtime.config
            batch_size = BATCH_STATISTICS_SIZE if training else config.TEST.BATCH_SIZE
            self._embedders[key] = Embedder(
                self.encoder,
                self.runtime.device,
                config.PRECISION,
                config.ASSIGNER.MIRROR,
                batch_size,
                batch_statistics,
            )
        return self._embedders[key]
