import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import load_run_metrics, load_run_weights, make_identity_features, make_image
from sklearn.covariance import ShrunkCovariance

import reid_toolkit
from reid_toolkit.hardware import choose_precision
from reid_toolkit.modeling.backbones.base import as_backbone
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.modeling.inference import Embedder
from reid_toolkit.modeling.necks import WhitenedNeck
from reid_toolkit.modeling.pooling import StripePooling

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("backbone", "options", "shape"),
    [
        ("resnet18", {"last_stride": 2}, (512, 2, 1)),
        ("resnet18", {"last_stage_blocks": 0}, (256, 4, 2)),
        ("resnet50", {}, (2048, 4, 2)),
        ("resnet50_ibn", {}, (2048, 4, 2)),
        ("mobilenetv3_small_050", {}, (288, 2, 1)),
        ("vit_tiny_patch16_224", {}, (192, 4, 2)),
        ("deit_tiny_distilled_patch16_224", {}, (192, 4, 2)),
    ],
)
def test_backbones_train_and_an_embedder_follows_their_weights(backbone, options, shape):
    torch.manual_seed(0)
    encoder = Encoder(Architecture(backbone, (64, 32), stripes=2, backbone_options=options))
    embedder = Embedder(encoder, CPU, "float32")
    pixels = 255 * torch.rand(4, 3, 64, 32)
    assert encoder.trunk.run_backbone(pixels).feature_maps[-1].shape[1:] == shape
    encoder(pixels).square().sum().backward()
    assert all(parameter.grad is not None for parameter in encoder.parameters() if parameter.requires_grad)
    torch.optim.Adam(encoder.parameters(), 1e-4).step()
    expected = encoder.eval()(pixels)
    assert expected.shape == (4, 2 * shape[0])
    assert not torch.allclose(embedder(pixels, np.zeros(4)), expected, atol=1e-3, rtol=1e-3)
    embedder.load_weights(encoder)
    assert torch.allclose(embedder(pixels, np.zeros(4)), expected, atol=1e-3, rtol=1e-3)


def test_frozen_stages_keep_their_parameters(reid):
    resnet = "MODEL.BACKBONE", "resnet18", "MODEL.resnet18.last_stage_blocks", "0", "MODEL.resnet18.frozen_stages", "2"
    slow, fast = (load_run_weights(reid.train(*resnet, "SOLVER.LR", lr, directory=lr)) for lr in ("1e-4", "1e-2"))
    trained_names = [name for name in slow if ".conv" in name and not torch.equal(slow[name], fast[name])]
    assert {name.split(".")[2] for name in trained_names} == {"layer2", "layer3"}


def test_a_plain_module_becomes_a_backbone_with_the_same_tensor_names_and_can_be_pickled():
    backbone = pickle.loads(pickle.dumps(as_backbone(torch.nn.Conv2d(3, 4, 1))))
    assert list(backbone.state_dict()) == ["weight", "bias"]
    assert backbone.get_blocks() == [backbone]


def test_bfloat16_is_chosen_only_where_it_is_faster(monkeypatch):
    dense = torch.nn.Conv2d(8, 8, 3)
    depthwise = torch.nn.Conv2d(8, 8, 3, groups=8)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert [choose_precision("auto", CPU, layer) for layer in (dense, depthwise)] == [torch.bfloat16, torch.float32]
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert choose_precision("auto", CPU, dense) == torch.float32


@pytest.mark.parametrize("method", ["gem", "learned_gem"])
def test_gem_by_hand_and_in_half_precision(method):
    values = [[[[1.0, 2.0], [41.0, 41.0]], [[0.0, 0.0], [0.0, 0.0]]]]
    feature_map = torch.tensor(values, dtype=torch.float16, requires_grad=True)
    pooled = StripePooling(method, 2)(feature_map)
    assert pooled[0].tolist() == pytest.approx([4.5 ** (1 / 3), 0, 41, 0], abs=1e-4)
    assert torch.autograd.grad(pooled.sum(), feature_map)[0].isfinite().all()
    assert StripePooling("average", 1)(feature_map).tolist() == [[21.25, 0]]


