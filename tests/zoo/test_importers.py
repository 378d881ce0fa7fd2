"""Imported checkpoints give the features of their own toolkit's network, or of a reference written from its paper."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import load_run_results, make_image
from PIL import Image
from torch import nn
from torchvision.transforms.functional import normalize

import reid_toolkit

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EMBED_DIM = 128


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def make_pixels(size=(64, 32)):
    return torch.from_numpy(np.stack([make_image(seed, size[::-1]) for seed in range(2)])).permute(0, 3, 1, 2)


def randomize_vectors(network):
    """Perturbs biases and normalization layers, whose initial values would hide a swapped or skipped layer."""
    for tensor in network.state_dict().values():
        if tensor.ndim == 1 and tensor.is_floating_point():
            tensor.add_(0.2 * torch.rand_like(tensor))
    return network.eval().requires_grad_(False)


def check_import(reid, content, pixels, expected, *options):
    torch.save(content, "peer.pth")
    reid("zoo", "import", "peer.pth", "--size", *pixels.shape[2:], *options)
    actual = reid_toolkit.load("peer.safetensors", precision="float32").embed(pixels.permute(0, 2, 3, 1).numpy())
    np.testing.assert_allclose(actual, F.normalize(expected), atol=1e-4)


def get_import_error(reid, content, *options):
    torch.save(content, "rejected.pth")
    message = reid.error("zoo", "import", "rejected.pth", *options)
    assert not Path("rejected.safetensors").exists()
    return message


def build_torchreid_network(name):
    return getattr(pytest.importorskip("pyppbox_torchreid.models"), name)(9, pretrained=False)


@pytest.mark.parametrize("name", ["resnet50", "resnet50_fc512", "osnet_x0_25", "osnet_ibn_x1_0", "osnet_ain_x0_25"])
def test_torchreid_import_matches_torchreid(reid, name):
    network = randomize_vectors(build_torchreid_network(name))
    pixels = make_pixels()
    state = {f"module.{key}": tensor for key, tensor in network.state_dict().items()}
    check_import(reid, {"state_dict": state}, pixels, network(normalize(pixels / 255, *IMAGENET)))


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "dataset"), [("osnet_x0_25", "market1501"), ("osnet_x1_0", "msmt17")])
def test_released_torchreid_checkpoint_matches_torchreid(reid, name, dataset):
    data_directory = Path(os.environ["REID_DATA"])
    file = data_directory / "checkpoints" / f"{name}_{dataset}.pth"
    network = build_torchreid_network(name).eval().requires_grad_(False)
    state = torch.load(file, "cpu", weights_only=False)  # the oracle: PyTorch's own reader, on a trusted file
    network.classifier = nn.Linear(*state["classifier.weight"].shape[::-1])
    network.load_state_dict(state)
    paths = sorted((data_directory / "Market-1501-v15.09.15" / "query").glob("*.jpg"))[::1000]
    images = np.stack([Image.open(path).resize((128, 256), Image.Resampling.BILINEAR) for path in paths])
    expected = network(normalize(torch.from_numpy(images).permute(0, 3, 1, 2) / 255, *IMAGENET))
    reid("zoo", "import", file, "-o", "imported.safetensors")
    actual = reid_toolkit.load("imported.safetensors", precision="float32").embed(paths)
    np.testing.assert_allclose(actual, F.normalize(expected), atol=2e-5)


def test_import_rejects_missing_unused_and_non_finite_tensors(reid):
    state = build_torchreid_network("osnet_x0_25").state_dict()
    without_neck = {name: tensor for name, tensor in state.items() if not name.startswith("fc.")}
    assert "neck.0.weight is missing" in get_import_error(reid, without_neck)
    assert "head.weight is not used" in get_import_error(reid, state | {"head.weight": torch.ones(2, 2)})
    assert "NaN" in get_import_error(reid, state | {"fc.1.bias": torch.full([512], torch.nan)})
    assert "no OSNet has" in get_import_error(reid, state | {"conv5.conv.weight": torch.ones(10**5, 1, 1, 1)})
    assert "--last-stride applies to ResNets" in get_import_error(reid, state, "--last-stride", "1")
    assert "not supported" in get_import_error(reid, {"weight": torch.ones(2)})


def test_import_never_replaces_a_file(reid, trained):
    Path("notes.safetensors").write_text("mine")
    assert "already exists" in get_import_error(reid, {}, "-o", "notes.safetensors")
    assert Path("notes.safetensors").read_text() == "mine"
    assert "without importing" in reid.error("zoo", "import", trained)


def build_fast_reid_network(overrides):
    modeling = pytest.importorskip("fastreid.modeling")
    config = pytest.importorskip("fastreid.config").get_cfg()
    settings = {"DEVICE": "cpu", "BACKBONE.PRETRAIN": False, "HEADS.WITH_BNNECK": True, "HEADS.NUM_CLASSES": 9}
    for key, value in (settings | overrides).items():
        config.merge_from_list([f"MODEL.{key}", value])
    return randomize_vectors(modeling.build_model(config))


def test_fast_reid_bnneck_checkpoint_gets_padded_stem_and_its_own_normalization(reid):
    network = build_fast_reid_network({"PIXEL_MEAN": [100.0, 110.0, 120.0]})
    network.backbone.maxpool = nn.MaxPool2d(3, 2, 1)
    state = {name.replace("bottleneck.0", "bnneck"): tensor for name, tensor in network.state_dict().items()}
    state["heads.classifier.weight"] = state.pop("heads.weight")
    state |= {"pixel_mean": network.pixel_mean, "pixel_std": network.pixel_std}
    pixels = make_pixels()
    check_import(reid, {"model": state}, pixels, network(pixels.float()), "--pooling", "average")


@pytest.mark.parametrize(
    ("overrides", "options"),
    [
        ({"HEADS.POOL_LAYER": "GeneralizedMeanPooling"}, ["--pooling", "gem"]),
        ({"HEADS.POOL_LAYER": "GeneralizedMeanPoolingP", "BACKBONE.WITH_IBN": True, "BACKBONE.DEPTH": "101x"}, []),
    ],
    ids=["agw_r50", "sbs_r101_ibn"],
)
def test_fast_reid_non_local_import_matches_fast_reid(reid, overrides, options):
    network = build_fast_reid_network({"BACKBONE.WITH_NL": True, **overrides})
    pixels = make_pixels()
    calibrate_batch_norm(network, pixels.float())
    check_import(reid, {"model": network.state_dict()}, pixels, network(pixels.float()), *options)
    incorrect_options = [] if options else ["--pooling", "gem"]
    assert "--pooling" in reid.error("zoo", "import", "peer.pth", "-o", "other.safetensors", *incorrect_options)


def calibrate_batch_norm(network, pixels):
    """Keeps the activations bounded: a non-local block is cubic in its input."""
    for layer in network.backbone.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train()
            layer.momentum = 1.0
    network(pixels.clone())
    network.eval()


def build_vit(size, stride):
    """fast-reid's ViT, which has the layers and names of TransReID's."""
    module = pytest.importorskip("fastreid.modeling.backbones.vision_transformer")
    network = module.VisionTransformer(size, 16, stride, embed_dim=EMBED_DIM, depth=2, num_heads=2, qkv_bias=True)
    for parameter in network.blocks.parameters():
        nn.init.normal_(parameter, std=0.15)
    return randomize_vectors(network)


def add_prefix(prefix, network):
    return {f"{prefix}.{name}": tensor for name, tensor in network.state_dict().items()}


def make_neck_and_classifier(suffix="", feature_dim=EMBED_DIM):
    neck = add_prefix(f"bottleneck{suffix}", randomize_vectors(nn.BatchNorm1d(feature_dim)))
    return neck | {f"classifier{suffix}.weight": torch.randn(9, feature_dim)}


def test_fast_reid_vit_import_matches_fast_reid(reid):
    backbone = build_vit((64, 32), 16)
    neck = randomize_vectors(nn.BatchNorm2d(EMBED_DIM))
    pixels = make_pixels()
    state = add_prefix("backbone", backbone) | add_prefix("heads.bottleneck.0", neck)
    check_import(reid, {"model": state}, pixels, neck(backbone(pixels / 127.5 - 1)).flatten(1))


def test_transreid_import_matches_its_network_with_overlapping_patches(reid):
    backbone = build_vit((64, 40), 12)
    pixels = make_pixels((64, 40))
    state = add_prefix("base", backbone) | make_neck_and_classifier() | {"base.fc.weight": torch.ones(9, EMBED_DIM)}
    check_import(reid, state, pixels, backbone(pixels / 127.5 - 1).flatten(1))
    assert "Pass the --size" in get_import_error(reid, state)
    assert "without SIE" in get_import_error(reid, state | {"base.sie_embed": torch.ones(6, 1, EMBED_DIM)})


@pytest.mark.parametrize(("size", "stride"), [((64, 48), 16), ((64, 40), 12)], ids=["12_patches", "15_patches"])
def test_transreid_jigsaw_import_matches_reference(reid, size, stride):
    backbone, *donors = (build_vit(size, stride) for _ in range(3))
    global_branch, local_branch = (nn.Sequential(donor.blocks[-1], donor.norm) for donor in donors)
    pixels = make_pixels(size)
    tokens = torch.cat([backbone.cls_token.expand(2, -1, -1), backbone.patch_embed(pixels / 127.5 - 1)], dim=1)
    tokens = backbone.blocks[0](tokens + backbone.pos_embed)
    patches = tokens[:, 1:].roll(-4, dims=1)
    group_size = patches.shape[1] // 4
    if patches.shape[1] % 2:
        patches = torch.cat([patches, patches[:, [-2]]], dim=1)
    groups = torch.stack(patches.chunk(2, dim=1), dim=2).flatten(1, 2).split(group_size, dim=1)[:4]
    local_features = [local_branch(torch.cat([tokens[:, :1], group], dim=1))[:, 0] / 4 for group in groups]
    state = add_prefix("base", backbone) | add_prefix("b1", global_branch) | add_prefix("b2", local_branch)
    for suffix in ("", "_1", "_2", "_3", "_4"):
        state |= make_neck_and_classifier(suffix)
    check_import(reid, state, pixels, torch.cat([global_branch(tokens)[:, 0], *local_features], dim=1))


class ClipImageEncoder(nn.Module):
    """CLIP's ViT under OpenAI's tensor names, from PyTorch's own layers, for 64 x 32 images."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, EMBED_DIM, 16, 16, bias=False)
        self.class_embedding = nn.Parameter(torch.randn(EMBED_DIM))
        self.positional_embedding = nn.Parameter(torch.randn(9, EMBED_DIM))
        self.proj = nn.Parameter(torch.randn(EMBED_DIM, 24) / 10)
        self.ln_pre = nn.LayerNorm(EMBED_DIM)
        self.ln_post = nn.LayerNorm(EMBED_DIM)
        self.transformer = nn.ModuleDict({"resblocks": nn.ModuleList(self.build_block() for _ in range(2))})

    def build_block(self):
        block = nn.Module()
        block.ln_1 = nn.LayerNorm(EMBED_DIM)
        block.attn = nn.MultiheadAttention(EMBED_DIM, 2, batch_first=True)
        block.ln_2 = nn.LayerNorm(EMBED_DIM)
        block.mlp = nn.Module()
        block.mlp.c_fc = nn.Linear(EMBED_DIM, 4 * EMBED_DIM)
        block.mlp.c_proj = nn.Linear(4 * EMBED_DIM, EMBED_DIM)
        return block

    def forward(self, images):
        tokens = torch.cat([self.class_embedding.expand(len(images), 1, -1), self.conv1(images).flatten(2).mT], dim=1)
        tokens = self.ln_pre(tokens + self.positional_embedding)
        for block in self.transformer.resblocks:
            normalized = block.ln_1(tokens)
            tokens = tokens + block.attn(normalized, normalized, normalized)[0]
            hidden = block.mlp.c_fc(block.ln_2(tokens))
            tokens = tokens + block.mlp.c_proj(hidden * torch.sigmoid(1.702 * hidden))
        class_token = self.ln_post(tokens[:, 0])
        return torch.cat([class_token, class_token @ self.proj], dim=1)


def test_clip_reid_import_matches_reference_and_can_be_fine_tuned(reid):
    network = randomize_vectors(ClipImageEncoder())
    pixels = make_pixels()
    state = add_prefix("image_encoder", network) | make_neck_and_classifier() | make_neck_and_classifier("_proj", 24)
    state |= {"prompt_learner.cls_ctx": torch.ones(9, 4, 24), "text_encoder.text_projection": torch.ones(24, 24)}
    check_import(reid, state, pixels, network(pixels / 127.5 - 1))
    assert "without SIE" in get_import_error(reid, state | {"cv_embed": torch.ones(6, EMBED_DIM)})
    run_directory = reid.train("MODEL.WEIGHTS", "peer.safetensors", "MODEL.NECK", "batch_norm")
    assert load_run_results(run_directory)["trained_on"][0]["title"] == "CLIP-ReID: peer.pth"
    assert reid_toolkit.load(run_directory).embed(make_image()).shape == (1, EMBED_DIM + 24)
