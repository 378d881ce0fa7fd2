"""Several processes, compilation, and devices other than the CPU."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    TINY,
    have_same_weights,
    load_run_metrics,
    load_run_results,
    load_run_weights,
    make_identity_features,
)
from helpers.configs import EVERY_FEATURE, TINY_VIT_SOURCE
from helpers.interrupts import interrupt_at
from helpers.processes import run_torchrun

import reid_toolkit
from reid_toolkit.assigners.otla import solve_transport
from reid_toolkit.cli import main

FIVE_SGD_STEPS = [
    *["SOLVER.OPTIMIZER", "sgd", "SOLVER.EPOCHS", "5", "SOLVER.STEPS_PER_EPOCH", "1", "DATA.VAL_IDENTITIES", "2"],
    *["LOSS.NAMES", "cross_entropy,triplet,cluster_memory,proxies", "MODEL.POOLING", "learned_gem"],
]


@pytest.fixture
def compiled_graphs(monkeypatch):
    """The graphs that `torch.compile` traces. They run without a C++ compiler."""
    graphs = []
    compile_module = torch.compile

    def record_graph(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    monkeypatch.setattr(
        torch,
        "compile",
        lambda module, **options: compile_module(module, backend=record_graph, fullgraph=True, **options),
    )
    return graphs


@pytest.mark.parametrize("group_size", ["0", "4"])
def test_two_processes_train_like_one(reid, group_size):
    options = [*FIVE_SGD_STEPS, "MODEL.BN_GROUP_SIZE", group_size]
    one = reid.train(*options, directory="one")
    process = run_torchrun(*options, "OUTPUT_DIR", "two")
    assert process.returncode == 0, process.stderr
    torch.testing.assert_close(load_run_weights(one), load_run_weights("two"), atol=1e-4, rtol=1e-5)
    assert load_run_metrics(one)[-1]["val_mAP"] == pytest.approx(load_run_metrics("two")[-1]["val_mAP"], abs=0.1)
    assert load_run_results("two")["training"]["processes"] == 2
    assert (process.stdout.count("single query"), process.stderr.count("epoch 5/5")) == (1, 1)


def test_two_processes_stop_together_and_resume(reid):
    options = [*FIVE_SGD_STEPS, "MODEL.BN_GROUP_SIZE", "8"]
    stop_hook = "step == 2 and os.environ['RANK'] == '1' and signal.raise_signal(signal.SIGTERM)"
    assert "Stopped after step 3" in run_torchrun(*options, "OUTPUT_DIR", "two", hook=stop_hook).stderr
    assert "Resuming after step 3" in run_torchrun(*options, "--resume", "OUTPUT_DIR", "two").stderr
    torch.testing.assert_close(load_run_weights(reid.train(*options)), load_run_weights("two"), atol=1e-4, rtol=1e-5)


def test_a_failure_of_one_process_ends_both():
    process = run_torchrun("OUTPUT_DIR", "two", hook="assert step < 4 or os.environ['RANK'] == '0', 'injected error'")
    assert process.returncode != 0
    assert "injected error" in process.stderr
    assert not Path("two/model.safetensors").exists()


def test_a_spawned_process_trains_like_this_one(trained):
    arguments = ["train", "--config-file", str(TINY), "OUTPUT_DIR", "run"]
    process = multiprocessing.get_context("spawn").Process(target=main, args=[arguments])
    process.start()
    process.join()
    assert have_same_weights(trained, "run")


@pytest.mark.parametrize("group_size", ["0", "4"])
def test_compile_keeps_the_weights(reid, compiled_graphs, group_size):
    options = ["MODEL.BN_GROUP_SIZE", group_size]
    assert have_same_weights(reid.train(*options, "COMPILE", "True"), reid.train(*options, directory="eager"))
    assert len(compiled_graphs) == 1


def test_transformer_blocks_share_one_compilation(reid, compiled_graphs):
    vit = ["MODEL.BACKBONE", "vit", "MODEL.vit.source", TINY_VIT_SOURCE, "MODEL.vit.drop_path", "0.2"]
    reid.train(*vit, "COMPILE", "True")
    assert len(compiled_graphs) == 1


def test_optimal_transport_imports_no_other_framework():
    Path("jax.py").write_text("raise SystemExit('JAX would take the GPU')")
    script = "import torch, reid_toolkit.assigners.otla as otla; otla.solve_transport(torch.eye(2), torch.ones(2))"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("POT_")}
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr


@pytest.mark.cuda
@pytest.mark.parametrize("rerank", [False, True])
@pytest.mark.parametrize("protocol", ["market", "sysu"])
def test_cuda_scores_like_the_cpu(protocol, rerank):
    features, ids = make_identity_features(100, 20, noise=1.5)
    cameras = 1 + np.arange(2000) % 6
    arguments = features[:600], features[600:], ids[:600], ids[600:], cameras[:600], cameras[600:], protocol, rerank
    on_cpu, on_gpu = (reid_toolkit.evaluate(*arguments, device=device) for device in ("cpu", "cuda"))
    assert (on_gpu.mAP, on_gpu.rank(5)) == pytest.approx((on_cpu.mAP, on_cpu.rank(5)), abs=0.01)


@pytest.mark.cuda
def test_cuda_clusters_and_transports_like_the_cpu():
    features = make_identity_features(100, 20)[0]
    assert np.array_equal(reid_toolkit.cluster(features, device="cpu"), reid_toolkit.cluster(features, device="cuda"))
    logits = torch.from_numpy(features)
    marginal = torch.ones(32)
    assert torch.allclose(solve_transport(logits, marginal), solve_transport(logits.cuda(), marginal).cpu(), atol=1e-2)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_cuda_embeds_like_the_cpu(reid, trained, precision):
    reid("test", "MODEL.WEIGHTS", trained, "DEVICE", "cuda", "PRECISION", precision, "OUTPUT_DIR", "gpu")
    expected = load_run_results(trained)["results"][0]["mAP"]
    assert load_run_results("gpu")["results"][0]["mAP"] == pytest.approx(expected, abs=2)


@pytest.mark.cuda
@pytest.mark.parametrize(("assigner", "precision"), [("anchored", "bfloat16"), ("dpis", "float16")])
@pytest.mark.parametrize("resume_device", ["cuda", "cpu"])
def test_a_cuda_run_in_half_precision_resumes_on_either_device(reid, monkeypatch, assigner, precision, resume_device):
    options = [*EVERY_FEATURE, "ASSIGNER.NAME", assigner, "PRECISION", precision]
    with monkeypatch.context() as patch:
        interrupt_at(patch, 4)
        assert reid.run("train", "--config-file", TINY, *options, "DEVICE", "cuda", "OUTPUT_DIR", "run").status == 130
    weights = load_run_weights(reid.train(*options, "DEVICE", resume_device, "--resume"))
    assert all(tensor.isfinite().all() for tensor in weights.values())


@pytest.mark.cuda
def test_device_cpu_uses_no_gpu_memory(reid):
    torch.cuda.reset_peak_memory_stats()
    memory_before = torch.cuda.max_memory_allocated()
    reid.train("DEVICE", "cpu", "TEST.RERANK", "True", "ASSIGNER.NAME", "cluster")
    assert torch.cuda.max_memory_allocated() == memory_before
