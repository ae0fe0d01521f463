"""torchvision's COCO data sets, beside their own items."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torchvision import datasets, tv_tensors
from torchvision.transforms import v2

import headrace as hr

from coco_files import content, write_coco

KEYS = ["image_id", "boxes", "labels", "masks", "area"]


def wrapped(files, keys=KEYS, kind=datasets.CocoDetection, **transforms):
    return datasets.wrap_dataset_for_transforms_v2(kind(*files, **transforms), keys)


def compare(dataset, steps=(), transform=lambda *item: item, *, is_native=True, copied=False):
    loader = hr.Loader(dataset, steps, batch_size=len(dataset), ragged=True, output="torch")
    assert ("without Python" in loader.explain()) == is_native
    batch = (pickle.loads(pickle.dumps(loader)) if copied else loader).peek()
    for n, (pixels, target) in enumerate(zip(batch["image"], batch["label"], strict=True)):
        image, expected = transform(*dataset[n])
        assert_allclose(pixels, v2.functional.to_image(image), atol=1e-6)
        assert target.keys() == expected.keys() or len(expected) == 1
        for key, value in expected.items():
            assert type(target[key]) is type(value)
            assert_allclose(target[key], value, atol=1e-4)
            assert key == "boxes" or np.asarray(target[key]).dtype == np.asarray(value).dtype
    return loader


@pytest.fixture
def files(tmp_path):
    return write_coco(tmp_path)


def test_real_images_with_their_own_transforms(public_data):
    names = "coco/train2017", "coco/annotations/instances_train2017.json"
    chain = [v2.ToImage(), v2.RandomHorizontalFlip(1), v2.CenterCrop(200)]
    chain += [v2.SanitizeBoundingBoxes(), v2.ToDtype(torch.float32, scale=True)]
    dataset = wrapped([public_data / n for n in names], KEYS[:4], transforms=v2.Compose(chain))
    loader = compare(dataset)
    assert "other transforms" not in loader.explain()
    assert sum(len(target["masks"]) for target in loader.peek()["label"]) < 49


@pytest.mark.parametrize("keys", [None, KEYS, ["masks"]])
def test_steps_move_the_target(files, keys):
    flip = v2.RandomHorizontalFlip(1)
    compare(wrapped(files, keys), [hr.RandomHorizontalFlip(1)], flip, copied=True)
    compare(torch.utils.data.Subset(wrapped(files, keys), [3, 0]), [flip], flip)


def test_a_map_and_a_python_transform_get_tensors(files):
    def look(sample, rng):
        assert type(sample["label"]["masks"]) is tv_tensors.Mask
        return sample

    compare(wrapped(files), [hr.Map(look)])
    chain = [v2.RandomOrder([v2.RandomVerticalFlip(1)]), v2.RandomHorizontalFlip(1), v2.ToImage()]
    compare(wrapped(files, transforms=v2.Compose(chain)))


@pytest.mark.parametrize("step", [hr.SanitizeBoundingBoxes(), v2.SanitizeBoundingBoxes()])
def test_an_image_without_annotations_has_all_keys(files, step):
    targets = hr.Loader(wrapped(files), [hr.CenterCrop(16), step], batch_size=4).peek()["label"]
    assert [target["labels"].tolist() for target in targets] == [[1], [], [], [4]]
    assert [len(target["area"]) for target in targets] == [1, 0, 0, 1]
    assert (targets[1]["boxes"].shape, targets[1]["masks"].shape) == ((0, 4), (0, 16, 16))


def test_the_image_has_the_last_word_on_its_size(tmp_path):
    given = content()
    given["images"][1] |= {"width": 99, "height": 0}
    compare(wrapped(write_coco(tmp_path, given), transforms=v2.RandomHorizontalFlip(1)))


def test_a_missing_image_is_skipped(files):
    (files[0] / "3.jpg").unlink()
    loader = hr.Loader(wrapped(files), [hr.Resize((8, 8))], batch_size=4, on_error="skip")
    assert next(iter(loader))["_valid"].tolist() == [True, False, True, True]


class Own(datasets.CocoDetection):
    def _load_target(self, key):
        return super()._load_target(key)[:1]


@pytest.mark.parametrize(
    "options",
    [
        {"transforms": lambda image, target: (v2.functional.to_image(image), target)},
        {"transform": v2.Compose([v2.CenterCrop(9), v2.ToImage()])},
        {"transforms": v2.ToImage(), "kind": Own},
        {"transforms": v2.Compose([v2.ToImage(), v2.ConvertBoundingBoxFormat("CXCYWH")])},
    ],
)
def test_other_transforms_run_in_the_data_set(files, options):
    compare(wrapped(files, **options), is_native=False)


def test_plain_annotations_are_never_left_behind(files):
    dataset = datasets.CocoDetection(*files)
    loader = hr.Loader(dataset, [hr.Decode()], batch_size=4, ragged=True)
    assert "as stored" in loader.explain()
    assert loader.peek()["label"] == [target for _, target in dataset]
    with pytest.raises(hr.SourceError, match=r"\['bbox'\] would not follow the image"):
        hr.Loader(dataset, [hr.Resize((8, 8))], batch_size=4).peek()
    cropped = datasets.CocoDetection(*files, v2.Compose([v2.CenterCrop(9), v2.ToImage()]))
    assert hr.Loader(cropped, batch_size=4).peek()["label"] == [target for _, target in cropped]


@pytest.mark.parametrize("pick", [None, len])
def test_captions(tmp_path, pick):
    captions = [{"id": n, "image_id": 9 * (n % 2), "caption": f"number {n}"} for n in range(5)]
    files = write_coco(tmp_path, {"images": content()["images"], "annotations": captions})
    dataset = datasets.CocoCaptions(*files, v2.Compose([v2.CenterCrop(20), v2.ToImage()]), pick)
    loader = hr.Loader(dataset, batch_size=4)
    assert "as stored" in loader.explain()
    assert_array_equal(loader.peek()["image"], [image for image, _ in dataset])
    assert list(loader.peek()["label"]) == [target for _, target in dataset]
