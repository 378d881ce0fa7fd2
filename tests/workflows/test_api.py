import logging
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import PROJECT, TINY, have_same_weights, load_run_metrics, load_run_results, make_image
from helpers.interrupts import interrupt_at
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import reid_toolkit
from reid_toolkit.artifacts.metrics_log import MetricsLog
from reid_toolkit.losses import Loss
from reid_toolkit.registry import LOSSES


def get_process_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        torch.get_num_threads(),
        torch.backends.cudnn.benchmark,
        signal.getsignal(signal.SIGINT),
        signal.getsignal(signal.SIGTERM),
        list(logging.getLogger().handlers),
    )


def read_scalars(directory, tag):
    return [(event.step, event.value) for event in EventAccumulator(str(directory)).Reload().Scalars(tag)]


def test_train_resumes_matches_the_command_and_changes_no_process_state(monkeypatch, trained):
    state = get_process_state()
    with monkeypatch.context() as patch:
        interrupt_at(patch, 2)
        with pytest.raises(reid_toolkit.Interrupted):
            reid_toolkit.train(TINY, {"OUTPUT_DIR": Path("run"), "SOLVER": {"EPOCHS": 2}, "INPUT.SIZE": (32, 16)})
    run = reid_toolkit.train(overrides={"OUTPUT_DIR": "run"}, resume=True)
    assert get_process_state() == state
    assert run.model.embed([make_image()]).shape[0] == 1
    assert run.output_directory == Path("run").absolute()
    assert have_same_weights(run.output_directory, trained)
    assert run.results["results"] == load_run_results(trained)["results"]
    assert len(run.pseudo_labels) == 96
    assert sum(bool(row["identity"]) for row in run.pseudo_labels) == 24


def test_a_run_without_a_test_has_empty_results():
    assert reid_toolkit.train(TINY, {"TEST.AFTER_TRAINING": False, "SOLVER.EPOCHS": 1}).results == {}


def test_messages_go_to_the_applications_logging_once_it_is_configured():
    script = (
        "import logging, sys\nfrom reid_toolkit.console import log_message\nlog_message('before')\n"
        "logging.basicConfig(stream=sys.stdout, format='%(name)s %(message)s')\nlog_message('after')\n"
        "logging.getLogger('reid_toolkit').setLevel(logging.WARNING)\nlog_message('silenced')"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=PROJECT)
    assert (process.stderr, process.stdout) == ("before\n", "reid_toolkit after\n")


def test_a_definition_may_be_registered_again_but_not_under_a_built_in_name(restore_registries):
    def define_loss(name):
        @LOSSES.register(name)
        class MyLoss(Loss):
            pass

        return MyLoss

    define_loss("mine")
    assert define_loss("mine") is LOSSES["mine"]
    with pytest.raises(reid_toolkit.UserError, match="already a loss 'triplet'"):
        define_loss("triplet")


def test_tensorboard_has_the_step_losses_and_the_test_scores(trained):
    expected_map = load_run_results(trained)["results"][0]["mAP"]
    assert read_scalars(trained / "tensorboard", "test/mAP") == [(2, pytest.approx(expected_map))]
    expected_losses = [(row["epoch"], pytest.approx(row["loss/proxies"])) for row in load_run_metrics(trained)]
    assert read_scalars(trained / "tensorboard", "loss/proxies") == expected_losses


def test_tensorboard_keeps_earlier_steps_when_a_run_resumes():
    for first_epoch, steps in ((1, [50, 100, 150]), (2, [150, 200])):
        log = MetricsLog(Path("run"), first_epoch)
        for step in steps:
            log.write_step(step, {"lr": first_epoch})
        log.close()
    assert read_scalars("run/tensorboard/steps", "step/lr") == [(50, 1), (100, 1), (150, 2), (200, 2)]


def test_the_example_notebook_runs_and_its_loss_cell_can_run_again():
    nbclient = pytest.importorskip("nbclient")
    nbformat = pytest.importorskip("nbformat")
    notebook = nbformat.read(shutil.copy(PROJECT / "examples/train.ipynb", "."), as_version=4)
    [index] = [index for index, cell in enumerate(notebook.cells) if "@LOSSES.register" in cell.source]
    notebook.cells.insert(index, nbformat.v4.new_code_cell(notebook.cells[index].source))
    [settings_cell] = [cell for cell in notebook.cells if cell.source.startswith("import reid_toolkit")]
    settings_cell.source += f"\nconfig_file = {str(TINY)!r}"
    nbclient.NotebookClient(notebook, timeout=600).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    text = "".join(output.get("text", "") for output in outputs)
    assert text.count("epoch 2/2") == 2
    assert "\x1b[?25" not in text  # no terminal cursor control
    progress_bars = [output for output in outputs if output.output_type == "display_data"]
    assert progress_bars
    assert {output.data["text/html"] for output in progress_bars} == {""}  # updated in place, then cleared
    assert len(list(Path("runs").glob("*/results.json"))) == 2
