"""Measures a model's size, cost and speed on this machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reid_toolkit.deploy.complexity import count_flops, count_parameters
from reid_toolkit.deploy.model import Model
from reid_toolkit.deploy.onnx_model import OnnxModel
from reid_toolkit.errors import require
from reid_toolkit.hardware import describe_device

CROP_SHAPE = (128, 64, 3)  # Market-1501's
THROUGHPUT_BATCH_COUNT = 4
MIN_REPEAT_COUNT = 3
MAX_DURATION_SECONDS = 600


@dataclass(frozen=True)
class BenchmarkResult:
    """The result of `benchmark_model`. Times cover `Model.embed` from arrays, including resizing and transfers.

    Attributes:
        parameter_count: The parameters of the backbone, pooling and neck; 0 if an ONNX file does not record them.
        flop_count: FLOPs per crop, including any flip averaging. A multiply-add counts as two.
        latency_ms: The median time to embed one crop.
        crops_per_second: The median throughput in batches of `batch_size`.
    """

    device: str
    precision: str
    input_size: tuple[int, int]
    flip: bool
    feature_dim: int
    parameter_count: int
    flop_count: int
    latency_ms: float
    batch_size: int
    crops_per_second: float


def benchmark_model(model: Model, duration_seconds: float) -> BenchmarkResult:
    """Benchmarks `model`, timing its latency and its throughput for about `duration_seconds` each."""
    require(
        0 <= duration_seconds <= MAX_DURATION_SECONDS,
        f"--seconds must be in [0, {MAX_DURATION_SECONDS}], got {duration_seconds:g}.",
    )
    device = describe_device(model.embedder.device)
    if isinstance(model, OnnxModel):
        device = "onnxruntime on " + ("CUDA" if model.uses_cuda else device)
        precision = model.metadata.precision
        parameter_count = model.metadata.parameter_count
        flop_count = model.metadata.flop_count
    else:
        precision = str(model.embedder.dtype).removeprefix("torch.")
        parameter_count = count_parameters(model.encoder)
        flop_count = count_flops(model.encoder.eval(), model.embedder.mirror)
    batch_size = model.embedder.batch_size
    crops = np.random.default_rng(0).integers(0, 256, (THROUGHPUT_BATCH_COUNT * batch_size, *CROP_SHAPE), np.uint8)
    latency_seconds = _measure_median_seconds(lambda: model.embed(crops[:1], model.default_modality), duration_seconds)
    total_seconds = _measure_median_seconds(lambda: model.embed(crops, model.default_modality), duration_seconds)
    return BenchmarkResult(
        device=device,
        precision=precision,
        input_size=model.card.architecture.size,
        flip=model.embedder.mirror,
        feature_dim=model.feature_dim,
        parameter_count=parameter_count,
        flop_count=flop_count,
        latency_ms=1000 * latency_seconds,
        batch_size=batch_size,
        crops_per_second=len(crops) / total_seconds,
    )


def _measure_median_seconds(function: Callable[[], object], duration_seconds: float) -> float:
    function()  # warms up kernels and allocators
    durations: list[float] = []
    deadline = time.perf_counter() + duration_seconds
    while len(durations) < MIN_REPEAT_COUNT or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)
