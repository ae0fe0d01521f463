"""Masks and boxes that could mean two things, and those that Decode was not told of."""

import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from torchvision import ops, tv_tensors
from torchvision.transforms import v2

import headrace as hr

from steps.with_pillow import for_pillow
from support import encode, picture, repeated
from writers import tar_bytes, write_table

STEPS = [
    hr.RandomResizedCrop((30, 20), (0.7, 1), interpolation="nearest"),
    hr.RandomHorizontalFlip(),
]


def photo(orientation, height=24, width=64, through_pillow=False):
    """A white rectangle on black: the file, and its mask and box as stored and as upright."""
    stored = np.zeros((height, width), np.uint8)
    stored[4:12, 6:16] = 255
    data = encode(stored, "PNG", orientation)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    masks = {"stored": stored, "upright": upright}
    return for_pillow(data) if through_pillow else data, {
        way: {"mask": m, "boxes": [Image.fromarray(m).getbbox()]} for way, m in masks.items()
    }


def assert_they_fit(batch):
    for slot, image in enumerate(batch["image"][..., 0]):
        if "mask" in batch:
            assert_array_equal(batch["mask"][slot], image)
        if "boxes" in batch and image.any():
            assert_allclose(batch["boxes"][slot][0], Image.fromarray(image).getbbox(), atol=1.5)


@pytest.mark.parametrize("way", ["stored", "upright"])
@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("width", [24, 64])
@pytest.mark.parametrize("names", [["mask"], ["boxes"], ["mask", "boxes"]], ids="+".join)
@pytest.mark.parametrize("through_pillow", [False, True], ids=["native", "Pillow"])
def test_a_rotated_photo_needs_annotations_unless_its_mask_tells(
    through_pillow, names, width, orientation, way
):
    data, drawn = photo(orientation, width=width, through_pillow=through_pillow)
    sample = {"image": data} | {name: drawn[way][name] for name in names}
    fields = {"masks": names[:1] * ("mask" in names), "boxes": names[-1:] * ("boxes" in names)}
    assert_they_fit(repeated(sample, [hr.Decode(annotations=way, **fields), *STEPS], 6))
    if orientation == 1 or (orientation >= 5 and width != 24 and "mask" in names):
        assert_they_fit(repeated(sample, [hr.Decode(**fields), *STEPS], 6))
    else:
        with pytest.raises(hr.SampleError, match=f"orientation {orientation}.*annotations="):
            repeated(sample, [hr.Decode(**fields), *STEPS], 1)
    if way == "stored":
        assert_they_fit(repeated(sample, [hr.Decode(exif=False, **fields), *STEPS], 6))


def test_a_rotated_photo_without_boxes_is_in_no_doubt():
    batch = repeated({"image": photo(6)[0], "boxes": []}, [hr.Decode(boxes="boxes")], 1)
    assert batch["boxes"][0].shape == (0, 4)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("form", ["xyxy", "xywh", "cxcywh"])
def test_box_formats_become_corners_in_pixels_once(form, relative):
    data, drawn = photo(6)
    boxes = ops.box_convert(torch.tensor(drawn["upright"]["boxes"]).double(), "xyxy", form).numpy()
    boxes = boxes / [24, 64, 24, 64] if relative else boxes
    decode = hr.Decode(
        boxes="boxes", box_format="relative_" * relative + form, annotations="upright"
    )
    steps = [decode, hr.Map(lambda sample, rng: sample), *STEPS]
    assert_they_fit(repeated({"image": data, "boxes": boxes}, steps, 6))


@pytest.mark.parametrize(
    "box",
    [[0.1, 0.2, 0.5, 0.8], [0.5, 0.5, 0.2, 0.1], [0, 0, 1.0, 1], [0, 0, 1.01, 1], [9, 9, 4, 4]],
)
def test_boxes_that_are_no_corners_in_pixels_need_a_format(box):
    sample = {"image": photo(1)[0], "boxes": [box, [0] * 4]}
    with pytest.raises(hr.SampleError, match="box_format="):
        repeated(sample, [hr.Decode(boxes="boxes")], 1)


