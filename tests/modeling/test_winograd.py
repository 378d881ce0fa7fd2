import pickle
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.modeling.inference import Embedder
from reid_toolkit.modeling.winograd import convolve, enable_winograd, transform_filters

CPU = torch.device("cpu")


def compute_relative_error(value, expected):
    return ((value - expected).norm() / expected.norm()).item()


def count_direct_convolutions(function):
    with torch.profiler.profile() as profile:
        result = function()
    return sum(event.name == "aten::convolution" for event in profile.events()), result


@given(st.integers(1, 3), st.integers(2, 5), st.integers(2, 5), st.integers(1, 40), st.integers(1, 20))
def test_values_and_gradients_are_a_float64_convolutions(image_count, in_channels, out_channels, height, width):
    torch.manual_seed(0)
    feature_map = torch.randn(image_count, in_channels, height, width, requires_grad=True)
    weight = torch.randn(out_channels, in_channels, 3, 3, requires_grad=True)
    actual = convolve(feature_map, transform_filters(weight, height, width))
    expected = F.conv2d(feature_map.double(), weight.double(), padding=1)
    assert compute_relative_error(actual, expected) < 5e-5
    upstream = torch.randn_like(actual)
    for pair in zip(*(torch.autograd.grad(output, (feature_map, weight), upstream) for output in (actual, expected))):
        assert compute_relative_error(*pair) < 5e-5


@pytest.mark.parametrize(
    ("options", "image_count", "direct_count"),
    [
        ({}, 32, 0),
        ({"bias": False}, 32, 0),
        ({}, 1, 1),
        ({"stride": 2}, 32, 1),
        ({"dilation": 2}, 32, 1),
        ({"groups": 2}, 32, 1),
        ({"padding": 0}, 32, 1),
        ({"padding": "same"}, 32, 1),
        ({"padding_mode": "reflect"}, 32, 1),
        ({"kernel_size": 5}, 32, 1),
    ],
)
def test_only_plain_convolutions_of_large_batches_are_replaced(options, image_count, direct_count):
    torch.manual_seed(0)
    layer = nn.Conv2d(128, 128, **{"kernel_size": 3, "padding": 1} | options)
    feature_map = torch.randn(image_count, 128, 8, 4)
    with enable_winograd(CPU, torch.float32):
        call_count, output = count_direct_convolutions(lambda: layer(feature_map).relu_())
    assert call_count == direct_count
    assert compute_relative_error(output, layer(feature_map).relu()) < 5e-5


def test_a_layer_trains_after_inference_and_follows_its_new_weights():
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 64, 3, padding=1)
    feature_map = torch.randn(2, 64, 43, 41)
    with enable_winograd(CPU, torch.float32):
        with torch.inference_mode():
            layer(feature_map)
        layer(feature_map).sum().backward()
        torch.optim.SGD(layer.parameters(), lr=1).step()
        output = layer(feature_map)
    assert compute_relative_error(output, layer(feature_map)) < 5e-5


def test_weights_computed_for_one_call_are_not_kept():
    weight = torch.ones(128, 128, 3, 3)
    winograd = enable_winograd(CPU, torch.float32, frozen=True)
    with winograd:
        F.conv2d(torch.ones(32, 128, 8, 4), weight, None, (1, 1), (1, 1), (1, 1), 1)
    reference = weakref.ref(weight)
    del weight
    assert reference() is None


def test_an_embedder_gives_the_networks_features_at_any_size_and_after_pickling():
    torch.manual_seed(0)
    encoder = Encoder(Architecture("resnet18", (128, 64))).eval()
    embedder = Embedder(encoder, CPU, "float32")
    for height in (144, 160, 144):
        pixels = 255 * torch.rand(32, 3, height, 64)
        call_count, features = count_direct_convolutions(lambda: embedder(pixels, np.zeros(32)))  # noqa: B023
        assert call_count == 10  # of 20: the stem, the first stage, and those that stride or are 1 x 1
        assert compute_relative_error(features, encoder(pixels)) < 5e-5
    assert torch.equal(pickle.loads(pickle.dumps(embedder))(pixels, np.zeros(32)), features)
