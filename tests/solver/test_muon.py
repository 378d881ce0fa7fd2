import pytest
import torch

from reid_toolkit.solver.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (36, 8)], ids=["convolution", "linear"])
@pytest.mark.parametrize("lr", [0.1, torch.tensor(0.1)], ids=["float", "tensor"])
def test_muon_updates_a_weight_along_its_orthogonalized_gradient(shape, lr):
    torch.manual_seed(0)
    weight = torch.nn.Parameter(torch.zeros(shape))
    bias = torch.nn.Parameter(torch.zeros(8))
    weight.grad = torch.randn_like(weight)
    bias.grad = torch.ones(8)
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    Muon([{"params": [weight, bias]}], linear_weights=[weight] if weight.ndim == 2 else [], lr=lr).step()
    assert torch.cosine_similarity(weight.flatten(), -(left @ right).flatten(), dim=0) > 0.97
    assert weight.square().mean().sqrt().item() == pytest.approx(0.02, rel=0.2)
    assert bias.tolist() == pytest.approx([-0.1] * 8)


@pytest.mark.parametrize(("has_bfloat16", "tolerance"), [(False, 0.002), (True, 0.15)])
def test_muon_maps_each_singular_value_by_its_polynomial(monkeypatch, has_bfloat16, tolerance):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(96, 32), full_matrices=False)
    singular_values = torch.logspace(0, -5, 32)
    singular_values /= singular_values.norm()
    actual = orthogonalize((left * singular_values @ right)[None])[0].float()
    for _ in range(4):
        singular_values = 3.4445 * singular_values - 4.775 * singular_values**3 + 2.0315 * singular_values**5
    assert torch.linalg.matrix_norm(actual - left * singular_values @ right, 2) < tolerance


def test_muon_updates_weights_of_one_shape_as_it_would_each_alone():
    torch.manual_seed(0)
    gradients = torch.randn(2, 3, 16, 4, 1, 2) * torch.tensor([1e-3, 1, 1e3]).view(3, 1, 1, 1, 1)

    def train_weights(indices):
        weights = [torch.nn.Parameter(torch.ones(16, 4, 1, 2)) for _ in indices]
        optimizer = Muon([{"params": [weight], "lr": 0.1 * (index + 1)} for weight, index in zip(weights, indices)])
        for step_gradients in gradients:
            for weight, index in zip(weights, indices):
                weight.grad = step_gradients[index].clone()
            optimizer.step()
        return torch.stack(weights)

    expected = torch.cat([train_weights([index]) for index in range(3)])
    assert torch.allclose(train_weights([0, 1, 2]), expected, atol=6e-3)


def test_muon_skips_a_step_whose_float16_gradients_overflowed():
    weight = torch.nn.Parameter(torch.ones(8, 4, 1, 1))
    optimizer = Muon([{"params": [weight]}], fused=True)
    scaler = torch.amp.GradScaler("cpu")
    scaler.scale(torch.inf * weight.sum()).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    assert (weight == 1).all()
    assert not optimizer.state[weight]["momentum"].any()
