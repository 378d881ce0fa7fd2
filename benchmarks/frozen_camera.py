"""Time and peak memory of the default assigner on identical frames: `python -m benchmarks.frozen_camera`."""

import time
import tracemalloc

import numpy as np

from reid_toolkit.assigners import TrainingView
from reid_toolkit.assigners.anchored import Anchored
from reid_toolkit.data.samples import Samples

FRAME_COUNTS = (2_000, 4_000, 8_000)
FEATURE_DIM = 128


def assign_identical_frames(frame_count: int) -> tuple[float, float]:
    """Returns the CPU seconds and the peak array memory in MB for `frame_count` identical features."""
    view = TrainingView.of_features(Samples.of([""] * frame_count), np.ones((frame_count, FEATURE_DIM), np.float32))
    tracemalloc.start()
    start_seconds = time.process_time()
    Anchored().assign(view.labeled_only(), view)
    seconds = time.process_time() - start_seconds
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak_bytes / 1e6


if __name__ == "__main__":
    assign_identical_frames(100)  # loads the kernels
    for frame_count in FRAME_COUNTS:
        seconds, peak_mb = assign_identical_frames(frame_count)
        print(f"{frame_count:,} frames: {seconds:.1f} s, {peak_mb:.0f} MB")
