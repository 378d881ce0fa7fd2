"""Weights files load strictly, and describe their own architecture."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from helpers import TINY, load_run_results, load_run_weights, save_image
from safetensors import safe_open
from safetensors.torch import save_file

import reid_toolkit
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.zoo.model_card import ModelCard
from reid_toolkit.zoo.weights import compute_fingerprint, load_weights, save_weights

SIZE = (64, 32)


def read_run_metadata(run_directory):
    with safe_open(run_directory / "model.safetensors", "pt") as reader:
        return reader.metadata()


@pytest.fixture(scope="module")
def torchvision_network():
    return torchvision.models.resnet18(num_classes=702).eval()


@pytest.mark.parametrize("wrapper", ["bare", "model", "state_dict"])
def test_torchvision_checkpoint_gives_torchvision_features(torchvision_network, wrapper):
    state = torchvision_network.state_dict()
    state = {f"module.{name}": tensor for name, tensor in state.items() if "num_batches" not in name}
    content = state if wrapper == "bare" else {wrapper: state, "rank1": np.float32(0.9)}
    torch.save(content, "weights.pth", _use_new_zipfile_serialization=wrapper == "model")
    encoder = Encoder(Architecture("resnet18", SIZE, neck="none", backbone_options={"last_stride": 2})).eval()
    load_weights(encoder, Path("weights.pth"))
    images = torch.rand(2, 3, *SIZE)
    normalized = torchvision.transforms.functional.normalize(images, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = torch.nn.Sequential(*list(torchvision_network.children())[:-1])(normalized).flatten(1)
    assert torch.allclose(encoder(255 * images), expected, atol=1e-4)


def test_fine_tuning_drops_only_the_blocks_that_the_options_remove(torchvision_network):
    state = torchvision_network.state_dict()
    torch.save(state, "resnet18.pth")
    encoder = Encoder(Architecture("resnet18", SIZE, separate_stems=True, backbone_options={"last_stage_blocks": 1}))
    initialized_names = load_weights(encoder, Path("resnet18.pth"), fine_tuning=True)
    assert initialized_names == ["neck.weight", "neck.bias", "neck.running_mean", "neck.running_var"]
    assert all(torch.equal(stem.conv1.weight, state["conv1.weight"]) for stem in encoder.trunk.stems)
    with pytest.raises(reid_toolkit.UserError, match=r"layer4\.1\.conv1\.weight is not used"):
        load_weights(encoder, Path("resnet18.pth"))
    torch.save(state | {"layer1.2.conv1.weight": state["layer1.1.conv1.weight"]}, "deeper.pth")
    with pytest.raises(reid_toolkit.UserError, match=r"layer1\.2\.conv1\.weight is not used"):
        load_weights(encoder, Path("deeper.pth"), fine_tuning=True)


@pytest.mark.parametrize(
    ("name", "replacement", "expected", "can_fine_tune"),
    [
        ("neck.running_var", None, "is missing", True),
        ("neck.weight", torch.ones(3), "has shape [3]", True),
        ("neck.projection", torch.ones(3), "is not used", True),
        ("trunk.pooling.p", torch.ones(1), "is not used", True),
        ("trunk.deviation", None, "is missing", False),
        ("trunk.backbone.body.0.weight", None, "is missing", False),
        ("trunk.backbone.attention.weight", torch.ones(3), "is not used", False),
        ("trunk.mean", torch.ones(3, 1, 1, dtype=torch.int8), "has type torch.int8", False),
    ],
)
def test_mismatched_tensor_is_an_error_unless_fine_tuning_replaces_the_head(
    reid, trained, name, replacement, expected, can_fine_tune
):
    tensors = load_run_weights(trained) | {name: replacement}
    if replacement is None:
        del tensors[name]
    save_file(tensors, "edited.safetensors", read_run_metadata(trained))
    with pytest.raises(reid_toolkit.UserError) as error:
        reid_toolkit.load("edited.safetensors")
    assert f"{name} {expected}" in str(error.value)
    assert name in reid.error("test", "MODEL.WEIGHTS", "edited.safetensors")
    query = save_image("crops/a/1.png")
    assert name in reid.error("search", "edited.safetensors", query, "--gallery", "crops")
    if can_fine_tune:
        reid.train("MODEL.WEIGHTS", "edited.safetensors", "SOLVER.EPOCHS", "1", "TEST.AFTER_TRAINING", "false")
    else:
        assert name in reid.get_train_error("MODEL.WEIGHTS", "edited.safetensors")


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture("focalnet_tiny_srf", SIZE),
        Architecture("test_convnext", SIZE, pooling="learned_gem", neck="whitened"),
        Architecture("small_cnn", SIZE, neck="linear", separate_stems=True),
        Architecture("vit", SIZE, separate_stems=True, backbone_options={"source": "test_vit"}),
    ],
    ids=lambda architecture: architecture.backbone,
)
def test_encoder_reloads_its_own_weights(architecture):
    encoder = Encoder(architecture)
    for parameter in encoder.parameters():
        parameter.data.add_(torch.rand(()))
    save_weights(Path("model.safetensors"), encoder, ModelCard(architecture))
    assert reid_toolkit.load("model.safetensors").fingerprint == compute_fingerprint(encoder, mirror=False)


def test_bare_backbone_with_both_stem_norm_and_norm_loads_each():
    architecture = Architecture("focalnet_tiny_srf", SIZE, neck="none")
    encoder = Encoder(architecture)
    state = encoder.trunk.backbone.net.state_dict()
    state["stem.norm.bias"] = torch.rand_like(state["stem.norm.bias"])
    state["norm.bias"] = torch.rand_like(state["norm.bias"])
    save_file(state, "bare.safetensors")
    load_weights(encoder, Path("bare.safetensors"))
    torch.testing.assert_close(encoder.trunk.backbone.net.state_dict(), state)


def test_unusable_weights_file_gets_a_specific_error(reid, trained):
    torch.save(load_run_weights(trained), "bare.pth")
    assert "--config-file" in reid.error("test", "MODEL.WEIGHTS", "bare.pth")
    zipfile.ZipFile("bare.pth").extractall()
    assert "as downloaded" in reid.get_train_error("MODEL.WEIGHTS", "bare/data.pkl")
    Path("truncated.safetensors").write_bytes((trained / "model.safetensors").read_bytes()[:-9])
    assert "truncated or damaged" in reid.error("test", "MODEL.WEIGHTS", "truncated.safetensors")


@pytest.mark.parametrize(
    ("original", "edited", "expected"),
    [
        ('"format_version": 1', '"format_version": 99', "format version 99"),
        ('"backbone":', '"network":', "invalid model card"),
        ('"backbone":', "", "damaged"),
    ],
)
def test_unreadable_model_card_is_rejected(reid, trained, original, edited, expected):
    metadata = read_run_metadata(trained)["reid_toolkit"].replace(original, edited)
    save_file(load_run_weights(trained), "edited.safetensors", {"reid_toolkit": metadata})
    assert expected in reid.error("test", "MODEL.WEIGHTS", "edited.safetensors")


def test_renamed_file_supplies_its_architecture_and_size(reid, trained):
    shutil.copy(trained / "model.safetensors", "resnet50.pth")
    Path("other.yaml").write_text(f"_BASE_: {TINY}\nINPUT: {{SIZE: [64, 32]}}\nMODEL: {{BACKBONE: resnet18}}")
    reid("test", "--config-file", "other.yaml", "MODEL.WEIGHTS", "resnet50.pth", "OUTPUT_DIR", "tested")
    assert load_run_results("tested")["results"] == load_run_results(trained)["results"]


def test_fine_tuning_on_other_classes_keeps_the_weights_and_their_terms(reid, trained):
    run_directory = reid.train("MODEL.WEIGHTS", trained, "DATA.synthetic.people", "14", "SOLVER.LR", "1e-9")
    name = "trunk.backbone.body.0.weight"
    assert torch.allclose(load_run_weights(run_directory)[name], load_run_weights(trained)[name], atol=1e-6)
    assert [record["labels"] for record in load_run_results(run_directory)["trained_on"]] == [24, 28]
