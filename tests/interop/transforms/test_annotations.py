"""Masks and boxes follow their image through other libraries' transforms."""

import numpy as np
import pytest
import torch
from PIL import ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import headrace as hr

from interop.transforms.comparing import is_native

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


@pytest.mark.parametrize("start", [[], [v2.ToImage(), FLOATS]], ids=["Pillow", "floats"])
def test_v2_transforms_that_run_as_python_move_them_too(start):
    torch.manual_seed(0)
    chain = [v2.RandomChannelPermutation(), v2.RandomZoomOut(side_range=(1, 2)), v2.RandomIoUCrop()]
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
    made = batch((given["image"], {"boxes": boxes}), v2.RandomZoomOut(p=1), 4)
    for image, target in zip(made["image"], made["label"], strict=True):
        assert target["boxes"].tolist() == [bounds(image[0])]


@pytest.mark.parametrize("end", [[], [v2.ToImage(), FLOATS]], ids=["uint8", "floats"])
def test_a_target_loses_the_labels_of_boxes_that_are_cropped_away(end):
    corners = [[0, 0, 5, 5], [22, 12, 34, 30]]
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(40, 60))
    given = sample()["image"], {"boxes": boxes, "labels": torch.tensor([3, 4])}
    [target] = batch(given, [*end, v2.CenterCrop(20), v2.SanitizeBoundingBoxes()])["label"]
    assert (target["boxes"].tolist(), target["labels"].tolist()) == ([[2, 2, 14, 20]], [4])


@pytest.mark.parametrize("alone", [ImageOps.mirror, v1.ElasticTransform(), v2.Lambda(abs)])
def test_a_transform_that_would_leave_them_behind_is_refused(alone):
    given = sample()
    with pytest.raises(ValueError, match=r"'mask' would not follow it: call it in a Map"):
        batch(given, [DECODE, alone])
    with pytest.raises(hr.SourceError, match="'outline' would not follow it"):
        batch({"image": given["image"], "outline": tv_tensors.Mask(np.ones((40, 60)))}, alone)
    with pytest.raises(hr.SourceError, match="the mask in 'mask' would not follow"):
        batch({"image": given["image"], "mask": given["mask"]}, alone)
