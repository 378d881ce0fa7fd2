"""Quantizes the backbone of an exported graph to int8 with onnxruntime."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from reid_toolkit.data.images.decoding import decode_batches
from reid_toolkit.deploy.entries import read_entries
from reid_toolkit.deploy.model import encode_modalities
from reid_toolkit.deploy.onnx_file import OnnxMetadata
from reid_toolkit.errors import require

MAX_CALIBRATION_CROPS = 64
MAX_CHECK_CROPS = 32
BATCH_SIZE = 2  # calibration holds every activation of a batch in memory
TRANSFORMER_BLOCK_SIZE = 32
INT8_ACCURACY_LEVEL = 4  # onnxruntime's code for quantizing the activations too
BACKBONE_SCOPES = ("encoder.trunk.backbone", "encoder.trunk.stems")


class Crops(NamedTuple):
    """A batch of uint8 `pixels` [N, 3, height, width] and their `modality_codes` [N]."""

    pixels: np.ndarray
    modality_codes: np.ndarray


def read_calibration_crops(source: Path, metadata: OnnxMetadata) -> tuple[list[Crops], list[Crops]]:
    """Samples two disjoint lists of batches from the directory or CSV file `source`: to calibrate, and to check."""
    entries = read_entries(source)
    if metadata.fixed_modality in entries.modality:
        entries = entries[entries.modality == metadata.fixed_modality]
    require(len(entries) >= 2, f"--calibration needs at least 2 crops, and {source} has {len(entries)}.")
    entries = entries[np.random.default_rng(0).permutation(len(entries))[: MAX_CALIBRATION_CROPS + MAX_CHECK_CROPS]]
    pixels = np.concatenate(list(decode_batches(entries.path, metadata.card.architecture.resize))).transpose(0, 3, 1, 2)
    modality_codes = encode_modalities(metadata.fixed_modality or entries.modality, len(entries))
    check_count = max(1, len(entries) * MAX_CHECK_CROPS // (MAX_CALIBRATION_CROPS + MAX_CHECK_CROPS))

    def make_batches(indices: range) -> list[Crops]:
        batches = [indices[start : start + BATCH_SIZE] for start in range(0, len(indices), BATCH_SIZE)]
        return [Crops(pixels[batch], modality_codes[batch]) for batch in batches]

    return make_batches(range(check_count, len(entries))), make_batches(range(check_count))


def quantize_graph(model_proto: Any, calibration_batches: list[Crops], metadata: OnnxMetadata) -> Any:
    """Returns `model_proto` with an int8 backbone. Pooling and the neck stay in float32.

    Only a convolutional network uses `calibration_batches`, which `metadata` converts to the graph's inputs.
    """
    backbone_nodes = [node for node in model_proto.graph.node if _is_in_backbone(node)]
    op_types = [node.op_type for node in backbone_nodes]
    if op_types.count("MatMul") > op_types.count("Conv"):
        return _quantize_transformer(model_proto)
    input_names = [graph_input.name for graph_input in model_proto.graph.input]
    inputs = (metadata.make_inputs(*batch, input_names) for batch in calibration_batches)
    return _quantize_convolutions(model_proto, backbone_nodes, inputs)


def _quantize_convolutions(model_proto: Any, nodes: list[Any], inputs: Iterator[dict[str, np.ndarray]]) -> Any:
    import onnx
    from onnxruntime import quantization

    # The convolution on RGB has little of the cost, and would cause half of the error.
    rgb_weights = {tensor.name for tensor in model_proto.graph.initializer if tensor.dims[1:2] == [3]}
    with TemporaryDirectory() as directory:
        file = Path(directory) / "int8.onnx"
        quantization.quantize_static(
            model_proto,
            file,
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            op_types_to_quantize=["Conv", "Relu", "Add"],  # MaxPool after a float stem is slower in int8
            nodes_to_quantize=[node.name for node in nodes if rgb_weights.isdisjoint(node.input)],
            per_channel=True,
            reduce_range=True,  # without VNNI instructions, products of full 8-bit weights overflow 16 bits
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        return onnx.load(file)


def _quantize_transformer(model_proto: Any) -> Any:
    """Gives each block of channels its own scale. With one per tensor, outliers lower CLIP's cosine to about 0.7."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        model_proto,
        bits=8,
        block_size=TRANSFORMER_BLOCK_SIZE,
        is_symmetric=True,
        accuracy_level=INT8_ACCURACY_LEVEL,
        nodes_to_exclude=[node.name for node in model_proto.graph.node if not _is_in_backbone(node)],
    )
    quantizer.process()
    return quantizer.model.model


def _is_in_backbone(node: Any) -> bool:
    scopes = [entry.value for entry in node.metadata_props if entry.key == "pkg.torch.onnx.name_scopes"]
    return any(backbone_scope in scope for scope in scopes for backbone_scope in BACKBONE_SCOPES)
