"""Each loss against its equation, written out with loops or worked by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers.losses import make_batch

from reid_toolkit.data.samples import Samples
from reid_toolkit.data.targets import Targets
from reid_toolkit.data.view import TrainingView
from reid_toolkit.registry import LOSSES


def compute_loss(name, batch, **options):
    return LOSSES[name](**options)(batch).item()


def build_initialized_loss(name, features, labels, cameras=1, **options):
    loss = LOSSES[name](**options)
    loss.prepare(SimpleNamespace(feature_dim=len(features[0]), pooled_dim=len(features[0]), stage_dims=[]))
    view = TrainingView.of_features(Samples.of([""] * len(labels), camera=cameras), features)
    loss.begin_epoch(labels if isinstance(labels, Targets) else Targets.from_labels(labels), view)
    return loss


def test_cross_entropy_with_smoothing_weights_and_soft_targets():
    logits = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]]).log()
    smoothed = F.cross_entropy(logits, torch.arange(3), label_smoothing=0.1).item()
    assert compute_loss("cross_entropy", make_batch(logits, [0, 1, 2])) == pytest.approx(smoothed)

    targets = Targets.from_labels([0, 1, 2]).set([1], weight=0.5).set([2], distribution=torch.tensor([[0.25, 0, 0.75]]))
    terms = -math.log(0.5), -0.5 * math.log(0.6), -0.25 * math.log(0.2) - 0.75 * math.log(0.6)
    assert compute_loss("cross_entropy", make_batch(logits, targets), smoothing=0) == pytest.approx(sum(terms) / 3)
    penalty = compute_loss(
        "cross_entropy", make_batch(logits, targets, [0, 1, 1]), smoothing=0, modality_weights=(1, 0.1)
    )
    assert penalty == pytest.approx(terms[0] + 0.1 * (terms[1] + terms[2]) / 2)


def test_margin_losses():
    batch = make_batch([[0.6, 0.8], [0.0, 2.0]], [0, 1])
    arcface = [0.8 - math.cos(math.acos(0.6) + 0.3), -math.cos(0.3)]
    assert compute_loss("arcface", batch, scale=2) == pytest.approx(
        np.log1p(np.exp(2 * np.array(arcface))).mean(), abs=1e-3
    )
    circle = [1.05 * 0.55 - 0.65 * -0.15, 0.25 * -0.25 - 0.25 * 0.25]
    assert compute_loss("circle", batch, scale=2, margin=0.25) == pytest.approx(
        np.log1p(np.exp(2 * np.array(circle))).mean()
    )


def test_triplet_mines_the_hardest_and_skips_anchors_with_no_positive():
    batch = make_batch([0, 3, 1, 10], [1, 1, 3, 4])
    assert compute_loss("triplet", batch) == pytest.approx(((3 - 1 + 0.3) + (3 - 2 + 0.3)) / 2)
    assert compute_loss("triplet", batch, margin=None) == pytest.approx(np.log1p(np.exp([2, 1])).mean())
    assert compute_loss("triplet", make_batch([0, 3], [1, 1])) == 0
    both = make_batch([0, 3, 1, 0, 1, 0.5], [0, 0, 1] * 2, [0, 0, 0, 1, 1, 1])
    assert compute_loss("triplet", both, modality_weights=(1, 0.5)) == pytest.approx(1.8 + 0.5 * 0.8)


def test_triplet_can_exclude_low_confidence_images():
    targets = Targets.from_labels([1, 1, 3, 1, 3]).set([3, 4], confidence=0.4)
    batch = make_batch([0, 3, 1, 50, 0.1], targets)
    assert compute_loss("triplet", batch, reliable_from=0.5) == pytest.approx(((3 - 1 + 0.3) + (3 - 2 + 0.3)) / 2)
    assert compute_loss("triplet", batch) > 10


def test_centers_take_a_step_of_their_own_sgd():
    loss = build_initialized_loss("center", [[0.0]] * 3, [0, 0, 1])
    batch = make_batch([2, 4, 3], [0, 0, 1])
    assert loss(batch).item() == pytest.approx(29 / 3)
    with torch.no_grad():
        loss.after_step(batch)
    assert loss.centers[:, 0].tolist() == pytest.approx([2, 1])


@pytest.mark.parametrize("update", ["mean", "sequential", "hardest"])
def test_cluster_memory(update):
    torch.manual_seed(0)
    initial_features, features = F.normalize(torch.randn(2, 6, 4), dim=2)
    labels = torch.tensor([0, 1, 0, 0, 1, -1])
    means = F.normalize(torch.stack([initial_features[labels == index].mean(0) for index in (0, 1)]))
    loss = build_initialized_loss("cluster_memory", initial_features, labels, momentum=0.2, update=update)
    batch = make_batch(features, labels, max_instances_per_label=3)
    assert loss(batch).item() == pytest.approx(
        F.cross_entropy(features[:5] @ means.T / 0.05, labels[:5]).item(), rel=1e-5
    )
    with torch.no_grad():
        loss.after_step(batch)
    for index, vector in enumerate(means):
        members = features[labels == index]
        updates = {
            "mean": [F.normalize(members.mean(0), dim=0)],
            "sequential": members,
            "hardest": [members[(members @ vector).argmin()]],
        }
        for feature in updates[update]:
            vector = F.normalize(0.2 * vector + 0.8 * feature, dim=0)
        assert torch.allclose(loss.vectors[index], vector, atol=1e-6)


@pytest.mark.parametrize("name", ["cluster_memory", "proxies"])
def test_false_negative_masking_excludes_a_novel_class_and_its_nearest_known_identity(name):
    features = F.normalize(torch.tensor([[1.0, 0, 0], [0, 1, 0], [0.3, 0.2, 1], [1, 0.5, 0], [0, 0, 1]]))
    targets = Targets.from_labels([0, 1, 2, -1, -1]).set([3], label=3, weight=1.0)
    contrasted_classes = {0: [0, 1, 2], 1: [0, 1, 2, 3], 2: [0, 1, 2, 3], 3: [1, 2, 3]}
    terms = [(features[classes] @ features[label]).logsumexp(0) - 1 for label, classes in contrasted_classes.items()]
    loss = build_initialized_loss(name, features, targets, temperature=1, lookalikes=1)
    assert loss(make_batch(features, targets)).item() == pytest.approx(np.mean(terms))

    all_novel = Targets.from_labels([-1] * 5).set(range(5), label=range(5), weight=1.0)
    plain, masked = (
        build_initialized_loss(name, features, all_novel, temperature=1, lookalikes=count) for count in (0, 2)
    )
    assert masked(make_batch(features, all_novel)) == plain(make_batch(features, all_novel))


def test_proxies_use_every_camera_of_the_class_and_the_hardest_others():
    loss = build_initialized_loss("proxies", torch.eye(4), [0, 0, 1, 2], [1, 2, 1, 1], temperature=0.5, negatives=1)
    batch = make_batch([[0.8, 0.4, 0.2, 0.4]], [0])
    assert loss(batch).item() == pytest.approx(math.log(math.exp(1.6) + 2 * math.exp(0.8)) - 1.2)


def test_prediction_alignment():
    torch.manual_seed(0)
    logits = torch.randn(7, 3)
    modality = torch.tensor([0, 1, 0, 0, 1, 0, 1])
    visible = logits[modality == 0]
    infrared = logits[modality == 1]

    def compute_mixture(x, y):
        return (F.normalize(x) @ F.normalize(y).T).softmax(1) @ y

    def compute_divergence(p, q):
        return (p.softmax(1) * (p.softmax(1) / q.softmax(1)).log()).sum(1).mean().item()

    expected = 0.1 * compute_divergence(visible, compute_mixture(visible, infrared))
    expected += 0.5 * compute_divergence(compute_mixture(infrared, visible), compute_mixture(infrared, infrared))
    assert compute_loss("prediction_alignment", make_batch(logits, [2] * 7, modality)) == pytest.approx(
        expected, rel=1e-4
    )
    assert compute_loss("prediction_alignment", make_batch(logits, [2] * 7)) == 0


def test_the_discriminator_reverses_a_rising_fraction_of_its_gradient():
    torch.manual_seed(0)
    loss = LOSSES["modality_discriminator"](ramp_share=0.5)
    loss.prepare(SimpleNamespace(feature_dim=6, stage_dims=[2]))
    stage = torch.randn(4, 2)
    batch = make_batch(torch.randn(4, 6), [0] * 4, [0, 0, 1, 1], progress=torch.tensor(0.25))
    batch.stages = [stage]
    actual = loss.eval()(batch)
    visible = loss.judge(torch.cat([loss.necks[0](stage), batch.neck], dim=1)).sigmoid()[:, 0]
    plain = -(visible[:2].log().sum() + (1 - visible[2:]).log().sum()) / 4
    assert actual.item() == pytest.approx(plain.item())
    reversed_gradient, gradient = (torch.autograd.grad(term, batch.neck)[0] for term in (actual, plain))
    assert gradient.abs().max() > 0
    assert torch.allclose(reversed_gradient, -math.tanh(0.5) * gradient, atol=1e-9)


@pytest.mark.parametrize(
    ("positive_reliable", "is_false_negative", "difference"),
    [(True, False, 5 - 1), (True, True, 3 - 2), (False, False, 5 - 3), (False, True, 1 - 5)],
)
def test_the_four_cases_of_noise_calibration(positive_reliable, is_false_negative, difference):
    # The anchor, its positive, its nearest negative and a reliable negative, on a line.
    targets = Targets.from_labels([0, 0, 1, 2]).set([1], confidence=float(positive_reliable)).set([2], confidence=0.0)
    batch = make_batch([0, 5, 1, -2], targets, classifier=[[1.0 if is_false_negative else -1.0], [0.0], [0.0]])
    batch.negatives[1:] = False  # leaves the first image as the only anchor
    assert compute_loss("noise_calibration", batch, margin=10) == pytest.approx((difference + 10) / 4, abs=1e-4)


def test_noise_calibration_replaces_an_unreliable_positive_with_a_reliable_one():
    targets = Targets.from_labels([0, 0, 0, 1]).set([1], confidence=0.0)
    batch = make_batch([0, 9, 4, 1], targets)
    batch.negatives[1:] = False
    torch.manual_seed(0)
    assert {round(4 * compute_loss("noise_calibration", batch, margin=10) - 10, 3) for _ in range(20)} == {4 - 1, 4 - 5}


def test_unreliable_anchors_move_from_the_farthest_images():
    infrared = Targets.from_labels([0] * 5).set([1], confidence=0.2)
    batch = make_batch([50, 0, 1, 2, 4], infrared, [0, 1, 1, 1, 1])
    assert compute_loss("unreliable_anchor", batch, margin=5, negatives=2) == pytest.approx((5 - 3) / 5, abs=1e-3)
    visible = Targets.from_labels([0] * 4).set([0], confidence=0.2)
    batch = make_batch([0, 1, 2, 4], visible, [0, 0, 0, 1], indices=[0, 0, 1, 2])
    assert compute_loss("unreliable_anchor", batch, margin=5) == pytest.approx(((1 - 2 + 5) + (1 - 4 + 5)) / 2 / 4)


@pytest.mark.parametrize("name", LOSSES.names())
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [1, 1, 1, 1], [1, -1, -1, -1]])
def test_duplicate_embeddings_and_singleton_classes_stay_finite(name, labels):
    features = torch.full((4, 4), 41.0)
    batch = make_batch(features, labels, [0, 1, 0, 1])
    loss = build_initialized_loss(name, features, labels)(batch)
    assert loss.isfinite()
    assert torch.autograd.grad(loss, batch.neck)[0].isfinite().all()


@pytest.mark.parametrize("name", ["triplet", "center", "cluster_memory", "proxies", "noise_calibration"])
def test_generated_images_never_enter_a_pair_loss(name):
    torch.manual_seed(0)
    features = torch.randn(8, 4)
    targets = Targets.from_labels([0, 0, 1, 1] + [-1] * 4, pairable=np.arange(8) < 4).set(
        [4, 5, 6, 7], label=1, weight=1.0
    )
    loss = build_initialized_loss(name, features, targets)
    batch = make_batch(features, targets)
    gradient = torch.autograd.grad(loss(batch), batch.neck)[0]
    assert (gradient[:4].abs().sum() > 0, gradient[4:].abs().sum()) == (True, 0)
    assert loss(make_batch(features[4:], targets[torch.arange(4, 8)], indices=[4, 5, 6, 7])) == 0
