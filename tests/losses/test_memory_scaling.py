"""The peak memory of false-negative masking."""

import torch
from torch.profiler import ProfilerActivity, profile

from reid_toolkit.assigners import TrainingView
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import Targets
from reid_toolkit.registry import LOSSES


def measure_largest_allocation(class_count):
    """Returns the most bytes that one operation allocates for `class_count` known and as many novel classes."""
    novel = range(class_count, 2 * class_count)
    targets = Targets.from_labels([*range(class_count), *[-1] * class_count]).set(novel, label=novel, weight=1.0)
    features = torch.randn(2 * class_count, 4, generator=torch.Generator().manual_seed(0))
    view = TrainingView.of_features(Samples.of([""] * len(features)), features)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        LOSSES["cluster_memory"](lookalikes=3).begin_epoch(targets, view)
    return max(event.cpu_memory_usage for event in profiler.events())


def test_false_negative_masking_takes_linear_memory_in_the_class_count():
    assert 0 < measure_largest_allocation(8000) < 5 * measure_largest_allocation(2000)
