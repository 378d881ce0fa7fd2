import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    INFRARED,
    TINY,
    have_same_weights,
    load_run_metrics,
    load_run_results,
    load_run_weights,
    make_small_market,
)
from helpers.configs import RECIPES, make_small_overrides, select_distinct_recipes

import reid_toolkit
from reid_toolkit.config import load_config
from reid_toolkit.data.loading import read_dataset
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.evaluation.features import Features
from reid_toolkit.losses.memory import Proxies
from reid_toolkit.storage.table import read_table
from reid_toolkit.tasks.reid import inputs
from reid_toolkit.workflows.train import build_trainer

DISTINCT_BACKBONE_RECIPES = select_distinct_recipes(lambda config: config.MODEL)


def test_a_run_leaves_its_files_and_testing_prints_the_same_table(reid):
    training = reid("train", "--config-file", TINY, "DATA.VAL_IDENTITIES", "3")
    [run] = Path("runs").iterdir()
    files = {"config.yaml", "split.json", "model.safetensors", "checkpoint.pt", "pseudo_labels.csv", "tensorboard"}
    assert files <= {path.name for path in run.iterdir()}
    assert [row["epoch"] for row in load_run_metrics(run)] == [1, 2]
    assert {"val_mAP", "pseudo_accuracy", "pseudo_coverage", "loss/proxies"} <= set(load_run_metrics(run)[-1])
    assert len(read_table(run / "pseudo_labels.csv").rows) == 9 * 8
    assert reid("test", "MODEL.WEIGHTS", run).out == training.out
    assert reid("test", "--config-file", run / "config.yaml", "MODEL.WEIGHTS", run).out == training.out
    reid("test", "--rerank", "MODEL.WEIGHTS", run, "OUTPUT_DIR", "again")
    plain, reranked = load_run_results("again")["results"]
    assert plain == load_run_results(run)["results"][0]
    assert reranked["protocol"] == "single query, re-ranked (k1 20, k2 6, lambda 0.3)"


def test_the_reported_scores_are_those_of_the_python_interface(trained):
    [split] = read_dataset(load_config(TINY)).evaluation_splits
    model = reid_toolkit.load(trained, precision="float32")
    query = split.query
    gallery = split.galleries[0]
    labels = query.identity, gallery.identity, query.camera, gallery.camera
    scores = reid_toolkit.evaluate(model.embed(query.image), model.embed(gallery.image), *labels)
    assert scores.mAP == pytest.approx(load_run_results(trained)["results"][0]["mAP"], abs=0.01)


def test_an_image_has_one_embedding_on_either_side_of_a_split(reid):
    run = reid.train(*INFRARED, "MODEL.SEPARATE_STEMS", "True")
    model = reid_toolkit.load(run, precision="float32")
    dataset = read_dataset(load_config(run / "config.yaml"))
    tested = Features.load(run, dataset)
    for split, modalities in zip(
        dataset.evaluation_splits, [("infrared", "visible"), ("visible", "infrared")], strict=True
    ):
        matcher = tested.build_matcher(split)
        assert matcher.queries.numpy() == pytest.approx(model.embed(split.query.image, modalities[0]), abs=1e-4)
        assert matcher.gallery.numpy() == pytest.approx(model.embed(split.galleries[0].image, modalities[1]), abs=1e-4)


def test_multi_query_pools_the_identitys_boxes_from_that_camera(reid, trained, tmp_path):
    root = make_small_market(tmp_path / "market", identities=range(2, 20, 2))
    (root / "gt_bbox").symlink_to(
        make_small_market(tmp_path / "boxes", identities=range(3, 21, 2)) / "bounding_box_train"
    )
    reid(
        "test",
        "MODEL.WEIGHTS",
        trained,
        "DATA.NAME",
        "market1501",
        "DATA.ROOT",
        root,
        "PRECISION",
        "float32",
        "OUTPUT_DIR",
        "t",
    )
    model = reid_toolkit.load(trained, precision="float32")
    gallery = sorted((root / "bounding_box_test").iterdir())
    pooled = [model.embed(root.glob(f"gt_bbox/{path.name[:7]}*")).mean(0) for path in gallery]
    ids, cameras = zip(*(path.name[:7].split("_") for path in gallery))
    expected = reid_toolkit.evaluate(np.stack(pooled), model.embed(gallery), ids, ids, cameras, cameras)
    single, multi = load_run_results("t")["results"]
    assert (multi["protocol"], multi["mAP"]) == ("multi-query", pytest.approx(expected.mAP))
    assert single["mAP"] != multi["mAP"]


