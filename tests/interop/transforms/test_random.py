"""Random transforms draw from their library's distributions."""

import random

import numpy as np
import open_clip
import pytest
import torch
from timm.data import create_transform
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from interop.transforms.comparing import MEAN, STD, is_native, loaded, opened, planes
from steps.with_torchvision import assert_alike
from support import encode, picture

DRAWS = 300
ROWS, COLUMNS = np.mgrid[:36, :48]
# Red and green tell where a pixel came from.
PIXELS = np.dstack(
    [ROWS * 6 + 9, COLUMNS * 4 + 30, picture(np.random.default_rng(0), 36, 48)[..., 2]]
)
FILE = encode(PIXELS.astype(np.uint8), "PNG")


@pytest.fixture(autouse=True)
def seeded():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)


def measures(image):
    image = np.asarray(image, float)
    halves = image[0, : image.shape[1] // 2].mean(), image[1, :, : image.shape[2] // 2].mean()
    return [*image.mean(axis=(1, 2)), *image.std(axis=(1, 2)), *halves, *image.shape]


def assert_same_distribution(transform, level):
    assert is_native(transform)
    ours, image = loaded([FILE] * DRAWS, transform), opened(FILE)
    theirs = [planes(transform(image)) for _ in range(DRAWS)]
    assert ours[0].dtype == theirs[0].dtype
    # Many draws change nothing. Noise of a level keeps rounding from parting those in two.
    noise = np.random.default_rng(0).normal(0, level, (2, DRAWS, len(measures(ours[0]))))
    assert_alike(*np.array([list(map(measures, made)) for made in (ours, theirs)]) + noise)


def chains(t):
    floats = [t.PILToTensor(), t.ConvertImageDtype(torch.float32)]
    yield [t.RandomResizedCrop(16, (0.3, 0.8), (0.5, 1)), t.RandomHorizontalFlip(0.2)], 1
    yield [t.RandomCrop((44, 30), (9, 1, 0, 4), True, padding_mode="reflect")], 1
    yield [t.RandomApply([t.ColorJitter(0.6, 0.1, 0.4, 0.1)], 0.7), t.RandomGrayscale(0.3)], 1
    yield [t.RandomChoice([t.RandomRotation(50), t.RandomAffine(0, (0.4, 0.1))], [1, 3])], 1
    yield [t.RandomPerspective(0.8, 0.7, InterpolationMode.BICUBIC, fill=200)], 1
    yield [t.RandAugment(3, 20, fill=[200] * 3)], 1
    yield [t.PILToTensor(), t.TrivialAugmentWide()], 1
    yield [t.AutoAugment(t.AutoAugmentPolicy.SVHN)], 1
    yield [*floats, t.RandomErasing(0.8, value=1.0), t.Normalize(MEAN, STD)], 1 / 57
    yield [*floats, t.RandomErasing(0.8, value="random")], 1 / 255
    yield [*floats, t.Normalize(MEAN, STD), t.RandomErasing(0.8, value=(3, -3, 0.5))], 1 / 57


@pytest.mark.parametrize(
    ("transform", "level"), [(t.Compose(c), level) for t in (v1, v2) for c, level in chains(t)]
)
def test_torchvision(transform, level):
    assert_same_distribution(transform, level)


@pytest.mark.parametrize(
    "options",
    [
        {"color_jitter_prob": 0.5, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.1, "vflip": 0.3},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"},
        {"auto_augment": "rand-m7-n3-p0.9-tweights", "interpolation": "bicubic"},
        {"auto_augment": "original", "re_prob": 0.9, "re_mode": "rand", "re_count": 3},
        {"auto_augment": "3a", "use_prefetcher": True},
        {"train_crop_mode": "rkrc", "color_jitter": None, "scale": (0.3, 3), "ratio": (0.5, 2)},
        {"train_crop_mode": "rkrr", "color_jitter": None, "scale": (0.3, 3)},
    ],
    ids=str,
)
def test_timm(options):
    transform = create_transform(24, is_training=True, **{"interpolation": "random"} | options)
    assert_same_distribution(transform, 1 if "use_prefetcher" in options else 1 / 57)


def test_timms_sizes_and_erasing_on_their_own():
    resize = create_transform(24, is_training=True, train_crop_mode="rkrc", scale=(0.3, 2))
    assert_same_distribution(resize.transforms[0], 1)
    assert_same_distribution(v1.Compose([v1.PILToTensor(), RandomErasing(0.9, max_count=4)]), 1)


@pytest.mark.filterwarnings("ignore:Unused augmentation")  # it does use them
def test_open_clip():
    jitter = {
        "color_jitter": (0.5, 0.3, 0.3, 0.1),
        "color_jitter_prob": 0.6,
        "gray_scale_prob": 0.4,
    }
    assert_same_distribution(open_clip.image_transform(24, True, aug_cfg=jitter), 1 / 66)
