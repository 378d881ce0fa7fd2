"""Replays a task's step as one CUDA graph, so that the host launches one kernel in place of a thousand."""

import gc
import linecache
import random
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from reid_toolkit.console import log_message
from reid_toolkit.engine.task import Task

MAX_EAGER_ATTEMPTS = 2  # a first step may synchronize once, to compile or to initialize state
SYNCHRONIZATION_WARNING = "called a synchronizing CUDA operation"


class CapturedStep(NamedTuple):
    """A step's `graph`, and its `losses`, which each replay overwrites."""

    graph: torch.cuda.CUDAGraph
    losses: dict[str, Tensor]


class GraphRunner:
    """Runs the steps of `task` on the CUDA `device`.

    For each epoch and batch layout, a step first runs eagerly, which warms it up and shows whether a replay would be
    equivalent. If so, the next is captured. If not, the epoch stays eager, and the reason is logged once.
    """

    def __init__(self, task: Task, device: torch.device) -> None:
        self.task = task
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.captured_steps: dict[Hashable, CapturedStep] = {}
        self.capturable_layouts: set[Hashable] = set()
        self.failed_attempts = 0
        self.has_logged = False
        self.last_graph: torch.cuda.CUDAGraph | None = None  # keeps the memory pool for the next capture

    def reset(self) -> None:
        """Discards the graphs, before an epoch replaces tensors that they read."""
        self.captured_steps.clear()
        self.capturable_layouts.clear()
        self.failed_attempts = 0
        if self._is_memory_low():
            self.last_graph = None

    def step(self, step: int) -> dict[str, Tensor]:
        """Makes the updates of `step`, and returns its loss terms, which the next call may overwrite."""
        layout = self.task.load_batch(step)
        if self.failed_attempts >= MAX_EAGER_ATTEMPTS:
            return self._run_detached()
        if layout not in self.capturable_layouts:
            return self._run_and_check(layout)
        if layout not in self.captured_steps:
            try:
                self.captured_steps[layout] = self._capture()
            except RuntimeError as error:  # PyTorch does not report every operation that a capture forbids
                self._recover_from_failed_capture(error)
                return self._run_detached()
        self.captured_steps[layout].graph.replay()
        return self.captured_steps[layout].losses

    def _run_and_check(self, layout: Hashable) -> dict[str, Tensor]:
        with (
            self._use_side_stream(),
            record_host_effects(self.task, self.device) as reasons,
            _record_synchronizations(reasons),
        ):
            losses = self._run_detached()
        if not reasons:
            self.capturable_layouts.add(layout)
            self.failed_attempts = 0
            return losses
        self.failed_attempts += 1
        if self.failed_attempts == MAX_EAGER_ATTEMPTS:
            self._log_fallback(reasons[0])
        return losses

    def _recover_from_failed_capture(self, error: RuntimeError) -> None:
        """No kernel has run, so the step can be repeated. The generator would otherwise stay in capture mode."""
        generator = torch.cuda.default_generators[self.device.index]
        generator.graphsafe_set_state(generator.clone_state())
        self.last_graph = None
        self.failed_attempts = MAX_EAGER_ATTEMPTS
        cause = str(error.__context__ or error).partition("\n")[0]
        self._log_fallback(f"its capture failed ({cause}). CUDA_GRAPH False skips the attempt")

    def _log_fallback(self, reason: str) -> None:
        if not self.has_logged:
            log_message(f"The training step runs eagerly, without a CUDA graph: {reason}.")
        self.has_logged = True

    def _capture(self) -> CapturedStep:
        if self._is_memory_low():  # a graph has its own pool, and cannot reuse the eager step's cached blocks
            torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which would wait for the GPU and empty the cache in every epoch.
        with self._use_side_stream(), _pause_garbage_collection():
            graph.capture_begin(self.last_graph.pool() if self.last_graph else None, capture_error_mode="thread_local")
            try:
                losses = self._run_detached()
            finally:
                graph.capture_end()
        self.last_graph = graph
        return CapturedStep(graph, losses)

    def _run_detached(self) -> dict[str, Tensor]:
        return {name: loss.detach() for name, loss in self.task.run_step().items()}

    def _is_memory_low(self) -> bool:
        return torch.cuda.memory_reserved(self.device) > torch.cuda.mem_get_info(self.device)[0]

    @contextmanager
    def _use_side_stream(self) -> Iterator[None]:
        """CUDA cannot capture the default stream, and libraries initialize their workspaces for each stream."""
        default_stream = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(default_stream)
        with torch.cuda.stream(self.stream):
            yield
        default_stream.wait_stream(self.stream)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """A collection could destroy an earlier run's graph, which CUDA forbids during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def record_host_effects(module: nn.Module, device: torch.device) -> Iterator[list[str]]:
    """Yields a list that receives, on exit, each change to the Python state of `module` or to a host generator.

    A replay runs no Python, so it would not repeat these. It does repeat in-place changes to tensors on `device`.
    """
    reasons: list[str] = []
    state_before = _snapshot_host_state(module, device)
    yield reasons
    state_after = _snapshot_host_state(module, device)
    reasons += [f"it changes {name}" for name, value in state_after.items() if state_before.get(name) != value]


def _snapshot_host_state(module: nn.Module, device: torch.device) -> dict[str, Any]:
    numpy_state = np.random.get_state(legacy=False)["state"]  # type: ignore[call-overload]
    state = {
        "the state of Python's `random`": random.getstate(),
        "the state of `numpy.random`": (numpy_state["key"].tobytes(), numpy_state["pos"]),
        "the state of PyTorch's CPU generator": torch.get_rng_state().numpy().tobytes(),
    }
    for prefix, submodule in module.named_modules():
        if type(submodule).__module__.startswith(("torch.", "timm.")):  # library layers keep no such state
            continue
        for name, value in (submodule._buffers | vars(submodule)).items():
            state[f"the Python attribute {type(submodule).__name__}.{name} ({prefix})"] = _snapshot_value(value, device)
    return state


def _snapshot_value(value: Any, device: torch.device) -> Any:
    if isinstance(value, Tensor):
        return id(value), value.device != device and value._version
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, int | float | str):
        return repr(value)
    if isinstance(value, list):
        return [_snapshot_value(item, device) for item in value]
    if isinstance(value, dict):
        return _snapshot_value(list(value.values()), device)
    return id(value)


@contextmanager
def _record_synchronizations(reasons: list[str]) -> Iterator[None]:
    """Appends to `reasons` the source line of each operation that makes the host wait for the GPU."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.filterwarnings("always", SYNCHRONIZATION_WARNING)
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)
    for warning in caught_warnings:
        if SYNCHRONIZATION_WARNING in str(warning.message):
            source = linecache.getline(warning.filename, warning.lineno).strip()
            reasons.append(f"{Path(warning.filename).name}, line {warning.lineno}, waits for the GPU in `{source}`")
        else:
            warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
