"""A saved run is reused only with the settings, data and user code that made it."""

import shutil
from pathlib import Path

import pytest
from helpers import TESTS, TINY, have_same_weights, load_run_results, make_small_market, save_image
from helpers.generation import make_generate_arguments
from helpers.interrupts import interrupt_at
from helpers.own_data import CUSTOM_DATA_OVERRIDES, format_camera, make_manifest_rows, write_rows

from reid_toolkit.config import load_config
from reid_toolkit.storage.files import get_cache_directory
from reid_toolkit.workflows import input_digests

USER_LOSS = """
from reid_toolkit.losses import Loss
from reid_toolkit.registry import LOSSES
from {helper} import SCALE

@LOSSES.register("{helper}")
class Norm(Loss):
    def forward(self, batch):
        return SCALE * batch.neck.square().mean()
"""
ONE_STEP = ["SOLVER.EPOCHS", "1", "SOLVER.STEPS_PER_EPOCH", "1", "ASSIGNER.NAME", "none", "SAMPLER.BATCH_SIZE", "8"]


def read_files(directory):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(directory).rglob("*.*")}


@pytest.fixture
def helper_file(request, restore_registries):
    """A module that the loss in `user/` imports. The loss has the module's name."""
    name = f"scale_{request.node.originalname}"
    Path("user").mkdir()
    Path("user/loss.py").write_text(USER_LOSS.format(helper=name))
    Path(f"user/{name}.py").write_text("SCALE = 1.0")
    return Path(f"user/{name}.py")


def test_a_sweep_never_reports_a_stale_score(reid, helper_file):
    make_small_market(Path("first"))
    make_small_market(Path("second"), (4, 30, 50, 70))
    Path("grid.yaml").write_text(
        f"METHODS: {{a: {{CONFIG: {TINY}, LOSS.NAMES: {helper_file.stem}}}}}\n"
        "SET: {DATA.NAME: market1501, DATA.ROOT: first}\nOUTPUT_DIR: out"
    )
    command = ["sweep", "grid.yaml", "--user-dir", "user", *ONE_STEP]
    table = reid(*command).out.partition("grid")[2]
    files = read_files("out/a")

    def check_rejected(cause, *arguments):
        for mode in ([], ["--table-only"]):
            outcome = reid.run(*command, *arguments, *mode)
            assert (outcome.status, outcome.out) == (2, "")
            assert cause in outcome.err

    def check_reused(*arguments):
        assert reid(*command, *arguments).out.partition("grid")[2] == table

    check_rejected("images or labels have changed", "DATA.ROOT", "second")
    check_rejected("DATA.ROOT was", "DATA.ROOT", "nowhere")
    check_rejected("TEST.AP_RULE was step and is now trapezoid", "TEST.AP_RULE", "trapezoid")
    check_rejected("SOLVER.LR was", "SOLVER.LR", "0.1")

    shutil.copytree("first", "copy")
    check_reused("DATA.ROOT", "copy", "TEST.BATCH_SIZE", "7")
    save_image(next(Path("copy/query").iterdir()), seed=99)
    check_rejected("images or labels have changed", "DATA.ROOT", "copy")

    helper_file.write_text("SCALE   = 1.0  # a comment")
    check_reused()
    helper_file.write_text("SCALE = 2.0")
    check_rejected(f"{helper_file.name} has changed")
    helper_file.write_text("SCALE = 1.0")

    shutil.rmtree("first")
    check_reused("--table-only")
    assert read_files("out/a") == files


def test_a_sweep_notices_a_rejected_guess_and_data_that_has_become_invalid(reid):
    rows = [row | {"guess": "", "accepted": ""} for row in make_manifest_rows(camera=format_camera)]
    write_rows("crops.csv", rows)
    Path("grid.yaml").write_text(f"METHODS: {{a: {{CONFIG: {TINY}}}}}\nOUTPUT_DIR: out")
    command = ["sweep", "grid.yaml", *CUSTOM_DATA_OVERRIDES, "crops.csv", *ONE_STEP]
    reid(*command)
    write_rows("crops.csv", [*rows[:-1], rows[-1] | {"guess": rows[0]["identity"], "accepted": "no"}])
    assert "images or labels have changed" in reid.error(*command)
    write_rows("crops.csv", [*rows, {"path": "deleted.png"}])
    assert "deleted.png" in reid.error(*command)


def test_a_zoo_name_is_compared_by_its_current_weights(reid, monkeypatch, trained):
    reid("zoo", "add", trained, "--name", "shop/model", "--index", "first/index.json", "--bits", "32")
    reid("zoo", "add", trained, "--name", "shop/model", "--index", "second/index.json", "--bits", "8")
    command = ["train", "--config-file", TINY, "MODEL.WEIGHTS", "shop/model", *ONE_STEP, "OUTPUT_DIR", "run"]
    monkeypatch.setenv("REID_ZOO", "first/index.json")
    reid(*command)
    assert "already finished" in reid(*command, "--resume").err
    monkeypatch.setenv("REID_ZOO", "second/index.json")
    assert "the content of MODEL.WEIGHTS has changed" in reid.error(*command, "--resume")


