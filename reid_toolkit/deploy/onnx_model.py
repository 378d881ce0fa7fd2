"""A `Model` that runs an exported ONNX file in onnxruntime."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reid_toolkit.data.samples import MODALITIES
from reid_toolkit.deploy.model import Model
from reid_toolkit.deploy.onnx_file import OnnxMetadata, open_session
from reid_toolkit.errors import require

CPU_BATCH_SIZE = 4  # small batches keep their activations in the processor's cache
GPU_BATCH_SIZE = 128


class OnnxEmbedder:
    """The interface of `Embedder` for the exported `file`. Its inputs and outputs are on the host for any `device`."""

    def __init__(self, file: Path, device: str) -> None:
        self.session = open_session(file, device)
        self.metadata = OnnxMetadata.from_properties(self.session.get_modelmeta().custom_metadata_map, file)
        self.input_names = [graph_input.name for graph_input in self.session.get_inputs()]
        self.device = torch.device("cpu")
        self.mirror = self.metadata.card.settings.get("TEST.MIRROR", False)
        self.uses_cuda = "CUDAExecutionProvider" in self.session.get_providers()
        self.batch_size = GPU_BATCH_SIZE if self.uses_cuda else CPU_BATCH_SIZE

    def __call__(self, pixels: Tensor, modality: np.ndarray) -> Tensor:
        """Returns the features [N, D] of `pixels` [N, 3, height, width] from 0 to 255, with `modality` codes [N]."""
        fixed_modality = self.metadata.fixed_modality
        require(
            fixed_modality is None or (modality == MODALITIES.index(fixed_modality)).all(),
            f"This ONNX file embeds only {fixed_modality} images. Export the model with another --modality, or with "
            "--input-format pixels for both modalities.",
        )
        inputs = self.metadata.make_inputs(pixels.numpy(), modality, self.input_names)
        return torch.from_numpy(self.session.run(None, inputs)[0])


class OnnxModel(Model):
    """A model that `reid export` wrote to `file`. It has no `encoder`, so it cannot be trained or exported."""

    def __init__(self, file: Path, device: str = "auto") -> None:
        embedder = OnnxEmbedder(file, device)
        self.embedder = embedder  # type: ignore[assignment]
        self.metadata = embedder.metadata
        self.uses_cuda = embedder.uses_cuda
        self.card = self.metadata.card
        self.architecture = self.card.architecture
        self.fingerprint = self.metadata.fingerprint
        self.feature_dim = embedder.session.get_outputs()[0].shape[1]
        self.default_modality = self.metadata.fixed_modality or self.default_modality