def test_unlabeled_images_help_in_the_demo(reid):
    small = (
        "DATA.synthetic.people",
        "40",
        "DATA.synthetic.test_people",
        "30",
        "SOLVER.EPOCHS",
        "5",
        "SOLVER.STEPS_PER_EPOCH",
        "25",
    )
    table = reid("demo", *small, "MODEL.small_cnn.width", "16", "OUTPUT_DIR", "demo").out
    baseline, semi = (load_run_results(f"demo/{name}")["results"][0]["mAP"] for name in ("baseline", "semi"))
    assert semi > baseline + 5
    assert f"added {semi - baseline:.1f} mAP" in table


@pytest.mark.parametrize("name", RECIPES)
def test_every_shipped_config_trains(reid, name):
    """Each distinct MODEL section runs as shipped. Recipes that repeat one get a small backbone."""
    overrides = make_small_overrides(name, keep_backbone=name in DISTINCT_BACKBONE_RECIPES)
    reid("train", "--config-file", name, *overrides, "OUTPUT_DIR", "run")
    assert all(math.isfinite(load_run_metrics("run")[-1][f"loss/{loss}"]) for loss in load_config(name).LOSS.NAMES)
    assert 0 < load_run_results("run")["results"][0]["mAP"] <= 100


@pytest.mark.parametrize("mirror", [False, True])
def test_assigner_mirror_averages_the_features_over_a_horizontal_flip(mirror):
    task = build_trainer(Runtime(load_config(TINY, {"ASSIGNER.MIRROR": mirror}), torch.device("cpu"))).task
    [learner] = task.learners
    pixels = task.data.images.read(np.arange(4))
    encoder = learner.encoder.eval()
    expected = (encoder(pixels) + encoder(pixels.flip(3) if mirror else pixels)) / 2
    assert not torch.allclose(encoder(pixels), encoder(pixels.flip(3)), atol=1e-4)
    assert torch.allclose(learner.feature_cache(np.arange(4), training=False), expected, atol=1e-5)


@pytest.mark.parametrize("assigner", ["anchored", "pseudo_label", "dpis"])
def test_shuffling_the_hidden_labels_leaves_the_weights_unchanged(reid, monkeypatch, assigner):
    options = "ASSIGNER.NAME", assigner, "LOSS.NAMES", "cross_entropy,cluster_memory"
    first = reid.train(*options, directory="first")
    dataset = read_dataset(load_config(TINY))
    labeled = json.loads((first / "split.json").read_text())["labeled"]
    is_hidden = np.array([f"train/{Path(path).name}" not in labeled for path in dataset.train.image])
    identity = dataset.train.identity.copy()
    identity[is_hidden] = np.random.default_rng(0).permutation(identity[is_hidden])
    monkeypatch.setattr(
        inputs, "read_dataset_for_model", lambda _: replace(dataset, train=dataset.train.replace(identity=identity))
    )
    second = reid.train(*options, "DATA.SPLIT_FILE", first / "split.json", directory="second")
    assert have_same_weights(first, second)
    assert (identity != dataset.train.identity).mean() > 0.5


def test_training_sees_neither_names_nor_their_order():
    config = load_config(TINY, ["DATA.synthetic.frames", "2", "DATA.USE_CAMERAS", "False"])
    task = build_trainer(Runtime(config, torch.device("cpu"))).task
    samples = task.data.samples
    true_identities = task.inputs.dataset.train.identity[task.data.dataset_indices]
    assert (set(samples.image), set(samples.camera)) == ({""}, {0})
    assert (true_identities[1:] == true_identities[:-1]).mean() < 0.2
    assert all(name.isdigit() for name in samples.tracklet)


