"""Colour steps, blur and erasing against torchvision."""

from itertools import permutations, product

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import stats
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

import headrace as hr

from steps.with_torchvision import UNLIKELY, assert_alike, assert_shares, by_torchvision, pictures
from support import difference, encode, picture, pillow_pixels, repeated, transform

FIXED = [
    *(
        (hr.ColorJitter(**{name: (n, n)}), getattr(functional, f"adjust_{name}"), n)
        for name in ("brightness", "contrast", "saturation")
        for n in (0.0, 0.37, 1.2, 2.0)
    ),
    *((hr.ColorJitter(hue=(n, n)), functional.adjust_hue, n) for n in (-0.5, -1e-9, 0.07, 1 / 3)),
    (hr.RandomGrayscale(1), lambda x, _: v2.RandomGrayscale(1)(x), None),
    *((hr.RandomSolarize(n, 1), functional.solarize, n) for n in (0, 99.5, 128, 255)),
]


@pytest.mark.parametrize(("step", "function", "amount"), FIXED)
def test_within_one_level(step, function, amount, level, rng):
    images = pictures(rng)
    for image, ours in zip(images, transform(images, [step]), strict=True):
        assert difference(ours, by_torchvision(function, image, amount)).max() <= 1
    grey = images[0][..., :1]
    [ours] = transform([grey], [hr.Decode(mode="L"), step])
    assert difference(ours, by_torchvision(function, grey, amount)).max() <= 1


@pytest.mark.parametrize("turn", [-0.41, 0.013, 0.5])
def test_hue_across_the_colour_cube(turn):
    cube = np.array(list(product(range(0, 256, 3), repeat=3)), np.uint8).reshape(86, -1, 3)
    [ours] = transform([cube], [hr.ColorJitter(hue=(turn, turn))])
    errors = difference(ours, by_torchvision(functional.adjust_hue, cube, turn))
    assert errors.max() <= 1
    assert errors.mean() < 0.03


@pytest.mark.parametrize(
    ("kernel", "sigma"), [(3, 0.1), (3, 5), (9, 0.6), (23, 2), ((1, 7), 1), ((71, 3), 30)]
)
def test_blur_is_within_one_level(kernel, sigma, level, rng):
    images = pictures(rng)[:6]
    for image, ours in zip(
        images, transform(images, [hr.GaussianBlur(kernel, sigma)]), strict=True
    ):
        errors = difference(ours, by_torchvision(v2.GaussianBlur(kernel, sigma), image))
        assert errors.max() <= 1
        assert errors.mean() < 0.03


def test_a_blur_wider_than_the_image_reflects_again(level, rng):
    for image in pictures(rng)[6:12]:
        padded = np.pad(image, [(7, 7), (7, 7), (0, 0)], "reflect")
        expected = by_torchvision(v2.GaussianBlur(15, 3), padded)[7:-7, 7:-7]
        assert difference(transform([image], [hr.GaussianBlur(15, 3)])[0], expected).max() <= 1


def test_jitter_comes_in_every_order_equally_often(rng):
    image = picture(rng, 24, 24, "noise")
    amounts = {"brightness": 1.6, "contrast": 1.7, "saturation": 1.9, "hue": 0.2}
    steps = {name: hr.ColorJitter(**{name: (n, n)}) for name, n in amounts.items()}
    orders = [transform([image], order)[0].tobytes() for order in permutations(steps.values())]
    jitter = hr.ColorJitter(**{name: (n, n) for name, n in amounts.items()})
    found = [orders.index(made.tobytes()) for made in repeated(image, [jitter], 2400)["image"]]
    assert_shares(np.bincount(found), [1] * 24)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ColorJitter", (0.4, 0.4, 0.2, 0.1)),
        ("ColorJitter", (1.5, None, (0.2, 0.4), 0)),
        ("RandomGrayscale", (0.3,)),
        ("RandomSolarize", (100, 0.2)),
        ("GaussianBlur", (9,)),
        ("RandomErasing", (0.7, (0.1, 0.9), (0.1, 2), (9, 99, 199))),
    ],
)
def test_draws_are_distributed_as_torchvisions(name, arguments, rng):
    def measures(images):
        floats = np.array(images, np.float32)
        halves = floats[:, :8].mean((1, 2)), floats[:, :, :8].std((1, 2))
        return np.concatenate(halves, 1).round(1)

    image = picture(rng, 16, 20, "noise") // (1, 2, 4) // 2 * 2
    image = image.astype(np.uint8)
    torch.manual_seed(0)
    theirs = [by_torchvision(getattr(v2, name)(*arguments), image) for _ in range(1500)]
    ours = repeated(image, [getattr(hr, name)(*arguments)], 1500)["image"]
    assert_alike(measures(ours), measures(theirs))


