import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from helpers import PROJECT, load_run_results, make_image
from PIL import Image

import reid_toolkit
from reid_toolkit.cli import main
from reid_toolkit.deploy import export
from reid_toolkit.deploy.model import Model
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.zoo.model_card import ModelCard
from reid_toolkit.zoo.weights import save_weights

DEMO = "synthetic/demo"
TWO_STEM_CNN = Architecture("small_cnn", (48, 20), "bicubic", "gem", 4, "whitened", True, {"width": 8})
VIT = Architecture(
    "vit", (64, 32), pooling="class_token", backbone_options={"source": "test_vit.r160_in1k", "depth": 2}
)


def save_model(architecture):
    """Saves model.safetensors with random weights and flip averaging. Its card holds an absolute path."""
    torch.manual_seed(0)
    encoder = Encoder(architecture)
    for parameter in encoder.trunk.stems[1:].parameters():
        parameter.data.normal_()
    trained_on = [{"title": str(Path("crops.csv").absolute()), "terms": "Free to use."}]
    card = ModelCard(architecture, trained_on, {"TEST.MIRROR": True}, {"trained": "/abc/def"})
    save_weights(Path("model.safetensors"), encoder, card)
    return reid_toolkit.load("model.safetensors", "cpu", "float32")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    file = tmp_path_factory.mktemp("export") / "model.onnx"
    main(["export", DEMO, "-o", str(file), "--input-format", "imagenet"])
    return file


def test_the_default_export_takes_pixels_and_modalities_and_holds_no_absolute_path(reid, crops, tmp_path):
    model = save_model(TWO_STEM_CNN)
    reid("export", "model.safetensors", "-o", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    assert session.get_modelmeta().custom_metadata_map["terms"] == "Free to use."
    pixels = np.stack([Image.open(path).resize((20, 48), Image.Resampling.BICUBIC) for path in crops[:3]])
    inputs = {"pixels": pixels.transpose(0, 3, 1, 2).astype(np.float32), "modality": np.array([1, 0, 1])}
    modalities = ["infrared", "visible", "infrared"]
    expected = model.embed(crops[:3], modalities)
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-4)
    onnx_model = reid_toolkit.load("model.onnx")
    np.testing.assert_allclose(onnx_model.embed(crops[:3], modalities), expected, atol=1e-4)
    assert onnx_model.card.image_digests == model.card.image_digests
    content = Path("model.onnx").read_bytes()
    assert not [path for path in (tmp_path, PROJECT, sys.prefix) if str(path).encode() in content]
    assert "already exists" in reid.error("export", "model.safetensors", "-o", "model.onnx")


def embed_as_boxmot(file, frame_bgr, boxes):
    """Feeds the first input standardized RGB at its static size. OpenCV's bilinear resize has no antialiasing."""
    session = onnxruntime.InferenceSession(file)
    [graph_input] = session.get_inputs()
    frame = torch.tensor(frame_bgr).flip(2).permute(2, 0, 1)[None].float()
    crops = [
        F.interpolate(frame[..., top:bottom, left:right], graph_input.shape[2:], mode="bilinear")
        for left, top, right, bottom in boxes
    ]
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return session.run(None, {graph_input.name: ((torch.cat(crops).round() / 255 - mean) / std).numpy()})[0]


def test_boxmot_preprocessing_gives_the_models_features(exported):
    model = reid_toolkit.load(DEMO, "cpu", "float32")
    frame = np.array(make_image(0, (160, 120)))
    boxes = [[10, 5, 50, 110], [100, 40, 110, 60], [60, 20, 100, 100]]
    cosines = embed_as_boxmot(exported, frame, boxes) @ model.embed_boxes(frame, boxes, bgr=True).T
    assert cosines.diagonal().min() > 0.995
    assert cosines[~np.eye(3, dtype=bool)].max() < 0.99


def test_supersampling_antialiases_large_boxes_for_boxmot(reid, exported):
    reid("export", DEMO, "-o", "model.onnx", "--input-format", "imagenet", "--supersample", "4")
    noise = np.random.default_rng(0).integers(0, 128, (256, 128, 3), np.uint8)
    frame = np.array(make_image(0, (128, 256))) // 2 + noise
    boxes = [[0, 0, 128, 256]]
    [expected] = reid_toolkit.load("model.onnx").embed_boxes(frame, boxes, bgr=True)
    error = np.linalg.norm(embed_as_boxmot("model.onnx", frame, boxes) - expected)
    assert error < 0.7 * np.linalg.norm(embed_as_boxmot(exported, frame, boxes) - expected)


