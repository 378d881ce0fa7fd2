"""Wall-clock time by section, for dry runs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from reid_toolkit.hardware import synchronize_device


class SectionTimer:
    """Sums the seconds spent in named sections, while `is_enabled`. Measuring synchronizes with `device`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.is_enabled = False
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def measure(self, section: str) -> Iterator[None]:
        """Adds the block's duration to `section`, less that of the sections nested in it."""
        if not self.is_enabled:
            yield
            return
        started = self._read_unattributed_time()
        yield
        duration = self._read_unattributed_time() - started
        self.seconds[section] += duration

    def _read_unattributed_time(self) -> float:
        synchronize_device(self.device)
        return time.perf_counter() - sum(self.seconds.values())
