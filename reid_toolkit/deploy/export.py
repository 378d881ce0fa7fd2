"""Exports a model to ONNX: a batch of crops in, L2-normalized features out."""

import contextlib
import hashlib
import io
import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reid_toolkit.data.samples import MODALITIES
from reid_toolkit.deploy.complexity import count_flops, count_parameters
from reid_toolkit.deploy.model import Model, encode_modalities
from reid_toolkit.deploy.onnx_file import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    INPUT_DESCRIPTIONS,
    OnnxMetadata,
    require_export_extra,
)
from reid_toolkit.deploy.onnx_model import OnnxEmbedder, OnnxModel
from reid_toolkit.deploy.quantization import Crops, quantize_graph, read_calibration_crops
from reid_toolkit.errors import make_unknown_name_error, require
from reid_toolkit.modeling.encoder import Encoder
from reid_toolkit.modeling.inference import Embedder
from reid_toolkit.storage.files import write_atomically
from reid_toolkit.storage.outputs import check_output
from reid_toolkit.zoo.weights import compute_fingerprint

CHECKED_BATCH_SIZES = (1, 2, 7)
FLOAT_TOLERANCE = 1e-4  # the largest absolute difference in any feature value
MIN_INT8_MEAN_COSINE = 0.9
MAX_SUPERSAMPLE = 4


@dataclass(frozen=True)
class Agreement:
    """Compares onnxruntime's features with PyTorch's in float32: `cosines` [N] and the `max_difference` in a value."""

    cosines: np.ndarray
    max_difference: float


def export_onnx(
    model: Model,
    file: Path,
    input_format: str = "pixels",
    flip: bool = True,
    modality: str | None = None,
    calibration: Path | None = None,
    supersample: int = 1,
) -> Agreement:
    """Writes `model` to `file`, if onnxruntime agrees with PyTorch.

    Args:
        model: A model loaded from PyTorch weights.
        file: The output, which must not exist.
        input_format: "pixels" for RGB from 0 to 255, or "imagenet" for one input that is already standardized.
        flip: Whether to keep the model's averaging with the horizontally flipped crop, if it has any.
        modality: For a model with separate stems, the one modality to embed. By default "pixels" gets a second
            input for it, and "imagenet" embeds visible images.
        calibration: A directory or CSV file of crops. If given, the backbone is quantized to int8.
        supersample: Makes the input this many times the model's height and width, and averages it down in the graph.
            That antialiases large crops for a caller whose own resizing does not, such as boxmot.
    """
    require_export_extra("onnx", "onnxscript", "onnxruntime")
    require(not isinstance(model, OnnxModel), "MODEL is already an ONNX file. Pass its weights or run directory.")
    if input_format not in INPUT_DESCRIPTIONS:
        raise make_unknown_name_error("input format", input_format, INPUT_DESCRIPTIONS)
    require(1 <= supersample <= MAX_SUPERSAMPLE, f"--supersample must be in [1, {MAX_SUPERSAMPLE}], got {supersample}.")
    require(not file.is_file(), f"{file} already exists. Remove it, or choose another name.")
    check_output(file, suffixes=[".onnx"])

    encoder = deepcopy(model.encoder).cpu().eval()
    flip = flip and model.embedder.mirror
    metadata = replace(_build_metadata(model, encoder, input_format, flip, modality), supersample=supersample)
    if calibration is None:
        check_batches = [_make_random_crops(metadata, batch_size) for batch_size in CHECKED_BATCH_SIZES]
        graph = _convert_to_onnx(encoder, metadata)
    else:
        calibration_batches, check_batches = read_calibration_crops(calibration, metadata)
        graph = quantize_graph(_convert_to_onnx(encoder, metadata), calibration_batches, metadata)
    _remove_debug_information(graph)
    if calibration is not None:
        fingerprint = hashlib.sha256(graph.SerializeToString()).hexdigest()[: len(metadata.fingerprint)]
        metadata = replace(metadata, fingerprint=fingerprint, precision="int8")
    for key, value in metadata.to_properties().items():
        graph.metadata_props.add(key=key, value=value)

    with write_atomically(file) as temporary_path:
        temporary_path.write_bytes(graph.SerializeToString())
        reference = Embedder(encoder, torch.device("cpu"), "float32", flip)
        agreement = _measure_agreement(OnnxEmbedder(temporary_path, "cpu"), reference, check_batches)
        if calibration is None:
            require(
                agreement.max_difference < FLOAT_TOLERANCE,
                f"onnxruntime's features differ from PyTorch's by {agreement.max_difference:.2g}, so {file} was not "
                "written.",
            )
        else:
            require(
                agreement.cosines.mean() >= MIN_INT8_MEAN_COSINE,
                f"The int8 features have a mean cosine of only {agreement.cosines.mean():.3f} to the model's, so "
                f"{file} was not written. Export without --int8.",
            )
    return agreement


