"""Detects unlabeled training images of the identities that are held out for validation or testing."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reid_toolkit import distributed
from reid_toolkit.assigners import TrainingView
from reid_toolkit.assigners.anchored import Anchored
from reid_toolkit.assigners.anchored.graph import compute_node_features
from reid_toolkit.config import Config
from reid_toolkit.data.hashing import compute_hash_keys
from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.data.images.device_images import DeviceImages
from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.data.samples import UNKNOWN, UNKNOWN_FRAME, Samples, group_indices
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.inference import Embedder
from reid_toolkit.tasks.reid.training_set import TrainingSet

MAX_IMAGES_PER_IDENTITY = 16  # bounds the embedding cost per epoch
# Without a curriculum, and by a simple majority: a missed image inflates the score, and a wrong match costs one image.
ASSIGNER_OPTIONS = {"pace": (1.0, 1.0), "min_share": 0.5, "fit_to_data": True, "regime": "auto"}


class HeldOutDetector:
    """Matches training images to held-out identities, by running the default assigner with those as extra classes.

    The held-out images are only embedded. They never reach a loss or the run's own assigner.

    Args:
        config: The run's config.
        held_out: The labeled images of the held-out identities.
        is_candidate: Boolean [R], the real images of `training_set` whose identity nobody knows.
        training_set: The run's training set.
        resize: The encoder's input size and filter.

    Attributes:
        identities: [R], the held-out identity of each real training image, or UNKNOWN, as of the last `detect`.
        confidence: float [R], in [0, 1].
    """

    def __init__(
        self, config: Config, held_out: Samples, is_candidate: np.ndarray, training_set: TrainingSet, resize: Resize
    ) -> None:
        self.config = config
        self.is_candidate = is_candidate
        self.training_set = training_set
        self.identities = np.full(len(is_candidate), UNKNOWN, object)
        self.confidence = np.zeros(len(is_candidate))
        hash_keys = compute_hash_keys(range(len(held_out)), "held-out images")
        shuffled_groups = [indices[np.argsort(hash_keys[indices])] for indices in group_indices(held_out.identity)]
        held_out = held_out[np.concatenate([indices[:MAX_IMAGES_PER_IDENTITY] for indices in shuffled_groups])]
        self.images = DeviceImages(ImageStore(held_out.image, resize), training_set.images.device)
        self.held_out = held_out.replace(
            camera=held_out.camera if config.DATA.USE_CAMERAS else np.zeros_like(held_out.camera),
            tracklet=np.where(held_out.tracklet == UNKNOWN, UNKNOWN, np.char.add("held-out ", held_out.tracklet)),
            frame=np.full_like(held_out.frame, UNKNOWN_FRAME),
        )

    @torch.no_grad()
    def detect(self, encoder: Encoder, view: TrainingView) -> None:
        """Updates the matches, and the training set's `scope`, from `encoder` and its `view`. All processes call it."""
        config = self.config
        self.images.size = self.training_set.images.size
        embedder = Embedder(
            encoder, self.images.device, config.PRECISION, config.ASSIGNER.MIRROR, config.TEST.BATCH_SIZE
        )
        held_out_features = embedder.embed_images(self.images, np.arange(len(self.held_out)), self.held_out.modality)
        features = torch.cat([view.features(view.real), F.normalize(held_out_features)])
        samples = Samples.join([view.samples[view.real], self.held_out])
        self.identities, self.confidence = distributed.run_on_main(lambda: self._match(samples, features))
        self.training_set.scope[: len(self.identities)] = self.identities == UNKNOWN

    def _match(self, samples: Samples, features: Tensor) -> tuple[np.ndarray, np.ndarray]:
        assigner = Anchored(**{**self.config.ASSIGNER.get("anchored", {}), **ASSIGNER_OPTIONS})
        first_images, node_indices = samples.index_tracklets()
        nodes = samples[first_images]
        identities = nodes.identities
        node_features = compute_node_features(features, nodes, node_indices)
        constraints = self.training_set.constraints.map_to_groups(node_indices)
        prediction = assigner.predict_labels(node_features, nodes, len(identities), 1.0, constraints)
        training_nodes = node_indices[: len(self.is_candidate)]
        labels = prediction.labels[training_nodes]
        is_match = self.is_candidate & np.isin(labels, np.searchsorted(identities, self.held_out.identities))
        matches = np.full(len(labels), UNKNOWN, object)
        matches[is_match] = identities[labels[is_match]].tolist()
        return matches, prediction.confidence[training_nodes]