@pytest.mark.parametrize(
    "options",
    [
        ["DATA.synthetic.people", "2", "SAMPLER.BATCH_SIZE", "64", "LOSS.NAMES", "cross_entropy,triplet"],
        ["SOLVER.STEPS_PER_EPOCH", "0", "SAMPLER.BATCH_SIZE", "95", "SAMPLER.IMAGES_PER_IDENTITY", "0"],
        ["DATA.LABELED_RATIO", "0", "LOSS.NAMES", "cross_entropy,center,circle", "SOLVER.OPTIMIZER", "sgd"],
        ["DATA.LABELED_BY", "identity", "LOSS.NAMES", "arcface", "SOLVER.OPTIMIZER", "muon"],
        [*INFRARED, "MODEL.SEPARATE_STEMS", "True", "ASSIGNER.NAME", "none"],
        ["PRECISION", "bfloat16", "MODEL.POOLING", "learned_gem"],
        ["PRECISION", "float16", "MODEL.POOLING", "gem", "SOLVER.OPTIMIZER", "muon"],
    ],
    ids=[
        "two identities",
        "a last batch of one",
        "no labels",
        "novel identities",
        "an unused stem",
        "bfloat16",
        "float16",
    ],
)
def test_edge_case_runs_finish(reid, options):
    assert all(tensor.isfinite().all() for tensor in load_run_weights(reid.train(*options)).values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["ASSIGNER.anchored.min_samples", "97", "ASSIGNER.anchored.min_reach", "1"], "trains on the labelled ones"),
        (
            ["ASSIGNER.NAME", "cluster", "ASSIGNER.cluster.eps", "0.99", "DATA.LABELED_RATIO", "0"],
            "fewer than two classes",
        ),
    ],
)
def test_training_continues_when_clustering_fails(reid, options, message):
    assert message in reid("train", "--config-file", TINY, *options).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["SAMPLER.BATCH_SIZE", "4"], "two or more whole identities"),
        (["SAMPLER.IMAGES_PER_IDENTITY", "1", "LOSS.NAMES", "triplet"], "needs pairs"),
        (["DATA.LABELED_RATIO", "0", "ASSIGNER.NAME", "none"], "needs labels"),
        (["DATA.LABELED_BY", "identity", "ASSIGNER.NAME", "otla"], "only 3 of 12 have"),
        (["DATA.LABELED_RATIO", "0.05", "ASSIGNER.NAME", "dpis"], "every image shows a labeled identity"),
        (["DATA.LABELED_BY", "modality"], "no infrared images"),
        (["DATA.VAL_IDENTITIES", "11"], "DATA.VAL_IDENTITIES"),
        (["MODEL.BN_GROUP_SIZE", "5"], "MODEL.BN_GROUP_SIZE"),
        (["MODEL.BACKBONE", "deit_tiny_distilled_patch16_224", "INPUT.EARLY_HEIGHTS", "16"], "one size only"),
        (["MODEL.POOLING", "class_token"], "requires a backbone with a class token"),
        (["ASSIGNER.NAME", "cluster", "DATA.CONSTRAINTS_FILE", "pairs.csv"], "cannot use DATA.CONSTRAINTS_FILE"),
        (["DEVICE", "cuda:41"], "CUDA devices"),
        (["DEVICE", "gpu"], "auto, cpu, cuda"),
        (["MODEL.WEIGHTS", "nowhere"], "nowhere"),
        (["ASSIGNER.NAME", "dpis", "ASSIGNER.dpis.clusters_file", "absent.csv"], "absent.csv"),
    ],
)
def test_invalid_configs_are_rejected_before_anything_is_written(reid, options, message):
    assert message in reid.get_train_error(*options)


@pytest.mark.parametrize("assigner", ["pseudo_label", "otla", "dpis", "cluster", "none"])
def test_changing_the_assigners_name_alone_works(reid, assigner):
    coverage = load_run_metrics(reid.train("ASSIGNER.NAME", assigner))[-1]["pseudo_coverage"]
    assert (coverage > 0) == (assigner != "none")


def test_a_loss_that_is_not_finite_stops_the_run_by_name(reid, monkeypatch):
    monkeypatch.setattr(Proxies, "forward", lambda self, batch: torch.tensor(math.inf))
    assert "The loss proxies is not finite" in reid.error("train", "--config-file", TINY, "OUTPUT_DIR", "run")
    assert not Path("run/checkpoint.pt").exists()


def test_a_dry_run_estimates_and_writes_nothing(reid):
    report = reid("train", "--config-file", TINY, "--dry-run").err
    assert "hours" in report
    for section in ("embedding the training images", "assigning pseudo-labels", "training steps"):
        assert section in report
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("early", "heights"), [("16,24", [16, 16, 24, 24, 32, 32]), ("24", [24, 32, 32]), ("16,24", [32]), ("64", [32, 32])]
)
def test_progressive_resizing_applies_to_labeling_and_training(early, heights):
    options = ["INPUT.EARLY_HEIGHTS", early, "SOLVER.EPOCHS", str(len(heights)), "SOLVER.STEPS_PER_EPOCH", "1"]
    trainer = build_trainer(Runtime(load_config(TINY, options), torch.device("cpu")))
    sizes = set()
    trunk = trainer.task.learners[0].encoder.trunk
    trunk.register_forward_pre_hook(lambda _, arguments: sizes.add(arguments[0].shape[2:]))
    for height in heights:
        sizes.clear()
        trainer.take_step()
        assert sizes == {(height, height // 2)}


def test_the_ema_follows_the_encoder():
    trainer = build_trainer(Runtime(load_config(TINY, ["SOLVER.EMA_DECAY", "0.15"]), torch.device("cpu")))
    [learner] = trainer.task.learners
    expected = learner.encoder.neck.running_mean.clone()
    for decay in (0.1, 0.15, 0.15):
        trainer.take_step()
        expected = decay * expected + (1 - decay) * learner.encoder.neck.running_mean
    assert torch.allclose(learner.teacher.neck.running_mean, expected)
