import os
import shutil
import signal
import statistics
import threading
import time
from pathlib import Path

import pytest
from helpers import PROJECT, TESTS, TINY, load_run_results
from helpers.interrupts import interrupt_at

from reid_toolkit.storage.table import read_table
from reid_toolkit.workflows.sweep import Sweep

SWEEP = rf"""
SET: {{CONFIG: {TINY}, SOLVER.EPOCHS: 1}}
METHODS:
  Broken: {{SAMPLER.BATCH_SIZE: 3}}
  "=1+1 & <b>": {{ASSIGNER.NAME: none}}
  All labels: {{ASSIGNER.NAME: none, DATA.LABELED_RATIO: 1, SEED: 0}}
GRID:
  DATA.LABELED_RATIO: [0.25, 0.5]
REPEAT:
  SEED: [0, 1]
METRICS: [mAP, mINP]
LATEX_LABELS: {{All labels: 'All ($\rho=1$)'}}
PUBLISHED:
  - {{method: Theirs, DATA.LABELED_RATIO: 0.5, rank1: 90.10, mAP: 80.20}}
OUTPUT_DIR: out
"""
# Imported by each worker. It records the worker's thread count, and slows training down until a signal arrives.
WORKER_HOOK = """
import multiprocessing, os, pathlib, time
if multiprocessing.parent_process():
    import torch
    from reid_toolkit.tasks.reid.task import ReID

    def begin_epoch(self, epoch, original=ReID.begin_epoch):
        if self.config.SEED == 1:
            os._exit(9)
        pathlib.Path(f"threads_{self.config.SEED}").write_text(str(torch.get_num_threads()))
        time.sleep(0.2)
        return original(self, epoch)

    ReID.begin_epoch = begin_epoch
"""


def test_a_sweep_resumes_skips_finished_runs_survives_failures_and_tabulates(reid, monkeypatch):
    Path("grid.yaml").write_text(SWEEP)
    with monkeypatch.context() as patch:
        interrupt_at(patch, 2)
        assert reid.run("sweep", "grid.yaml").status == 130
    assert reid.error("sweep", "grid.yaml").count("Resuming after step 2") == 1
    message = reid.error("sweep", "grid.yaml")
    assert message.count("already finished") == 5
    assert "4 of 9 runs failed" in message

    scores = [load_run_results(f"out/1-1-b_labeled_ratio-0.5_seed-{seed}")["results"][0]["mINP"] for seed in (0, 1)]
    broken, _, _, repeated, all_labels, published = read_table(Path("out/grid.csv"), "method").rows
    assert repeated["method"] == "=1+1 & <b>"
    assert repeated["minp"] == f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"
    assert list(all_labels.values())[:3] == ["All labels", "1", "1"]  # the ratio that ran, and its one run
    assert broken["map"] == "not measured"
    assert (published["map"], published["published rank-1 / map"]) == ("", "90.10 / 80.20")
    assert r"All ($\rho=1$) &" in Path("out/grid.tex").read_text()
    assert Path("out/grid.png").exists()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_parallel_runs_survive_a_crash_and_checkpoint_on_sigterm(reid, monkeypatch):
    Path("hook").mkdir()
    Path("hook/worker_hook.py").write_text(WORKER_HOOK)
    Path("grid.yaml").write_text(
        f"METHODS: {{a: {{CONFIG: {TINY}, ASSIGNER.NAME: none, SOLVER.EPOCHS: 5000}}}}\nREPEAT: {{SEED: [0, 1, 2, 3]}}"
    )
    monkeypatch.setattr("torch.get_num_threads", lambda: 3)
    has_returned = threading.Event()

    def terminate_when_two_runs_are_training():
        deadline = time.monotonic() + 300
        while len(list(Path().glob("threads_*"))) < 2 and time.monotonic() < deadline:
            if has_returned.wait(0.05):
                return
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=terminate_when_two_runs_are_training).start()
    try:
        outcome = reid.run("sweep", "grid.yaml", "--jobs", "2", "--user-dir", "hook", "OUTPUT_DIR", "out")
    finally:
        has_returned.set()
    assert outcome.status == 130
    assert "a_seed-1: its process ended with exit code 9" in outcome.err
    assert sorted(file.parent.name for file in Path("out").glob("*/checkpoint.pt")) == ["a_seed-0", "a_seed-2"]
    assert not Path("out/a_seed-3").exists()
    assert Path("threads_0").read_text() == "1"


def test_a_sweep_of_release_0_1_resumes_and_keeps_edited_tables(reid):
    shutil.copytree(TESTS / "formats/v1/finished", "out/finished")
    shutil.copytree(TESTS / "formats/v1/stopped", "out/stopped")
    old_table = "| method | runs |\n|---|---|\n| with my note | 1 |\n"
    Path("out/grid.md").write_text(old_table)
    config_file = TESTS / "formats/v1/stopped/config.yaml"
    Path("grid.yaml").write_text(f"SET: {{CONFIG: {config_file}}}\nMETHODS: {{finished: , stopped: }}\nOUTPUT_DIR: out")
    log = reid("sweep", "grid.yaml").err
    assert "finished: already finished" in log
    assert "Resuming after step 4" in log
    assert [row["runs"] for row in read_table(Path("out/grid.csv"), "method").rows] == ["1", "1"]
    assert [file.read_text() for file in Path("out").glob("*.bak")] == [old_table]

    Path("out/grid.tex").write_text("edited")
    assert "grid.tex already exists, and was edited" in reid.error("sweep", "grid.yaml", "--table-only")
    assert Path("out/grid.tex").read_text() == "edited"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("METHOD: {a: {}}", "Did you mean METHODS"),
        ("METHODS: [a]", "METHODS must be a dict"),
        ("METHODS: {a: {}}\nGRID: {SEED: 1}", "needs a list"),
        ("METHODS: {a b: {}, A-B: {}}", "share a directory"),
        ("METHODS: {a: {}, b: {SEDE: 1}}", "Did you mean SEED"),
        ("METHODS: {a: {}}\nMETRICS: [rank-1]", "Did you mean rank1"),
        ("METHODS: {ours: {}}\nLATEX_LABELS: {Ours: x}", "Did you mean ours"),
    ],
)
def test_an_invalid_sweep_is_rejected_before_any_run(reid, text, message):
    Path("grid.yaml").write_text(text)
    assert message in reid.error("sweep", "grid.yaml")
    assert not Path("runs").exists()


@pytest.mark.parametrize("file", sorted((PROJECT / "configs/sweeps").glob("*.yaml")), ids=lambda file: file.stem)
def test_every_shipped_sweep_has_valid_configs_and_a_row_for_each_published_score(file):
    sweep = Sweep(str(file))
    assert len({str(sweep.load_run_config(run)) for run in sweep.runs}) == len(sweep.runs)
    assert sum(len(row.published) for row in sweep.collect_rows()) == len(sweep.published)
