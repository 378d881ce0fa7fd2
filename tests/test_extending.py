from pathlib import Path

import pytest
import torch
from helpers import PROJECT, TINY, load_run_metrics, load_run_results, load_run_weights

from reid_toolkit import registry
from reid_toolkit.assigners import TrainingView
from reid_toolkit.data.samples import Samples

USER_COMPONENTS = """
from dataclasses import dataclass, replace
import torch
from reid_toolkit.assigners import Assigner
from reid_toolkit.engine.task import Task
from reid_toolkit.losses import Loss
from reid_toolkit.registry import ASSIGNERS, BACKBONES, DATASETS, LOSSES, TASKS

@BACKBONES.register("one_conv")
def one_conv(pretrained, width: int = 4):
    return torch.nn.Conv2d(3, width, 4, 4)

@DATASETS.register("mine")
def mine(root, title: str = "untitled"):
    return replace(DATASETS["synthetic"](root, people=4, test_people=2), title=title)

@ASSIGNERS.register("extra_class_only")
@dataclass
class ExtraClassOnly(Assigner):
    def assign(self, targets, view):
        view.figures["extra_class_count"] = len(view.unlabeled)
        return targets.with_extra_class().set(view.unlabeled, label=targets.num_classes, weight=1.0)

@LOSSES.register("constant")
class Constant(Loss):
    def __init__(self, level=1.0):
        super().__init__()
        self.level = level

    def forward(self, batch):
        return 0 * batch.neck.sum() + self.level

@TASKS.register("descend")
class Descend(Task):
    steps_per_epoch = 1

    def __init__(self, config, runtime, start: float = 1.0):
        super().__init__()
        self.runtime = runtime
        self.x = torch.nn.Parameter(torch.tensor(start))
        self.optimizers = [torch.optim.SGD([self.x], lr=0.25)]

    def step(self, step):
        loss = self.x**2
        self.runtime.update(self.optimizers[0], loss)
        return {"square": loss}
"""
pytestmark = pytest.mark.usefixtures("restore_registries")


@pytest.fixture
def user_dir_arguments():
    Path("user").mkdir()
    Path("user/components.py").write_text(USER_COMPONENTS)
    return "--user-dir", "user"


def test_a_users_backbone_dataset_assigner_and_loss(reid, user_dir_arguments):
    run = reid.train(
        *user_dir_arguments,
        *["MODEL.BACKBONE", "one_conv", "MODEL.one_conv.width", "6", "DATA.NAME", "mine", "DATA.mine.title", "2024"],
        *["ASSIGNER.NAME", "extra_class_only", "LOSS.NAMES", "cross_entropy,constant", "LOSS.constant.level", "3"],
        *["LOSS.constant.weight", "0.5"],
    )
    assert load_run_weights(run)["trunk.backbone.weight"].shape == (6, 3, 4, 4)
    assert (load_run_metrics(run)[0]["loss/constant"], load_run_metrics(run)[0]["extra_class_count"]) == (1.5, 48)
    assert load_run_results(run)["dataset"] == "2024"
    assert "2024" in reid("test", *user_dir_arguments, "MODEL.WEIGHTS", run).out


def test_a_users_task(reid, user_dir_arguments):
    run = reid.train(*user_dir_arguments, "TASK.NAME", "descend", "TASK.descend.start", "4", "SOLVER.WARMUP_SHARE", "0")
    assert [row["loss/square"] for row in load_run_metrics(run)] == [16, 4]


def test_an_empty_user_dir_is_rejected(reid):
    assert "--user-dir" in reid.get_train_error("--user-dir", "nowhere")


def test_the_worked_example_in_the_docs(reid):
    example = PROJECT / "examples/nearest_person"
    page = (PROJECT / "docs/extending.md").read_text()
    assert all(file.read_text() in page for file in example.glob("*.*"))
    Path("short.yaml").write_text(f"_BASE_: [{example / 'nearest_person.yaml'}, {TINY}]\nASSIGNER: {{WARMUP_SHARE: 0}}")
    reid("train", "--user-dir", example, "--config-file", "short.yaml", "OUTPUT_DIR", "run")
    assert [row["pseudo_coverage"] for row in load_run_metrics("run")] == pytest.approx([30, 65], abs=1.5)


def test_the_freematch_example_trains_and_lowers_the_threshold_for_a_rare_class(reid):
    example = PROJECT / "examples/freematch"
    Path("short.yaml").write_text(f"_BASE_: [{example / 'freematch.yaml'}, {TINY}]")
    reid("train", "--user-dir", example, "--config-file", "short.yaml", "OUTPUT_DIR", "run")
    assert 0 < load_run_metrics("run")[-1]["pseudo_coverage"] <= 100

    # The mean confidence is 0.75 and the classes' means are 0.7 and 0.3, so their thresholds are 0.75 and 0.32.
    probability = torch.tensor([1, 0, 0.9, 0.8, 0.7, 0.4])
    logits = torch.stack([probability, 1 - probability], 1).log()
    view = TrainingView(
        Samples.of([""] * 6, ["a", "b", "", "", "", ""]), lambda indices, _: logits[indices], lambda x: x
    )
    targets = registry.ASSIGNERS["freematch"](momentum=0).assign(view.labeled_only(), view)
    assert targets.label.tolist() == [0, 1, 0, 0, -1, 1]
