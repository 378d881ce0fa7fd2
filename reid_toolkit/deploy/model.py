"""A trained model that embeds images and bounding boxes."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from reid_toolkit.data.images.decoding import convert_to_rgb, decode_batches
from reid_toolkit.data.samples import MODALITIES
from reid_toolkit.deploy.boxes import DEVICE_RESIZE_FILTERS, clip_boxes, crop_and_resize
from reid_toolkit.deploy.onnx_file import is_onnx_file
from reid_toolkit.errors import UserError, make_unknown_name_error, require
from reid_toolkit.hardware import choose_device, copy_to_device_async
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.inference import Embedder, choose_batch_size
from reid_toolkit.zoo.weights import ModelCard, compute_fingerprint, find_weights, load_weights, read_card

PRECISIONS = ("auto", "float32", "bfloat16", "float16")
# Keeps ResNet-50's activations under 32 MiB. By default, glibc maps a larger block anew for every allocation.
CPU_BATCH_PIXELS = 12 * 256 * 128
MAX_PENDING_BATCHES = 4  # how far the host may run ahead of a GPU, which bounds the pinned memory


class Model:
    """An encoder with its preprocessing, as `load` returns it.

    Attributes:
        card: The architecture, the training data with its license terms, and the test settings.
        feature_dim: D, the length of one feature vector.
    """

    default_modality = "visible"  # of `extract_embeddings`, to which a tracker passes none

    def __init__(self, encoder: Encoder, card: ModelCard, device: str = "auto", precision: str = "auto") -> None:
        self.encoder = encoder
        self.card = card
        self.feature_dim = encoder.feature_dim
        selected_device = choose_device(device)
        batch_size = choose_batch_size(encoder, selected_device, CPU_BATCH_PIXELS)
        self.embedder = Embedder(
            encoder, selected_device, precision, card.settings.get("TEST.MIRROR", False), batch_size
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights and preprocessing. Features are comparable only between equal fingerprints."""
        return compute_fingerprint(self.encoder, self.embedder.mirror)

    def embed(
        self,
        images: Any,
        modality: str | Iterable[str] = "visible",
        bgr: bool = False,
        errors: dict[int, str] | None = None,
    ) -> np.ndarray:
        """Computes the features of person crops.

        Args:
            images: One image or an iterable of N: paths, PIL images, or uint8 arrays or tensors [height, width, 3].
            modality: "visible" or "infrared", once for all images or once for each.
            bgr: Whether the arrays and tensors have OpenCV's channel order. Paths and PIL images are not affected.
            errors: If given, an unreadable image raises no error. It gets zeros, and its index maps to a message here.

        Returns:
            L2-normalized features, float32 [N, D].
        """
        images = [_convert_to_host_rgb(image, bgr) for image in list_images(images)]
        modality_codes = encode_modalities(modality, len(images))
        features = self._embed_batches(self._decode_to_device(images, errors), modality_codes)
        features[list(errors or ())] = 0
        return features

    def embed_boxes(self, frame: Any, boxes_xyxy: Any, modality: str = "visible", bgr: bool = False) -> np.ndarray:
        """Computes the features of the bounding boxes in one video frame, cropping on the model's device.

        Args:
            frame: A uint8 array or tensor [height, width, 3] on any device, a PIL image or a path.
            boxes_xyxy: [N, 4] left, top, right and bottom in pixels. Boxes are rounded and clipped to the frame.
            modality: "visible" or "infrared".
            bgr: Whether an array or tensor `frame` has OpenCV's channel order.

        Returns:
            L2-normalized features, float32 [N, D]. A box that covers no pixel gets zeros, and so matches nothing.
        """
        if not isinstance(frame, np.ndarray | Tensor):
            frame = np.asarray(convert_to_rgb(frame))
            bgr = False
        require(
            frame.ndim >= 2 and frame.shape[2:] in ((), (1,), (3,), (4,)),
            f"frame must have shape [height, width, 3], got {list(frame.shape)}.",
        )
        boxes = clip_boxes(boxes_xyxy, frame.shape[0], frame.shape[1])
        is_visible = (boxes[:, 2:] > boxes[:, :2]).all(1)
        features = np.zeros((len(boxes), self.feature_dim), np.float32)
        boxes = boxes[is_visible]
        is_8_bit_color = frame.shape[2:] == (3,) and frame.dtype in (np.uint8, torch.uint8)
        if is_8_bit_color and self.card.architecture.resize_filter in DEVICE_RESIZE_FILTERS:
            batches = self._crop_on_device(frame, boxes, bgr)
            features[is_visible] = self._embed_batches(batches, encode_modalities(modality, len(boxes)))
        else:  # 16-bit values are scaled for each crop, as they are in training
            crops = [frame[top:bottom, left:right] for left, top, right, bottom in boxes]
            features[is_visible] = self.embed(crops, modality, bgr)
        return features

    def extract_embeddings(self, detections: Any, frame: np.ndarray) -> np.ndarray:
        """The encoder interface of roboflow/trackers: `embed_boxes` for `detections.xyxy` [N, 4] in a BGR `frame`."""
        return self.embed_boxes(frame, detections.xyxy, self.default_modality, bgr=True)

    def _decode_to_device(self, images: list[Any], errors: dict[int, str] | None) -> Iterator[Tensor]:
        for pixels in decode_batches(images, self.card.architecture.resize, self.embedder.batch_size, errors):
            yield copy_to_device_async(torch.from_numpy(pixels), self.embedder.device).permute(0, 3, 1, 2)

    def _crop_on_device(self, frame: np.ndarray | Tensor, boxes: np.ndarray, bgr: bool) -> Iterator[Tensor]:
        if not isinstance(frame, Tensor):
            frame = torch.from_numpy(np.require(frame, requirements=["C", "W"]))
        frame = frame.to(self.embedder.device)
        batch_size = self.embedder.batch_size
        for start in range(0, len(boxes), batch_size):
            pixels = crop_and_resize(frame, boxes[start : start + batch_size], self.card.architecture.resize)
            yield pixels.flip(1) if bgr else pixels

    def _embed_batches(self, batches: Iterable[Tensor], modality_codes: np.ndarray) -> np.ndarray:
        features = np.empty((len(modality_codes), self.feature_dim), np.float32)
        for indices, batch_features in _copy_to_host(self._run_embedder(batches, modality_codes)):
            features[indices] = batch_features
        return features

    def _run_embedder(self, batches: Iterable[Tensor], modality_codes: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        start = 0
        for pixels in batches:
            indices = slice(start, start + len(pixels))
            yield indices, F.normalize(self.embedder(pixels, modality_codes[indices]).float())
            start = indices.stop


def load(source: str | Path, device: str = "auto", precision: str = "auto") -> Model:
    """Loads a model. Its architecture and preprocessing come from the file.

    Args:
        source: A weights file, a file from `reid export`, a run directory, a zoo name, or an `https://` or `hf://` URL.
        device: "auto", "cpu", "cuda" or "cuda:N".
        precision: "auto", "float32", "bfloat16" or "float16". "auto" is the fastest that the device supports.
    """
    require(precision in PRECISIONS, f"precision must be one of {', '.join(PRECISIONS)}, got {precision!r}.")
    file = find_weights(source)
    if is_onnx_file(file):
        from reid_toolkit.deploy.onnx_model import OnnxModel  # it subclasses Model

        model = OnnxModel(file, str(device))
        stored_precision = model.metadata.precision
        require(precision in ("auto", stored_precision), f"{file} runs in {stored_precision}, not in {precision}.")
        return model
    card = read_card(file)
    if card is None:
        raise UserError(f"{file} does not describe its architecture. Convert it with `reid zoo import`.")
    with torch.random.fork_rng(devices=[]):  # initialization must not advance the caller's generator
        encoder = Encoder(card.architecture)
    load_weights(encoder, file)
    return Model(encoder, card, str(device), precision)


def list_images(images: Any) -> list[Any]:
    """Converts `images`, which is one image or an iterable of images, to a list."""
    is_single_array = isinstance(images, np.ndarray | Tensor) and images.ndim in (2, 3)
    return [images] if is_single_array or isinstance(images, str | os.PathLike | Image.Image) else list(images)


def encode_modalities(modality: str | Iterable[str], image_count: int) -> np.ndarray:
    """Converts one modality name, or one for each image, to int64 [image_count] indices into MODALITIES."""
    names = [modality] * image_count if isinstance(modality, str) else list(modality)
    require(len(names) == image_count, f"modality has {len(names)} values for {image_count} images.")
    for name in set(names) - set(MODALITIES):
        raise make_unknown_name_error("modality", str(name), MODALITIES)
    return np.array([MODALITIES.index(name) for name in names], np.int64)


def _convert_to_host_rgb(image: Any, bgr: bool) -> Any:
    if isinstance(image, Tensor):
        image = image.numpy(force=True)
    if bgr and isinstance(image, np.ndarray) and image.shape[2:] in ((3,), (4,)):
        return image[..., 2::-1]
    return image


def _copy_to_host(batches: Iterable[tuple[slice, Tensor]]) -> Iterator[tuple[slice, np.ndarray]]:
    """Reads GPU batches back MAX_PENDING_BATCHES late, so that the GPU has queued work while the host waits."""
    pending: deque[tuple[slice, Tensor, torch.cuda.Event]] = deque()

    def wait_for_batches(remaining_count: int) -> Iterator[tuple[slice, np.ndarray]]:
        while len(pending) > remaining_count:
            indices, host_features, copy_event = pending.popleft()
            copy_event.synchronize()
            yield indices, host_features.numpy()

    for indices, features in batches:
        if features.is_cuda:
            host_features = features.to("cpu", non_blocking=True)
            pending.append((indices, host_features, torch.cuda.current_stream(features.device).record_event()))
            yield from wait_for_batches(MAX_PENDING_BATCHES)
        else:
            yield indices, features.numpy()
    yield from wait_for_batches(0)
