"""No score on a user's own data is inflated by what the model trained on."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, load_run_metrics, load_run_results, make_small_market
from helpers.generation import make_generate_arguments
from helpers.own_data import (
    CUSTOM_DATA_OVERRIDES,
    format_camera,
    get_true_identity,
    make_manifest_rows,
    read_custom,
    write_rows,
)

import reid_toolkit
from reid_toolkit.config import load_config
from reid_toolkit.data.loading import choose_split, read_dataset
from reid_toolkit.evaluation.features import Features
from reid_toolkit.evaluation.scoring import compute_scores
from reid_toolkit.storage.table import read_table
from reid_toolkit.tasks.reid.labeling import Labeling
from reid_toolkit.zoo.provenance import read_dataset_for_model

FINE_TUNING = {
    "MODEL.WEIGHTS": "synthetic/demo",
    "SOLVER.LR": 1e-5,
    "ASSIGNER.anchored.neighbors": "6,16",
    "ASSIGNER.anchored.smoothing": "3,3",
}


def make_half_labeled_rows():
    rows = make_manifest_rows(labeled_count=16, camera=format_camera)
    for row in rows[1::2]:
        row["identity"] = ""
    return rows


@pytest.fixture(scope="module")
def first_round(tmp_path_factory):
    """A fine-tuning run on half-labeled data, and the paths that had a target in any epoch."""
    directory = tmp_path_factory.mktemp("first_round")
    file = write_rows(directory / "crops.csv", make_half_labeled_rows())
    trained_paths = set()
    assign = Labeling.assign

    def record_targets(labeling, assigner):
        targets, metrics = assign(labeling, assigner)
        trained_paths.update(labeling.dataset.train.image[labeling.data.dataset_indices[targets[0].trained.numpy()]])
        return targets, metrics

    overrides = {"DATA.NAME": "custom", "DATA.LABELED_RATIO": 1, "DATA.ROOT": str(file)}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Labeling, "assign", record_targets)
        reid_toolkit.train(TINY, overrides | FINE_TUNING | {"OUTPUT_DIR": str(directory / "run")})
    return directory / "run", read_custom(file), trained_paths


def read_for_model(run, file, *overrides):
    return read_dataset_for_model(
        load_config(TINY, [*CUSTOM_DATA_OVERRIDES, str(file), "MODEL.WEIGHTS", str(run), *overrides])
    )


def test_unlabeled_images_of_test_identities_do_not_train_and_are_offered_under_their_identity(first_round):
    run, dataset, trained_paths = first_round
    unlabeled = dataset.train.image[~dataset.train.labeled]
    leaks = {path for path in unlabeled if get_true_identity(path) in dataset.held_out.identities}
    assert len(leaks) == 5 * 4
    assert len(leaks & trained_paths) <= 1
    assert len((set(unlabeled) - leaks) & trained_paths) >= 40
    guesses = {row["path"]: row["guess"] for row in read_table(run / "pseudo_labels.csv").rows}
    assert sum(guesses[path] == get_true_identity(path) for path in leaks) >= 19
    assert load_run_metrics(run)[-1]["held_out_matches"] == pytest.approx(20, abs=1)


@pytest.mark.parametrize("column", ["accepted", "identity"])
def test_accepting_every_pseudo_label_keeps_the_test_set(reid, first_round, column):
    run, dataset, _ = first_round
    for directory in ("second", "third"):
        rows = read_table(run / "pseudo_labels.csv").rows
        for row in rows:
            if row["guess"]:
                row[column] = "x" if column == "accepted" else row["guess"]
        accepted = read_custom(write_rows("accepted.csv", rows), seed=7)
        assert accepted.test_paths == dataset.test_paths
        assert not set(accepted.train.identities) & set(dataset.held_out.identities)
        assert accepted.train.labeled.sum() > accepted.has_input_label.sum() == 11 * 4
        if directory == "second":
            run = reid.train(*CUSTOM_DATA_OVERRIDES, "accepted.csv", "SOLVER.EPOCHS", "1", directory=directory)


def test_accepted_pseudo_labels_are_never_test_or_validation_truth():
    rows = [
        row | {"guess": get_true_identity(row["path"]), "accepted": "x"} for row in make_manifest_rows(labeled_count=0)
    ]
    assert not read_custom(write_rows("crops.csv", rows)).evaluation_splits
    for row in rows[::2]:
        row |= {"identity": row["guess"], "guess": "", "accepted": ""}
    config = load_config(TINY, [*CUSTOM_DATA_OVERRIDES, write_rows("crops.csv", rows), "DATA.VAL_IDENTITIES", "3"])
    dataset = read_dataset(config)
    split = choose_split(config, dataset)
    scored_paths = [*dataset.test_paths, *split.build_validation_split(dataset).query.image]
    assert len(scored_paths) == (5 + 3) * 4
    assert set(scored_paths) <= {row["path"] for row in rows[::2]}
    assert (~split.held_out).sum() == 8 * 8


def test_model_keeps_its_test_set_when_identities_are_renamed_or_added_and_files_move(reid, first_round):
    run, dataset, _ = first_round
    Path("moved").mkdir()
    rows = [
        row | {"path": shutil.copy(row["path"], f"moved/{index}.jpg"), "identity": row["identity"].upper()}
        for index, row in enumerate(make_half_labeled_rows())
    ]
    file = write_rows(
        "renamed.csv", rows + make_manifest_rows(labeled_count=16, name="added {}", seed=1, camera=format_camera)
    )
    expected = sorted(Path(path).read_bytes() for path in dataset.test_paths)
    assert sorted(Path(path).read_bytes() for path in read_custom(file).test_paths) != expected
    assert sorted(Path(path).read_bytes() for path in read_for_model(run, file).test_paths) == expected
    reid("test", "MODEL.WEIGHTS", run, "DATA.ROOT", file, "OUTPUT_DIR", "tested")
    assert load_run_results("tested")["results"] == load_run_results(run)["results"]


def test_model_is_not_scored_on_its_training_identities(reid, first_round):
    run, dataset, _ = first_round
    trained_rows = [row for row in make_half_labeled_rows() if row["identity"] in dataset.train.identities]
    write_rows("trained.csv", trained_rows)
    assert "was trained on 44 of these images" in reid.error("test", "MODEL.WEIGHTS", run, "DATA.ROOT", "trained.csv")

    new_rows = make_manifest_rows(labeled_count=6, name="new {}", seed=1, camera=format_camera)
    mixed = read_for_model(run, write_rows("mixed.csv", trained_rows + new_rows))
    assert [name.startswith("new") for name in mixed.held_out.identities] == [True] * 5

    rows = [row | {"split": "query" if row["camera"] == "cam 1" else "gallery"} for row in trained_rows + new_rows[:48]]
    given = read_for_model(run, write_rows("given.csv", rows))
    assert given.test_paths == sorted(row["path"] for row in new_rows[:48])
    assert "44 of 92 test images are not scored" in given.non_standard[0]
    assert "was trained on all but 0" in reid.get_train_error(
        *CUSTOM_DATA_OVERRIDES, "trained.csv", "MODEL.WEIGHTS", run, "DATA.VAL_IDENTITIES", 2
    )


def test_model_trained_on_a_benchmarks_test_images_is_rejected(reid):
    root = make_small_market(Path("market").absolute())
    run = reid.train(*CUSTOM_DATA_OVERRIDES, root / "bounding_box_test", "SOLVER.EPOCHS", "1")
    message = reid.error("test", "MODEL.WEIGHTS", run, "DATA.NAME", "market1501", "DATA.ROOT", root)
    assert "trained on 8 test images of Market-1501" in message


def test_identical_copies_of_test_images_are_excluded_and_counted(reid):
    rows = make_manifest_rows()
    original = read_custom(write_rows("crops.csv", rows))
    copies = [{"path": shutil.copy(path, f"{index}.jpg")} for index, path in enumerate(original.test_paths[:3])]
    assert read_custom(write_rows("copies.csv", rows + copies)).train.image.tolist() == original.train.image.tolist()
    assert (
        "3 training images are excluded, because they are identical"
        in reid("data", *CUSTOM_DATA_OVERRIDES, "copies.csv").out
    )

    write_rows("other.csv", copies + make_manifest_rows(seed=1)[:8])
    joined = read_dataset(
        load_config(TINY, [*CUSTOM_DATA_OVERRIDES, "crops.csv", "DATA.ALSO_TRAIN", "custom=other.csv"])
    )
    assert len(joined.train) == len(joined.image_names) == len(original.train) + 8


def test_test_tracklets_do_not_train_and_shared_identities_mark_the_results():
    cells = [("a", "", "train"), ("b", "t", "train"), ("c", "", ""), ("b", "t", "query"), ("b", "", "gallery")]
    rows = [
        row | dict(zip(("identity", "tracklet", "split"), values)) for row, values in zip(make_manifest_rows(), cells)
    ]
    rows.append(make_manifest_rows()[5] | {"identity": "a", "split": "gallery"})
    dataset = read_custom(write_rows("crops.csv", rows))
    assert dataset.train.identity.tolist() == ["a", "c"]
    assert dataset.non_standard == ["1 identities are in both training and test"]


@pytest.mark.parametrize("has_modalities", [False, True])
def test_validation_and_test_queries_never_retrieve_their_own_tracklet(has_modalities):
    columns = {"tracklet": lambda train, index: train.tracklet[index]}
    if has_modalities:
        columns |= {"camera": lambda *_: "dual", "modality": lambda _, index: "ir" if index % 2 else "rgb"}
    rows = make_manifest_rows(labeled_count=16, frames=2, **columns)
    config = load_config(TINY, [*CUSTOM_DATA_OVERRIDES, write_rows("crops.csv", rows), "DATA.VAL_IDENTITIES", "5"])
    dataset = read_dataset(config)
    tracklet_features = np.random.default_rng(0).normal(size=(len(rows) // 2, 32))
    features = Features([row["path"] for row in rows], torch.tensor(tracklet_features).repeat_interleave(2, 0))
    for split in (choose_split(config, dataset).build_validation_split(dataset), *dataset.evaluation_splits):
        assert compute_scores(features.build_matcher(split)).rank(1) < 40  # chance is 18


def test_all_of_an_additional_csv_trains():
    write_rows("other.csv", make_manifest_rows(seed=1))
    dataset = read_dataset(load_config(TINY, ["DATA.ALSO_TRAIN", "custom=other.csv"]))
    assert len(dataset.train) == 12 * 8 + 16 * 8


def test_additional_csv_that_is_also_tested_keeps_a_test_set():
    write_rows("other.csv", make_manifest_rows(seed=1))
    options = ["DATA.ALSO_TRAIN", "custom=other.csv", "DATA.ALSO_TEST", "custom=other.csv"]
    dataset = read_dataset(load_config(TINY, options))
    assert len(dataset.train) == 12 * 8 + 11 * 8
    assert sorted(dataset.held_out.image) == sorted(dataset.evaluation_splits[1].query.image)


def test_generated_set_is_rejected_if_its_generator_saw_the_validation_identities(reid):
    data = "DATA.synthetic.people", 12, "DATA.synthetic.test_people", 6, "DATA.synthetic.sightings", 2
    reid(*make_generate_arguments("dcgan_synthetic", *data, "DATA.VAL_IDENTITIES", 2, "SOLVER.EPOCHS", 1))
    options = "DATA.D_IMAGES", "gan", "DATA.VAL_IDENTITIES"
    reid("train", "--config-file", TINY, "--dry-run", *options, 2)
    assert "trained on 8 of this run's validation images" in reid.get_train_error(*options, 3)


def test_generated_set_without_a_record_is_rejected_if_it_may_have_seen_them(reid):
    file = Path(__file__).parents[1] / "formats/v1/generator/generated.h5"
    assert "does not record" in reid.get_train_error("DATA.D_IMAGES", file, "DATA.VAL_IDENTITIES", 2)