def test_a_grey_jpeg_has_three_channels_for_colour_steps(rng):
    data = encode(picture(rng, 30, 40)[..., 0])
    steps = [hr.ColorJitter(0.5, 0.5, 0.5), hr.RandomErasing(1, value=(1, 2, 3))]
    assert_array_equal(transform([data], steps), transform([pillow_pixels(data)], steps))


def test_colour_steps_leave_alpha_alone(rng):
    image = rng.integers(0, 256, (9, 9, 4), np.uint8)
    jitter = hr.ColorJitter(0.5, 0.5, 0.5, 0.5)
    [ours] = transform([image], [hr.Decode(mode="RGBA"), jitter])
    assert_array_equal(ours, np.dstack([transform([image[..., :3]], [jitter])[0], image[..., 3]]))


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_erasing_after_normalize_writes_that_value(dtype, layout, level, rng):
    image, value = picture(rng, 50, 64) | 1, (0.1, -7, 0)
    patches = (repeated(image, [hr.RandomErasing(0.8)], 20)["image"] == 0).all(-1, keepdims=True)
    normalize = hr.Normalize(dtype=dtype)
    plain = repeated(image, [normalize], 20)["image"]
    ours = repeated(image, [normalize, hr.RandomErasing(0.8, value=value)], 20, layout=layout)
    ours = np.moveaxis(ours["image"], 1, -1) if layout == "CHW" else ours["image"]
    assert patches.any()
    assert_array_equal(ours, np.where(patches, np.array(value).astype(plain.dtype), plain))


def test_erasing_with_noise(rng):
    image = np.full((100, 100, 3), 255, np.uint8)
    patches = repeated(image, [hr.RandomErasing(1)], 9)["image"] == 0
    erase = hr.RandomErasing(1, value="random")
    levels = repeated(image, [erase], 9)["image"]
    assert_shares(np.bincount(levels[patches]), [1] * 256)
    floats = repeated(image, [hr.Normalize(0, 1), erase], 9)["image"]
    assert stats.kstest(floats[patches], "norm").pvalue > UNLIKELY
    assert abs(np.corrcoef(floats[patches][1:], floats[patches][:-1])[0, 1]) < 0.02
    assert (levels[~patches] == 255).all()
    assert np.allclose(floats[~patches], 1)
    planar = repeated(image, [hr.Normalize(0, 1), erase], 9, layout="CHW")["image"]
    assert_array_equal(np.moveaxis(planar, 1, -1), floats)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomEqualize", ()),
        ("RandomAutocontrast", ()),
        ("RandomInvert", ()),
        ("RandomPosterize", (3,)),
        ("RandomPosterize", (0,)),
        ("RandomAdjustSharpness", (2,)),
    ],
)
def test_single_operations_are_torchvisions_and_as_likely(name, arguments, rng):
    image = picture(rng, 30, 41, "noise") // 2 + 30
    expected = by_torchvision(getattr(v2, name)(*arguments, p=1), image)
    ours = repeated(image, [getattr(hr, name)(*arguments, p=0.3)], 500)["image"]
    changed = (ours != image).any((1, 2, 3))
    assert_shares(np.bincount(changed), [0.7, 0.3])
    assert np.abs(ours[changed].astype(int) - expected).max() <= 1


@pytest.mark.parametrize("before", [1, 2, 3, 4])
@pytest.mark.parametrize("after", [1, 3])
def test_later_steps_get_grayscales_channels(before, after, rng):
    image = rng.integers(0, 256, (30, 41, before), np.uint8)
    fill, mean = [7, 8, 9][:after], [0.1, 0.2, 0.3][:after]
    grey = by_torchvision(v2.Grayscale(after), image[..., : 3 if before > 2 else 1])
    expected = by_torchvision(v2.Pad(2, fill), grey)
    steps = [hr.Decode(mode="unchanged"), hr.Grayscale(after), hr.Pad(2, fill)]
    [ours] = transform([image], [*steps, hr.Normalize(mean, 1)])
    assert difference(((ours + mean) * 255).round(), expected).max() <= 1


def test_grayscale_follows_the_conversion_of_decode(rng):
    image = picture(rng, 30, 41, "noise")
    [grey] = transform([image], [hr.Decode(mode="L")])
    [tripled] = transform([image], [hr.Decode(mode="L"), hr.Grayscale(3), hr.Pad(0, (1, 2, 3))])
    assert_array_equal(tripled, grey.repeat(3, -1), strict=True)
    [single] = transform([grey], [hr.Grayscale()])
    assert difference(single, by_torchvision(v2.Grayscale(), tripled)).max() <= 1


def test_a_channel_count_that_is_random_is_checked_for_each_sample(rng):
    steps = [hr.RandomApply([hr.Grayscale()], 1), hr.Normalize()]
    with pytest.raises(hr.SampleError, match="3 means, but the image's channels number 1"):
        transform([picture(rng, 4, 4)], steps)
