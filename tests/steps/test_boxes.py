"""Boxes move with their images."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torchvision import tv_tensors
from torchvision.transforms import v2

import headrace as hr

from support import encode, repeated
from writers import write_samples

BOXES = hr.Decode(boxes=("boxes",))
BLACK = np.zeros((40, 60, 3), np.uint8)


def fixed_steps(steps):
    return [
        [steps.Resize((25, 91)), steps.RandomHorizontalFlip(1)],
        [steps.Resize(17), steps.Pad((1, 2, 3, 4)), steps.RandomVerticalFlip(1)],
        [steps.CenterCrop((21, 70)), steps.CenterCrop(9)],
        [steps.RandomRotation((33, 33), center=(10, 9))],
        [steps.RandomAffine((-20, -20), None, (1.3, 1.3), (9, 9, 20, 20)), steps.CenterCrop(30)],
    ]


@pytest.mark.parametrize(("ours", "theirs"), [*zip(fixed_steps(hr), fixed_steps(v2), strict=True)])
def test_they_move_are_clipped_and_dropped_as_in_torchvision(ours, theirs, rng):
    boxes = np.sort(rng.uniform(0, (60, 40), (50, 2, 2)), 1).reshape(-1, 4).astype(np.float32)
    sample = {"image": BLACK, "boxes": boxes, "labels": np.arange(50)}
    given = {
        "image": torch.zeros(3, 40, 60),
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(40, 60)),
        "labels": torch.arange(50),
    }
    for least in (None, (1, 1), (3, 40)):
        drop = [[steps.SanitizeBoundingBoxes(*least)] if least else [] for steps in (hr, v2)]
        batch = repeated(sample, [BOXES, *ours, *drop[0]], 1)
        expected = v2.Compose(theirs + drop[1])(given)
        assert batch["boxes"][0].dtype == np.float32
        assert_allclose(batch["boxes"][0], expected["boxes"], atol=1e-3)
        assert_array_equal(batch["labels"][0], expected["labels"])
    assert 0 < len(batch["labels"][0]) < 50


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_box_stays_around_its_object(format, orientation):
    image = BLACK.copy()
    image[8:24, 16:48] = 255
    sample = {"image": encode(image, format, orientation), "boxes": [[16, 8, 48, 24]]}
    steps = [
        hr.RandomResizedCrop((70, 50), (0.7, 1)),
        hr.RandomHorizontalFlip(),
        hr.RandomCrop(60, 9),
        hr.RandomRotation(180, expand=True),
    ]
    decode = hr.Decode(boxes="boxes", annotations="stored")
    batch = repeated(sample, [decode, *steps], 20, ragged=True)
    for made, [box] in zip(batch["image"], batch["boxes"], strict=True):
        rows, columns = np.nonzero(made[..., 0] > 127)
        assert_allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=2)


@pytest.mark.parametrize("labels", ["[1, 2]", [1, 2], np.array([2, 1])[::-1]])
def test_labels_are_new_arrays_also_when_nothing_drops_them(labels):
    sample = {"image": BLACK, "boxes": np.ones((2, 4)), "labels": labels}
    first, second = repeated(sample, [BOXES], 2, output="torch")["labels"]
    first += 1
    assert second.tolist() == [1, 2]


def test_every_source_gives_lists(tmp_path):
    boxes = [[0.0, 0.0, 9.0, 9.0, 30.0, 20.0, 70.0, 25.0], [], [1.0, 1.0, 2.0, 2.0]]
    samples = [
        {"image": encode(BLACK), "boxes": corners, "labels": [7, 8][: len(corners) // 4]}
        for corners in boxes
    ]
    (tmp_path / "a.jpg").write_bytes(encode(BLACK))
    rows = (f'a.jpg,"{sample["boxes"]}","{sample["labels"]}"\n' for sample in samples)
    (tmp_path / "list.csv").write_text("image,boxes,labels\n" + "".join(rows))
    records = hr.TFRecord(write_samples(tmp_path / "records", samples))
    steps = [BOXES, hr.CenterCrop((20, 50)), hr.SanitizeBoundingBoxes()]
    for source in (samples, records, hr.CSV(tmp_path / "list.csv")):
        for batch_size in (1, 3):
            batches = list(hr.Loader(source, steps, batch_size=batch_size, output="torch"))
            found = [(b, n) for x in batches for b, n in zip(x["boxes"], x["labels"], strict=True)]
            assert [b.tolist() for b, _ in found] == [[[25, 10, 50, 15]], [], []]
            assert [(b.shape[1], n.dtype) for b, n in found] == [(4, torch.int64)] * 3
            assert [n.tolist() for _, n in found] == [[8], [], []]


@pytest.mark.parametrize(
    ("getter", "dropped"),
    [
        ("default", ["Class_Labels", "area"]),
        (None, []),
        ("area", ["area"]),
        (["names", "area"], ["area", "names"]),
        (lambda sample: sample["names"], ["names"]),
        (lambda sample: (sample["area"], sample["names"]), ["area", "names"]),
    ],
)
def test_which_labels_are_dropped(getter, dropped):
    fields = {"Class_Labels": torch.tensor([1, 2]), "area": [0.0, 4.0], "names": ["a", "b"]}
    sample = {"image": BLACK, "boxes": [[0, 0, 0, 9], [1, 1, 3, 3]]} | fields
    batch = repeated(sample, [BOXES, hr.SanitizeBoundingBoxes(labels_getter=getter)], 2)
    for name, values in fields.items():
        assert list(batch[name][0]) == list(values[name in dropped :])
    assert len(sample["boxes"]) == len(sample["area"]) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"boxes": [[5, 5, 3, 9]]}, r"'boxes': the box \[5.0, 5.0, 3.0, 9.0\] is not \(left, top"),
        ({"boxes": [[0, 0, 1, np.nan]]}, "the box .*nan"),
        ({"boxes": np.zeros((4, 5))}, r"not of shape \(4, 5\)"),
        ({"boxes": "1 2 3"}, "not '1 2 3'"),
        (
            {"boxes": tv_tensors.BoundingBoxes([1.0] * 5, format="XYWHR", canvas_size=(9, 9))},
            "XYWHR",
        ),
        ({"boxes": None}, "not None"),
        ({"boxes": [0, 0, 1, 1, 0, 0, 1, 1]}, "its 'labels': it has 1 labels for 2 boxes"),
        ({}, r"it has no field 'boxes', only \['labels'\]"),
    ],
)
def test_bad_boxes_are_an_error(fields, message):
    with pytest.raises(hr.SampleError, match=f"sample 0: .*{message}"):
        repeated({"image": BLACK, "labels": [1]} | fields, [BOXES, hr.SanitizeBoundingBoxes()], 1)
