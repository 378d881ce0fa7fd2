import numpy as np
import pytest
import torch

from reid_toolkit.data.transforms.augment import RANDOM_VALUES_PER_IMAGE, Augment
from reid_toolkit.data.transforms.infrared_lut import NODE_COUNTS, InfraredLut, fit_lut


class UniformImageStore:
    def __init__(self, colors):
        self.pixels = np.tile(colors.astype(np.uint8)[:, None, None], (1, 32, 16, 1))

    def read(self, indices):
        return self.pixels[indices]


def simulate_infrared(colors):
    """Blue turns bright and green dark, contrary to their visible brightness."""
    return 130 + 0.45 * (colors[:, 2] - colors[:, 1])


@pytest.mark.parametrize(("wrong_label_count", "max_error"), [(0, 4), (100, 20)])
def test_the_table_predicts_unseen_colors_even_from_wrong_labels(wrong_label_count, max_error):
    training_colors, test_colors = np.split(np.random.default_rng(0).integers(70, 190, (500, 3)), [400])
    store = UniformImageStore(np.vstack([training_colors, simulate_infrared(training_colors)[:, None].repeat(3, 1)]))
    infrared_labels = np.append(np.roll(np.arange(wrong_label_count), 1), np.arange(wrong_label_count, 400))
    lut = InfraredLut(fit_lut(store, np.repeat([0, 1], 400), np.append(np.arange(400), infrared_labels)))
    predicted = lut.apply(torch.tensor(test_colors)[:, :, None, None])[:, 0, 0, 0].numpy()
    assert np.abs(predicted - simulate_infrared(test_colors)).mean() < max_error
    assert np.corrcoef(predicted, simulate_infrared(test_colors))[0, 1] > 0.8


def test_there_is_no_table_until_infrared_images_have_labels():
    store = UniformImageStore(np.zeros((100, 3)))
    assert fit_lut(store, np.repeat([0, 1], 50), np.append(np.arange(50), np.full(50, -1))) is None


def test_only_visible_images_are_converted_and_the_fitted_table_has_its_mean_weight():
    images = torch.full((400, 3, 4, 2), 100)
    random_values = torch.rand(400, RANDOM_VALUES_PER_IMAGE, generator=torch.manual_seed(0))
    augment = Augment(dye_prob=1, dye_strength=0, dye_fit=0.75)
    lut = InfraredLut(torch.full(NODE_COUNTS, 200.0))
    outputs = augment(images, random_values, torch.arange(400) > 0, infrared_lut=lut)
    assert torch.allclose(outputs[0], torch.tensor(100.0))
    assert outputs[1:].mean() == pytest.approx(175, abs=3)