def test_a_cyclegan_is_stale_once_its_source_images_change(reid):
    for index in range(8):
        save_image(f"source/{index}.png", index)
    command = make_generate_arguments("cyclegan_synthetic", "TASK.cyclegan.source", "custom=source")
    reid(*command)
    assert "already finished" in reid(*command, "--resume").err
    save_image("source/0.png", seed=99)
    assert "images or labels have changed" in reid.error(*command, "--resume")


def test_the_digest_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(input_digests, "MAX_CACHED_DIGESTS", 2)
    config = load_config(TINY, [*CUSTOM_DATA_OVERRIDES, "crops"])
    for index in range(4):
        save_image(f"crops/{index}.png", index)
        input_digests.compute_input_digests(config, None)
    assert len(list((get_cache_directory() / "digests").iterdir())) == 2


def test_an_interrupted_run_resumes_only_with_its_own_code_and_weights(reid, monkeypatch, helper_file, trained):
    shutil.copy(trained / "model.safetensors", "start.safetensors")
    settings = ["LOSS.NAMES", helper_file.stem, "MODEL.WEIGHTS", "start.safetensors", "ASSIGNER.NAME", "none"]
    with monkeypatch.context() as patch:
        interrupt_at(patch, 2)
        reid.run("train", "--config-file", TINY, "--user-dir", "user", *settings, "OUTPUT_DIR", "run")
    resume = ["train", "--resume", "--user-dir", "user", "OUTPUT_DIR", "run"]
    helper_file.write_text("SCALE = 2.0")
    assert f"{helper_file.name} has changed" in reid.error(*resume)
    helper_file.write_text("SCALE = 1.0")
    other_weights = TESTS / "formats/v1/finished/model.safetensors"
    assert "MODEL.WEIGHTS has changed" in reid.error(*resume, "MODEL.WEIGHTS", other_weights)

    assert "Resuming after step 2" in reid(*resume, "TEST.AP_RULE", "trapezoid").err
    assert load_run_results("run")["results"][0]["ap_rule"] == "trapezoid"
    assert load_config("run/config.yaml").TEST.AP_RULE == "trapezoid"


def test_a_run_that_failed_before_its_first_checkpoint_restarts_with_fixed_code(reid, helper_file):
    command = ["train", "--config-file", TINY, "--user-dir", "user", *ONE_STEP, "LOSS.NAMES", helper_file.stem]
    helper_file.write_text("SCALE = float('nan')")
    assert "not finite" in reid.error(*command, "OUTPUT_DIR", "run")
    helper_file.write_text("SCALE = 1.0")
    reid(*command, "OUTPUT_DIR", "run", "--resume")
    assert "already finished" in reid(*command, "OUTPUT_DIR", "run", "--resume").err


@pytest.mark.parametrize("run_type", ["tested", "untested", "tested by 0.1", "untested by 0.1"])
def test_resuming_a_finished_run_writes_nothing(reid, trained, run_type):
    if run_type == "untested":
        reid.train(*ONE_STEP, "TEST.AFTER_TRAINING", "False")
    else:
        shutil.copytree(trained if run_type == "tested" else TESTS / "formats/v1/finished", "run")
    if run_type == "untested by 0.1":
        Path("run/results.json").unlink()
        config_file = Path("run/config.yaml")
        config_file.write_text(config_file.read_text().replace("AFTER_TRAINING: true", "AFTER_TRAINING: false"))
    with Path("run/pseudo_labels.csv").open("a") as file:
        file.write("reviewed.jpg,7\n")
    files = read_files("run")
    assert "already finished" in reid("train", "--resume", "OUTPUT_DIR", "run").err
    assert "SEED was 0 and is now 1" in reid.error("train", "--resume", "OUTPUT_DIR", "run", "SEED", "1")
    assert read_files("run") == files


def test_a_key_added_since_a_run_was_saved_keeps_its_default(reid):
    shutil.copytree(TESTS / "formats/v1/stopped", "plain")
    shutil.copytree(TESTS / "formats/v1/stopped", "overridden")
    reid("train", "--resume", "--config-file", "plain/config.yaml")
    outcome = reid("train", "--resume", "OUTPUT_DIR", "overridden", "SOLVER.MAX_GRADIENT_NORM", "1e-9")
    assert "before SOLVER.MAX_GRADIENT_NORM existed" in outcome.err
    assert have_same_weights("plain", "overridden")


def test_a_saved_config_reproduces_a_fine_tuning_run_at_another_size(reid, monkeypatch, trained):
    shutil.copy(trained / "model.safetensors", "start.safetensors")
    run = reid.train(*ONE_STEP, "MODEL.WEIGHTS", "start.safetensors", "INPUT.SIZE", "48,24").absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    reid("train", "--config-file", run / "config.yaml", "OUTPUT_DIR", "again")
    assert load_config("again/config.yaml").INPUT.SIZE == (48, 24)
    assert have_same_weights(run, "again")
    assert "already finished" in reid("train", "--config-file", run / "config.yaml", "--resume").err


def test_a_dry_run_rejects_an_occupied_output_directory(reid, trained):
    assert "already holds a run" in reid.error("train", "--config-file", TINY, "--dry-run", "OUTPUT_DIR", trained)
    assert "no run to resume" in reid.error("train", "--config-file", TINY, "--dry-run", "--resume", "OUTPUT_DIR", "x")
