import json

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_mask
from torchvision import tv_tensors

import headrace as hr
from headrace import _native
from headrace._sources.instances import InstanceMasks

from support import encode, picture, repeated

BLACK = np.zeros((20, 30, 3), np.uint8)
NAMED = hr.Decode(boxes="boxes", masks="masks")


def reference(segmentation, height, width):
    if isinstance(segmentation, list):
        return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(segmentation, height, width)))
    is_plain = isinstance(segmentation["counts"], list)
    return coco_mask.decode(
        coco_mask.frPyObjects(segmentation, height, width) if is_plain else segmentation
    )


def random_polygons(rng, height, width):
    """They cross themselves and each other, leave the image, and repeat corners."""
    polygons = []
    for _ in range(rng.integers(1, 4)):
        corners = rng.uniform(-0.4, 1.4, (rng.integers(3, 9), 2)) * (width, height)
        corners = corners.round(rng.choice([0, 1, 2]))
        corners[rng.random(len(corners)) < 0.1] = corners[0]
        polygons.append(corners.ravel().tolist())
    return polygons


def run_lengths(mask):
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0))
    return np.diff([0, *changes, mask.size]).tolist()


def test_polygons_cover_the_pixels_that_pycocotools_gives_them():
    rng = np.random.default_rng(0)
    for _ in range(1500):
        height, width = rng.integers(1, 70, 2).tolist()
        polygons = random_polygons(rng, height, width)
        [ours] = np.asarray(InstanceMasks((height, width), [polygons]))
        assert np.array_equal(ours, reference(polygons, height, width)), (height, width, polygons)


def test_run_length_codes_are_read_plain_and_compressed():
    rng = np.random.default_rng(1)
    for _ in range(200):
        size = rng.integers(1, 90, 2).tolist()
        mask = np.uint8(picture(rng, *size)[..., 0] > rng.choice([-1, 60, 128, 255]))
        compressed = coco_mask.encode(np.asfortranarray(mask))
        forms = [compressed["counts"], compressed["counts"].decode(), run_lengths(mask)]
        codes = [{"size": size, "counts": counts} for counts in forms]
        assert np.array_equal(InstanceMasks(tuple(size), codes), [mask] * 3)


def test_cocos_own_instances_equal_pycocotools(public_data):
    file = json.loads((public_data / "coco/annotations/instances_train2017.json").read_text())
    sizes = {image["id"]: (image["height"], image["width"]) for image in file["images"]}
    assert file["annotations"]
    for annotation in file["annotations"]:
        size, segmentation = sizes[annotation["image_id"]], annotation["segmentation"]
        assert np.array_equal(InstanceMasks(size, [segmentation]), [reference(segmentation, *size)])


def test_odd_polygons_are_drawn_as_far_as_they_have_an_inside():
    square = [2, 2, 8, 2, 8, 8, 2, 8]
    far = [-6e7, -6e7, 6e7, -6e7, 6e7, 6e7, -6e7, 6e7]
    masks = np.asarray(InstanceMasks((9, 9), [[], [[1, 1]], [[1, 1, 7, 7], square], square, [far]]))
    assert masks.sum((1, 2)).tolist() == [0, 0, 36, 36, 81]


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([[1, 2, 3, 4, 5]], "5 numbers, which are not pairs"),
        ([[1, 2, 3, 4, 5, float("nan")]], "no number"),
        ([["a", "b"]], "must be polygons"),
        (None, "must be polygons"),
        ({"counts": [600]}, "must be polygons"),
        ({"size": [30, 20], "counts": [600]}, r"for the size \(30, 20\)"),
        ({"size": [20, 30], "counts": [599]}, "does not fill"),
        ({"size": [20, 30], "counts": [300, 301]}, "overflows"),
        ({"size": [20, 30], "counts": [-1, 601]}, "a run of -1"),
        ({"size": [20, 30], "counts": "h~"}, "damaged"),
    ],
)
def test_a_bad_instance_is_its_samples_error(segmentation, message):
    bad = {"image": BLACK, "masks": InstanceMasks((20, 30), [[], segmentation])}
    with pytest.raises(hr.SampleError, match=f"sample 0: its 'masks': instance 1.*{message}"):
        repeated(bad, [hr.Decode(masks="masks")], 1)


