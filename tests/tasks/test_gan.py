import json
import math
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.linalg
import torch
from helpers import PROJECT, TINY, load_run_metrics, load_run_results, make_small_market
from helpers.assigners import assign, make_view
from helpers.generation import make_generate_arguments
from helpers.interrupts import interrupt_at
from helpers.losses import make_batch
from helpers.processes import run_torchrun
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file

from reid_toolkit.assigners.generated import BySource
from reid_toolkit.cli import main
from reid_toolkit.evaluation.frechet import compute_frechet_distance
from reid_toolkit.modeling import gan
from reid_toolkit.registry import ASSIGNERS, LOSSES
from reid_toolkit.tasks.gan.cyclegan import CycleGAN
from reid_toolkit.tasks.gan.image_pool import ImagePool


def read_generated_images(directory):
    with h5py.File(Path(directory) / "generated.h5") as stored:
        return stored["images"][:]


@pytest.fixture(scope="module")
def generated_sets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated_sets")
    for name in ("dcgan", "cyclegan"):
        main(make_generate_arguments(f"{name}_market1501", directory=directory / name))
    return directory


def make_mixed_view():
    sources = ["real"] * 3 + ["c_images", "d_images"]
    return make_view(np.eye(5, 2), [0, 1, 0, 0, 0], np.arange(5) < 2, source=sources)


@pytest.mark.parametrize(
    ("name", "unlabeled_targets"),
    [
        ("lsro", [[1 / 2] * 2] * 3),
        ("all_in_one", [[0, 0, 1]] * 3),
        ("stgdec", [[1 / 3] * 3, [0, 0, 1], [1 / 3] * 3]),
        ("pseudo_label", [[1, 0]] * 3),
    ],
)
def test_each_target_and_its_gradient_follow_the_papers_equations(name, unlabeled_targets):
    targets = assign(name, make_mixed_view())
    expected = torch.tensor([*np.eye(len(unlabeled_targets[0]))[:2].tolist(), *unlabeled_targets])
    torch.manual_seed(0)
    batch = make_batch(torch.randn(expected.shape), targets)
    loss = LOSSES["cross_entropy"](smoothing=0)(batch)
    probabilities = batch.neck.detach().softmax(1)
    assert loss.item() == pytest.approx(-(expected * probabilities.log()).sum().item() / 5)
    assert torch.allclose(torch.autograd.grad(loss, batch.neck)[0], (probabilities - expected) / 5, atol=1e-7)
    assert targets.group[3:].tolist() == [-1, -1]


def test_assigners_compose_by_source():
    view = make_mixed_view()
    by_source = {"d_images": ASSIGNERS["all_in_one"](), "c_images": ASSIGNERS["lsro"]()}
    targets = BySource(ASSIGNERS["none"](), by_source).assign(view.labeled_only(), view)
    assert targets.weight.tolist() == [1, 1, 0, 1, 1]
    assert targets.compute_probabilities()[3:].numpy() == pytest.approx(np.array([[1 / 3] * 3, [0, 0, 1]]))


@pytest.mark.parametrize("name", sorted(path.stem for path in (PROJECT / "configs/gan").glob("*.yaml")))
def test_every_shipped_generator_takes_a_few_steps(reid, name):
    assert "untrained generator" in reid(*make_generate_arguments(name)).err
    assert read_generated_images("gan").shape == (70, 32, 16, 3)
    assert Image.open("gan/samples/epoch_002.png").size == (256, 128 if "dcgan" in name else 96)
    assert all(map(math.isfinite, load_run_metrics("gan")[-1].values()))


def test_a_set_records_its_origin_and_can_be_sampled_again_and_unpacked(reid, generated_sets):
    with h5py.File(generated_sets / "cyclegan/generated.h5") as stored:
        provenance = [stored.attrs[key] for key in ("format_version", "kind", "generator", "source", "seed")]
    assert provenance == [1, "c_images", "cyclegan", "synthetic pedestrians, elsewhere", 0]
    for name in ("dcgan", "cyclegan"):
        reid("generate", "MODEL.WEIGHTS", generated_sets / name, "GENERATE.COUNT", "90", "OUTPUT_DIR", name)
        assert np.array_equal(read_generated_images(name)[:70], read_generated_images(generated_sets / name))
    reid("generate", "--unpack", generated_sets / "dcgan/generated.h5", "files")
    assert np.array_equal(Image.open("files/000069.png"), read_generated_images(generated_sets / "dcgan")[69])
    assert "not empty" in reid.error("generate", "--unpack", generated_sets / "dcgan/generated.h5", "files")


def test_a_directory_of_images_trains_like_the_set_it_came_from(reid, generated_sets):
    reid("generate", "--unpack", generated_sets / "dcgan/generated.h5", "files")
    options = (
        "ASSIGNER.FOR_D_IMAGES",
        "lsro",
        "DATA.C_IMAGES",
        generated_sets / "cyclegan",
        "ASSIGNER.FOR_C_IMAGES",
        "all_in_one",
    )
    runs = [
        reid.train(*options, "DATA.D_IMAGES", source, "DATA.D_COUNT", "30", directory=f"run{index}")
        for index, source in enumerate([generated_sets / "dcgan", "files"])
    ]
    first, second = (load_run_metrics(run)[-1] for run in runs)
    assert first["loss/cross_entropy"] == second["loss/cross_entropy"]
    assert first["pseudo_coverage"] > 0
    assert load_run_results(runs[0])["trained_on"][0]["title"] == "generated images"