def test_an_export_shares_galleries_with_its_source(reid, exported, crops):
    reid("embed", exported, "crops", "-o", "gallery.h5")
    model = reid_toolkit.load(DEMO, "cpu", "float32")
    assert reid_toolkit.Gallery(model, "gallery.h5").search(crops[0])[0][0].similarity == pytest.approx(1, abs=1e-4)
    result = json.loads(reid("benchmark", exported, "--seconds", "0", "--json").out)
    assert result["parameter_count"] == sum(parameter.numel() for parameter in model.encoder.parameters())


def test_reid_test_scores_an_export_like_its_source(reid, trained):
    reid("export", trained, "-o", "model.onnx")
    reid("test", "MODEL.WEIGHTS", "model.onnx", "OUTPUT_DIR", "test")
    actual = load_run_results("test")
    expected = load_run_results(trained)
    assert actual["results"][0]["mAP"] == pytest.approx(expected["results"][0]["mAP"], abs=0.5)
    assert actual["model_fingerprint"] == expected["model_fingerprint"]
    assert "exported with False" in reid.error("test", "MODEL.WEIGHTS", "model.onnx", "TEST.MIRROR", "True")


def test_an_int8_export_with_a_fixed_modality_and_no_flip(reid, crops):
    model = save_model(TWO_STEM_CNN)
    options = ["--input-format", "imagenet", "--modality", "infrared", "--no-flip", "--int8", "--calibration", "crops"]
    assert "mean cosine 0.99" in reid("export", "model.safetensors", "-o", "model.onnx", *options).out
    graph = onnx.load("model.onnx").graph
    assert len(graph.input) == 1
    assert any(tensor.data_type == onnx.TensorProto.INT8 and len(tensor.dims) == 4 for tensor in graph.initializer)
    onnx_model = reid_toolkit.load("model.onnx")
    unflipped_model = Model(model.encoder, replace(model.card, settings={}), "cpu", "float32")
    actual = onnx_model.embed(crops, "infrared")
    error = np.linalg.norm(actual - unflipped_model.embed(crops, "infrared"))
    assert error < np.linalg.norm(actual - model.embed(crops, "infrared"))
    assert error < np.linalg.norm(actual - unflipped_model.embed(crops, "visible"))
    assert onnx_model.fingerprint not in (model.fingerprint, unflipped_model.fingerprint)
    with pytest.raises(reid_toolkit.UserError, match="only infrared"):
        onnx_model.embed(crops)


@pytest.mark.parametrize(("options", "min_cosine"), [([], 0.99999), (["--int8", "--calibration", "crops"], 0.99)])
def test_a_transformer_exports(reid, crops, options, min_cosine):
    model = save_model(VIT)
    reid("export", "model.safetensors", "-o", "model.onnx", *options)
    assert (reid_toolkit.load("model.onnx").embed(crops) * model.embed(crops)).sum(1).min() > min_cosine
    assert any(node.op_type == "MatMulNBits" for node in onnx.load("model.onnx").graph.node) == bool(options)


def test_an_export_that_disagrees_is_not_written(reid, exported, monkeypatch):
    graph = onnx.load(exported)  # it expects standardized input, and is given pixels
    monkeypatch.setattr(export, "_convert_to_onnx", lambda *arguments: graph)
    assert "differ" in reid.error("export", DEMO, "-o", "model.onnx")
    assert not list(Path().iterdir())


def test_a_version_1_export_loads():
    onnx_model = reid_toolkit.load(shutil.copy(PROJECT / "tests/deploy/version_1.onnx", "file_without_suffix"))
    source_model = reid_toolkit.load(PROJECT / "tests/formats/v1/finished", "cpu", "float32")
    np.testing.assert_allclose(onnx_model.embed(make_image()), source_model.embed(make_image()), atol=1e-4)
    assert onnx_model.fingerprint == source_model.fingerprint


def test_invalid_files_and_options_are_rejected(reid, exported):
    Path("truncated.onnx").write_bytes(exported.read_bytes()[:1000])
    foreign_graph = onnx.load(exported)
    foreign_graph.ClearField("metadata_props")
    onnx.save(foreign_graph, "foreign.onnx")
    assert "truncated or is not" in reid.error("benchmark", "truncated.onnx")
    assert "not written by reid_toolkit" in reid.error("benchmark", "foreign.onnx")
    assert "already an ONNX file" in reid.error("export", exported, "-o", "model.onnx")
    assert "needs --calibration" in reid.error("export", DEMO, "-o", "model.onnx", "--int8")
    assert "only with --int8" in reid.error("export", DEMO, "-o", "model.onnx", "--calibration", "crops")
    with pytest.raises(reid_toolkit.UserError, match="runs in float32"):
        reid_toolkit.load(exported, precision="float16")