def test_damaged_compressed_codes_are_refused_or_read_as_pycocotools_does():
    rng, outcomes = np.random.default_rng(2), set()
    mask = np.asfortranarray(picture(rng, 12, 9)[..., 0] > 128, np.uint8)
    good = coco_mask.encode(mask)["counts"]
    for _ in range(5000):
        text = bytearray(good * int(rng.integers(1, 3)) if rng.random() < 0.1 else good)
        for at in rng.integers(len(text), size=rng.integers(1, 4)):
            text[at : at + rng.integers(2)] = rng.integers(
                44, 116, rng.choice([0, 1, 1, 14]), "u1"
            ).data
        code = {"size": [12, 9], "counts": bytes(text)}
        try:
            [ours] = np.asarray(InstanceMasks((12, 9), [code]))
        except _native.SampleFailure:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert np.array_equal(ours, coco_mask.decode(code))
    assert len(outcomes) == 2


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [
            hr.ScaleJitter((64, 64)),
            hr.RandomCrop(64, pad_if_needed=True),
            hr.RandomHorizontalFlip(),
        ],
        [hr.RandomResizedCrop(33), hr.RandomVerticalFlip(), hr.Pad(3, padding_mode="reflect")],
        [hr.Pad(5, padding_mode="symmetric"), hr.RandomRotation(40)],
    ],
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_each_instance_moves_as_a_mask_of_its_own_would(steps, orientation):
    rng = np.random.default_rng(3)
    lazy = InstanceMasks((40, 50), [random_polygons(rng, 40, 50) for _ in range(3)])
    photo = encode(picture(rng, 40, 50), orientation=orientation)
    singles = dict(zip("abc", np.asarray(lazy), strict=True))
    sample = {"image": photo, "masks": lazy, "arrays": np.asarray(lazy, bool)} | singles
    batch = repeated(sample, [hr.Decode(masks=("masks", "arrays", *singles)), *steps], 12)
    for name in ("masks", "arrays"):
        assert isinstance(batch[name], list)
        assert batch[name][0].dtype == np.uint8
        assert np.array_equal(batch[name], np.stack([batch[name] for name in singles], 1))


def instances(count):
    """Squares side by side, each with its number in every field."""
    numbers = np.arange(count)
    masks = np.zeros((count, 20, 30), np.uint8)
    for n in numbers:
        masks[n, 5:10, 6 * n : 6 * n + 5] = n + 1
    return {
        "image": BLACK,
        "boxes": np.array([[6 * n, 5, 6 * n + 5, 10] for n in numbers]).reshape(-1, 4),
        "masks": masks,
        "keypoints": np.array([[[6 * n + 2, 7, n + 1]] * 2 for n in numbers]).reshape(-1, 2, 3),
        "labels": numbers,
        "area": numbers / 1,
        "iscrowd": numbers.tolist(),
        "size": np.array([20, 30]),
    }


@pytest.mark.parametrize("between", [[], [hr.Map(lambda sample, rng: sample)]])
def test_sanitizing_drops_an_instance_from_every_field(between):
    decode = hr.Decode(boxes="boxes", masks="masks", keypoints="keypoints")
    steps = [decode, hr.RandomCrop((20, 9)), *between, hr.SanitizeBoundingBoxes()]
    samples = [instances(n % 6) for n in range(60)]
    batch = hr.Loader(samples, steps, batch_size=60).peek()
    assert {len(labels) for labels in batch["labels"]} >= {0, 1, 2}
    assert batch["size"].shape == (60, 2)
    for n, labels in enumerate(batch["labels"]):
        masks, boxes, points = batch["masks"][n], batch["boxes"][n], batch["keypoints"][n]
        assert masks.shape == (len(labels), 20, 9)
        assert points.shape == (len(labels), 2, 3)
        assert list(batch["area"][n]) == list(batch["iscrowd"][n]) == list(labels)
        for mask, box, label, [(x, _, seen), _] in zip(masks, boxes, labels, points, strict=True):
            assert mask.max() == label + 1
            assert Image.fromarray(mask).getbbox() == tuple(box)
            assert seen == (label + 1 if 0 <= x <= 9 else 0)


