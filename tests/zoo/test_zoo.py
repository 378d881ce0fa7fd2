"""The shipped models, and a user's own zoo."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import load_run_results, make_image

import reid_toolkit
from reid_toolkit.config import load_config
from reid_toolkit.zoo import index
from reid_toolkit.zoo.model_card import read_card

SHIPPED_ENTRIES = list(index.load_entries().values())


@pytest.mark.parametrize("entry", SHIPPED_ENTRIES, ids=lambda entry: entry.name)
def test_shipped_model_loads_and_matches_its_index_entry(entry):
    file = entry.fetch_file()
    assert file.stat().st_size == entry.bytes
    assert list(read_card(file).architecture.size) == entry.input_size == list(load_config(entry.config).INPUT.SIZE)
    assert ("research only" in entry.terms) == entry.name.startswith("market")
    assert ("simulated" in entry.terms) == entry.name.startswith("market_ir")
    assert entry.config in file.with_suffix(".md").read_text(encoding="utf-8")
    assert np.linalg.norm(reid_toolkit.load(entry.name).embed(make_image())) == pytest.approx(1, abs=1e-3)


def test_shipped_models_fit_the_package_size_limit():
    assert sum(entry.bytes for entry in SHIPPED_ENTRIES) < 32e6


@pytest.mark.parametrize("name", ["synthetic/demo", pytest.param("market_ir/semi", marks=pytest.mark.real_data)])
def test_shipped_model_reproduces_its_listed_map(reid, name):
    reid("test", "MODEL.WEIGHTS", name, "PRECISION", "float32", "OUTPUT_DIR", "tested")
    expected = index.load_entries()[name].metrics["mAP"]
    assert load_run_results("tested")["results"][0]["mAP"] == pytest.approx(expected, abs=0.1)


def test_zoo_name_can_be_visualized(reid):
    reid("visualize", "ranks", "synthetic/demo")
    assert Path("ranks.png").exists()


def test_misspelled_model_or_backbone_name_gets_a_suggestion(reid):
    assert "Did you mean synthetic/demo" in reid.error("zoo", "download", "synthetic/dmo")
    assert "Did you mean resnet50" in reid.get_train_error("MODEL.BACKBONE", "resnet5O")


@pytest.mark.parametrize(("bits", "tolerance"), [(32, 0), (16, 1e-3), (8, 0.02)])
def test_added_model_loads_by_name_and_lists_the_scores_of_the_stored_copy(reid, trained, monkeypatch, bits, tolerance):
    add_command = ["zoo", "add", trained, "--name", "mine/small", "--bits", bits]
    assert "Results are in" not in reid(*add_command).err  # the test's directory is temporary
    monkeypatch.setenv("REID_ZOO", "zoo/index.json")
    expected = reid_toolkit.load(trained, precision="float32").embed(make_image())
    actual = reid_toolkit.load("mine/small", precision="float32").embed(make_image())
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    entry = index.load_entries()["mine/small"]
    assert entry.bytes < (bits / 32 + 0.2) * (trained / "model.safetensors").stat().st_size
    assert read_card(entry.fetch_file()) == read_card(trained / "model.safetensors")
    reid("test", "MODEL.WEIGHTS", "mine/small", "OUTPUT_DIR", "tested")
    assert load_run_results("tested")["results"][0]["mAP"] == pytest.approx(entry.metrics["mAP"], abs=0.01)
    assert "already has a model" in reid.error(*add_command)
    assert "cannot name a model" in reid.error("zoo", "add", trained, "--name", "../outside")


def test_manually_edited_index_reads_like_a_clean_one():
    entry = {"name": " a/b", "source": "a\\b ", "sha256": "AB" * 32, "terms": "free", "bytes": "12", "config": None}
    Path("index.json").write_text(json.dumps({"format_version": "1", "models": [entry | {"note": "mine"}]}))
    assert index.read_index(Path("index.json")) == [index.Entry("a/b", "a/b", "ab" * 32, "free", bytes=12)]