def test_signed_gem_and_class_token_pooling_by_hand():
    feature_map = torch.tensor([[[[2.0, -4.0], [-1.0, -1.0]]]])
    expected = [4 ** (1 / 3) - 32 ** (1 / 3), -1]
    assert StripePooling("signed_gem", 2)(feature_map)[0].tolist() == pytest.approx(expected, abs=1e-4)
    class_token = torch.tensor([[7.0]])
    assert StripePooling("class_token", 1)(feature_map, class_token).tolist() == [[7]]
    assert StripePooling("class_token", 2)(feature_map, class_token).tolist() == [[7, -1, -1]]


def test_each_modality_has_its_own_stem():
    encoder = Encoder(Architecture("small_cnn", (32, 16), separate_stems=True)).eval()
    pixels = torch.rand(3, 3, 32, 16)
    encoder.trunk.stems[1][0].weight.data.neg_()
    visible, infrared = (encoder(pixels, torch.full((3,), modality)) for modality in (0, 1))
    assert not torch.allclose(visible, infrared)
    expected = torch.stack([infrared[0], visible[1], infrared[2]])
    assert torch.allclose(encoder(pixels, torch.tensor([1, 0, 1])), expected, atol=1e-6)


def test_a_whitened_neck_gives_inner_products_under_the_shrunk_within_identity_covariance():
    features, ids = make_identity_features(10, 6, feature_dim=8)
    deviations = np.vstack([features[ids == identity] - features[ids == identity].mean(0) for identity in range(10)])
    covariance = ShrunkCovariance(shrinkage=1 / 1.1).fit(deviations).covariance_
    covariance *= 1.1 / covariance.diagonal().mean()
    neck = WhitenedNeck(8).eval().requires_grad_(False)
    neck.fit(torch.from_numpy(features), torch.from_numpy(ids))
    actual = neck(torch.from_numpy(features)).numpy()
    assert actual @ actual.T == pytest.approx(features @ np.linalg.inv(covariance) @ features.T, abs=1e-4)


def test_a_whitened_neck_is_fitted_after_training_and_reset_for_fine_tuning(reid, trained):
    whitened = reid.train("MODEL.NECK", "whitened")
    weights = load_run_weights(whitened)
    assert weights["neck.directions"].any()
    assert all(torch.equal(tensor, weights[name]) for name, tensor in load_run_weights(trained).items())
    first = reid.train("MODEL.WEIGHTS", trained, directory="first")
    second = reid.train("MODEL.WEIGHTS", whitened, directory="second")
    assert load_run_metrics(first)[-1]["loss/proxies"] == load_run_metrics(second)[-1]["loss/proxies"]


def test_a_crop_has_one_embedding_for_every_input_type(trained):
    model = reid_toolkit.load(trained)
    crop = make_image(size=(20, 50))
    crop.save("crop.png")
    expected = model.embed("crop.png")
    assert (expected.shape, expected.dtype, np.linalg.norm(expected)) == ((1, 32), np.float32, pytest.approx(1))
    in_batch = model.embed([make_image(1), Path("crop.png"), crop, np.asarray(crop)])
    assert in_batch[1:] == pytest.approx(np.repeat(expected, 3, axis=0), abs=2e-3)
    assert model.embed(np.asarray(crop)[..., ::-1], bgr=True) == pytest.approx(expected)
    assert model.embed([]).shape == (0, 32)
    with pytest.raises(reid_toolkit.UserError, match="pass uint8"):
        model.embed([np.asarray(crop) / 255])
    with pytest.raises(reid_toolkit.UserError, match="Did you mean infrared"):
        model.embed(crop, modality="infra-red")
