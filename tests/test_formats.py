"""tests/formats holds files as each format version wrote them. Never regenerate them: add a directory per version."""

import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import TESTS, load_run_results, load_run_weights, make_image
from PIL import Image

import reid_toolkit


@pytest.fixture(autouse=True, params=sorted((TESTS / "formats").glob("v*")), ids=lambda directory: directory.name)
def copy_stored_files(request, working_directory):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def test_weights_give_the_scores_that_were_stored_with_them(reid, monkeypatch):
    reid("test", "MODEL.WEIGHTS", "finished", "OUTPUT_DIR", "tested")
    assert load_run_results("tested")["results"][0]["mAP"] == pytest.approx(
        load_run_results("finished")["results"][0]["mAP"], abs=1
    )
    monkeypatch.setenv("REID_ZOO", "zoo/index.json")
    full_precision = reid_toolkit.load("finished", precision="float32")
    quantized = reid_toolkit.load("eight_bits", precision="float32")
    np.testing.assert_allclose(quantized.embed(make_image()), full_precision.embed(make_image()), atol=0.03)


def test_a_checkpoint_resumes_to_the_stored_weights(reid):
    assert "Resuming after step 4 " in reid("train", "--config-file", "stopped/config.yaml", "--resume").err
    torch.testing.assert_close(load_run_weights("stopped"), load_run_weights("finished"), atol=2e-3, rtol=1e-2)


def test_a_finished_run_is_drawn(reid):
    reid("visualize", "report", "finished", "-o", "report.html")
    assert all(part in Path("report.html").read_text("utf-8") for part in ("Curves", "Pseudo-labels", "Embedding"))


def test_a_gallery_is_searched():
    gallery = reid_toolkit.Gallery(reid_toolkit.load("finished", precision="float32"), "gallery.h5")
    assert [matches[0].name for matches in gallery.search([make_image(2), make_image(0)])] == ["person 2", "person 0"]


def test_a_generator_reproduces_its_stored_set(reid):
    reid("generate", "--unpack", "generator/generated.h5", "images")
    reid("generate", "MODEL.WEIGHTS", "generator", "GENERATE.COUNT", "2", "OUTPUT_DIR", "again")
    with h5py.File("again/generated.h5") as regenerated:
        unpacked = [np.asarray(Image.open(file), int) for file in sorted(Path("images").iterdir())]
        np.testing.assert_allclose(unpacked, regenerated["images"][:], atol=2)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("finished/results.json", "visualize curves finished"),
        ("finished/features.h5", "visualize ranks finished"),
        (
            "finished/split.json",
            "train --config-file stopped/config.yaml OUTPUT_DIR b DATA.SPLIT_FILE finished/split.json",
        ),
        ("stopped/checkpoint.pt", "train --config-file stopped/config.yaml --resume"),
        ("generator/generated.h5", "generate --unpack generator/generated.h5 images"),
        ("gallery.h5", "search finished query.png --gallery gallery.h5"),
        ("zoo/index.json", "zoo list"),
    ],
)
def test_a_newer_version_is_rejected_by_name(reid, monkeypatch, file, command):
    monkeypatch.setenv("REID_ZOO", "zoo/index.json")
    make_image().save("query.png")
    if file.endswith(".h5"):
        with h5py.File(file, "r+") as hdf5_file:
            hdf5_file.attrs["format_version"] = 99
    elif file.endswith(".pt"):
        torch.save(torch.load(file) | {"format_version": 99}, file)
    else:
        Path(file).write_text(re.sub(r'(?<="format_version": )\d+', "99", Path(file).read_text()))
    assert f"{Path(file).name} has format version 99" in reid.error(*command.split())
