import json
import time

import pytest
from torch import nn

from reid_toolkit.deploy.complexity import count_flops, count_parameters
from reid_toolkit.deploy.model import Model
from reid_toolkit.modeling.encoder import Architecture, Encoder


def test_resnet50_has_its_published_size_and_cost():
    """torchvision lists 25,557,032 parameters and 4.09 G multiply-adds, with a classifier of 2,049,000."""
    encoder = Encoder(Architecture("resnet50", (224, 224), neck="none", backbone_options={"last_stride": 2})).eval()
    assert count_parameters(encoder) == 25_557_032 - 2_049_000
    assert count_flops(encoder, flip=True) == pytest.approx(2 * 2 * 4.09e9, rel=2e-3)


def test_transformer_flops_include_attention():
    options = {"source": "test_vit.r160_in1k", "depth": 2}
    encoder = Encoder(Architecture("vit", (64, 32), pooling="class_token", neck="none", backbone_options=options))
    patch_count = 8
    token_count = patch_count + 1
    width = encoder.feature_dim
    linear_weight_count = sum(layer.weight.numel() for layer in encoder.modules() if isinstance(layer, nn.Linear))
    expected = patch_count * 3 * 16 * 16 * width + token_count * linear_weight_count + 2 * 2 * token_count**2 * width
    assert count_flops(encoder.eval(), flip=False) == 2 * expected


def test_benchmark_reports_the_time_that_embedding_takes(reid, trained, monkeypatch):
    clock = [0.0]

    def embed_in_5_ms_plus_1_ms_per_crop(model, crops, modality):
        clock[0] += 0.005 + 0.001 * len(crops)

    monkeypatch.setattr(Model, "embed", embed_in_5_ms_plus_1_ms_per_crop)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    result = json.loads(reid("benchmark", trained, "--json").out)
    assert result["latency_ms"] == pytest.approx(6)
    assert result["crops_per_second"] == pytest.approx(1000, rel=0.05)
    assert result["file_bytes"] == (trained / "model.safetensors").stat().st_size
    assert "6.00 ms" in reid("benchmark", trained).out