def test_tiny_boxes_are_pixels_if_the_user_or_the_steps_say_so():
    sample = {"image": photo(1)[0], "boxes": [[0, 0, 1.0, 1.0]]}
    steps = [hr.Decode(boxes="boxes", box_format="xyxy"), hr.Resize(48)]
    assert repeated(sample, steps, 1)["boxes"][0].tolist() == [[0, 0, 2, 2]]
    steps = [hr.Decode(boxes="boxes"), hr.Resize(6), hr.Map(lambda s, rng: s), hr.Pad(1)]
    sample["boxes"] = [[0, 0, 4, 4]]
    assert repeated(sample, steps, 1)["boxes"][0].tolist() == [[1, 1, 2, 2]]


def typed_target(rng, count):
    corners = np.sort(rng.uniform(0, 40, (count, 2, 2)), 1).reshape(count, 4)
    boxes = ops.box_convert(torch.tensor(corners).float(), "xyxy", "xywh")
    return {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYWH", canvas_size=(40, 60)),
        "masks": tv_tensors.Mask(rng.integers(0, 2, (count, 40, 60)).astype(bool)),
        "points": tv_tensors.KeyPoints(rng.uniform(9, 30, (count, 2, 2)), canvas_size=(40, 60)),
        "other": tv_tensors.Image(np.moveaxis(picture(rng, 40, 60), -1, 0).copy()),
        "labels": torch.arange(count),
    }


@pytest.mark.parametrize("nested", [False, True])
def test_typed_tensors_follow_as_in_torchvision(nested, rng):
    targets = [typed_target(rng, count) for count in (3, 0, 1)]
    image = picture(rng, 40, 60)
    samples = [(image, target) if nested else {"image": image} | target for target in targets]
    steps = [hr.Pad((3, 5, 0, 1)), hr.Map(lambda sample, rng: sample), hr.CenterCrop((36, 51))]
    [batch] = hr.Loader(samples, steps, batch_size=3, output="torch")
    theirs = v2.Compose([v2.Pad((3, 5, 0, 1)), v2.CenterCrop((36, 51))])
    for slot, target in enumerate(targets):
        expected = v2.ConvertBoundingBoxFormat("XYXY")(theirs(target))
        for name, value in expected.items():
            ours = batch["label"][slot][name] if nested else batch[name][slot]
            assert_allclose(ours, value, atol=1e-4, err_msg=name)
            assert ours.dtype == value.dtype or name == "points"
        assert target["masks"].shape[1:] == (40, 60)


def test_typed_tensors_tell_by_their_size_how_they_were_drawn():
    data, drawn = photo(6)
    for way in drawn.values():
        mask = tv_tensors.Mask(way["mask"].copy())
        boxes = tv_tensors.BoundingBoxes(way["boxes"], format="XYXY", canvas_size=mask.shape)
        assert_they_fit(repeated({"image": data, "mask": mask, "boxes": boxes}, STEPS, 6))
        named = [hr.Decode(boxes="boxes"), *STEPS]
        assert_they_fit(repeated({"image": data, "boxes": boxes}, named, 6))
    with pytest.raises(hr.SampleError, match=r"its 'mask': it is for an image of size \(3, 3\)"):
        repeated({"image": photo(1)[0], "mask": tv_tensors.Mask(np.zeros((3, 3), "u1"))}, STEPS, 1)


def test_a_dropped_box_takes_its_typed_mask_along(rng):
    masks = tv_tensors.Mask(torch.arange(2).view(2, 1, 1).expand(2, 24, 64))
    sample = {"image": photo(1)[0], "boxes": [[0, 0, 4, 4], [30, 9, 34, 14]], "labels": [5, 6]}
    steps = [hr.Decode(boxes="boxes"), hr.CenterCrop(10), hr.SanitizeBoundingBoxes()]
    batch = repeated(sample | {"masks": masks}, steps, 1)
    assert (batch["labels"][0].tolist(), batch["masks"][0][:, 0, 0].tolist()) == ([6], [1])


