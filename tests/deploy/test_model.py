from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import make_image

import reid_toolkit
from reid_toolkit.deploy.model import MAX_PENDING_BATCHES, Model

FRAME = np.array(make_image(0, (160, 120)))
BOXES = np.array([[10, 5, 50, 110], [100, 40, 110, 60], [0, 0, 160, 120]])


def crop_boxes(frame, boxes):
    return [frame[top:bottom, left:right] for left, top, right, bottom in boxes]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_features_keep_the_order_of_the_images_across_batches(trained, model, device):
    images = [make_image(seed) for seed in range(7)]
    device_model = reid_toolkit.load(trained, device, "float32")
    device_model.embedder.batch_size = 16
    indices = np.random.default_rng(0).integers(7, size=16 * (MAX_PENDING_BATCHES + 2) + 3)
    expected = np.concatenate([model.embed(image) for image in images])[indices]
    actual = device_model.embed(images[index] for index in indices)
    np.testing.assert_allclose(actual, expected, atol=2e-3)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_bgr_arrays_and_tensors_match_rgb_images(model, convert):
    bgr_frame = convert(FRAME[..., ::-1].copy())
    expected = model.embed(make_image(0, (160, 120)))
    np.testing.assert_array_equal(model.embed(bgr_frame, bgr=True), expected)
    np.testing.assert_array_equal(model.embed(bgr_frame[None], bgr=True), expected)
    assert not np.allclose(model.embed(bgr_frame), expected, atol=1e-2)


def test_loading_leaves_the_random_state_unchanged(trained):
    state = torch.get_rng_state()
    reid_toolkit.load(trained)
    assert torch.equal(torch.get_rng_state(), state)


def test_an_unknown_precision_is_rejected(trained):
    with pytest.raises(reid_toolkit.UserError, match=r"float16, got 'fp16'"):
        reid_toolkit.load(trained, precision="fp16")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("resize_filter", ["bilinear", "bicubic", "lanczos"])
def test_embed_boxes_matches_crops_resized_by_pillow(model, resize_filter, device):
    card = replace(model.card, architecture=replace(model.card.architecture, resize_filter=resize_filter))
    model = Model(model.encoder, card, device, "float32")
    expected = model.embed(crop_boxes(FRAME, BOXES))
    bgr_tensor = torch.from_numpy(FRAME).flip(2).to(device)
    for actual in (
        model.embed_boxes(FRAME, BOXES),
        model.embed_boxes(make_image(0, (160, 120)), BOXES.tolist(), bgr=True),
        model.embed_boxes(bgr_tensor, torch.tensor(BOXES + 0.3, device=device), bgr=True),
        model.extract_embeddings(SimpleNamespace(xyxy=BOXES), FRAME[..., ::-1]),
    ):
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual, expected, atol=5e-3)


def test_a_16_bit_frame_is_scaled_for_each_crop(model):
    frame = 7000 + 8 * FRAME[..., 0].astype(np.uint16)
    np.testing.assert_array_equal(model.embed_boxes(frame, BOXES), model.embed(crop_boxes(frame, BOXES)))


@pytest.mark.parametrize("box_count", [0, 1, 60])
def test_boxes_are_clipped_and_those_outside_the_frame_get_zeros(model, box_count):
    corners = np.random.default_rng(box_count).integers(-100, 250, (box_count, 2, 2))
    boxes = np.sort(corners, axis=1).reshape(-1, 4).tolist()
    features = model.embed_boxes(FRAME, boxes)
    assert features.shape == (len(boxes), model.feature_dim)
    for feature, crop in zip(features, crop_boxes(FRAME, np.maximum(boxes, 0))):
        np.testing.assert_allclose(feature, model.embed(crop)[0] if crop.size else 0, atol=1e-2)


@pytest.mark.parametrize(
    ("frame", "boxes", "message"),
    [
        (FRAME, [[100, 40, 10, 20]], "left <= right"),
        (FRAME, [[0, 0, np.nan, 20]], "nan"),
        (FRAME, np.zeros((2, 6)), r"got \[2, 6\]"),
        (FRAME, [[0, 0, 1, 1], [0]], "must be numbers"),
        (FRAME[None], BOXES, "frame must have shape"),
        (FRAME.transpose(2, 0, 1), BOXES, "frame must have shape"),
        (FRAME / 255, BOXES, "uint8"),
    ],
)
def test_invalid_frames_and_boxes_are_rejected(model, frame, boxes, message):
    with pytest.raises(reid_toolkit.UserError, match=message):
        model.embed_boxes(frame, boxes)
