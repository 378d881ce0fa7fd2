"""Vision transformers, against timm's own forward pass."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import load_run_results, load_run_weights, make_image
from helpers.configs import TINY_VIT_SOURCE
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from timm.layers import resample_abs_pos_embed

import reid_toolkit
from reid_toolkit.modeling.backbones import pretrained
from reid_toolkit.modeling.backbones.vit import VIT_SOURCES, DropPath, resample_positions
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.registry import BACKBONES

TINY_VIT = ["MODEL.BACKBONE", "vit", "MODEL.vit.source", TINY_VIT_SOURCE, "MODEL.POOLING", "class_token"]


def build_vit(**options):
    torch.manual_seed(0)
    return BACKBONES["vit"](False, source=TINY_VIT_SOURCE, **options)


def list_trained_layers(backbone):
    names = (name.split(".") for name, parameter in backbone.net.named_parameters() if parameter.requires_grad)
    return {".".join(parts[:2]) if parts[0] == "blocks" else parts[0] for parts in names}


@pytest.mark.parametrize(
    ("source", "size"),
    [
        (VIT_SOURCES["clip_vit_b16"], (256, 128)),
        (VIT_SOURCES["dinov2_small"], (192, 96)),
        ("deit3_small_patch16_224", (50, 35)),
        ("vit_base_patch16_siglip_224", (64, 32)),
    ],
)
def test_features_match_timm_at_any_size(monkeypatch, source, size):
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda *names, **options: create_model(*names, depth=2, **options))
    torch.manual_seed(0)
    backbone = BACKBONES["vit"](False, source=source).eval()
    for parameter in backbone.parameters():  # some tokens and layer scales start at almost zero
        torch.nn.init.normal_(parameter, mean=0.5 if parameter.ndim == 1 else 0, std=0.05)
    images = torch.randn(2, 3, *size)
    [feature_map], class_token = backbone(images)
    backbone.net.set_input_size(size)
    expected = backbone.net.forward_features(images)
    torch.testing.assert_close(
        feature_map.flatten(2).mT, expected[:, backbone.net.num_prefix_tokens :], atol=1e-4, rtol=0
    )
    if "siglip" in source:
        assert class_token is None
    else:
        torch.testing.assert_close(class_token, expected[:, 0], atol=1e-4, rtol=0)


@given(st.tuples(*[st.integers(1, 40)] * 2), st.tuples(*[st.integers(2, 30)] * 2))
def test_positions_are_resampled_as_timm_does(old_size, new_size):
    positions = torch.randn(*old_size, 3, generator=torch.manual_seed(0))
    expected = resample_abs_pos_embed(positions.view(1, -1, 3), new_size, old_size, num_prefix_tokens=0)
    torch.testing.assert_close(resample_positions(positions, new_size).view(1, -1, 3), expected, atol=1e-4, rtol=0)


def test_stride_and_depth_set_the_grid_and_the_blocks():
    backbone = build_vit(stride=12, depth=2)
    assert backbone(torch.zeros(1, 3, 256, 128)).feature_maps[0].shape[2:] == (21, 10)
    assert len(backbone.get_blocks()) == 2
    with pytest.raises(reid_toolkit.UserError, match="depth must be at most 6"):
        build_vit(depth=7)


def test_frozen_layers():
    embeddings = {"cls_token", "pos_embed"}
    assert list_trained_layers(build_vit(depth=1)) == {*embeddings, "blocks.0", "norm"}
    assert "patch_embed" in list_trained_layers(build_vit(frozen_patch_embedding=False))
    assert list_trained_layers(build_vit(frozen_blocks=4)) == {"blocks.4", "blocks.5", "norm"}


def test_token_dropout_shortens_the_sequence_in_training_only():
    backbone = build_vit(token_dropout=0.25)
    lengths = []
    backbone.net.blocks.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    images = torch.randn(4, 3, 64, 32)
    is_kept = backbone(images).feature_maps[0].any(1).flatten(1)
    backbone.eval()(images)
    assert lengths == [1 + 6, 1 + 8]
    assert is_kept.sum(1).tolist() == [6] * 4
    assert len(is_kept.unique(dim=0)) > 1


def test_drop_path_skips_whole_images_and_keeps_the_mean():
    torch.manual_seed(0)
    outputs = DropPath(0.2)(torch.ones(5000, 2, 2))
    assert outputs.unique().tolist() == [0, 1.25]
    assert outputs.std((1, 2)).max() == 0
    assert outputs.mean().item() == pytest.approx(1, abs=0.02)
    rates = [1 - block.drop_path2.keep_probability.item() for block in build_vit(drop_path=0.5).get_blocks()]
    assert rates == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])


def test_each_modality_trains_its_own_patch_embedding():
    options = {"source": TINY_VIT_SOURCE}
    encoder = Encoder(
        Architecture("vit", (32, 16), pooling="class_token", separate_stems=True, backbone_options=options)
    )
    encoder.trunk(255 * torch.rand(2, 3, 32, 16), torch.ones(2))[-1][:, 0].sum().backward()
    visible, infrared = (stem.patch_embed.proj.weight.grad for stem in encoder.trunk.stems)
    assert not visible.any()
    assert infrared.any()


def test_a_vit_trains_with_progressive_resizing_and_fine_tunes_at_another_size(reid):
    run = reid.train(*TINY_VIT, "INPUT.SIZE", "64,32", "INPUT.EARLY_HEIGHTS", "32", "MODEL.STRIPES", "2")
    assert reid_toolkit.load(run).embed(make_image()).shape == (1, 3 * 64)
    fine_tuned = reid.train("MODEL.WEIGHTS", run, "INPUT.SIZE", "48,32", directory="fine_tuned")
    assert load_run_results(fine_tuned)["model"]["INPUT.SIZE"] == [48, 32]


def test_a_new_transformer_gets_signed_gem_and_keeps_it(reid):
    run = reid.train(*TINY_VIT, "MODEL.POOLING", "gem")
    assert load_run_results(run)["model"]["MODEL.POOLING"] == "signed_gem"
    reid("test", "MODEL.WEIGHTS", run, "OUTPUT_DIR", "test")
    assert load_run_results("test")["results"] == load_run_results(run)["results"]


def test_pretrained_weights_come_from_the_hub_with_their_license_or_from_a_file(reid, monkeypatch):
    tensors = timm.create_model(TINY_VIT_SOURCE).state_dict()
    save_file(tensors, "vit.safetensors")
    monkeypatch.setattr(pretrained, "download_from_hub", lambda repository, file_name: Path("vit.safetensors"))
    from_hub = reid.train(*TINY_VIT, "MODEL.PRETRAINED", "True", directory="hub")
    from_file = reid.train(*TINY_VIT, "MODEL.PRETRAINED_FILE", "vit.safetensors", directory="file")
    for run in (from_hub, from_file):
        frozen_weight = load_run_weights(run)["trunk.backbone.net.patch_embed.proj.weight"]
        assert np.array_equal(frozen_weight, tensors["patch_embed.proj.weight"])
    assert f"Pretrained weights timm/{TINY_VIT_SOURCE}: apache-2.0." in reid_toolkit.load(from_hub).card.terms


def test_a_wrong_pretrained_file_is_rejected(reid):
    save_file({"weight": torch.ones(1)}, "other.safetensors")
    Path("text.pth").write_text("not weights")
    save_file(timm.create_model(TINY_VIT_SOURCE, depth=7).state_dict(), "deeper.safetensors")
    messages = {
        "other.safetensors": "lacks",
        "deeper.safetensors": "blocks.6",
        "text.pth": "not hold",
        "x": "not exist",
    }
    for file, message in messages.items():
        assert message in reid.get_train_error(*TINY_VIT, "MODEL.PRETRAINED_FILE", file)
