import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import INFRARED, PROJECT, TINY, have_same_weights, load_run_metrics, make_small_market
from helpers.interrupts import interrupt_at

from reid_toolkit.artifacts import run_directory
from reid_toolkit.engine import trainer
from reid_toolkit.errors import require
from reid_toolkit.storage.files import write_atomically, write_text
from reid_toolkit.tasks.reid.labeling import Labeling

METHODS = {
    "anchored": ["SOLVER.EMA_DECAY", "0.9", "SOLVER.OPTIMIZER", "muon", "MODEL.DROPOUT", "0.2"],
    "progressive resizing": [
        "INPUT.EARLY_HEIGHTS",
        "24",
        "DATA.LABELED_BY",
        "identity",
        "LOSS.proxies.lookalikes",
        "2",
    ],
    "no labels": ["DATA.LABELED_RATIO", "0", "LOSS.NAMES", "cross_entropy,center,cluster_memory"],
    "dpis": [
        *INFRARED,
        *["ASSIGNER.NAME", "dpis", "ASSIGNER.dpis.order", "released", "ASSIGNER.dpis.clusters", "frozen"],
        *["LOSS.NAMES", "cross_entropy,noise_calibration,modality_discriminator"],
    ],
}


def load_metrics_without_times(directory):
    return [{name: value for name, value in row.items() if name != "minutes"} for row in load_run_metrics(directory)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("stop_step", "signal_number"), [(6, signal.SIGINT), (8, signal.SIGTERM)])
def test_a_stopped_run_resumes_to_the_same_weights(reid, monkeypatch, method, stop_step, signal_number):
    options = [*METHODS[method], "SOLVER.EPOCHS", "4"]
    uninterrupted = reid.train(*options, directory="uninterrupted")
    with monkeypatch.context() as patch:
        interrupt_at(patch, stop_step, signal_number)
        stopped = reid.run("train", "--config-file", TINY, *options, "OUTPUT_DIR", "run")
    assert (stopped.status, Path("run/model.safetensors").exists()) == (130, False)
    assert f"Resuming after step {stop_step} " in reid("train", "--config-file", "run/config.yaml", "--resume").err
    assert have_same_weights(uninterrupted, "run")
    assert load_metrics_without_times(uninterrupted) == load_metrics_without_times("run")


def test_a_full_disk_keeps_the_last_good_checkpoint(reid, monkeypatch, trained):
    write_bytes = Path.write_bytes

    def write_until_full(path, content):
        if Path("run/checkpoint.pt").exists():
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert os.strerror(errno.ENOSPC) in reid.error("train", "--config-file", TINY, "OUTPUT_DIR", "run")
    assert "Resuming after step 3 " in reid("train", "--config-file", TINY, "--resume", "OUTPUT_DIR", "run").err
    assert have_same_weights(trained, "run")


@pytest.mark.skipif(os.name == "nt", reason="no SIGKILL")
def test_a_kill_while_saving_loses_nothing(reid, trained):
    Path("kill_hook").mkdir()
    Path("kill_hook/kill_hook.py").write_text(
        "import os, pathlib\n"
        "write = pathlib.Path.write_bytes\n"
        "def write_half(path, content):\n"
        "    if os.path.exists('run/checkpoint.pt'):\n"
        "        write(path, content[:100])\n"
        "        os.kill(os.getpid(), 9)\n"
        "    write(path, content)\n"
        "pathlib.Path.write_bytes = write_half\n"
    )
    command = [
        sys.executable,
        PROJECT / "tools/train.py",
        "--config-file",
        TINY,
        "--user-dir",
        "kill_hook",
        "OUTPUT_DIR",
        "run",
    ]
    assert subprocess.run(command, capture_output=True).returncode == -9
    assert list(Path("run").glob(".*.partial"))
    reid.train("--resume")
    assert have_same_weights(trained, "run")
    assert [row["epoch"] for row in load_run_metrics("run")] == [1, 2]
    assert not list(Path("run").glob(".*.partial"))


def test_an_earlier_run_is_never_overwritten(reid):
    run = reid.train()
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    command = "train", "--config-file", TINY, "OUTPUT_DIR", run
    assert "already holds a run" in reid.error(*command)
    assert "already holds a run" in reid.error("test", "MODEL.WEIGHTS", run, "OUTPUT_DIR", run)
    assert "SEED was 0 and is now 1" in reid.error(*command, "--resume", "SEED", "1")
    assert "ASSIGNER.anchored.eps" in reid.error(*command, "--resume", "ASSIGNER.anchored.eps", "0.3")
    assert "no run to resume" in reid.get_train_error("--resume")
    assert "requires OUTPUT_DIR" in reid.error("train", "--config-file", TINY, "--resume")
    assert before == {path: path.read_bytes() for path in run.glob("*.*")}


def test_a_run_does_not_resume_on_changed_data(reid, monkeypatch, tmp_path):
    data = "DATA.NAME", "market1501", "DATA.ROOT", make_small_market(tmp_path / "market")
    with monkeypatch.context() as patch:
        interrupt_at(patch, 2)
        reid.run("train", "--config-file", TINY, *data, "OUTPUT_DIR", "run")
    next(tmp_path.glob("market/bounding_box_train/*")).unlink()
    assert "have changed" in reid.error("train", "--config-file", "run/config.yaml", "--resume")


def test_the_weights_are_saved_before_the_last_labeling(reid, trained, monkeypatch):
    assign = Labeling.assign

    def fail_at_the_end(self, assigner):
        require(self.epoch < self.config.SOLVER.EPOCHS, "The last labeling failed.")
        return assign(self, assigner)

    monkeypatch.setattr(Labeling, "assign", fail_at_the_end)
    assert "last labeling" in reid.error("train", "--config-file", TINY, "OUTPUT_DIR", "run")
    assert have_same_weights(trained, "run")


def test_the_last_of_two_writers_of_one_file_wins():
    with write_atomically(Path("figure.svg")) as temporary_path:
        temporary_path.write_text("slow")
        write_text(Path("figure.svg"), "quick")
    assert Path("figure.svg").read_text() == "slow"


def test_two_runs_cannot_share_a_directory(reid):
    with run_directory.lock_output_directory("run", ""):
        assert "Another run" in reid.error("train", "--config-file", TINY, "OUTPUT_DIR", "run")


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads /proc")
def test_memory_stays_flat_over_two_thousand_steps(reid, monkeypatch):
    resident_bytes = []
    end_epoch = trainer.Trainer._end_epoch

    def end_epoch_and_measure(*arguments):
        end_epoch(*arguments)
        resident_bytes.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"))

    monkeypatch.setattr(trainer.Trainer, "_end_epoch", end_epoch_and_measure)
    augmentations = "AUGMENT.GREY_PROB", "0.2", "AUGMENT.CHANNEL_COPY_PROB", "0.2", "AUGMENT.CROP_SHARE", "0.8,1"
    reid.train(*augmentations, "SOLVER.EPOCHS", "10", "SOLVER.STEPS_PER_EPOCH", "200", "SAMPLER.BATCH_SIZE", "8")
    assert resident_bytes[-1] - resident_bytes[2] < 10e6
