"""Masks and boxes follow their image through other libraries' transforms."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import headrace as hr

from interop.transforms.comparing import is_native
from steps.with_torchvision import assert_alike

DECODE = hr.Decode(masks="mask", boxes="boxes")
FLOATS = v2.ToDtype(torch.float32, scale=True)


def sample():
    """A white object on black, with its mask and its box."""
    mask = np.zeros((40, 60), np.uint16)
    mask[8:30, 10:34] = 300
    image = np.repeat(np.uint8(255) * (mask[..., None] > 0), 3, axis=-1)
    return {"image": image, "mask": mask, "boxes": [[10, 8, 34, 30]], "labels": [5]}


def batch(given, steps, count=1):
    with hr.Loader([given] * count, steps, batch_size=count, ragged=True) as loader:
        return loader.peek()


def bounds(where):
    rows, columns = np.nonzero(where)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_native_transforms_move_them_and_have_a_fill_for_masks():
    pad = v2.Pad((1, 2, 3, 4), {tv_tensors.Mask: 255, "others": 7})
    steps = [DECODE, v2.Compose([v2.ToImage(), pad, v2.RandomHorizontalFlip(1)])]
    assert is_native(steps)
    made = batch(sample(), steps)
    assert made["boxes"][0].tolist() == [[29, 10, 53, 32]] == [bounds(made["mask"][0] == 300)]
    assert (made["image"][0][0, 0, 0], made["mask"][0][0, 0]) == (7, 255)


def in_python(kind):
    """A subclass runs as Python. This one passes for torchvision's own."""
    return type(f"Other{kind.__name__}", (kind,), {"__module__": kind.__module__})


@pytest.mark.parametrize("start", [[], [v2.ToImage(), FLOATS]], ids=["Pillow", "floats"])
def test_v2_transforms_that_run_as_python_move_them_too(start):
    torch.manual_seed(0)
    chain = [v2.RandomChannelPermutation(), in_python(v2.RandomZoomOut)(side_range=(1, 2))]
    chain += [in_python(v2.RandomIoUCrop)()]
    chain += [v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes(), v2.ToImage(), FLOATS]
    made = batch(sample(), [DECODE, v2.Compose(start + chain)], 12)
    assert len({image.shape for image in made["image"]}) > 6
    for image, mask, boxes in zip(made["image"], made["mask"], made["boxes"], strict=True):
        assert mask.dtype == np.uint16
        assert np.array_equal(image[0] > 0.5, mask == 300)
        assert boxes.tolist() == [bounds(mask)]
    assert [labels.tolist() for labels in made["labels"]] == [[5]] * 12


def test_typed_fields_follow_such_a_transform():
    given = sample()
    boxes = tv_tensors.BoundingBoxes(given["boxes"], format="XYXY", canvas_size=(40, 60))
    made = batch((given["image"], {"boxes": boxes}), in_python(v2.RandomZoomOut)(p=1), 4)
    for image, target in zip(made["image"], made["label"], strict=True):
        assert target["boxes"].tolist() == [bounds(image[0])]


@pytest.mark.parametrize("end", [[], [v2.ToImage(), FLOATS]], ids=["uint8", "floats"])
def test_a_target_loses_the_labels_of_boxes_that_are_cropped_away(end):
    corners = [[0, 0, 5, 5], [22, 12, 34, 30]]
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(40, 60))
    given = sample()["image"], {"boxes": boxes, "labels": torch.tensor([3, 4])}
    [target] = batch(given, [*end, v2.CenterCrop(20), v2.SanitizeBoundingBoxes()])["label"]
    assert (target["boxes"].tolist(), target["labels"].tolist()) == ([[2, 2, 14, 20]], [4])


PRESETS = {
    "ssd": [v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}), v2.RandomIoUCrop()],
    "lsj": [v2.ScaleJitter((48, 48)), v2.RandomCrop(48, pad_if_needed=True)],
    "multiscale": [v2.RandomShortestSize((24, 32, 56), 70)],
}


@pytest.mark.parametrize("name", PRESETS)
def test_the_reference_presets_for_detection_run_natively(name):
    last = [v2.ConvertBoundingBoxFormat("XYXY"), v2.SanitizeBoundingBoxes(), v2.ToPureTensor()]
    chain = v2.Compose([v2.ToImage(), *PRESETS[name], v2.RandomHorizontalFlip(), FLOATS, *last])
    assert is_native(chain)
    corners = [[10.0, 8, 24, 22], [50, 1, 6, 5]]
    target = {
        "boxes": tv_tensors.BoundingBoxes(corners, format="XYWH", canvas_size=(40, 60)),
        "masks": tv_tensors.Mask(np.uint8([sample()["mask"] > 0, np.zeros((40, 60))])),
        "labels": torch.tensor([1, 2]),
    }

    def measured(image, target):
        assert len(target["boxes"]) == len(target["labels"])
        assert target["masks"].shape == (len(target["labels"]), *image.shape[1:])
        sums = target["labels"].sum(), target["boxes"].sum(), image.mean() * 100
        return [*image.shape, *(round(float(value) + 0.013) for value in sums)]

    torch.manual_seed(0)
    theirs = [measured(*chain(Image.fromarray(sample()["image"]), target)) for _ in range(150)]
    made = batch((sample()["image"], target), chain, 300)
    assert_alike(list(map(measured, made["image"], made["label"])), theirs)


def test_a_function_that_picks_labels_from_a_pair_runs_as_python():
    boxes = tv_tensors.BoundingBoxes(
        [[0, 0, 0, 5], [2, 2, 9, 9]], format="XYXY", canvas_size=(40, 60)
    )
    drop = v2.SanitizeBoundingBoxes(labels_getter=lambda pair: pair[1]["kinds"])
    [target] = batch((sample()["image"], {"boxes": boxes, "kinds": torch.tensor([3, 4])}), drop)[
        "label"
    ]
    assert target["kinds"].tolist() == [4]


@pytest.mark.parametrize("alone", [ImageOps.mirror, v1.ElasticTransform(), v2.Lambda(abs)])
def test_a_transform_that_would_leave_them_behind_is_refused(alone):
    given = sample()
    with pytest.raises(ValueError, match=r"'mask' would not follow it: call it in a Map"):
        batch(given, [DECODE, alone])
    with pytest.raises(hr.SourceError, match="'outline' would not follow it"):
        batch({"image": given["image"], "outline": tv_tensors.Mask(np.ones((40, 60)))}, alone)
    with pytest.raises(hr.SourceError, match="the mask in 'mask' would not follow"):
        batch({"image": given["image"], "mask": given["mask"]}, alone)
