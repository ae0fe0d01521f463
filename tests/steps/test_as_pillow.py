"""Pillow's arithmetic, against torchvision on Pillow's images."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from torchvision.transforms import v2

import headrace as hr
from headrace._steps.variants import AsPillow

from steps.with_torchvision import FIXED_MOTIONS, on_pillow, pictures
from support import difference, picture, repeated, transform

COLOURS = [
    *[
        ("ColorJitter", {name: (factor, factor)})
        for name in ("brightness", "contrast", "saturation")
        for factor in (0.0, 0.3, 1.7)
    ],
    *[("RandomAdjustSharpness", {"sharpness_factor": n, "p": 1}) for n in (0.1, 1.9)],
    *[(name, {"p": 1}) for name in ("RandomGrayscale", "RandomAutocontrast", "RandomEqualize")],
    *[("Grayscale", {"num_output_channels": n}) for n in (1, 3)],
]


@pytest.mark.parametrize(("name", "options"), COLOURS, ids=str)
def test_colours_are_equal(name, options, level, rng):
    images = pictures(rng)
    images.append(images[0][..., :1])
    steps = [hr.Decode(mode="unchanged"), AsPillow([getattr(hr, name)(**options)])]
    for ours, image in zip(transform(images, steps), images, strict=True):
        assert_array_equal(ours, on_pillow(getattr(v2, name)(**options), image), strict=True)


@pytest.mark.parametrize("turns", [-0.5, -0.013, 0.002, 0.21])
def test_hue_goes_through_eight_bits(turns, level, rng):
    image = picture(rng, 300, 301, "noise")
    [ours] = transform([image], [AsPillow([hr.ColorJitter(hue=(turns, turns))])])
    assert_array_equal(ours, on_pillow(v2.ColorJitter(hue=(turns, turns)), image))


@pytest.mark.parametrize(("name", "options"), FIXED_MOTIONS, ids=str)
def test_warps(name, options, level, rng):
    images = pictures(rng)[1:12:2]
    for interpolation in ("nearest", "bilinear", "bicubic"):
        given = options | {"interpolation": interpolation}
        made = transform(images, [AsPillow([getattr(hr, name)(**given)])])
        for ours, image in zip(made, images, strict=True):
            error = difference(ours, on_pillow(getattr(v2, name)(**given), image))
            if interpolation == "nearest":  # torchvision rounds its random values to float32
                assert error.any(-1).mean() < 0.003
            else:
                assert error.max() <= 1


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_warp_keeps_flat_areas_and_nearly_all_other_levels(interpolation, level, rng):
    images = [picture(rng, 90, 120, kind) for kind in ("flat", "photo")]
    flat, photo = transform(images, [AsPillow([hr.RandomRotation((23, 23), interpolation)])])
    theirs = v2.RandomRotation((23, 23), interpolation)
    assert_array_equal(flat, on_pillow(theirs, images[0]))
    assert difference(photo, on_pillow(theirs, images[1])).mean() < 0.02


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("shear", [(0, 0, 0, 0), (-44, -44, 0, 0), (0, 0, 13, 13), (0, 0, 89, 89)])
def test_shears_along_one_direction(shear, interpolation, level, rng):
    images = pictures(rng)[1:12:2]
    options = {"shear": shear, "interpolation": interpolation, "fill": (9, 99, 199)}
    made = transform(images, [AsPillow([hr.RandomAffine(0, **options)])])
    for ours, image in zip(made, images, strict=True):
        assert difference(ours, on_pillow(v2.RandomAffine(0, **options), image)).max() <= 1


def test_a_bicubic_warp_is_pillows_anywhere(rng):
    image = picture(rng, 40, 50, "noise")
    arguments = (31, 31), "bicubic", True
    [ours] = transform([image], [hr.RandomRotation(*arguments)])
    assert difference(ours, on_pillow(v2.RandomRotation(*arguments), image)).max() <= 1


def test_it_nests_and_ends_with_its_steps(rng):
    image = picture(rng, 30, 40, "noise")
    grey = AsPillow([hr.RandomApply([AsPillow([hr.Pad(0)]), hr.Grayscale()], 1)])
    views = {"pillow": [hr.RandomChoice([grey])], "tensor": [AsPillow([]), hr.Grayscale()]}
    batch = repeated(image, [hr.Views(views)], 1)
    assert_array_equal(batch["pillow"][0], on_pillow(v2.Grayscale(), image))
    assert_array_equal(batch["tensor"][0], transform([image], [hr.Grayscale()])[0])
    assert (batch["pillow"] != batch["tensor"]).any()


def test_it_changes_no_random_value(rng):
    image = picture(rng, 30, 40, "noise")
    first, *inner, last = hr.RandomCrop(25), hr.RandomInvert(), hr.RandomCrop(20), hr.RandomCrop(9)
    expected = repeated(image, [first, *inner, last], 20)["image"]
    assert_array_equal(repeated(image, [first, AsPillow(inner), last], 20)["image"], expected)


def test_extreme_motions_stay_inside_the_image(level, rng):
    image = picture(rng, 9, 9, "flat") | 1
    for interpolation in ("nearest", "bilinear", "bicubic"):
        steps = [
            hr.RandomAffine(180, (1, 1), (scale, scale), [-89.9, 89.9] * 2, interpolation)
            for scale in (1e-6, 1e6)
        ]
        for step in (*steps, hr.RandomPerspective(1, 1, interpolation)):
            assert np.isin(
                repeated(image, [AsPillow([step])], 50)["image"], [0, *image[0, 0]]
            ).all()
