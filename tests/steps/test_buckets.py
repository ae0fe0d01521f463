"""What Buckets makes of each image. tests/sampling has its order and its sizes."""

import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from torchvision.transforms import v2

import headrace as hr

from gpu_checks import compare
from support import difference, encode, joined, picture, pillow_image, repeated
from writers import write_table

SIZES = [(32, 32), (24, 40), (40, 24), (16, 64)]
UNCHANGED = hr.Map(lambda sample, rng: sample)


def covering(image, height, width):
    scale = max(height / image.height, width / image.width)
    return max(round(image.width * scale), width), max(round(image.height * scale), height)


def with_pillow(image, size, corner, interpolation="bilinear"):
    (height, width), (top, left) = size, corner
    resized = image.resize(covering(image, *size), Image.Resampling[interpolation.upper()])
    assert 0 <= top <= resized.height - height
    assert 0 <= left <= resized.width - width
    return np.asarray(resized)[top : top + height, left : left + width]


def each_sample(source, steps, **options):
    for batch in hr.Loader(source, steps, **{"batch_size": 4, "layout": "HWC"} | options):
        for slot in range(len(batch["_index"])):
            yield {name: column[slot] for name, column in batch.items()}


@pytest.fixture(scope="module")
def files():
    rng = np.random.default_rng(0)
    return [
        encode(picture(rng, *rng.integers(15, 200, 2)), format, orientation=1 + n % 8)
        for n, format in enumerate(["JPEG", "PNG", "WEBP"] * 8)
    ]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos", "nearest"])
def test_pixels_are_those_of_pillows_resize_and_crop(files, interpolation):
    for made in each_sample(files, [hr.Buckets(SIZES, interpolation=interpolation)]):
        image = pillow_image(files[made["_index"]])
        distances = [abs(np.log(image.height / image.width * w / h)) for h, w in SIZES]
        size = SIZES[np.argmin(distances)]
        off = difference(
            made["image"], with_pillow(image, size, made["crop_top_left"], interpolation)
        )
        assert off.max() <= {"nearest": 0, "bilinear": 1}.get(interpolation, 255)
        assert off.mean() <= 0.5
        assert made["original_size"].tolist() == [image.height, image.width]


def test_the_nearest_size_is_on_a_logarithmic_scale_and_a_tie_goes_to_the_first():
    def size_for(shape, sizes):
        return repeated(np.zeros(shape, np.uint8), [hr.Buckets(sizes)], 1)["image"].shape[1:3]

    sizes = [(8, 8), (8, 32)]  # the middle is at 2, and on a linear scale at 2.5 or 1.6
    assert [size_for((10, w), sizes) for w in (19, 20, 21)] == [(8, 8), (8, 8), (8, 32)]
    assert size_for((10, 20), sizes[::-1]) == (8, 32)
    assert size_for((1, 60_000), sizes) == (8, 32)


def test_the_crop_is_anywhere_or_in_the_middle(rng):
    pixels = picture(rng, 64, 78)
    corners = repeated(pixels, [hr.Buckets([(32, 32)])], 200)["crop_top_left"]
    assert {tuple(corner) for corner in corners.tolist()} == {(0, left) for left in range(8)}
    batch = repeated(pixels, [hr.Buckets([(32, 32)], random_crop=False)], 3)
    theirs = v2.Compose([v2.Resize(32), v2.CenterCrop(32)])(Image.fromarray(pixels))
    assert difference(batch["image"][0], theirs).max() <= 1
    assert batch["crop_top_left"].tolist() == [[0, 4]] * 3


@pytest.mark.parametrize("order", ["flip buckets", "buckets flip", "buckets map flip map"])
@pytest.mark.parametrize(
    ("flip", "theirs"),
    [(hr.RandomHorizontalFlip(1), ImageOps.mirror), (hr.RandomVerticalFlip(1), ImageOps.flip)],
)
def test_the_corner_is_in_the_flipped_image_wherever_the_flip_is(files, order, flip, theirs):
    named = {"flip": flip, "buckets": hr.Buckets(SIZES), "map": UNCHANGED}
    for made in each_sample(files, [named[name] for name in order.split()]):
        image = theirs(pillow_image(files[made["_index"]]))
        expected = with_pillow(image, made["image"].shape[:2], made["crop_top_left"])
        assert difference(made["image"], expected).max() <= 1
        assert made["original_size"].tolist() == [image.height, image.width]