@pytest.mark.parametrize(
    "fields",
    [
        {"boxes": [[0, 0, 4, 4]]},
        {"bbox": np.float32([0, 0, 4, 4])},
        {"label": {"boxes": torch.zeros(0, 4)}},
        {"label": [{"bbox": [0, 0, 4, 4]}]},
    ],
)
def test_untyped_boxes_that_would_stay_put_are_an_error_even_when_skipping(fields):
    sample = {"image": photo(1)[0]} | fields
    with pytest.raises(hr.SourceError, match=r"boxes=.*box_format=.*fields="):
        repeated(sample, STEPS, 2, on_error="skip")
    assert fields.keys() < repeated(sample, [hr.ColorJitter(0.5), hr.Normalize()], 2).keys()


def test_boxes_that_a_map_makes_after_the_last_move_are_its_own():
    steps = [*STEPS, hr.Map(lambda sample, rng: sample | {"boxes": [1]}), hr.Normalize()]
    assert repeated(photo(1)[0], steps, 1)["boxes"] == [[1]]


def test_untyped_boxes_in_a_stored_source(tmp_path):
    data, box = encode(np.zeros((8, 8), np.uint8)), [[0.0, 0, 4, 4]]
    write_table(tmp_path / "a.arrow", {"image": [data], "bbox": [box], "objects": [{"bbox": box}]})

    def batch(fields, *first):
        source = hr.Arrow(tmp_path, fields=fields)
        return hr.Loader(source, [*first, hr.Resize(16)], batch_size=1).peek()

    with pytest.raises(hr.SourceError, match="boxes in 'bbox'"):
        batch(None)
    with pytest.raises(hr.SourceError, match=r"boxes in 'objects'\['bbox'\]"):
        batch(["objects"])
    assert batch({"as_stored": "bbox"})["as_stored"] == [box]
    moved = batch({"boxes": "objects.bbox"}, hr.Decode(boxes="boxes"))
    assert moved["boxes"][0].tolist() == [[0, 0, 8, 8]]


def test_an_untyped_mask_of_the_images_size_is_an_error():
    data, drawn = photo(1)
    with pytest.raises(hr.SourceError, match=r"mask in 'mask'.*masks="):
        repeated({"image": data, "mask": drawn["stored"]["mask"]}, [hr.RandomHorizontalFlip()], 1)
    assert repeated({"image": data, "mask": np.ones(77)}, STEPS, 1)["mask"].shape == (1, 77)


@pytest.mark.parametrize("form", [np.asarray, Image.fromarray, lambda mask: encode(mask, "PNG")])
def test_a_pair_of_an_image_and_its_mask(form):
    data, drawn = photo(1)
    pairs = [(data, form(drawn["stored"]["mask"]))]
    with pytest.raises(hr.SourceError, match=r"mask in 'label'.*masks="):
        hr.Loader(pairs, STEPS, batch_size=1).peek()
    batch = hr.Loader(pairs, [hr.Decode(masks="label"), *STEPS], batch_size=1, layout="HWC").peek()
    assert_array_equal(batch["label"], batch["image"][..., 0])


