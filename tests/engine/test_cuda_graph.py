"""A step must be capturable. Fake tensors check that on any machine, and the `cuda` tests replay real graphs."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, load_run_metrics
from helpers.configs import EVERY_FEATURE, describe_method, make_small_overrides, select_distinct_recipes
from helpers.generation import make_generate_arguments
from helpers.interrupts import interrupt_at
from torch._subclasses import fake_tensor
from torch.utils._python_dispatch import TorchDispatchMode

from reid_toolkit.config import load_config
from reid_toolkit.engine.cuda_graph import record_host_effects
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.losses.memory import Proxies
from reid_toolkit.solver.lr_schedule import LRScheduler
from reid_toolkit.workflows.train import build_trainer

CPU = torch.device("cpu")
METHODS = select_distinct_recipes(describe_method)
GANS = ["dcgan_market1501", "cyclegan_market1501"]
ON_GPU = ["DEVICE", "cuda", "PRECISION", "float32", "SOLVER.STEPS_PER_EPOCH", "5"]
USER_LOSS = """
from reid_toolkit.losses import Loss
from reid_toolkit.registry import LOSSES

@LOSSES.register("mine")
class Mine(Loss):
    calls = 0

    def forward(self, batch):
        {statement}
        return scale * batch.neck.square().mean()
"""


class HostUploadError(Exception):
    pass


class RejectHostUploads(TorchDispatchMode):
    """Rejects arrays made from Python values, each of which is a blocking copy on a GPU."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is torch.ops.aten.lift_fresh.default and arguments[0].ndim:
            raise HostUploadError
        return function(*arguments, **(options or {}))


def trace_step(config):
    """Runs one real step, then traces the next with fake tensors, which have shapes and no values."""
    trainer = build_trainer(Runtime(config, CPU))
    task = trainer.task
    trainer.step = trainer.total_steps - task.steps_per_epoch  # past any warm-up
    trainer.take_step()
    LRScheduler(config.SOLVER, task.optimizers, graph_device=CPU).set_progress(0.5)
    for optimizer in task.optimizers:
        if isinstance(optimizer, torch.optim.SGD):  # as on a GPU
            for group in optimizer.param_groups:
                group["fused"] = True
    task.load_batch(trainer.step)
    with (
        record_host_effects(task, CPU) as host_effects,
        fake_tensor.FakeTensorMode(allow_non_fake_inputs=True),
        RejectHostUploads(),
    ):
        losses = task.run_step()
    assert host_effects == []
    assert all(isinstance(loss, fake_tensor.FakeTensor) and loss.shape == () for loss in losses.values())
    return losses


def read_losses(directory):
    rows = load_run_metrics(directory)
    return [value for row in rows for name, value in row.items() if name.startswith("loss/")]


@pytest.fixture
def replays(monkeypatch):
    """The graph of each replay."""
    graphs = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: graphs.append(graph) or replay(graph))
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return graphs


@pytest.mark.parametrize("name", METHODS)
def test_every_shipped_method_traces_with_fake_tensors(name):
    config = load_config(name, make_small_overrides(name))
    assert set(trace_step(config)) >= set(config.LOSS.NAMES)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_every_loss_and_option_traces_with_fake_tensors(optimizer):
    infrared_lut = ["DATA.synthetic.people", "20", "DATA.LABELED_BY", "image", "AUGMENT.DYE_PROB", "1"]
    options = [*EVERY_FEATURE, *infrared_lut, "AUGMENT.DYE_FIT", "0.5", "SOLVER.OPTIMIZER", optimizer]
    config = load_config(TINY, options)
    assert tuple(trace_step(config)) == config.LOSS.NAMES


@pytest.mark.parametrize("name", GANS)
def test_both_gans_trace_with_fake_tensors(name):
    _, _, file, *overrides = make_generate_arguments(name)
    assert {"generator", "discriminator"} <= set(trace_step(load_config(file, overrides)))


