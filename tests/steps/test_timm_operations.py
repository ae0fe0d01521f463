"""timm's policies and erasing, against timm."""

import math
import random
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import auto_augment, random_erasing

import headrace as hr
from headrace._steps.variants import TimmErasing, TimmOperation, TimmRandAugment

from steps.with_torchvision import assert_alike, assert_shares, on_pillow
from support import difference, picture, repeated

FILL = (124, 116, 104)
FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
WARPS = ("Rotate", "Shear", "Translate")


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def both(name, p=1, magnitude=9, std=0, most=None, filters=("bilinear", "bicubic")):
    settings = {"magnitude_std": std, "magnitude_max": most, "img_mean": FILL}
    settings |= {"translate_const": 13, "translate_pct": 0.31}
    settings["interpolation"] = [FILTERS[name] for name in filters]
    ours = TimmOperation(name, p, magnitude, std, most, 13, 0.31, filters, FILL)
    return ours, auto_augment.AugmentOp(name, p, magnitude, settings)


def draws(ours, theirs, image, count):
    expected = np.array([on_pillow(theirs, image) for _ in range(count)])
    return repeated(image, [ours], count)["image"], expected


def measures(images):
    return np.stack([np.mean(images, (1, 2, 3)), np.std(images, (1, 2, 3))], 1).round()


def test_it_knows_all_of_timms_names():
    assert auto_augment.NAME_TO_OP.keys() == TimmOperation.NAMES


@pytest.mark.parametrize("name", sorted(TimmOperation.NAMES - {"GaussianBlurRand"}))
def test_each_operation_has_timms_outcomes(name, level, rng):
    warps = name.startswith(WARPS)
    for size, magnitude in [((37, 70), 0), ((37, 70), 3.3), ((66, 31), 9), ((2, 3), 14)]:
        image = picture(rng, *size) // 2 + picture(rng, *size, "noise") // 3
        steps = both(name, 1, magnitude, most=15, filters=tuple(FILTERS))
        ours, theirs = draws(*steps, image, 60 if warps else 16)
        ours, theirs = ({made.tobytes(): made for made in all}.values() for all in (ours, theirs))
        errors = np.array([[difference(one, other).max() for one in ours] for other in theirs])
        assert max(errors.min(0).max(), errors.min(1).max()) <= warps


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Brightness", {"p": 0.7, "magnitude": 4, "std": 2}),
        ("Brightness", {"magnitude": 9, "std": 3}),
        ("BrightnessIncreasing", {"magnitude": 9, "std": 3, "most": 12}),
        ("SolarizeAdd", {"magnitude": 7, "std": math.inf}),
        ("GaussianBlurRand", {"magnitude": 8}),
    ],
    ids=str,
)
def test_magnitudes_are_distributed_as_timms(name, options, rng):
    image = picture(rng, 8, 8, "noise") // 2
    assert_alike(*map(measures, draws(*both(name, **options), image, 1500)))


def test_rand_augment_is_distributed_as_timms(rng):
    names = auto_augment.rand_augment_choices(None)
    ours, theirs = zip(*(both(name, 0.5, 9, 0.5) for name in names), strict=True)
    steps = TimmRandAugment(ours), auto_augment.RandAugment(theirs)
    assert_alike(*map(measures, draws(*steps, picture(rng, 24, 30), 3000)))
    assert repr(steps[0]) == (
        "TimmRandAugment(2 of 15 operations, p=0.5, magnitude=9, magnitude_std=0.5)"
    )


def test_layers_draw_for_themselves_and_weights_allow_no_repeats():
    def gains(step):
        return Counter(repeated(np.zeros((1, 1, 3), np.uint8), [step], 3000)["image"][:, 0, 0, 0])

    found = gains(TimmRandAugment([TimmOperation("SolarizeAdd", 0.5, 1)]))
    assert_shares([found[n] for n in (0, 11, 22)], [1, 2, 1])
    adding = [TimmOperation("SolarizeAdd", 1, magnitude) for magnitude in (1, 2, 4, 8)]
    found = gains(TimmRandAugment(adding, 2, (3, 2, 1, 0)))
    assert found.keys() == {33, 55, 66}
    assert_shares([found[n] for n in (33, 55, 66)], [35, 16, 9])
    with pytest.raises(ValueError, match="num_layers must be an integer from 0 to 3"):
        TimmRandAugment(adding, 4, (3, 2, 1, 0))


@pytest.mark.parametrize("mode", ["rand", "pixel"])
def test_erasing_is_distributed_as_timms(mode):
    def erased(images):
        values = images.reshape(len(images), -1)
        counts = [min(len(np.unique(row)), 12) for row in values]
        return np.stack([(values != 0).mean(1), values.min(1), values.max(1), counts], 1)

    step = TimmErasing(0.8, (0.02, 1 / 3), (0.3, 1 / 0.3), "random", False, (1, 3), mode == "pixel")
    ours = repeated(np.zeros((24, 30, 3), np.uint8), [hr.Normalize(0, 1), step], 1500)["image"]
    erase = random_erasing.RandomErasing(0.8, mode=mode, max_count=3)
    assert_alike(erased(ours), erased(erase(torch.zeros(1400, 3, 24, 30)).numpy()))