def test_unnamed_masks_in_stored_sources(tmp_path):
    data, drawn = photo(1)
    mask, array, small = encode(drawn["stored"]["mask"], "PNG"), io.BytesIO(), io.BytesIO()
    np.save(array, drawn["stored"]["mask"]), np.save(small, np.ones((14, 14), bool))
    members = {"a": ("seg.png", mask), "b": ("mask.npy", array.getvalue())}
    for name, (extension, stored) in (
        members | {"patches": ("mask.npy", small.getvalue())}
    ).items():
        tar = tar_bytes([("0.jpg", data), (f"0.{extension}", stored)])
        (tmp_path / f"{name}.tar").write_bytes(tar)
    write_table(tmp_path / "a.parquet", {"image": [data], "annotation": [mask]})
    (tmp_path / "a.png").write_bytes(data), (tmp_path / "m.png").write_bytes(mask)
    (tmp_path / "a.csv").write_text("image,mask\na.png,m.png\n")
    sources = {
        "seg.png": hr.WebDataset(tmp_path / "a.tar", image="jpg"),
        "mask.npy": hr.WebDataset(tmp_path / "b.tar"),
        "annotation": hr.Parquet(tmp_path / "a.parquet", image="image"),
        "mask": hr.CSV(tmp_path / "a.csv"),
    }
    for name, source in sources.items():
        with pytest.raises(hr.SourceError, match=f"mask in '{name}'.*masks="):
            hr.Loader(source, STEPS, batch_size=1).peek()
        steps = [hr.Decode(masks=name), *STEPS]
        batch = hr.Loader(source, steps, batch_size=1, layout="HWC").peek()
        assert_array_equal(batch[name], batch["image"][..., 0])
    patches = hr.Loader(hr.WebDataset(tmp_path / "patches.tar"), STEPS, batch_size=1).peek()
    assert patches["mask.npy"][0].shape == (14, 14)


def test_boxes_are_found_behind_a_row_without_any(tmp_path):
    data, rows = photo(1)[0], [[], [{"bbox": [0, 0, 4, 4]}]]
    write_table(tmp_path / "a.arrow", {"image": [data, data], "objects": rows})
    with pytest.raises(hr.SourceError, match=r"boxes in 'objects'\[0\]\['bbox'\]"):
        hr.Loader(hr.Arrow(tmp_path), STEPS, batch_size=2).peek()


@pytest.mark.parametrize("wrap", [lambda source: source, list])
def test_counts_and_fields_that_are_not_handed_over_are_no_error(wrap, tmp_path):
    write_table(
        tmp_path / "a.arrow", {"image": [photo(1)[0]], "boxes": [3], "bbox": [[0, 0, 4, 4]]}
    )
    loader = hr.Loader(wrap(hr.Arrow(tmp_path)), STEPS, batch_size=1, as_tuple=("image", "boxes"))
    assert loader.peek()[1].tolist() == [3]


@pytest.mark.parametrize("wrap", [lambda source: source, list])
def test_exif_alone_moves_an_image_away_from_its_boxes(wrap, tmp_path):
    images = [encode(np.zeros((8, 8), np.uint8), "JPEG", orientation) for orientation in (1, 3)]
    write_table(tmp_path / "a.arrow", {"image": images, "bbox": [[0, 0, 4, 4]] * 2})
    for exif, valid in {True: [True, False], False: [True, True]}.items():
        source = wrap(hr.Arrow(tmp_path))
        loader = hr.Loader(source, [hr.Decode(exif=exif)], batch_size=2, on_error="skip")
        assert next(iter(loader))["_valid"].tolist() == valid
        assert all("boxes=" in str(error) for error in loader.errors)


@pytest.mark.parametrize("in_table", [False, True])
def test_an_unnamed_mask_beside_a_rotated_photo_is_an_error_in_any_source(in_table, tmp_path):
    rows = [
        {"image": (made := photo(orientation))[0], "mask": encode(made[1]["stored"]["mask"], "PNG")}
        for orientation in (1, 3)
    ]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    source = hr.Arrow(write_table(tmp_path / "x.arrow", columns)) if in_table else rows
    loader = hr.Loader(source, [hr.Decode()], batch_size=2, on_error="skip")
    assert [batch["_valid"].tolist() for batch in loader] == [[True, False]]
    assert "turns the photo, and the mask in 'mask' would not follow" in str(loader.errors[0])
