"""Runs one job in a process of its own, to measure its time and memory. Linux only."""

import ctypes
import json
import pickle
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

WARMUP_SIZES = {
    "score": (200, 1100),
    "rerank": (200, 1100),
    "cluster": (1100,),
    "label": (1100,),
    "train": (1,),
    "embed": (64,),
}
MAX_REPEATS = 3
MAX_REPEATED_SECONDS = 10  # a slower job runs once


@dataclass(frozen=True)
class Measurement:
    """A job's best time, its peak memory above the libraries and the input, and what it returned."""

    seconds: float
    megabytes: float = float("nan")
    result: Any = None

    @property
    def time(self) -> str:
        return f"{self.seconds:.3g} s"

    @property
    def memory(self) -> str:
        return f"{self.megabytes:,.0f} MB"


def measure_job(
    module: str, job: str, directory: Path, size: tuple[int, ...], warm_up: bool = True, **options: Any
) -> Measurement:
    """Measures `prepare_<job>` of benchmarks.`module` at `size`. Without `warm_up`, it times the whole process."""
    request = json.dumps([module, job, str(directory), size, warm_up, options])
    process_measurement = time_command(["-m", "benchmarks.measure", request])
    return Measurement(*pickle.loads((directory / "measurement").read_bytes())) if warm_up else process_measurement


def time_command(arguments: list[str]) -> Measurement:
    """Times Python with `arguments`, and exits if it fails."""
    started = time.perf_counter()
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(arguments)} failed:\n{process.stderr}")
    return Measurement(time.perf_counter() - started)


def _read_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _run_job(module: str, job: str, directory: str, size: list[int], warm_up: bool, options: dict[str, Any]) -> None:
    prepare_job = getattr(import_module(f"benchmarks.{module}"), f"prepare_{job}")
    if warm_up and job in WARMUP_SIZES:
        prepare_job(Path(directory), *WARMUP_SIZES[job], **options)()
    run_job = prepare_job(Path(directory), *size, **options)
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed so far would hide some of the job's
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    megabytes_before = _read_megabytes("VmRSS")
    durations = []
    while not durations or (warm_up and len(durations) < MAX_REPEATS and durations[0] < MAX_REPEATED_SECONDS):
        started = time.perf_counter()
        result = run_job()
        durations.append(time.perf_counter() - started)
        if len(durations) == 1:
            megabytes = _read_megabytes("VmHWM") - megabytes_before
    (Path(directory) / "measurement").write_bytes(pickle.dumps((min(durations), megabytes, result)))


if __name__ == "__main__":
    _run_job(*json.loads(sys.argv[1]))
