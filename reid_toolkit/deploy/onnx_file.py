"""The interface of an exported ONNX file: its inputs, its metadata, and an onnxruntime session."""

import json
import re
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np
import torch

from reid_toolkit.errors import UserError, require
from reid_toolkit.modeling.encoder import Architecture
from reid_toolkit.storage.files import check_version
from reid_toolkit.zoo.model_card import ModelCard

FORMAT_VERSION = 2  # version 1 had no `reid_toolkit` key, and only the input format "pixels"
INPUT_DESCRIPTIONS = {
    "pixels": "RGB from 0 to 255",
    "imagenet": "RGB divided by 255 and standardized with ImageNet's mean and standard deviation",
}
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
# It would move quantization ahead of the stem's max pooling, whose int8 NCHW kernel adds a tenth to ResNet-50's time.
DISABLED_OPTIMIZERS = ["QDQPropagationTransformer"]
ONNX_HEADER = re.compile(rb"(?s)\x08.\x12.(pytorch|onnx)")  # the protobuf fields ir_version and producer_name
VERSION_1_INPUT = re.compile(r"\[(?P<height>\d+), (?P<width>\d+)\] \((?P<filter>\w+)\)")


@dataclass(frozen=True)
class OnnxMetadata:
    """What an exported file records about itself.

    Attributes:
        card: The source model's card. Its TEST.MIRROR setting is that of the graph.
        fingerprint: Equal to the source model's if the graph computes the same features.
        input_format: A key of INPUT_DESCRIPTIONS.
        supersample: The graph's input is this many times the model's height and width, and is averaged down.
        fixed_modality: For a model with separate stems and no `modality` input, the modality that it embeds.
        precision: "float32" or "int8".
        parameter_count: The source model's parameters, or 0 if they were not recorded.
        flop_count: Floating-point operations per crop, or 0 if they were not recorded.
    """

    card: ModelCard
    fingerprint: str
    input_format: str = "pixels"
    supersample: int = 1
    fixed_modality: str | None = None
    precision: str = "float32"
    parameter_count: int = 0
    flop_count: int = 0

    @property
    def input_size(self) -> tuple[int, int]:
        """The height and width of the graph's input."""
        height, width = self.card.architecture.size
        return self.supersample * height, self.supersample * width

    def make_inputs(
        self, pixels: np.ndarray, modality_codes: np.ndarray, input_names: list[str]
    ) -> dict[str, np.ndarray]:
        """Converts `pixels` [N, 3, H, W] in [0, 255] at the model's size, and `modality_codes` [N], to inputs."""
        images = np.ascontiguousarray(pixels, np.float32)
        if self.input_format == "imagenet":
            images = (images - IMAGENET_MEAN) / IMAGENET_STD
        if self.supersample > 1:
            images = images.repeat(self.supersample, 2).repeat(self.supersample, 3)
        return dict(zip(input_names, (images, modality_codes.astype(np.int64))))

    def to_properties(self) -> dict[str, str]:
        """Returns the ONNX `metadata_props`. Absolute paths are reduced to their last component."""
        record = _strip_directories(asdict(self))
        record["card"]["image_digests"] = self.card.image_digests  # base64 can start with a slash
        return {
            "format_version": str(FORMAT_VERSION),
            "input": f"{INPUT_DESCRIPTIONS[self.input_format]}, float32 NCHW, "
            f"resized to {list(self.input_size)} ({self.card.architecture.resize_filter})",
            "terms": " ".join(self.card.terms),
            "trained_on": json.dumps([dataset["title"] for dataset in record["card"]["trained_on"]]),
            "model_fingerprint": self.fingerprint,
            "reid_toolkit": json.dumps(record),
        }

    @classmethod
    def from_properties(cls, properties: dict[str, str], file: Path) -> Self:
        """Parses the ONNX `metadata_props` of `file`."""
        check_version(file, properties.get("format_version"), FORMAT_VERSION)
        try:
            if "reid_toolkit" not in properties:
                return cls(_read_version_1_card(properties), properties["model_fingerprint"])
            record = json.loads(properties["reid_toolkit"])
            architecture = record["card"]["architecture"]
            architecture = Architecture(**architecture | {"size": tuple(architecture["size"])})
            return cls(**record | {"card": ModelCard(**record["card"] | {"architecture": architecture})})
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{file} has invalid metadata ({error!r}). Export it again with `reid export`.") from None


def is_onnx_file(file: Path) -> bool:
    """Returns whether `file` is an ONNX file, by its suffix or, since downloads are cached without one, its header."""
    with file.open("rb") as stream:
        return file.suffix.lower() == ".onnx" or ONNX_HEADER.match(stream.read(16)) is not None


def require_export_extra(*module_names: str) -> None:
    """Raises UserError unless all of `module_names` are installed."""
    require(all(map(find_spec, module_names)), 'ONNX files need an extra. In the checkout: pip install ".[export]"')


def open_session(file: Path, device: str = "cpu") -> Any:
    """Opens `file` in onnxruntime with PyTorch's thread count. `device` "auto" is CUDA if onnxruntime supports it."""
    require_export_extra("onnxruntime")
    import onnxruntime

    require(re.fullmatch(r"auto|cpu|cuda(:\d+)?", device), f"device must be auto, cpu, cuda or cuda:N, got '{device}'.")
    has_cuda = "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    require(has_cuda or not device.startswith("cuda"), f"Running {file} on {device} needs the onnxruntime-gpu package.")
    providers: list[Any] = ["CPUExecutionProvider"]
    if has_cuda and device != "cpu":
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": device.partition(":")[2] or "0"}))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        return onnxruntime.InferenceSession(file, options, providers, disabled_optimizers=DISABLED_OPTIMIZERS)
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise UserError(f"{file} is truncated or is not an ONNX file: {error}") from None


def read_onnx_card(file: Path) -> ModelCard:
    """Returns the model card of the exported `file`."""
    return OnnxMetadata.from_properties(open_session(file).get_modelmeta().custom_metadata_map, file).card


def _read_version_1_card(properties: dict[str, str]) -> ModelCard:
    [(height, width, resize_filter)] = VERSION_1_INPUT.findall(properties["input"])
    architecture = Architecture("unknown", (int(height), int(width)), resize_filter)
    titles = json.loads(properties["trained_on"])
    return ModelCard(
        architecture, [{"title": title, "terms": properties["terms"], "people_from": ""} for title in titles]
    )


def _strip_directories(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strip_directories(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strip_directories, value))
    if isinstance(value, str) and PureWindowsPath(value).root:  # it parses POSIX paths too
        return PureWindowsPath(value).name
    return value
