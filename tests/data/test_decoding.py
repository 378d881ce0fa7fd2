import threading
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pytest
from helpers import load_run_results, make_image, save_image
from helpers.own_data import CUSTOM_DATA_OVERRIDES, format_camera, make_manifest_rows, write_rows
from PIL import Image, ImageOps

from reid_toolkit import UserError
from reid_toolkit.data.images import decoding
from reid_toolkit.data.images.decoding import Resize, decode_batches, has_high_bit_depth

SAME_SIZE = Resize(32, 16)
EXIF_ORIENTATION = 0x0112


def decode_with_pillow(path, resize):
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    return np.asarray(upright.resize((resize.width, resize.height), Image.Resampling[resize.filter.upper()]))


def make_rotation_exif():
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    return exif


def make_thermal_pixels(dtype):
    return (7000 + 8 * np.asarray(make_image().convert("L"), np.float32)).astype(dtype)


@pytest.mark.parametrize(("mode", "file"), [("RGBA", "a.png"), ("CMYK", "a.tif"), ("P", "a.png"), ("L", "a.bmp")])
def test_every_mode_converts_to_rgb(mode, file):
    original = make_image()
    (original.quantize() if mode == "P" else original.convert(mode)).save(file)
    expected = np.asarray(original, float)
    if mode == "L":
        expected = (expected @ [0.299, 0.587, 0.114])[..., None]
    assert np.abs(SAME_SIZE(file) - expected).mean() < 3


def test_exif_rotation_is_applied():
    make_image().rotate(90, expand=True).save("rotated.png", exif=make_rotation_exif())
    assert np.array_equal(SAME_SIZE("rotated.png"), make_image())
    assert np.array_equal(SAME_SIZE(Image.open("rotated.png")), make_image())


def test_jpegs_of_every_encoding_match_pillow_exactly():
    rng = np.random.default_rng(0)
    variants = [
        ("RGB", {}),
        ("RGB", {"subsampling": 0, "quality": 100}),
        ("RGB", {"subsampling": 1, "optimize": True}),
        ("RGB", {"progressive": True}),
        ("RGB", {"keep_rgb": True}),
        ("RGB", {"exif": make_rotation_exif()}),
        ("L", {}),
        ("CMYK", {}),
    ]
    paths = []
    for mode, options in variants * 5:
        paths.append(f"{len(paths)}.jpg")
        pixels = rng.integers(0, 256, (*rng.integers(1, 300, 2), 3), np.uint8)
        Image.fromarray(pixels).convert(mode).save(paths[-1], **options)
    resize = Resize(48, 24, "bicubic")
    actual = np.concatenate(list(decode_batches(paths, resize, 18)))
    assert np.array_equal(actual, [decode_with_pillow(path, resize) for path in paths])


def test_exif_after_the_jpeg_frame_header_is_applied():
    make_image().save("plain.jpg")
    exif = make_rotation_exif().tobytes()
    segment = b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif
    Path("late.jpg").write_bytes(Path("plain.jpg").read_bytes().replace(b"\xff\xda", segment + b"\xff\xda", 1))
    assert np.array_equal(SAME_SIZE("late.jpg"), decode_with_pillow("late.jpg", SAME_SIZE))
    assert not np.array_equal(SAME_SIZE("late.jpg"), SAME_SIZE("plain.jpg"))


@pytest.mark.filterwarnings("ignore")
def test_mutated_jpegs_match_pillow_or_are_reported():
    rng = np.random.default_rng(0)
    make_image().save("valid.jpg")
    original = np.fromfile("valid.jpg", np.uint8)
    paths = [f"{index}.jpg" for index in range(150)]
    for path in paths:
        mutated = original.copy()
        mutated[rng.integers(len(original))] = rng.integers(256)
        mutated.tofile(path)
    errors = {}
    (batch,) = decode_batches(paths, SAME_SIZE, errors=errors)
    assert 0 < len(errors) < len(paths)
    for index in set(range(len(paths))) - set(errors):
        assert np.array_equal(batch[index], decode_with_pillow(paths[index], SAME_SIZE))


@pytest.mark.parametrize("file", ["thermal.png", "thermal.tif"])
def test_sixteen_bit_thermal_is_stretched(file):
    pixels = np.full((32, 16), 7000, np.uint16)
    pixels[10] = 7400
    pixels[20] = 9000
    Image.fromarray(pixels).save(file)
    assert SAME_SIZE(file)[[0, 10, 20], 0].tolist() == [[0] * 3, [51] * 3, [255] * 3]
    assert has_high_bit_depth(file)
    assert not has_high_bit_depth(save_image("color.png"))
    assert not has_high_bit_depth("missing.png")