@pytest.mark.parametrize(
    ("compute_loss", "error"),
    [
        (lambda batch: batch.neck.sum() * batch.neck.max().item(), fake_tensor.DataDependentOutputException),
        (lambda batch: batch.neck[batch.paired].sum(), fake_tensor.DynamicOutputShapeException),
        (lambda batch: (batch.neck[:, :2] * torch.tensor([1.0, 2.0])).sum(), HostUploadError),
    ],
    ids=["synchronization", "data-dependent shape", "upload"],
)
def test_the_trace_fails_for_an_uncapturable_loss(monkeypatch, compute_loss, error):
    monkeypatch.setattr(Proxies, "forward", lambda self, batch: compute_loss(batch))
    with pytest.raises(error):
        trace_step(load_config(TINY))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda loss: setattr(loss, "momentum", 0.4), "Proxies.momentum"),
        (lambda loss: setattr(loss, "vectors", loss.vectors + 1), "Proxies.vectors"),
        (lambda loss: loss.history.append(1), "Proxies.history"),
        (lambda loss: loss.rng.random(), "Proxies.rng"),
        (lambda loss: random.random(), "`random`"),
        (lambda loss: np.random.rand(), "`numpy.random`"),
        (lambda loss: torch.rand(1), "CPU generator"),
    ],
)
def test_host_effects_that_a_replay_would_skip_are_named(change, expected):
    loss = Proxies()
    loss.history = []
    loss.rng = np.random.default_rng(0)
    with record_host_effects(loss, CPU) as host_effects:
        change(loss)
    assert expected in host_effects[0]


@pytest.mark.cuda
@pytest.mark.parametrize("name", METHODS)
def test_cuda_graph_matches_eager_for_every_shipped_method(reid, replays, name):
    arguments = "train", "--config-file", name, *make_small_overrides(name), *ON_GPU, "SOLVER.LR", "1e-5"
    reid(*arguments, "CUDA_GRAPH", "False", "OUTPUT_DIR", "eager")
    assert replays == []
    reid(*arguments, "OUTPUT_DIR", "graph")
    assert (len(replays), len(set(replays))) == (8, 2)
    assert read_losses("graph") == pytest.approx(read_losses("eager"), rel=1e-3, abs=1e-5)


@pytest.mark.cuda
@pytest.mark.parametrize("name", GANS)
def test_cuda_graph_matches_eager_for_both_gans(reid, replays, name):
    reid(*make_generate_arguments(name, *ON_GPU, "CUDA_GRAPH", "False", directory="eager"))
    reid(*make_generate_arguments(name, *ON_GPU, directory="graph"))
    assert len(replays) == 8
    assert read_losses("graph") == pytest.approx(read_losses("eager"), rel=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "muon"])
def test_cuda_graph_resumes_to_the_losses_of_an_eager_run(reid, monkeypatch, replays, optimizer):
    options = [*EVERY_FEATURE, *ON_GPU, "SOLVER.OPTIMIZER", optimizer, "SOLVER.LR", "1e-3"]
    reid.train(*options, "CUDA_GRAPH", "False", directory="eager")
    with monkeypatch.context() as patch:
        interrupt_at(patch, 3)
        assert reid.run("train", "--config-file", TINY, *options, "OUTPUT_DIR", "run").status == 130
    reid.train(*options, "--resume")
    assert len(replays) >= 5
    assert read_losses("run") == pytest.approx(read_losses("eager"), rel=5e-3, abs=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_cuda_graph_captures_half_precision_with_muon(reid, replays, precision):
    run = reid.train(*ON_GPU, "PRECISION", precision, "SOLVER.OPTIMIZER", "muon")
    assert len(replays) == 8
    assert np.isfinite(read_losses(run)).all()


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("scale = float(batch.progress)", "mine.py, line 10, waits for the GPU in `scale = float(batch.progress)`"),
        ("scale = self.calls = self.calls + 1", "it changes the Python attribute Mine.calls"),
        ("import torch; scale = 1 + 0 * torch.cuda.current_stream().query()", "its capture failed"),
    ],
)
def test_an_uncapturable_loss_runs_eagerly_and_says_why_once(reid, replays, restore_registries, statement, reason):
    Path("user").mkdir()
    Path("user/mine.py").write_text(USER_LOSS.format(statement=statement))
    options = [*ON_GPU, "--user-dir", "user", "LOSS.NAMES", "cluster_memory,mine"]
    log = reid("train", "--config-file", TINY, *options, "OUTPUT_DIR", "run").err
    assert (log.count("runs eagerly"), reason in log, replays) == (1, True, [])
    assert read_losses("run") == pytest.approx(
        read_losses(reid.train(*options, "CUDA_GRAPH", "False", directory="eager")), rel=1e-3
    )


@pytest.mark.cuda
def test_compiled_blocks_in_a_cuda_graph_match_eager(reid, replays):
    options = [*ON_GPU, "SOLVER.LR", "1e-5"]
    compiled = reid.train(*options, "COMPILE", "True")
    assert len(replays) >= 6
    eager = reid.train(*options, "CUDA_GRAPH", "False", directory="eager")
    assert read_losses(compiled) == pytest.approx(read_losses(eager), rel=1e-3)
