"""A frozen copy of an encoder, optimized for its device."""

import math
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from reid_toolkit import distributed
from reid_toolkit.console import track_progress
from reid_toolkit.data.images.device_images import DeviceImages
from reid_toolkit.data.images.store import ImageStore
from reid_toolkit.hardware import autocast, choose_precision
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.winograd import enable_winograd

CPU_BATCH_PIXELS = 16 * 256 * 128  # small batches keep their activations in the processor's cache
GPU_BATCH_SIZE = 256


class Embedder:
    """Embeds images with a copy of an encoder, whose BatchNorm layers are folded and whose weights are cast.

    Args:
        encoder: The encoder to copy. `load_weights` follows its later changes.
        device: Where the copy runs.
        precision: A value of PRECISION.
        mirror: Whether to average each embedding with that of the horizontally flipped image.
        batch_size: Images in a forward pass. 0 suits the device.
        batch_statistics: Whether BatchNorm uses each batch's statistics, as in training.
    """

    def __init__(
        self,
        encoder: Encoder,
        device: torch.device,
        precision: str = "auto",
        mirror: bool = False,
        batch_size: int = 0,
        batch_statistics: bool = False,
    ) -> None:
        self.batch_size = batch_size or choose_batch_size(encoder, device)
        self.device = device
        self.mirror = mirror
        self.dtype = choose_precision(precision, device, encoder)
        self.encoder = deepcopy(encoder).eval()
        backbone = self.encoder.trunk.backbone
        self.folded_layers = [] if batch_statistics else backbone.get_foldable_layers()
        for conv_name, norm_name in self.folded_layers:
            conv = backbone.get_submodule(conv_name)
            assert isinstance(conv, nn.Conv2d)
            conv.bias = nn.Parameter(torch.empty(conv.out_channels))
            conv.to(self.dtype)  # or autocast would convert the weights for every batch
            backbone.set_submodule(norm_name, nn.Identity())
        for layer in backbone.modules():
            if type(layer) is nn.Linear and device.type == "cuda":
                layer.to(self.dtype)
        for layer in self.encoder.modules():
            layer.training = batch_statistics and isinstance(layer, nn.modules.batchnorm._BatchNorm)
        self.encoder.requires_grad_(False).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.load_weights(encoder)

    @torch.no_grad()
    def load_weights(self, encoder: Encoder) -> None:
        """Copies the current weights of `encoder`, which has the same architecture, in place."""
        source = _get_tensors(encoder)
        for conv_name, norm_name in self.folded_layers:
            conv = f"trunk.backbone.{conv_name}"
            norm = encoder.trunk.backbone.get_submodule(norm_name)
            assert isinstance(norm, nn.BatchNorm2d) and norm.running_mean is not None and norm.running_var is not None
            source[f"{conv}.weight"], source[f"{conv}.bias"] = fuse_conv_bn_weights(
                source[f"{conv}.weight"],
                source.get(f"{conv}.bias"),
                norm.running_mean,
                norm.running_var,
                norm.eps,
                norm.weight,
                norm.bias,
            )
        for name, tensor in _get_tensors(self.encoder).items():
            tensor.copy_(source[name])
        self.winograd = enable_winograd(self.device, self.dtype, frozen=True)  # it caches transformed weights

    @torch.no_grad()
    def __call__(self, pixels: Tensor, modality: np.ndarray) -> Tensor:
        """Returns the neck's features [N, D], not L2-normalized, for `pixels` [N, 3, H, W] and `modality` [N]."""
        views = (pixels, pixels.flip(3)) if self.mirror else (pixels,)
        with autocast(self.device, self.dtype), self.winograd:
            pooled_views = [self.encoder.trunk(view, torch.tensor(modality))[-1] for view in views]
        return torch.stack([self.encoder.neck(pooled) for pooled in pooled_views]).mean(0)

    def embed_stored(self, store: ImageStore, indices: np.ndarray, modality: np.ndarray) -> Tensor:
        """As `embed_images`, for the images of `store` at their stored size."""
        return self.embed_images(DeviceImages(store, self.device), indices, modality)

    def embed_images(self, images: DeviceImages, indices: np.ndarray, modality: np.ndarray) -> Tensor:
        """Returns the features [len(indices), D] of `images` at `indices`. `modality` has one value for each image.

        Processes divide the batches, which are the same for any number of them.
        """
        batches = np.array_split(indices, max(1, math.ceil(len(indices) / self.batch_size)))
        local_batches = [batch for batch in batches[distributed.get_shard_slice(len(batches))] if len(batch)]
        features = torch.empty(sum(map(len, local_batches)), self.encoder.feature_dim, device=self.device)
        start = 0
        for batch in track_progress(local_batches, "Embedding"):
            features[start : start + len(batch)] = self(images.read(batch), modality[batch])
            start += len(batch)
        return distributed.all_gather_shards(features).to(self.device)


def choose_batch_size(encoder: Encoder, device: torch.device, cpu_batch_pixels: int = CPU_BATCH_PIXELS) -> int:
    """Returns the inference batch size of `encoder` on `device`. On a CPU, a batch has `cpu_batch_pixels` in all."""
    return max(1, cpu_batch_pixels // math.prod(encoder.architecture.size)) if device.type == "cpu" else GPU_BATCH_SIZE


def _get_tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())