def test_a_missing_or_short_set_names_the_command_that_makes_it(reid, generated_sets):
    assert "tools/generate.py --config-file gan/dcgan_synthetic.yaml" in reid.get_train_error("DATA.D_IMAGES", "absent")
    message = reid.get_train_error("DATA.C_IMAGES", generated_sets / "cyclegan", "DATA.C_COUNT", "71")
    assert f"gan/cyclegan_synthetic.yaml GENERATE.COUNT 71 MODEL.WEIGHTS {generated_sets / 'cyclegan'}" in message
    assert "not a whole HDF5" in reid.get_train_error("DATA.D_IMAGES", TINY)


@pytest.mark.parametrize("name", ["dcgan", "cyclegan"])
def test_query_gallery_and_labels_never_reach_a_generator(reid, tmp_path, name):
    root = make_small_market(tmp_path / "market")
    other = make_small_market(tmp_path / "other", identities=(5, 9))
    data = "DATA.NAME", "market1501", "DATA.ROOT", root, "TASK.cyclegan.source", f"market1501={other}"
    reid(*make_generate_arguments(f"{name}_market1501", *data, directory="first"))
    for path in [*tmp_path.glob("*/query/*"), *tmp_path.glob("*/bounding_box_test/*")]:
        path.write_text("reading this would fail")
    for number, path in enumerate(sorted(root.glob("bounding_box_train/*")), 1):
        path.rename(path.with_name(f"{number:04d}{path.name[4:]}"))
    reid(*make_generate_arguments(f"{name}_market1501", *data, directory="second"))
    assert np.array_equal(read_generated_images("first"), read_generated_images("second"))


def test_a_generator_resumes_exactly(reid, monkeypatch, generated_sets):
    with monkeypatch.context() as patch:
        interrupt_at(patch, 3, task=CycleGAN)
        assert reid.run(*make_generate_arguments("cyclegan_market1501")).status == 130
    reid(*make_generate_arguments("cyclegan_market1501", "--resume"))
    assert np.array_equal(read_generated_images("gan"), read_generated_images(generated_sets / "cyclegan"))


def test_two_processes_train_a_generator_like_one(reid):
    options = make_generate_arguments("dcgan_market1501", "SOLVER.EPOCHS", "1", "SOLVER.STEPS_PER_EPOCH", "1")
    reid(*options)
    process = run_torchrun(*options[1:], "OUTPUT_DIR", "two", tool="generate")
    assert process.returncode == 0, process.stderr
    one, two = (load_file(f"{directory}/generator.safetensors") for directory in ("gan", "two"))
    assert all((one[name] - two[name]).abs().mean() < 2e-5 for name in one if one[name].ndim > 1)


def test_collapse_is_reported(reid, monkeypatch):
    monkeypatch.setattr(
        "reid_toolkit.tasks.gan.dcgan.DCGAN.sample_noise", lambda self, count: torch.ones(count, gan.NOISE_DIM)
    )
    assert "has collapsed" in reid(*make_generate_arguments("dcgan_market1501")).err
    assert json.loads(Path("gan/results.json").read_text())["quality"]["collapsed"]


def test_the_frechet_distance_equals_its_formula():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(50, 4))
    second = 1 + rng.normal(size=(70, 4)) @ rng.normal(size=(4, 4))
    first_covariance = np.cov(first.T)
    second_covariance = np.cov(second.T)
    cross_term = scipy.linalg.sqrtm(first_covariance @ second_covariance)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(
        first_covariance + second_covariance - 2 * cross_term
    )
    assert compute_frechet_distance(first, second) == pytest.approx(expected)


def test_networks_have_their_published_sizes():
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in gan.build_resnet_generator(64, 9).parameters()) == 11_378_179
        assert gan.build_patch_discriminator(64, 3)(torch.zeros(1, 3, 256, 256)).shape == (1, 1, 30, 30)
        assert gan.build_dcgan_generator((128, 128), 64, 5)(torch.zeros(2, 100)).shape == (2, 3, 128, 128)


def test_a_residual_generator_adds_to_its_input():
    network = gan.build_resnet_generator(4, 1, is_residual=True)
    images = 2 * torch.rand(2, 3, 16, 8) - 1
    for weight in network.parameters():
        torch.nn.init.zeros_(weight)
    assert torch.equal(network(images), images)
    torch.nn.init.constant_(network.filter.bias, 0.5)
    assert torch.equal(network(images), (images + 0.5).clamp(max=1))


@given(st.integers(1, 6), st.integers(1, 8))
def test_the_pool_matches_a_loop_over_single_images(capacity, batch_size):
    pool = ImagePool(capacity, (1, 1))
    history = []
    for step in range(5):
        values = list(range(step * batch_size + 1, (step + 1) * batch_size + 1))
        torch.manual_seed(step)
        actual = pool(torch.tensor(values).float().view(-1, 1, 1, 1).expand(-1, 3, 1, 1), torch.tensor(step))
        torch.manual_seed(step)
        for index, entry in enumerate(torch.randint(2 * capacity, (batch_size,)).tolist()):
            if len(history) < capacity:
                history.append(values[index])
            elif entry < capacity:
                history[entry], values[index] = values[index], history[entry]
        assert actual[:, 0, 0, 0].tolist() == values


def test_a_batch_size_of_zero_is_rejected_by_name(reid):
    assert "SAMPLER.BATCH_SIZE must be 1 or more" in reid.error(
        *make_generate_arguments("dcgan_market1501", "SAMPLER.BATCH_SIZE", 0)
    )
