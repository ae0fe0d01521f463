"""Rotation, affine motion, perspective, padding and random resizing against torchvision."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torchvision import tv_tensors
from torchvision.transforms import v2

import headrace as hr
from headrace._steps.variants import AsPillow

from steps.with_torchvision import (
    FIXED_MOTIONS,
    assert_alike,
    assert_shares,
    by_torchvision,
    on_pillow,
    pictures,
)
from support import difference, picture, repeated, transform


@pytest.mark.parametrize(("name", "options"), FIXED_MOTIONS, ids=str)
def test_fixed_motions(name, options, level, rng):
    def both(image, interpolation):
        given = options | {"interpolation": interpolation}
        [ours] = transform([image], [getattr(hr, name)(**given)])
        return difference(ours, by_torchvision(getattr(v2, name)(**given), image))

    for image in pictures(rng)[1:12:2]:
        assert both(image, "bilinear").max() <= 1
        assert both(image, "nearest").any(-1).mean() < 0.003  # ties fall either way


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [3, (2, 9), (1, -2, 0, 5)])
def test_pad_is_torchvisions(padding, mode, rng):
    image = picture(rng, 20, 30, "noise")
    options = {"fill": (1, 2, 3)} if mode == "constant" else {"padding_mode": mode}
    cut = image[2:] if padding == (1, -2, 0, 5) else image  # torch reflects before it cuts
    expected = by_torchvision(v2.Pad(np.maximum(padding, 0).tolist(), **options), cut)
    assert_array_equal(transform([image], [hr.Pad(padding, **options)])[0], expected)


def test_random_resize_draws_each_size_alike(rng):
    image = picture(rng, 20, 31)
    images = repeated(image, [hr.RandomResize(8, 13)], 500, ragged=True)["image"]
    assert_shares(np.bincount([len(made) - 8 for made in images]), [1] * 5)
    for made in images[:20]:
        assert_array_equal(made, transform([image], [hr.Resize(len(made))])[0])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomRotation", (40,)),
        ("RandomPerspective", (0.6, 0.8)),
        ("RandomAffine", ((5, 30), (0.1, 0.2), (0.5, 1.2), 20)),
        ("RandomAffine", (0, (0.03, 0), None, (0, 9, -30, 0))),
    ],
)
def test_draws_are_distributed_as_torchvisions(name, arguments):
    """A box shows the motion."""
    boxes = np.array([[50, 20, 60, 45]], np.float32)
    sample = {"image": np.zeros((70, 100, 3), np.uint8), "boxes": boxes}
    ours = repeated(sample, [hr.Decode(boxes="boxes"), getattr(hr, name)(*arguments)], 2000)
    torch.manual_seed(0)
    given = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(70, 100))
    theirs = [getattr(v2, name)(*arguments)(given).numpy() for _ in range(2000)]
    assert_alike(np.concatenate(ours["boxes"]).round(2), np.concatenate(theirs).round(2))


@pytest.mark.parametrize(
    ("interpolation", "as_pillow"),
    [
        ("nearest", False),
        ("bilinear", False),
        ("nearest", True),
        ("bilinear", True),
        ("bicubic", True),
    ],
)
def test_perspective_moves_pixels_masks_and_boxes_alike(interpolation, as_pillow, level, rng):
    """Tiny boxes show where the corners went."""
    image, mask = picture(rng, 50, 71), rng.integers(1, 9, (50, 71), np.uint8)
    corners = [[0, 0], [70, 0], [70, 49], [0, 49]]
    boxes = np.array([*np.tile(corners, 2), [9, 20, 44, 31]], np.float32)
    step = hr.RandomPerspective(0.6, 1, interpolation, {"image": (9, 99, 199), "mask": 255})
    steps = [hr.Decode(masks="mask", boxes="boxes"), AsPillow([step]) if as_pillow else step]
    batch = repeated({"image": image, "mask": mask, "boxes": boxes}, steps, 6)
    for ours, our_mask, our_boxes in zip(
        *(batch[n] for n in ("image", "mask", "boxes")), strict=True
    ):
        ends = our_boxes[:4, :2].round().astype(int).tolist()
        tilt = partial(v2.functional.perspective, startpoints=corners, endpoints=ends)
        theirs = (on_pillow if as_pillow else by_torchvision)(
            partial(tilt, interpolation=interpolation, fill=[9, 99, 199]), image
        )
        sharp = as_pillow or interpolation == "nearest"  # ties fall either way
        assert (difference(ours, theirs) > 1).mean() <= 0.005 * sharp
        assert (our_mask != tilt(tv_tensors.Mask(mask), fill=255).numpy()).mean() < 0.005
        given = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(50, 71))
        assert np.abs(our_boxes - tilt(given).numpy()).max() < 0.001


def test_perspective_leaves_an_image_without_four_corners_alone(rng):
    image = picture(rng, 1, 30, "noise")
    assert (repeated(image, [hr.RandomPerspective(1, 1)], 9)["image"] == image).all()


def test_a_result_past_the_limit_is_refused(rng):
    steps = [hr.Decode(max_pixels=1000), hr.RandomRotation((45, 45), expand=True)]
    with pytest.raises(hr.SampleError, match="over the limit of 1000 pixels"):
        transform([picture(rng, 2, 400)], steps)
    with pytest.raises(hr.SampleError, match="too large to turn"):
        transform([np.zeros((1, 2**22, 1), np.uint8)], [hr.RandomRotation(9)])


def test_extreme_motions_stay_inside_the_image(level, rng):
    image = picture(rng, 9, 9, "flat") | 1
    for scale in (1e-6, 1e6):
        step = hr.RandomAffine(180, (1, 1), (scale, scale), [-89.999, 89.999] * 2, center=(9e6, 0))
        assert np.isin(repeated(image, [step], 50)["image"], [0, *image[0, 0]]).all()
