import numpy as np
import pytest
from helpers import make_identity_features
from helpers.assigners import assign, is_same_partition, make_view, mask_first_images

from reid_toolkit.assigners import Targets
from reid_toolkit.assigners.generated import BySource
from reid_toolkit.config import load_config
from reid_toolkit.data.images.generated import D_IMAGES
from reid_toolkit.data.samples import REAL, Samples
from reid_toolkit.errors import UserError
from reid_toolkit.registry import ASSIGNERS
from reid_toolkit.tasks.reid.diagnostics import HiddenLabels

BUILT_IN_ASSIGNERS = ["all_in_one", "anchored", "cluster", "dpis", "lsro", "otla", "pseudo_label", "stgdec"]


def test_none_trains_on_the_labeled_images_only():
    targets = assign("none", make_view(np.eye(3), [5, 9, 5], [True, True, False]))
    assert targets.label.tolist() == [0, 1, -1]
    assert targets.trained.tolist() == [True, True, False]


def test_pseudo_label_takes_the_top_class_above_its_threshold():
    view = make_view(np.log([[0.1, 0.9], [0.5, 0.5], [0.2, 0.8], [0.6, 0.4]]), [0, 1, 0, 0], [True, True, False, False])
    assert assign("pseudo_label", view).label.tolist() == [0, 1, 1, 0]
    thresholded = assign("pseudo_label", view, threshold=0.7, weight=0.5)
    assert thresholded.label.tolist() == [0, 1, 1, -1]
    assert thresholded.weight.tolist() == [1, 1, 0.5, 0]


@pytest.mark.parametrize("name", ["cluster", "anchored"])
def test_each_identity_becomes_a_class_without_labels(name):
    features, identities = make_identity_features(12, 30, noise=0.3)
    targets = assign(name, make_view(features, identities, False, camera=np.arange(360) % 3))
    assert is_same_partition(targets.label, identities)
    assert targets.num_classes == 12


def test_per_modality_gives_each_identity_one_class_in_each_modality():
    features, identities = make_identity_features(6, 60, noise=0.3)
    modalities = np.arange(360) % 2
    view = make_view(features, identities, False, modality=modalities)
    assert is_same_partition(assign("cluster", view, k1=20).label, identities)
    assert is_same_partition(assign("cluster", view, k1=20, per_modality=True).label, 2 * identities + modalities)


@pytest.mark.parametrize("name", BUILT_IN_ASSIGNERS)
def test_images_outside_the_scope_get_no_target_and_create_no_class(name):
    features, identities = make_identity_features(8, 30, 6, noise=0.2)
    view = make_view(features, identities, mask_first_images(identities) & (identities < 6))
    view.scope = (identities != 6) & (np.arange(240) % 5 > 0)
    targets = assign(name, view)
    assert not targets.trained[~view.scope & ~view.samples.labeled].any()
    assert targets.trained[view.unlabeled].any()
    assert targets.label[targets.label >= 0].unique().tolist() == list(range(targets.num_classes))


@pytest.mark.parametrize("name", BUILT_IN_ASSIGNERS)
def test_assigner_of_generated_images_gives_real_images_no_target(name):
    features, identities = make_identity_features(6, 20, 6, noise=0.2)
    is_real = np.arange(120) < 100
    view = make_view(features, identities, mask_first_images(identities), source=np.where(is_real, REAL, D_IMAGES))
    targets = BySource(ASSIGNERS["none"](), {D_IMAGES: ASSIGNERS[name]()}).assign(view.labeled_only(), view)
    assert np.array_equal(targets.trained[is_real], view.samples.labeled[is_real])


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("anchored", "eps", 1),
        ("anchored", "eps", 0),
        ("anchored", "stranger_eps", 1),
        ("cluster", "eps", 1),
        ("dpis", "eps", 1),
    ],
)
def test_radius_outside_its_range_is_rejected_with_the_config(name, option, value):
    key = f"ASSIGNER.{name}.{option}"
    with pytest.raises(UserError, match=f"{key} must be a Jaccard distance"):
        load_config(None, {"ASSIGNER.NAME": name, key: value})


def test_extra_class_is_shared_and_uniform_targets_span_all_classes():
    targets = Targets.from_labels([0, 1, -1, -1, -1]).set([2], smoothing=1.0).set([3], label=2)
    targets = targets.with_extra_class().with_extra_class().set([4], label=2)
    assert targets.label.tolist() == [0, 1, -1, 3, 2]
    assert targets.group.tolist() == [0, 1, -1, 3, -1]
    assert targets.compute_probabilities()[2].tolist() == [0.25] * 4


def test_pseudo_label_metrics_match_a_worked_example():
    samples = Samples.of([""] * 8, ["a", "b"] + [""] * 6)
    targets = Targets.from_labels(samples.classes).set([2, 3, 4, 5, 6], label=[0, 0, 2, 2, 2])
    metrics = HiddenLabels(np.array(list("ababccdd"))).score(targets, samples)
    assert metrics == pytest.approx({"pseudo_coverage": 500 / 6, "pseudo_accuracy": 60, "named_accuracy": 50})
