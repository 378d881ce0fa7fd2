"""Parameter groups, the learning rate schedule and gradient clipping."""

import pytest
import torch
from helpers.configs import TINY_VIT_SOURCE
from torch import nn

from reid_toolkit.config import load_config
from reid_toolkit.engine.runtime import Runtime
from reid_toolkit.modeling.encoder import Architecture, Encoder
from reid_toolkit.solver.build import build_optimizer
from reid_toolkit.solver.lr_schedule import LRScheduler, compute_lr_multiplier

CPU = torch.device("cpu")


def build_vit_optimizer(**solver):
    """Returns an encoder of three blocks, and its optimizer."""
    options = {"source": TINY_VIT_SOURCE, "depth": 3}
    encoder = Encoder(Architecture("vit", (32, 16), pooling="class_token", backbone_options=options))
    config = load_config(overrides={f"SOLVER.{key}": value for key, value in solver.items()})
    return encoder, build_optimizer(config.SOLVER, encoder.trunk, encoder.neck)


def get_option_by_name(encoder, optimizer, option):
    values = {parameter: group[option] for group in optimizer.param_groups for parameter in group["params"]}
    parameters = encoder.named_parameters()
    return {name.removeprefix("trunk.backbone.net."): values[tensor] for name, tensor in parameters if tensor in values}


def test_layer_decay_and_the_head_factor_set_each_learning_rate():
    lrs = get_option_by_name(*build_vit_optimizer(LR=1, LAYER_DECAY=0.5, HEAD_LR_FACTOR=10), "lr")
    names = ["pos_embed", *(f"blocks.{index}.mlp.fc1.weight" for index in range(3)), "norm.weight", "neck.weight"]
    assert [lrs[name] for name in names] == [1 / 8, 1 / 4, 1 / 2, 1, 1, 10]  # timm groups the norm with the last block


def test_only_matrices_decay():
    decays = get_option_by_name(*build_vit_optimizer(WEIGHT_DECAY=0.1, DECAY_MATRICES_ONLY=True), "weight_decay")
    layers = ["attn.qkv", "attn.proj", "mlp.fc1", "mlp.fc2"]
    expected = {f"blocks.{index}.{layer}.weight" for index in range(3) for layer in layers}
    assert {name for name, decay in decays.items() if decay == 0.1} == expected
    assert set(decays.values()) == {0, 0.1}


def test_muon_takes_the_linear_layers_of_a_transformer():
    encoder, optimizer = build_vit_optimizer(OPTIMIZER="muon")
    encoder(255 * torch.rand(2, 3, 32, 16))[0, 0].backward()
    optimizer.step()
    muon_parameters = [parameter for parameter, state in optimizer.state.items() if "momentum" in state]
    assert [parameter.ndim for parameter in muon_parameters] == [2] * 3 * 4


def test_gradients_are_clipped_to_the_maximum_norm():
    weight = nn.Parameter(torch.zeros(2))
    runtime = Runtime(load_config(overrides={"SOLVER.MAX_GRADIENT_NORM": 1}), CPU)
    runtime.update(torch.optim.SGD([weight], lr=1), weight @ torch.tensor([3.0, 4.0]))
    assert weight.tolist() == pytest.approx([-0.6, -0.8], abs=1e-5)


def test_the_step_and_cosine_schedules():
    step = load_config("market1501/bot_r50.yaml").SOLVER
    multipliers = [compute_lr_multiplier(step, epoch / 120) for epoch in (0, 10, 39, 40, 70)]
    assert multipliers == pytest.approx([0.01, 1, 1, 0.1, 0.01])
    cosine = load_config().SOLVER
    multipliers = [compute_lr_multiplier(cosine, progress) for progress in (0.05, 0.1, 0.55, 1)]
    assert multipliers == pytest.approx([0.505, 1, 0.5, 0])


def test_a_graph_reads_each_new_learning_rate_from_the_same_memory():
    optimizer = torch.optim.SGD([{"params": [nn.Parameter(torch.ones(1))], "lr": lr} for lr in (1, 4)])
    scheduler = LRScheduler(load_config().SOLVER, [optimizer], graph_device=CPU)
    scheduler.set_progress(0.1)
    captured_lrs = [group["lr"] for group in optimizer.param_groups]
    scheduler.set_progress(0.55)
    assert captured_lrs == [0.5, 2]