@pytest.mark.parametrize("decodes", [False, True])
def test_an_image_that_a_map_changes_keeps_its_bucket_and_is_not_distorted(rng, decodes):
    other = picture(rng, 90, 50)
    replace = hr.Map(lambda sample, rng: sample | {"image": other}, decode=decodes)
    [made] = each_sample([encode(picture(rng, 48, 80))], [replace, hr.Buckets(SIZES)])
    expected = with_pillow(Image.fromarray(other), (24, 40), made["crop_top_left"])
    assert difference(made["image"], expected).max() <= 1
    assert made["original_size"].tolist() == ([48, 80] if decodes else [90, 50])


def test_fields_that_lie_choose_the_bucket_and_distort_nothing(files):
    samples = [{"image": file, "height": 10, "width": 40} for file in files]
    for made in each_sample(samples, [hr.Buckets(SIZES)]):
        image = pillow_image(files[made["_index"]])
        expected = with_pillow(image, (16, 64), made["crop_top_left"])
        assert difference(made["image"], expected).max() <= 1
        assert made["original_size"].tolist() == [image.height, image.width]


def test_a_draft_changes_neither_field(rng):
    file = encode(picture(rng, 400, 700), orientation=6)
    whole, draft = (repeated(file, [hr.Decode(draft=d), hr.Buckets(SIZES)], 4) for d in (0, 1))
    assert 0 < difference(draft["image"], whole["image"]).mean() < 3
    assert draft["original_size"].tolist() == [[700, 400]] * 4
    assert_array_equal(draft["crop_top_left"], whole["crop_top_left"])


def test_masks_boxes_and_further_images_follow(rng):
    mask = rng.integers(0, 9, (60, 80), np.uint8)
    sample = {"image": picture(rng, 60, 80), "mask": mask, "boxes": [[30, 15, 50, 45]]}
    sample["target"] = encode(sample["image"], "PNG")
    steps = [hr.Decode(images="target", masks="mask", boxes="boxes"), hr.Buckets([(30, 30)])]
    for made in each_sample([sample] * 8, steps):
        corner = _, left = made["crop_top_left"]
        expected = with_pillow(Image.fromarray(mask), (30, 30), corner, "nearest")
        assert_array_equal(made["mask"], expected)
        assert_array_equal(made["target"], made["image"])
        assert made["boxes"].tolist() == [[15 - left, 7.5, 25 - left, 22.5]]


def test_floats_of_many_channels(rng):
    def saved(array):
        np.save(file := io.BytesIO(), array)
        return file.getvalue()

    arrays = [rng.random((*shape, 7), np.float32) for shape in [(48, 90), (90, 48), (64, 64)]]
    steps = [hr.Decode(dtype="float32", mode="unchanged"), hr.Buckets(SIZES)]
    for source in (arrays, list(map(saved, arrays))):
        for made, array, size in zip(each_sample(source, steps), arrays, [1, 2, 0], strict=True):
            band = with_pillow(Image.fromarray(array[..., 6]), SIZES[size], made["crop_top_left"])
            assert np.abs(made["image"][..., 6] - band).max() < 1e-3


