"""Training on a user's own data, and the labels that a run returns."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, load_run_results, make_identity_features, save_image
from helpers.assigners import assign, make_view
from helpers.own_data import CUSTOM_DATA_OVERRIDES, format_camera, make_manifest_rows, read_custom, write_rows

from reid_toolkit.assigners.suggest import suggest_labels
from reid_toolkit.config import load_config
from reid_toolkit.data.images.decoding import Resize
from reid_toolkit.data.loading import choose_split, read_dataset
from reid_toolkit.data.sampler import Sampler
from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import Targets
from reid_toolkit.storage.table import read_table
from reid_toolkit.tasks.reid.training_set import TrainingSet

ONE_EPOCH = "SOLVER.EPOCHS", "1"


def build_training_set(*overrides):
    config = load_config(TINY, list(map(str, overrides)))
    dataset = read_dataset(config)
    training_set = TrainingSet(config, dataset, choose_split(config, dataset), Resize(32, 16), torch.device("cpu"))
    return training_set, dataset.train.image[training_set.dataset_indices]


@pytest.mark.parametrize(
    ("columns", "protocol"),
    [
        ({"camera": format_camera}, "held-out people"),
        ({"camera": lambda train, index: train.identity[index]}, "held-out people, camera-free"),
        ({}, "held-out people, camera-free"),
        ({"modality": lambda _, index: "Infrared" if index % 2 else "RGB"}, "held-out people, infrared to visible"),
    ],
)
def test_identities_are_held_out_for_the_hardest_protocol_that_the_labels_allow(reid, columns, protocol):
    file = write_rows("crops.csv", make_manifest_rows(**columns))
    outcome = reid("train", "--config-file", TINY, *CUSTOM_DATA_OVERRIDES, file, *ONE_EPOCH, "OUTPUT_DIR", "run")
    assert "5 labeled identities are held out" in outcome.err
    results = load_run_results("run")
    assert results["results"][0]["protocol"] == protocol
    assert results["trained_on"][0]["labels"] == 7 * 8


def test_with_too_few_identities_it_trains_and_says_why_there_is_no_score(reid):
    file = write_rows("crops.csv", make_manifest_rows(labeled_count=3))
    outcome = reid("train", "--config-file", TINY, *CUSTOM_DATA_OVERRIDES, file, *ONE_EPOCH, "OUTPUT_DIR", "run")
    assert "no score: a test needs 10 labeled identities" in outcome.err
    assert Path("run/model.safetensors").exists()
    assert not Path("run/results.json").exists()
    assert "There is no test set" in reid("data", *CUSTOM_DATA_OVERRIDES, file).out


def test_reid_data_lists_identical_training_images(reid):
    rows = make_manifest_rows(labeled_count=0)[:4]
    write_rows("crops.csv", [*rows, {"path": shutil.copy(rows[0]["path"], "copy.jpg")}])
    assert (
        "1 training images have identical copies, 0 of them in the test set"
        in reid("data", *CUSTOM_DATA_OVERRIDES, "crops.csv").out
    )


def test_two_datasets_have_distinct_identities_and_both_are_tested(reid):
    write_rows("first.csv", make_manifest_rows(name="{}")[:96])
    write_rows("second.csv", make_manifest_rows(name="{}", seed=1)[:16])
    options = [
        *CUSTOM_DATA_OVERRIDES,
        "first.csv",
        "DATA.ALSO_TRAIN",
        "custom=second.csv",
        "DATA.ALSO_TEST",
        "synthetic",
    ]
    assert len(read_dataset(load_config(TINY, options)).train.identities) == 7 + 2
    results = load_run_results(reid.train(*options, *ONE_EPOCH))
    protocols = [row["protocol"] for row in results["results"]]
    assert protocols == ["held-out people, camera-free", "synthetic pedestrians: single query"]
    assert [record["title"] for record in results["trained_on"]] == ["second.csv", "first.csv"]


@pytest.mark.parametrize(("use_tracklets", "node_count"), [(True, 96), (False, 192)])
def test_use_tracklets_decides_label_propagation_and_the_reported_count(reid, use_tracklets, node_count):
    options = "DATA.synthetic.frames", 2, "DATA.USE_TRACKLETS", use_tracklets, "DATA.LABELED_RATIO", 0.5
    reid.train(*options, *ONE_EPOCH)
    split = json.loads(Path("run/split.json").read_text())
    labeled_tracklets = {name.rpartition("_f")[0] for name in split["labeled"]}
    expected_count = 2 * len(labeled_tracklets) if use_tracklets else len(split["labeled"])
    assert load_run_results("run")["trained_on"][0]["labels"] == expected_count
    samples = build_training_set(*options)[0].samples
    assert samples.labeled.sum() == expected_count
    assert len(samples.index_tracklets()[0]) == node_count


def test_returned_table_keeps_the_users_cells_and_only_accepted_guesses_become_labels(reid):
    columns = {"camera": format_camera, "confidence": lambda _, index: f"0.{index}", "accepted": lambda *_: "by Ann"}
    input_rows = make_manifest_rows(name="={}+1", **columns)
    for row in input_rows[1:96:2]:
        row["identity"] = ""
    run = reid.train(*CUSTOM_DATA_OVERRIDES, write_rows("crops.csv", input_rows))
    assert ",'=1+1," in (run / "pseudo_labels.csv").read_text(encoding="utf-8-sig")
    second_run = reid.train(*CUSTOM_DATA_OVERRIDES, run / "pseudo_labels.csv", *ONE_EPOCH, directory="second")
    for directory in (second_run, run):
        rows = read_table(directory / "pseudo_labels.csv").rows
        assert [{key: row[key] for key in input_rows[0]} | {"accepted": row["input_accepted"]} for row in rows] == (
            input_rows
        )
    guessed = [row for row in rows if row["guess"]]
    assert any(row["guess"].startswith("=") for row in guessed)
    assert all(0 <= float(row["guess_confidence"]) <= 1 and not row["identity"] for row in guessed)

    def read_labels(file):
        return read_custom(file, test_share=0).train.identity.tolist()

    assert read_labels(run / "pseudo_labels.csv") == read_labels("crops.csv")
    guessed[0]["accepted"] = "x"
    pairs = zip(read_labels("crops.csv"), read_labels(write_rows("corrected.csv", rows)))
    assert {(before, after) for before, after in pairs if before != after} == {("", guessed[0]["guess"])}


def test_rejected_pseudo_label_stays_rejected_in_later_rounds(reid):
    def train_round(file, directory):
        options = "MODEL.WEIGHTS", "synthetic/demo", "SOLVER.LR", 1e-5, "DATA.custom.test_share", 0
        return reid.train(*CUSTOM_DATA_OVERRIDES, file, *options, *ONE_EPOCH, directory=directory) / "pseudo_labels.csv"

    rows = make_manifest_rows(camera=format_camera)
    for row in rows[1::2]:
        row["identity"] = ""
    rows = read_table(train_round(write_rows("crops.csv", rows), "first")).rows
    known = next(index for index, row in enumerate(rows) if row["guess"].startswith("person"))
    novel = next(index for index, row in enumerate(rows) if row["guess"].startswith("new_"))
    rows[known]["accepted"] = rows[novel]["accepted"] = "no"
    pseudo_label_by_path = {row["path"]: row["identity"] or row["guess"] for row in rows}
    file = write_rows("reviewed.csv", rows)
    for directory in ("second", "third"):
        training_set, paths = build_training_set(*CUSTOM_DATA_OVERRIDES, file, "DATA.custom.test_share", 0)
        pairs = dict(paths[training_set.constraints.cannot_link].tolist())
        assert {path: pseudo_label_by_path[other_path] for path, other_path in pairs.items()} == {
            rows[index]["path"]: rows[index]["guess"] for index in (known, novel)
        }
        file = train_round(file, directory)
        guesses = {row["path"]: row["identity"] or row["guess"] for row in read_table(file).rows}
        assert all(not guesses[path] or guesses[path] != guesses[other_path] for path, other_path in pairs.items())


def test_constraints_file_reaches_the_training_set_in_its_shuffled_order():
    rows = make_manifest_rows(labeled_count=0)
    pairs = {"same": [rows[0]["path"], rows[1]["path"]], "different": [rows[0]["path"], rows[9]["path"]]}
    write_rows("pairs.csv", [{"path_a": pair[0], "path_b": pair[1], "relation": name} for name, pair in pairs.items()])
    training_set, paths = build_training_set(
        *CUSTOM_DATA_OVERRIDES, write_rows("crops.csv", rows), "DATA.CONSTRAINTS_FILE", "pairs.csv"
    )
    assert sorted(paths[training_set.constraints.must_link].ravel()) == pairs["same"]
    assert paths[training_set.constraints.cannot_link].tolist() == [pairs["different"]]


def test_sampler_caps_the_frames_of_a_long_tracklet():
    samples = Samples.of([""] * 108, ["a"] * 104 + ["b"] * 4, tracklet=["long"] * 100 + [""] * 8)
    indices = Sampler(8, 4).sample_epoch(Targets.from_labels(samples.classes), samples, 200, np.random.default_rng(0))
    assert len(set(indices[indices < 100])) == 4
    assert (indices < 100).mean() == pytest.approx(0.25, abs=0.03)


def test_neighborhoods_shrink_to_two_images_per_identity():
    features, identities = make_identity_features(60, 2, noise=0.3)
    view = make_view(features, identities, identities < 20, camera=np.argsort(np.argsort(identities)) % 2)
    labels = assign("anchored", view, fit_to_data=True).label.tolist()
    assert len(set(zip(labels, identities))) == len(set(labels)) == 60


def test_suggestions_cover_each_unlabeled_identity_once():
    features, identities = make_identity_features(12, 20, noise=0.3)
    suggestions = suggest_labels(make_view(features, identities, (identities < 6) & (np.arange(240) % 3 == 0)), 6)
    assert sorted(identities[index] for index, _ in suggestions) == list(range(6, 12))


def test_workflow_from_a_csv_to_an_export(reid, trained):
    rows = make_manifest_rows(
        frames=2, seed=1, camera=format_camera, tracklet=lambda train, index: train.tracklet[index]
    )
    file = write_rows("crops.csv", rows)
    assert "All 256 images can be read" in reid("data", *CUSTOM_DATA_OVERRIDES, file).out
    options = "DATA.ROOT", file, "MODEL.WEIGHTS", trained, "SOLVER.EPOCHS", "2", "SOLVER.PASS_STEPS", "2,3"
    reid("train", "--config-file", "custom.yaml", *options, "OUTPUT_DIR", "run")
    assert load_run_results("run")["training"]["steps"] == 6
    reid("data", "suggest", "MODEL.WEIGHTS", "run", "--count", "3", "-o", "next.csv")
    unlabeled_paths = {row["path"] for row in rows if not row["identity"]}
    assert [row["path"] in unlabeled_paths for row in read_table(Path("next.csv")).rows] == [True] * 3
    reid("embed", "run", file, "-o", "gallery.h5")
    [result] = json.loads(reid("search", "run", rows[0]["path"], "--gallery", "gallery.h5", "--json").out)
    assert result["matches"][0]["name"] == "person 1"
    assert "The user's own images" in reid("export", "run", "-o", "model.onnx").out


def test_names_print_where_the_output_encoding_lacks_them():
    Path("crops.csv").write_text(f"path,Zoë\n{save_image('0.png')},", encoding="utf-8")
    command = [sys.executable, "-m", "reid_toolkit", "data", *CUSTOM_DATA_OVERRIDES, "crops.csv"]
    assert rb"zo\xeb" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
