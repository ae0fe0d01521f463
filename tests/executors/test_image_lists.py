"""A sample may have a list of images."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2

import headrace as hr

from support import difference, encode, picture, pillow_image, pillow_pixels

RANDOM = [hr.RandomResizedCrop((9, 14)), hr.ColorJitter(0.4, 0.4), hr.Normalize()]


@pytest.fixture(scope="module")
def files():
    """Of different sizes. One is turned by its EXIF data, and Pillow decodes the last."""
    rng = np.random.default_rng(0)
    kinds = [("JPEG", None), ("PNG", None), ("JPEG", 6), ("WEBP", None)]
    return [encode(picture(rng, 30 + 7 * n, 60 - 5 * n), *kind) for n, kind in enumerate(kinds)]


def batch_of(samples, steps, **options):
    with hr.Loader(samples, steps, batch_size=len(samples), **options) as loader:
        return loader.peek()


def assert_same(made, expected):
    assert type(made) is type(expected)
    if isinstance(made, list):
        for ours, theirs in zip(made, expected, strict=True):
            assert_same(ours, theirs)
    else:
        assert_array_equal(made, expected, strict=True)


def planes(file):
    return pillow_pixels(file).transpose(2, 0, 1)


@pytest.mark.parametrize("key", ["image", "images", "pages"])
def test_each_form_of_image_may_be_in_a_list(key, files, tmp_path):
    (path := tmp_path / "one.jpg").write_bytes(files[0])
    rows = [
        files,
        [path, str(path), {"path": str(path)}, {"bytes": files[1]}],
        (
            pillow_image(files[0]),
            pillow_pixels(files[1]),
            torch.from_numpy(planes(files[2]).copy()),
        ),
        [pillow_pixels(files[3])],
        *[[]] * (key != "pages"),
    ]
    numbers = [[0, 1, 2, 3], [0, 0, 0, 1], [0, 1, 2], [3], []][: len(rows)]
    messages = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Why?"}]}]
    samples = [{key: row, "messages": messages, "id": n} for n, row in enumerate(rows)]
    with hr.Loader(hr.Stream(lambda: samples), [hr.Decode()], batch_size=9) as loader:
        [streamed] = loader
    for batch in (streamed, *(batch_of(samples, [hr.Decode()], ragged=r) for r in (False, True))):
        assert_same(batch["image"], [[planes(files[n]) for n in own] for own in numbers])
        assert batch["messages"] == [messages] * len(rows)
        assert batch["id"].tolist() == list(range(len(rows)))


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_each_image_comes_out_as_if_it_were_its_samples_only_one(layout, files):
    lists = batch_of([{"image": files}] * 3, RANDOM, layout=layout)["image"]
    for number, file in enumerate(files):
        alone = batch_of([{"image": file}] * 3, RANDOM, layout=layout)["image"]
        assert_same([own[number] for own in lists], list(alone))
        assert not np.array_equal(alone[0], alone[1])


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_samples_with_one_image_keep_it_beside_lists(ragged, threads, files, tmp_path):
    (tmp_path / "0.jpg").write_bytes(files[0])
    listed = [{"image": image} for image in (files[1], files[2], files[:2], [], files[3])]
    source = hr.Concat([hr.Folder(tmp_path), listed])
    made = batch_of(source, [hr.Decode()], ragged=ragged, threads=threads)["image"]
    first, second, third, last = map(planes, files)
    assert_same(made, [first, second, third, [first, second], [], last])


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("later", [[], [hr.Map(lambda sample, rng: sample)]], ids=["", "Map"])
def test_further_images_may_be_lists_too(later, ragged, files):
    pairs = [(files[0], files[1:]), (files[1:3], files[3]), ([], []), (files[2], files[2])]
    steps = [*RANDOM[:2], *later]
    samples = [{"image": image, "more": more} for image, more in pairs]
    batch = batch_of(samples, [hr.Decode(images="more"), *steps], ragged=ragged)
    for name in ("image", "more"):
        alone = batch_of([{"image": sample[name]} for sample in samples], steps)
        assert_same(batch[name], alone["image"])
    with pytest.raises(hr.SampleError, match="sample 0: its 'more': image 1: "):
        batch_of([{"image": files[0], "more": [files[0], b"junk"]}], [hr.Decode(images="more")])


def test_arrays_of_one_shape_are_a_clip_unless_others_have_lists(rng):
    frames = list(rng.integers(0, 256, (3, 8, 9, 3), np.uint8))

    def made(*rows, key="image"):
        return batch_of([{key: row} for row in rows], [hr.Decode()], layout="HWC")["image"]

    assert_same(made(frames, frames), np.array([frames, frames]))
    assert_same(made(frames, frames, key="images"), [frames, frames])
    assert_same(made(frames, frames[:2]), [frames, frames[:2]])
    assert_same(made(frames, []), [frames, []])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_they_become_tensors_also_after_an_empty_list(dtype, files):
    steps = [hr.Normalize(0, 1, dtype=dtype)]
    samples = [{"images": []}, {"images": files[:1]}]
    [[], [image]], valid = batch_of(samples, steps, output="torch", as_tuple=("image", "_valid"))
    assert (image.dtype, valid.tolist()) == (getattr(torch, dtype), [True, True])
    assert_allclose(image.float(), planes(files[0]) / 255, atol=0.004)


@pytest.mark.parametrize("later", [[], [hr.Map(lambda sample, rng: sample)]], ids=["", "Map"])
def test_deep_images_keep_their_values(later, rng):
    grey, bands = rng.integers(0, 2**16, (9, 12), np.uint16), rng.normal(size=(70, 80, 5))
    samples = [{"image": [encode(grey, "PNG"), bands]}, {"image": bands}]
    steps = [hr.Decode(dtype="float32", mode="unchanged"), hr.RandomVerticalFlip(1), *later]
    first, second = (np.float32(a[::-1].transpose(2, 0, 1)) for a in (grey[..., None], bands))
    assert_same(batch_of(samples, steps)["image"], [[first, second], second])


def test_maps_get_lists_and_may_make_or_join_them(files):
    def seen(sample, rng):
        return sample | {"image": sample["image"][::-1], "shapes": str(np.shape(sample["image"]))}

    def joined(sample, rng):
        return sample | {"image": np.concatenate(sample["image"], 1)}

    def tiled(sample, rng):
        return sample | {"image": [sample["image"][:2], sample["image"][2:]]}

    def floats(sample, rng):
        return sample | {"image": [image / 2 for image in sample["image"]]}

    def made(*steps, image=files[:2]):
        return batch_of([{"image": image}], [hr.CenterCrop((6, 8)), *steps])

    crops = [v2.CenterCrop((6, 8))(torch.tensor(planes(file))).numpy() for file in files[:2]]
    batch = made(hr.Map(seen), hr.RandomHorizontalFlip(1))
    assert batch["shapes"] == ["(2, 6, 8, 3)"]
    assert_same(batch["image"], [[crop[..., ::-1] for crop in crops[::-1]]])
    whole = np.concatenate(crops, 2)[None]
    assert_same(made(hr.Map(joined), hr.RandomVerticalFlip(1))["image"], whole[..., ::-1, :])
    assert_same(made(hr.Map(tiled), image=files[0])["image"], [np.split(crops[0], [2], 1)])
    assert_same(made(hr.Map(floats))["image"], [[crop / 2 for crop in crops]])
    assert_same(made(ImageOps.mirror)["image"], [[crop[..., ::-1] for crop in crops]])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"junk", "sample 1: its image 1: "),
        ("/no/such.jpg", r"sample 1: its image 1 \(/no/such.jpg\): No such file"),
        (None, "sample 1: its image 1: it is null"),
        (np.zeros((9, 9, 3)), "sample 1: its image 1: .*float64"),
    ],
)
def test_a_bad_image_is_named_and_its_sample_skipped(bad, message, files):
    samples = [{"image": files[:1]}, {"image": [files[1], bad]}, {"image": files[:1]}]
    with pytest.raises(hr.SampleError, match=message):
        batch_of(samples, [hr.Decode()])
    batch = batch_of(samples, [hr.Decode()], on_error="skip")
    assert batch["_valid"].tolist() == [True, False, True]
    assert_same(batch["image"], [[planes(files[0])]] * 3)


@pytest.mark.parametrize(
    ("fields", "steps", "message"),
    [
        ({}, [hr.Views({"a": [hr.Resize(8)]})], "Views takes one image"),
        ({"width": 9, "height": 9}, [hr.Buckets([(8, 8)])], "Buckets takes one image"),
        ({"boxes": [[0, 0, 5, 5]]}, [hr.Decode(boxes="boxes")], "'boxes' can't follow a list"),
        ({"boxes": [[0, 0, 5, 5]]}, [hr.Resize(8)], "the boxes in 'boxes' would not follow"),
        ({"m": tv_tensors.Mask(np.ones((9, 9)))}, [hr.Resize(8)], "'m' can't follow a list"),
    ],
)
def test_what_needs_one_image_is_refused(fields, steps, message, files):
    with pytest.raises(hr.SourceError, match=message):
        batch_of([{"image": files} | fields], steps, on_error="skip")


def test_a_state_knows_its_lists_and_resumes(files):
    def loader(rows):
        return hr.Loader([{"images": row} for row in rows], RANDOM, batch_size=1, shuffle=True)

    rows = [files[:n] for n in range(4)]
    with loader(rows) as first, loader(rows[::-1]) as other:
        batches = iter(first)
        next(batches)
        state = first.state_dict()
        with pickle.loads(pickle.dumps(loader(rows))) as second:
            second.load_state_dict(state)
            assert_same([b["image"] for b in second], [b["image"] for b in batches])
        with pytest.raises(ValueError, match="samples"):
            other.load_state_dict(state)


@pytest.mark.parametrize("steps", [[], [hr.Normalize()]])
def test_a_preview_shows_them_side_by_side(steps):
    red, blue = (Image.new("RGB", (128, 128), colour) for colour in ("red", "blue"))
    samples = [{"images": [red, blue]}, {"images": []}]
    with hr.Loader(samples, steps, batch_size=2) as loader:
        sheet = np.asarray(loader.preview())
    assert difference(sheet[60, [60, 200]], [[255, 0, 0], [0, 0, 255]]).max() <= 1


def test_a_stand_in_with_a_list_brings_its_own_further_image(rng):
    good = encode(picture(rng, 64, 64))
    images = good, good[:-200], [good]  # the second fails only once its target has been made
    targets = [np.full((64, 64, 3), n, np.uint8) for n in range(3)]
    samples = [{"image": a, "target": b} for a, b in zip(images, targets, strict=True)]
    with hr.Loader(samples, [hr.Decode(images="target")], batch_size=2, on_error="skip") as loader:
        batch = loader.peek()
    assert batch["_index"].tolist() == batch["target"][:, 0, 0, 0].tolist() == [0, 2]