@pytest.mark.parametrize(
    ("dtype", "region", "value"),
    [
        (np.uint16, np.s_[5, 5], 0),
        (np.uint16, np.s_[5, 5], 65535),
        (np.uint16, np.s_[5, 5:9], 16383),
        (np.uint16, np.s_[5, 5], 6000),
        (np.uint16, np.s_[:, 7], 0),
        (np.int32, np.s_[5, 5], -9999),
        (np.float32, np.s_[5, 5], np.nan),
        (np.float32, np.s_[4:8, 4:8], np.nan),
        (np.float32, np.s_[5, 5], np.inf),
        (np.float32, np.s_[5, 5], -3.4e38),
    ],
)
@pytest.mark.filterwarnings("error")
def test_defective_thermal_pixels_do_not_change_the_others(dtype, region, value):
    pixels = make_thermal_pixels(dtype)
    is_valid = np.ones(pixels.shape, bool)
    is_valid[region] = False
    valid_values = pixels[is_valid].astype(float)
    expected = 255 * (valid_values - valid_values.min()) / np.ptp(valid_values)
    pixels[region] = value
    Image.fromarray(pixels).save("thermal.tif")
    assert np.abs(SAME_SIZE("thermal.tif")[is_valid, 0] - expected).max() <= 0.501


def write_unreadable_files():
    make_image(size=(64, 128)).save("valid.jpg")
    Path("truncated.jpg").write_bytes(Path("valid.jpg").read_bytes()[:-300])
    Path("empty.jpg").touch()
    Image.fromarray(np.full((4, 4), np.nan, np.float32)).save("nan.tif")
    Image.new("1", (6000, 6000)).save("huge.png")
    return ["truncated.jpg", "empty.jpg", "missing.jpg", "nan.tif", "huge.png"]


def test_one_defective_pixel_per_simulated_thermal_image_leaves_the_map_unchanged(reid):
    rows = make_manifest_rows(labeled_count=16, seed=5, camera=format_camera)
    scores = {}
    for name, value in {"clean": None, "dead": 0, "hot": 16383, "nan": np.nan}.items():
        rng = np.random.default_rng(0)
        Path(name).mkdir()
        for index, row in enumerate(rows):
            pixels = (7000 + 8 * np.asarray(Image.open(row["path"]).convert("L"), np.float32)).round()
            if value is not None:
                pixels.flat[rng.integers(pixels.size)] = value
            Image.fromarray(pixels if name == "nan" else pixels.astype(np.uint16)).save(f"{name}/{index}.tiff")
        write_rows(
            f"{name}/crops.csv", [row | {"path": f"{index}.tiff", "split": "test"} for index, row in enumerate(rows)]
        )
        reid(
            "test",
            "MODEL.WEIGHTS",
            "synthetic/demo",
            *CUSTOM_DATA_OVERRIDES,
            f"{name}/crops.csv",
            "OUTPUT_DIR",
            f"test_{name}",
        )
        scores[name] = load_run_results(f"test_{name}")["results"][0]["mAP"]
    assert scores["clean"] > 50
    assert scores == pytest.approx(dict.fromkeys(scores, scores["clean"]), abs=1)


def test_one_error_names_every_unreadable_file():
    unreadable = write_unreadable_files()
    with pytest.raises(UserError) as raised:
        list(decode_batches([unreadable[0], "valid.jpg", *unreadable[1:]], SAME_SIZE, 2))
    lines = str(raised.value).splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:]] == unreadable
    assert "limit of 25,000,000 pixels" in lines[-1]


def test_collected_errors_leave_readable_images_at_their_indices():
    unreadable = write_unreadable_files()
    errors = {}
    pixels = np.concatenate(list(decode_batches([*unreadable, *["valid.jpg"] * 20], SAME_SIZE, 4, errors)))
    assert {index: message.split(":")[0] for index, message in errors.items()} == dict(enumerate(unreadable))
    assert not pixels[:5].any()
    assert np.array_equal(pixels[5:], [decode_with_pillow("valid.jpg", SAME_SIZE)] * 20)


class RecordingImages(Sequence):
    def __init__(self):
        self.accessed_indices = []

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        self.accessed_indices.append(index)
        return np.zeros((2, 2), np.uint8)


def test_prefetching_runs_ahead_of_an_idle_consumer_by_a_bounded_count(monkeypatch):
    monkeypatch.setattr(decoding, "PREFETCH_IMAGE_COUNT", 64)
    images = RecordingImages()
    batches = decode_batches(images, Resize(2, 2), 32)
    next(batches)
    deadline = time.monotonic() + 10
    while len(images.accessed_indices) < 96 and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.05)
    assert sorted(images.accessed_indices) == list(range(96))
    batches.close()
    for thread in threading.enumerate():
        if thread.name.startswith("decode"):
            thread.join(timeout=10)
            assert not thread.is_alive()
