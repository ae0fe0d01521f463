"""The geometry of detection and vision-language models."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

import headrace as hr

from steps.with_torchvision import assert_alike
from support import difference, encode, picture, repeated, transform

BOXES = hr.Decode(boxes="boxes", box_format="xyxy")
CORNERS = np.array([[5, 8, 50, 40], [30, 20, 78, 55], [60, 2, 70, 12]], np.float32)
# Each pixel tells its row and column, and that it is no padding.
PLACES = np.dstack([*np.indices((60, 80), np.uint8), np.full((60, 80), 255, np.uint8)])


def sizes(shapes, step):
    samples = [{"image": np.zeros((*shape, 1), np.uint8)} for shape in shapes]
    with hr.Loader(samples, [hr.Decode(mode="L"), step], batch_size=999, ragged=True) as loader:
        return [image.shape[1:] for image in loader.peek()["image"]]


def random_shapes(rng, count, longest):
    return (longest ** rng.uniform(0.3, 1, (count, 2))).astype(int).tolist()


@pytest.mark.parametrize(
    ("shape", "size", "inner", "corner"),
    [
        ((48, 64), 128, (96, 128), (16, 0)),
        ((100, 33), 64, (64, 21), (0, 21)),  # the odd pixel goes last
        ((50, 200), (31, 50), (12, 50), (9, 0)),  # 12.5 rounds to even
        ((1, 300), 20, (1, 20), (9, 0)),
    ],
)
def test_letterbox_centres_the_image_and_its_fields(shape, size, inner, corner, rng):
    image, mask = picture(rng, *shape), rng.integers(1, 9, shape, np.uint8)
    sample = {"image": image, "mask": mask, "boxes": [[0, 0, *shape[::-1]]]}
    (top, left), (height, width) = corner, np.broadcast_to(size, 2)
    border = (left, top, width - inner[1] - left, height - inner[0] - top)

    def expected(pixels, resample, fill):
        return ImageOps.expand(Image.fromarray(pixels).resize(inner[::-1], resample), border, fill)

    for options, colour, value in [
        ({}, (114,) * 3, 0),
        ({"fill": (1, 2, 3)}, (1, 2, 3), 0),
        ({"fill": {"mask": 255}}, (114,) * 3, 255),
        ({"fill": {"image": 0, "mask": 7}}, 0, 7),
    ]:
        steps = [hr.Decode(masks="mask", boxes="boxes"), hr.Letterbox(size, **options)]
        batch = repeated(sample, steps, 1)
        assert difference(batch["image"][0], expected(image, Image.BILINEAR, colour)).max() <= 1
        assert_array_equal(batch["mask"][0], expected(mask, Image.NEAREST, value))
        assert_allclose(batch["boxes"][0], [[left, top, left + inner[1], top + inner[0]]])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ScaleJitter", ((100, 100), (1, 1))),
        ("ScaleJitter", ((170, 90), (0.7, 0.7))),
        ("RandomShortestSize", (48,)),
        ("RandomShortestSize", ([80], 133)),
        ("RandomZoomOut", (0, (1.1, 1.1), 1)),
    ],
)
def test_sizes_round_as_in_torchvision(name, arguments, rng):
    shapes = random_shapes(rng, 300, 250)
    theirs = getattr(v2, name)(*arguments)
    expected = [theirs(torch.zeros(1, *shape, dtype=torch.uint8)).shape[1:] for shape in shapes]
    assert sizes(shapes, getattr(hr, name)(*arguments)) == expected


def test_no_side_shrinks_to_nothing():
    assert sizes([(1, 90)], hr.ScaleJitter((30, 30), (1, 1))) == [(1, 30)]
    assert sizes([(90, 1)], hr.RandomShortestSize(8, 30)) == [(30, 1)]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ScaleJitter", ((70, 40),)),
        ("RandomShortestSize", ((20, 30, 30, 64), 70)),
        ("RandomZoomOut", (9, (1, 1.2), 0.8)),
        ("RandomIoUCrop", ()),
        ("RandomIoUCrop", (0.1, 0.8, 0.9, 3, [0.2, 0.6], 3)),
    ],
)
def test_random_values_are_distributed_as_in_torchvision(name, arguments):
    def measured(image, boxes):  # the offset keeps rounding errors away from ties
        return [*image.shape[:2], *np.round(np.ravel(boxes).astype(float) + 0.0013, 1)]

    torch.manual_seed(0)
    theirs = getattr(v2, name)(*arguments)
    given = (
        torch.zeros(1, 60, 80, dtype=torch.uint8),
        tv_tensors.BoundingBoxes(CORNERS, format="XYXY", canvas_size=(60, 80)),
    )
    expected = [measured(image[0], boxes) for image, boxes in (theirs(given) for _ in range(300))]
    steps = [BOXES, getattr(hr, name)(*arguments)]
    batch = repeated({"image": PLACES, "boxes": CORNERS}, steps, 1000, ragged=True)
    assert_alike(list(map(measured, batch["image"], batch["boxes"])), expected)


def test_zooming_out_fills_around_the_image():
    step = hr.RandomZoomOut({"image": (1, 2, 3), "mask": 9}, p=1)
    sample = {"image": PLACES, "mask": PLACES[..., 2], "boxes": [[0, 0, 80, 60]]}
    batch = repeated(sample, [hr.Decode(masks="mask", boxes="boxes"), step], 9, ragged=True)
    for image, mask, [box] in zip(batch["image"], batch["mask"], batch["boxes"], strict=True):
        left, top, right, bottom = box.astype(int)
        expected = np.full_like(image, (1, 2, 3))
        expected[top:bottom, left:right] = PLACES
        assert_array_equal(image, expected)
        assert_array_equal(mask, np.where(expected[..., 2] == 255, 255, 9))


@pytest.mark.parametrize("typed", [False, True])
def test_a_crop_keeps_the_boxes_whose_centre_it_holds(typed):
    boxes = tv_tensors.BoundingBoxes(CORNERS, format="XYXY", canvas_size=(60, 80))
    sample = {"image": PLACES, "boxes": boxes if typed else CORNERS, "labels": [0, 1, 2]}
    crop = hr.RandomIoUCrop(sampler_options=[0.3])
    batch = repeated(sample, [crop] if typed else [BOXES, crop], 50, ragged=True)
    later = [hr.Pad(40), hr.RandomRotation((30, 30)), hr.SanitizeBoundingBoxes()]
    labels = repeated(sample, [BOXES, crop, *later], 50, ragged=True)["labels"]
    centres = (CORNERS[:, :2] + CORNERS[:, 2:]) / 2
    for image, made, kept in zip(batch["image"], batch["boxes"], labels, strict=True):
        corner, size = image[0, 0, 1::-1].astype(int), image.shape[1::-1]
        inside = ((corner < centres) & (centres < corner + size)).all(1)
        moved = np.clip(CORNERS - np.tile(corner, 2), 0, size * 2)
        assert_array_equal(made, moved * inside[:, None])
        assert_array_equal(kept, np.flatnonzero(inside))
    assert len({tuple(kept) for kept in labels}) > 2


@pytest.mark.parametrize(
    ("boxes", "options"),
    [
        ([], {}),
        ([[0, 0, 0, 0]], {}),
        ([[9, 9, 11, 11]], {"sampler_options": [0.9]}),
        (CORNERS, {"sampler_options": [0], "min_aspect_ratio": 50, "max_aspect_ratio": 60}),
        (CORNERS, {"sampler_options": [0], "min_scale": 0, "max_scale": 0.001}),
    ],
)
def test_the_image_stays_whole_if_no_crop_can_fit(boxes, options):
    step = hr.RandomIoUCrop(**{"sampler_options": [0]} | options)
    batch = repeated({"image": PLACES, "boxes": boxes}, [BOXES, step], 1)
    assert_array_equal(batch["image"][0], PLACES)
    assert_array_equal(batch["boxes"][0], np.reshape(boxes, (-1, 4)))


def test_a_crop_by_boxes_needs_a_field_of_them():
    with pytest.raises(hr.SampleError, match=r"RandomIoUCrop needs boxes.*Decode\(boxes="):
        transform([PLACES], [hr.RandomIoUCrop()])
    with pytest.raises(ValueError, match="Views makes only images"):
        transform([PLACES], [hr.Views({"one": [hr.RandomIoUCrop()]})])


def test_a_draft_suits_the_crop_that_the_boxes_chose(rng):
    sample = {"image": encode(picture(rng, 600, 800), quality=90), "boxes": CORNERS * 10}
    steps = [hr.RandomIoUCrop(0.05, 0.5, sampler_options=[0]), hr.Resize((32, 32))]
    exact, draft = (
        repeated(sample, [hr.Decode(boxes="boxes", draft=draft), *steps], 40)
        for draft in (False, True)
    )
    assert_array_equal(draft["boxes"], exact["boxes"])
    errors = difference(draft["image"], exact["image"]).mean((1, 2, 3))
    assert errors.min() == 0 < errors.max() < 2  # small windows allow no draft


@pytest.mark.parametrize(
    ("patch", "least", "most"), [(28, 3136, 50176), (32, 1, 4096), (7, 900, 900)]
)
def test_sizes_in_patches_are_those_of_qwen(patch, least, most, rng):
    halves = [patch * n // 2 for n in range(1, 18)]
    shapes = [(1, 1), (1, 200), (2000, 10), *random_shapes(rng, 400, 700)]
    shapes += [(height, width) for height in halves for width in halves]
    step = hr.ResizeToPatches(patch, min_pixels=least, max_pixels=most, interpolation="nearest")
    assert sizes(shapes, step) == [smart_resize(*shape, patch, least, most) for shape in shapes]


def test_strips_that_qwen_refuses_get_a_row_of_patches():
    step = hr.ResizeToPatches(28, min_pixels=3136, max_pixels=10**6)
    assert sizes([(30, 9000), (900, 1)], step) == [(28, 8988), (1680, 28)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hr.Letterbox(0), "size"),
        (lambda: hr.Loader([b""], [hr.Letterbox(64, 256)], batch_size=1), "fill"),
        (lambda: hr.RandomZoomOut(side_range=(0.5, 2)), "side_range"),
        (lambda: hr.RandomZoomOut(side_range=(3, 2)), "side_range"),
        (lambda: hr.RandomIoUCrop(max_scale=1.5), "max_scale"),
        (lambda: hr.RandomIoUCrop(min_aspect_ratio=3), "max_aspect_ratio"),
        (lambda: hr.RandomIoUCrop(sampler_options=[]), "sampler_options"),
        (lambda: hr.RandomIoUCrop(trials=0), "trials"),
        (lambda: hr.ScaleJitter((9, 9), (-1, 2)), "scale_range"),
        (lambda: hr.RandomShortestSize([]), "min_size"),
        (lambda: hr.ResizeToPatches(28, min_pixels=9, max_pixels=8), "max_pixels"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
