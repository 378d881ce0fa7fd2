import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from reid_toolkit.deploy.model import Model
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.viz.saliency import compute_saliency_map
from reid_toolkit.zoo.model_card import ModelCard

SIZE = (64, 32)  # one cell of the saliency map is 8 x 8 pixels
SMALL_VIT = {"source": "test_vit.r160_in1k", "depth": 2}


def build_local_cnn():
    """Returns an encoder in which each position of the feature map depends on one cell only."""
    encoder = Encoder(Architecture("small_cnn", SIZE))
    convolution = nn.Conv2d(3, encoder.pooled_dim, 8, stride=8, bias=False)
    encoder.trunk.backbone.forward = lambda images: convolution(images).relu()
    return encoder


@pytest.mark.parametrize("network", ["cnn", "class_token", "average"])
@pytest.mark.parametrize(("row", "column"), [(1, 0), (5, 2)])
def test_saliency_is_confined_to_the_only_region_that_the_network_receives(network, row, column):
    torch.manual_seed(0)
    if network == "cnn":
        encoder = build_local_cnn()
    else:
        encoder = Encoder(Architecture("vit", SIZE, pooling=network, backbone_options=SMALL_VIT))
    expected = np.zeros((8, 4), bool)
    expected[row : row + 2, column] = True
    mask = torch.from_numpy(expected.repeat(8, 0).repeat(8, 1))
    encoder.trunk.backbone.register_forward_pre_hook(lambda _, inputs: inputs[0] * mask)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)).save("noise.png")

    saliency = compute_saliency_map(Model(encoder, ModelCard(encoder.architecture), "cpu", "float32"), "noise.png")
    assert saliency.max() == 1
    assert saliency[expected].min() > 100 * saliency[~expected].max()


def test_cnn_saliency_ignores_activations_that_the_pooling_discards():
    torch.manual_seed(0)
    encoder = build_local_cnn()
    encoder.trunk.pooling.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :, 6:])
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)).save("noise.png")
    saliency = compute_saliency_map(Model(encoder, ModelCard(encoder.architecture), "cpu", "float32"), "noise.png")
    assert saliency[6:].all()
    assert not saliency[:6].any()
