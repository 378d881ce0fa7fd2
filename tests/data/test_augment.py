import numpy as np
import pytest
import torch
import torch.nn.functional as F

from reid_toolkit.data.transforms.augment import ERASING_COLOR, RANDOM_VALUES_PER_IMAGE, Augment


@pytest.fixture
def images():
    return torch.randint(1, 200, (64, 3, 16, 8), dtype=torch.uint8, generator=torch.manual_seed(0))


def apply_augment(images, is_channel_view=None, **options):
    return Augment(**options)(images, torch.rand(len(images), RANDOM_VALUES_PER_IMAGE), is_channel_view=is_channel_view)


def test_no_augmentation_is_the_identity_and_a_flip_is_exact(images):
    assert torch.allclose(apply_augment(images), images.float(), atol=1e-3)
    assert torch.allclose(apply_augment(images, mirror_prob=1), images.flip(3).float(), atol=1e-3)


def test_padding_gives_every_whole_pixel_crop(images):
    offsets = set()
    for padded, crop in zip(F.pad(images.float(), (1, 1, 1, 1)), apply_augment(images, pad_pixels=1)):
        [offset] = [
            (y, x) for y, x in np.ndindex(3, 3) if torch.allclose(padded[:, y : y + 16, x : x + 8], crop, atol=1e-2)
        ]
        offsets.add(offset)
    assert len(offsets) == 9


def test_erasing_fills_one_rectangle_of_the_stated_area(images):
    erased_images = apply_augment(images, erase_prob=1, erase_area=(0.125, 0.125))
    is_erased = (erased_images == torch.tensor(ERASING_COLOR)[:, None, None]).all(1)
    assert torch.equal(is_erased, is_erased.any(2, keepdim=True) & is_erased.any(1, keepdim=True))
    assert is_erased.float().mean() == pytest.approx(0.125, abs=0.01)


def test_grayscale_is_the_luma(images):
    luma = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
    assert torch.allclose(apply_augment(images, grey_prob=1), luma.expand(-1, 3, -1, -1), atol=1e-2)


def test_a_channel_view_copies_one_random_channel(images):
    views = apply_augment(images, is_channel_view=torch.arange(64) >= 8)
    assert torch.allclose(views[:8], images[:8].float(), atol=1e-2)
    counts_by_channel = ((views[8:, None] - images[8:, :, None]).abs().amax((2, 3, 4)) < 1e-2).sum(0)
    assert counts_by_channel.sum() == 56
    assert counts_by_channel.min() > 8


def test_brightness_spans_its_range(images):
    gains = apply_augment(images, brightness=0.2).sum((1, 2, 3)) / images.sum((1, 2, 3))
    assert 0.8 <= gains.min() < 0.85 < 1.15 < gains.max() <= 1.2
