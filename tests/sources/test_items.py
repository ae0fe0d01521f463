"""The forms of a sequence's items, and of their images."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from PIL import Image

import headrace as hr

from support import encode, picture

PIXELS = picture(np.random.default_rng(0), 9, 12)
PNG = encode(PIXELS, "PNG")
OTHER = Image.new("RGB", (12, 9))
PLANES = torch.from_numpy(PIXELS).permute(2, 0, 1).contiguous()
DECODE = [hr.Decode()]
Row = namedtuple("Row", ["photo", "caption", "weight"])


def batch_of(items, steps=DECODE, image=None, **options):
    source = items if isinstance(items, hr.Stream) else hr.Samples(items, image=image)
    with hr.Loader(source, steps, batch_size=2, **{"layout": "HWC"} | options) as loader:
        return loader.peek()


@pytest.mark.parametrize(
    ("item", "image", "fields"),
    [
        (PNG, None, {}),
        ((PNG,), None, {}),
        ({"bytes": PNG, "path": None}, None, {}),
        ((PNG, 1, "a", 2.5), None, {"label": 1, "field_2": "a", "field_3": 2.5}),
        ((1, PNG, "a"), 1, {"label": 1, "field_2": "a"}),
        (Row(PNG, "a", 2.5), None, {"caption": "a", "weight": 2.5}),
        (Row("a", PNG, 2.5), "caption", {"photo": "a", "weight": 2.5}),
        ({"x": PNG, "y": 1}, None, {"y": 1}),
        ({"img": PNG, "path": "a.jpg", "x": b"1"}, None, {"path": "a.jpg", "x": b"1"}),
        ({"labels": b"1", "x": {"bytes": PNG, "path": "a"}}, None, {"labels": b"1"}),
        ({"image": "a", "x": PNG}, "x", {"other_image": "a"}),
    ],
)
def test_where_the_image_may_be(item, image, fields):
    sources = [[item] * 2] + [hr.Stream(lambda: [item] * 2)] * (image is None)
    for source in sources:
        batch = batch_of(source, image=image)
        assert np.array_equal(batch.pop("image"), [PIXELS] * 2)
        assert {name: v[1] for name, v in batch.items() if name[0] != "_"} == fields


@pytest.mark.parametrize(
    ("item", "image", "message"),
    [
        ({"left": PNG, "right": PNG}, None, r"any of \['left', 'right'\].*image="),
        ({"x": PLANES, "path": "a.jpg"}, None, "image="),
        ({"img": None, "thumbnail": OTHER}, None, "not None"),
        ({"x": PNG}, "y", "image='y' is not among"),
        ((PNG, 1), 2, "image=2 is not a position"),
        ({"bytes": None, "path": None}, None, "neither"),
        ("s3://bucket/a.jpg", None, "must be local"),
    ],
)
def test_an_unclear_image_is_an_error(item, image, message):
    with pytest.raises(hr.SampleError, match=message):
        batch_of([item], image=image)


def test_paths(tmp_path):
    (path := tmp_path / "a.png").write_bytes(PNG)
    (webp := tmp_path / "b.webp").write_bytes(encode(PIXELS, "WEBP", lossless=True))
    for items in (
        [path, str(webp)],
        [{"x": str(path)}, {"x": {"bytes": None, "path": str(webp)}}],
    ):
        for steps in ([hr.Decode()], [hr.Map(lambda sample, rng: sample)]):
            assert np.array_equal(batch_of(items, steps)["image"], [PIXELS] * 2)
    assert batch_of([path, webp], ())["image"] == [path, webp]
    assert hr.Loader([path], batch_size=1).preview().size
    with hr.Loader([tmp_path / "c", path], [hr.Decode()], batch_size=2, on_error="skip") as loader:
        assert loader.peek()["_valid"].tolist() == [False, True]
        list(loader)
        assert str(loader.errors[0]).startswith(f"sample 0 ({tmp_path / 'c'}): ")
    states = [hr.Loader([{"x": p}], batch_size=1).state_dict() for p in (path, webp)]
    assert states[0] != states[1]


def test_uint8_tensors_go_through_steps_in_either_layout():
    from torchvision import tv_tensors

    flip = [hr.RandomHorizontalFlip(1)]
    for image in (PLANES, PLANES.numpy(), torch.from_numpy(PIXELS)):
        assert np.array_equal(batch_of([image], flip)["image"][0], PIXELS[:, ::-1])
    assert np.array_equal(batch_of([PLANES[None]], flip)["image"][0, 0], PIXELS[:, ::-1])
    narrow = tv_tensors.Image(PLANES[..., :3])
    assert np.array_equal(batch_of([narrow])["image"][0], PIXELS[:, :3])


@pytest.mark.parametrize("tensor", [PLANES, PLANES / 255])
def test_transformed_tensors_are_stacked(tensor):
    dataset = torch.utils.data.TensorDataset(torch.stack([tensor, tensor.flip(1)]), torch.arange(2))
    batch = batch_of(dataset, (), layout="CHW", output="torch")
    assert torch.equal(batch["image"], dataset.tensors[0])
    assert batch["image"].dtype == tensor.dtype
    assert np.array_equal(batch_of(dataset, ())["image"], dataset.tensors[0].permute(0, 2, 3, 1))
    unequal = [tensor, tensor[:, 1:]]
    ragged = batch_of(unequal, (), layout="CHW", output="torch", ragged=True)["image"]
    assert all(map(torch.equal, ragged, unequal))
    with pytest.raises(hr.SampleError, match=r"sample 1: its shape.*ragged=True"):
        batch_of(unequal, ())
    assert hr.Loader(dataset, batch_size=2).preview().size


def test_stored_images_without_steps_stay_a_list():
    for image in (PNG, PIXELS, torch.from_numpy(PIXELS), PIXELS / 255):
        assert type(batch_of([image] * 2, ())["image"]) is list