class _ExportedEncoder(nn.Module):
    """`encoder` with the input format, flip averaging and modality of `metadata`, and L2 normalization."""

    def __init__(self, encoder: Encoder, metadata: OnnxMetadata) -> None:
        super().__init__()
        self.encoder = deepcopy(encoder).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        self.metadata = metadata
        self.imagenet_mean = nn.Buffer(torch.tensor(IMAGENET_MEAN))
        self.imagenet_std = nn.Buffer(torch.tensor(IMAGENET_STD))
        self.eval()

    def forward(self, pixels: Tensor, modality: Tensor | None = None) -> Tensor:
        if self.metadata.supersample > 1:
            pixels = F.avg_pool2d(pixels, self.metadata.supersample)
        if self.metadata.input_format == "imagenet":
            pixels = pixels * self.imagenet_std + self.imagenet_mean
        if self.metadata.fixed_modality:
            modality = torch.full(pixels.shape[:1], MODALITIES.index(self.metadata.fixed_modality))
        if not self.metadata.card.settings["TEST.MIRROR"]:
            return F.normalize(self.encoder(pixels, modality))
        # Both views are one batch, so that the graph holds the network once.
        features = self.encoder(torch.cat([pixels, pixels.flip(3)]), None if modality is None else modality.repeat(2))
        return F.normalize(features.unflatten(0, (2, -1)).sum(0))


def _build_metadata(
    model: Model, encoder: Encoder, input_format: str, flip: bool, modality: str | None
) -> OnnxMetadata:
    if modality is None and input_format == "imagenet":
        modality = "visible"
    if modality is not None:
        encode_modalities(modality, 1)
    return OnnxMetadata(
        card=replace(model.card, settings=model.card.settings | {"TEST.MIRROR": flip}),
        fingerprint=compute_fingerprint(encoder, flip),
        input_format=input_format,
        fixed_modality=modality if encoder.architecture.separate_stems else None,
        parameter_count=count_parameters(encoder),
        flop_count=count_flops(encoder, flip),
    )


def _make_random_crops(metadata: OnnxMetadata, batch_size: int) -> Crops:
    shape = (batch_size, 3, *metadata.card.architecture.size)
    pixels = np.random.default_rng(batch_size).integers(0, 256, shape, np.uint8)
    if metadata.fixed_modality:
        return Crops(pixels, encode_modalities(metadata.fixed_modality, batch_size))
    return Crops(pixels, np.arange(batch_size) % len(MODALITIES))


def _convert_to_onnx(encoder: Encoder, metadata: OnnxMetadata) -> Any:
    input_names = ["pixels" if metadata.input_format == "pixels" else "images"]
    if encoder.architecture.separate_stems and not metadata.fixed_modality:
        input_names.append("modality")
    example_inputs = metadata.make_inputs(*_make_random_crops(metadata, 2), input_names)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            _ExportedEncoder(encoder, metadata),
            tuple(map(torch.from_numpy, example_inputs.values())),
            input_names=input_names,
            output_names=["embedding"],
            dynamic_shapes=[{0: "batch"}] * len(input_names),
        )
    assert program
    return program.model_proto


def _remove_debug_information(model_proto: Any) -> None:
    """Removes the exporter's annotations, whose stack traces contain the absolute paths of source files."""
    graph = model_proto.graph
    for element in (
        model_proto,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        element.ClearField("metadata_props")
        element.ClearField("doc_string")


def _measure_agreement(exported: OnnxEmbedder, reference: Embedder, batches: list[Crops]) -> Agreement:
    def embed(embedder: OnnxEmbedder | Embedder) -> Tensor:
        return torch.cat([embedder(torch.from_numpy(pixels), modality_codes) for pixels, modality_codes in batches])

    actual = embed(exported)
    expected = F.normalize(embed(reference))
    return Agreement((actual * expected).sum(1).numpy(), float((actual - expected).abs().max()))