def test_the_forms_of_a_batch(photos):
    def loader(*more, **options):
        return hr.Loader(hr.Folder(photos), [hr.Buckets(SIZES), *more], batch_size=3, **options)

    plain = loader().peek()
    assert list(plain) == ["image", "label", "original_size", "crop_top_left", "_index", "_valid"]
    for name in ("original_size", "crop_top_left"):
        assert (plain[name].shape, plain[name].dtype) == ((3, 2), np.int64)
    [corners] = loader(output="torch", as_tuple=["crop_top_left"]).peek()
    assert torch.equal(corners, torch.from_numpy(plain["crop_top_left"]))
    assert_array_equal(loader(ragged=True).peek()["image"], plain["image"])
    views = loader(hr.Views({"a": [], "b": [hr.RandomHorizontalFlip(1)]})).peek()
    assert_array_equal(views["b"][..., ::-1], plain["image"])
    assert_array_equal(views["crop_top_left"], plain["crop_top_left"])
    assert loader(v2.ToImage(), v2.ToDtype(torch.float32, True)).peek()["image"].max() <= 1
    assert loader().preview().width > 0
    heights = np.array([batch["image"].shape[2] for batch in loader() for _ in batch["_index"]])
    assert f"buckets: {sum(heights == 32)} of 32 x 32, " in loader().explain()


def test_on_a_gpu(photos, gpu):
    steps = [hr.Buckets(SIZES, interpolation="lanczos"), hr.RandomHorizontalFlip(), hr.Normalize()]
    compare(hr.Folder(photos), steps, output="torch", decoder="cuda", shuffle=True)


def test_a_field_of_the_same_name_is_an_error_unless_it_is_left_out(photos, tmp_path):
    path = next(photos.glob("*/*"))
    (tmp_path / "x.csv").write_text(f"image,original_size\n{path},7\n")
    for source in (hr.CSV(tmp_path / "x.csv"), [{"image": path, "original_size": 7}]):
        with pytest.raises(hr.SourceError, match="'original_size', but the samples have that"):
            hr.Loader(source, [hr.Buckets(SIZES)], batch_size=1).peek()
        hr.Loader(source, [hr.Buckets(SIZES)], batch_size=1, as_tuple=["image"]).peek()


def test_lists_of_images_are_refused(files, tmp_path):
    table = hr.Parquet(write_table(tmp_path / "x.parquet", {"images": [files[:2], []]}))
    doubled = hr.Map(lambda sample, rng: sample | {"image": [sample["image"]] * 2}, decode=False)
    for source, first in [(table, []), ([{"image": files[:2]}], []), (files, [doubled])]:
        with pytest.raises(hr.SourceError, match="Buckets takes one image of each sample"):
            hr.Loader(source, [*first, hr.Buckets(SIZES)], batch_size=1).peek()


def test_steps_that_keep_the_size_may_come_first(files):
    first = [hr.RandomApply([hr.ColorJitter(0.5), hr.RandomRotation(9)]), hr.RandAugment()]
    ours, plain = (hr.Loader(files, [*s, hr.Buckets(SIZES)], batch_size=4) for s in (first, []))
    assert_array_equal(joined(ours, "_index"), joined(plain, "_index"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [hr.Buckets([])], "must not be empty"),
        (lambda: [hr.Buckets((512, 512))], r"a list of \(height, width\)"),
        (lambda: [hr.Buckets([(8, 0)])], "an integer from 1"),
        (lambda: [hr.Buckets([(8, 8, 3)])], "must have 2 values"),
        (lambda: [hr.Buckets([(8, 8), (16, 16)])], "the same aspect ratio"),
        (lambda: [hr.Buckets(SIZES, interpolation="box")], "interpolation must be"),
        (lambda: [hr.Buckets(SIZES), UNCHANGED, hr.Buckets(SIZES)], "must come once"),
        (lambda: [hr.RandomApply([hr.Buckets(SIZES)])], "can't hold Buckets"),
        (lambda: [hr.RandomChoice([hr.Buckets(SIZES)])], "can't hold Buckets"),
        (lambda: [hr.Views({"a": [hr.Buckets(SIZES)]})], "can't hold Buckets"),
        (lambda: [hr.Views({"a": []}), hr.Buckets(SIZES)], "put that after Buckets"),
        (lambda: [hr.CenterCrop(8), UNCHANGED, hr.Buckets(SIZES)], "CenterCrop would change"),
        (lambda: [hr.RandomRotation(9, expand=True), hr.Buckets(SIZES)], "would change"),
        (lambda: [hr.Normalize(), hr.Buckets(SIZES)], "can't follow Normalize"),
    ],
)
def test_what_is_refused(files, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        hr.Loader(files, make(), batch_size=1)