def test_sanitizing_reaches_into_a_target_of_tv_tensors():
    plain = instances(5)
    target = {
        "boxes": tv_tensors.BoundingBoxes(plain["boxes"], format="XYXY", canvas_size=(20, 30)),
        "masks": tv_tensors.Mask(plain["masks"]),
        "labels": torch.arange(5),
        "area": [0, 1, 2, 3, 4],
        "image_id": 7,
    }
    for getter in ("default", ("labels", "area"), lambda s: (s["y"]["labels"], s["y"]["area"])):
        steps = [hr.CenterCrop((20, 10)), hr.SanitizeBoundingBoxes(labels_getter=getter)]
        [moved] = repeated({"image": BLACK, "y": target}, steps, 1)["y"]
        assert moved["boxes"].tolist() == [[0, 5, 1, 10], [2, 5, 7, 10], [8, 5, 10, 10]]
        assert moved["masks"].amax((1, 2)).tolist() == [2, 3, 4]
        assert moved["labels"].tolist() == moved["area"] == [1, 2, 3]
    assert len(target["labels"]) == 5
    [moved] = repeated({"image": BLACK, "y": target}, [hr.SanitizeBoundingBoxes(9)], 1)["y"]
    assert (moved["masks"].shape, moved["masks"].dtype) == ((0, 20, 30), torch.uint8)


def test_sanitizing_needs_boxes_and_an_entry_for_each():
    sanitize = hr.SanitizeBoundingBoxes()
    with pytest.raises(hr.SourceError, match="needs one field of boxes"):
        repeated({"image": BLACK, "label": 1}, [sanitize], 1)
    sample = {name: instances(3)[name] for name in ("image", "boxes", "labels")}
    for count in (0, 2):
        with pytest.raises(hr.SampleError, match=f"its 'masks': it has {count} masks for 3 boxes"):
            repeated(sample | {"masks": instances(count)["masks"]}, [NAMED, sanitize], 1)


def test_a_stored_source_without_boxes_is_refused_at_once(photos):
    with pytest.raises(ValueError, match="needs one field of boxes"):
        hr.Loader(hr.Folder(photos), [hr.SanitizeBoundingBoxes()], batch_size=1)


def test_a_stack_of_one_stays_a_stack_beside_boxes_or_under_a_plural():
    one, box = np.ones((1, 20, 30), np.uint8), {"boxes": [[0, 0, 5, 5]]}
    for name, others, shape in [
        ("masks", {}, (1, 20, 30)),
        ("mask", box, (1, 20, 30)),
        ("mask", {}, (20, 30)),
    ]:
        decode = hr.Decode(masks=name, boxes=tuple(others))
        assert repeated({"image": BLACK, name: one} | others, [decode], 1)[name][0].shape == shape
    with pytest.raises(hr.SampleError, match='call a stack of instances "masks"'):
        repeated({"image": BLACK, "mask": one.repeat(2, 0)}, [hr.Decode(masks="mask")], 1)


def test_a_map_before_decoding_gets_an_array():
    def merged(sample, rng):
        return sample | {"masks": sample["masks"].max(0)}

    sample = {"image": BLACK, "masks": InstanceMasks((20, 30), [[[2, 2, 8, 2, 8, 8, 2, 8]]] * 2)}
    batch = repeated(sample, [hr.Map(merged, decode=False), hr.Decode(masks="masks")], 2)
    assert batch["masks"].sum((1, 2)).tolist() == [36, 36]


def test_a_field_of_another_name_is_not_left_out_of_line():
    samples = [
        {name: instances(n % 6)[name] for name in ("image", "boxes", "labels", "size")}
        | {"track": list(range(n % 6))}
        for n in range(60)
    ]

    def batch(getter):
        sanitize = hr.SanitizeBoundingBoxes(labels_getter=getter)
        steps = [hr.Decode(boxes="boxes"), hr.CenterCrop(9), sanitize]
        return hr.Loader(samples, steps, batch_size=60).peek()

    with pytest.raises(hr.SourceError, match=r"'track' has an entry for each box.*labels_getter"):
        batch("default")
    named = batch(("labels", "track"))
    assert list(map(list, named["track"])) == list(map(list, named["labels"]))


def test_pixels_are_not_taken_for_fractions():
    sample = {"image": BLACK, "boxes": [[0.5, 0.5, 1.2, 1], [10, 8, 6, 4]]}
    with pytest.raises(hr.SampleError, match=r"\[10.0, 8.0, 6.0, 4.0\] looks like pixels"):
        repeated(sample, [hr.Decode(boxes="boxes", box_format="relative_cxcywh")], 1)


@pytest.mark.parametrize("name", ["depth", "instance_masks", "conditioning_image"])
def test_usual_names_are_not_left_behind(name):
    with pytest.raises(hr.SourceError, match=f"'{name}' would not follow"):
        repeated({"image": BLACK, name: BLACK[..., 0]}, [hr.RandomHorizontalFlip()], 1)
