"""Masks move with their images, and keep their values."""

import io

import numpy as np
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image
from torchvision import tv_tensors

import headrace as hr

from steps.with_pillow import for_pillow
from support import encode, picture, pillow_pixels, repeated
from writers import tar_bytes, write_samples, write_table

MASKS = hr.Decode(masks=("mask",))


def with_palette(indices):
    image = Image.fromarray(indices)
    image.putpalette(np.random.default_rng(0).bytes(768))
    return image


def geometry(interpolation, fill):
    return [
        hr.RandomResize(30, 90, interpolation),
        hr.RandomCrop(50, 4, True, fill),
        hr.RandomHorizontalFlip(),
        hr.RandomAffine(40, (0.1, 0.1), shear=9, interpolation=interpolation, fill=fill),
        hr.RandomApply([hr.Pad(2, padding_mode="symmetric"), hr.RandomVerticalFlip()]),
        hr.RandomRotation(90, interpolation, expand=True, fill=fill),
        hr.RandomResizedCrop((33, 21), interpolation=interpolation),
    ]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
def test_a_mask_goes_as_its_image_would_with_nearest_sampling(format, orientation, level, rng):
    mask = rng.integers(0, 21, (40, 56), np.uint8)
    sample = {"image": encode(picture(rng, 40, 56), format, orientation), "mask": mask}
    fill = {tv_tensors.Image: (1, 2, 3), tv_tensors.Mask: 255}
    ours = repeated(
        sample, [hr.Decode(masks="mask", annotations="stored"), *geometry("bilinear", fill)], 12
    )
    upright = pillow_pixels(encode(mask, "PNG", orientation))
    expected = repeated(upright, geometry("nearest", 255), 12)["image"][..., 0]
    assert_array_equal(ours["mask"], expected, strict=True)
    alone = repeated(sample["image"], geometry("bilinear", (1, 2, 3)), 12)
    assert_array_equal(ours["image"], alone["image"])


def test_no_colour_step_touches_a_mask(rng):
    sample = {"image": picture(rng, 20, 30), "mask": rng.integers(0, 256, (20, 30), np.uint8)}
    steps = [
        *(hr.ColorJitter(0.5, 0.5, 0.5, 0.5), hr.GaussianBlur(5), hr.RandomSolarize(9, 1)),
        *(hr.RandomErasing(1, value=(1, 2, 3)), hr.Normalize(), hr.RandomErasing(1)),
    ]
    assert (repeated(sample, [MASKS, *steps], 9)["mask"] == sample["mask"]).all()


def test_a_policy_moves_a_mask_only_with_its_image(rng):
    mask = rng.integers(0, 2, (40, 40), np.uint8)
    sample = {"image": mask * 255, "mask": mask}
    batch = repeated(sample, [MASKS, hr.TrivialAugmentWide(fill={"mask": 7})], 200)
    moved = (batch["mask"] != mask).any((1, 2))
    assert 0.25 < moved.mean() < 0.45
    assert_array_equal(batch["image"][moved, ..., 0], (batch["mask"][moved] == 1) * 255)
    assert np.unique(batch["mask"]).tolist() == [0, 1, 7]


@pytest.mark.parametrize(
    ("store", "highest", "dtype"),
    [
        (lambda v: encode(with_palette(v.astype("u1")), "PNG", transparency=0), 255, "u1"),
        (lambda v: encode(with_palette(v.astype("u1")), "PNG", bits=2), 3, "u1"),
        (lambda v: encode(v.astype("u1"), "PNG", orientation=3), 255, "u1"),
        (lambda v: encode(np.dstack([v] * 3).astype("u1"), "PNG"), 255, "u1"),
        (lambda v: encode(v.astype(bool), "PNG"), 1, "u1"),
        (lambda v: encode(v.astype("u2"), "PNG"), 65535, "u2"),
        (lambda v: encode(v.astype(">u2"), "TIFF"), 65535, "u2"),
        (lambda v: encode(v.astype("i4"), "TIFF"), 10**9, "i4"),
        (lambda v: with_palette(v.astype("u1")), 255, "u1"),
        (lambda v: np.asfortranarray(v.astype("u2")), 65535, "u2"),
        (lambda v: torch.from_numpy(v)[None], 10**9, "i4"),
    ],
)
def test_values_are_kept_raw(store, highest, dtype, rng):
    values = rng.integers(0, highest + 1, (9, 70))
    steps = [MASKS, hr.Pad(1, {"mask": highest}), hr.RandomHorizontalFlip(1)]
    expected = np.pad(values, 1, constant_values=highest)[:, ::-1].astype(dtype)
    stored = store(values)
    is_png = isinstance(stored, bytes) and stored.startswith(b"\x89PNG")
    for mask in [stored, for_pillow(stored)] if is_png else [stored]:
        ours = repeated({"image": picture(rng, 9, 70), "mask": mask}, steps, 2)
        assert_array_equal(ours["mask"][1], expected, strict=True)


def test_clips_take_one_mask_or_one_for_each_frame(rng):
    masks = rng.integers(0, 9, (3, 20, 30), np.uint8)
    sample = {"image": masks[..., None], "each": masks, "one": masks[1]}
    steps = [hr.Decode(masks=["each", "one"]), *geometry("nearest", 0)]
    batch = repeated(sample, steps, 4)
    assert_array_equal(batch["each"], batch["image"][..., 0])
    assert_array_equal(batch["one"], batch["each"][:, 1])


def test_a_map_sees_the_moved_mask_and_ragged_masks_are_lists(rng):
    sample = {"image": picture(rng, 40, 56), "mask": rng.integers(0, 9, (40, 56), np.uint8)}
    first, second = hr.RandomResize(20, 50), hr.RandomRotation(30, expand=True)
    add = hr.Map(lambda sample, rng: sample | {"mask": sample["mask"] * 2})
    plain = repeated(sample, [MASKS, first, second], 5, ragged=True)["mask"]
    mapped = repeated(sample, [MASKS, first, add, second], 5, ragged=True)["mask"]
    for ours, expected in zip(mapped, plain, strict=True):
        assert_array_equal(ours, expected * 2)


def test_what_a_last_map_makes_of_masks_and_boxes_is_kept(rng):
    def convert(sample, rng):
        return sample | {"mask": np.eye(2)[sample["mask"]], "boxes": -sample["boxes"]}

    mask = rng.integers(0, 2, (9, 9), np.uint8)
    sample = {"image": picture(rng, 9, 9), "mask": mask, "boxes": [1, 2, 3, 4]}
    steps = [hr.Decode(masks="mask", boxes="boxes"), hr.Map(convert), hr.Normalize()]
    batch = repeated(sample, steps, 1)
    assert_array_equal(batch["mask"][0], np.eye(2)[mask], strict=True)
    assert batch["boxes"][0].tolist() == [[-1, -2, -3, -4]]


@pytest.mark.parametrize("depths", [("u1", "u2"), ("u2", "u1")])
def test_masks_of_two_depths_keep_their_values(depths, rng):
    masks = [np.full((2, 2), np.iinfo(depth).max, depth) for depth in depths]
    samples = [{"image": picture(rng, 2, 2), "mask": mask} for mask in masks]
    for size in (1, 2):
        batches = hr.Loader(samples, [MASKS], batch_size=size)
        assert_array_equal([mask for batch in batches for mask in batch["mask"]], masks)


@pytest.fixture
def pairs(tmp_path, rng):
    """images/<class>/<n>.jpg, and masks/<class>/<n>.png. Masks 1 and 4 go through Pillow."""
    samples = []
    for n in range(7):
        mask = with_palette(rng.integers(0, 21, (30 + n, 40), np.uint8))
        data = encode(mask, "BMP" if n in (1, 4) else "PNG")
        samples.append({"image": encode(picture(rng, 30 + n, 40)), "mask": data})
        for field, extension in (("image", "jpg"), ("mask", "png")):
            path = tmp_path / f"{field}s/{n // 4}/{n}.{extension}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(samples[n][field])
    return samples


def in_csv(folder, heading="image,mask", separator="/"):
    rows = (f"images/{n // 4}/{n}.jpg,masks/{n // 4}/{n}.png\n" for n in range(7))
    (folder / "pairs.csv").write_text(f"{heading}\n" + "".join(rows).replace("/", separator))
    return hr.CSV(folder / "pairs.csv")


@pytest.mark.parametrize("kind", ["CSV", "CSV from Windows", "Folder", "TFRecord", "Cassandra"])
def test_every_source_gives_the_same(kind, pairs, tmp_path, request):
    if kind == "Cassandra":
        database = request.getfixturevalue("database")
        rows = [tuple(sample.values()) for sample in pairs]
        source = database.open(
            database.table({"data": "blob", "mask": "blob"}, rows), fields=["mask"]
        )
    elif kind == "TFRecord":
        source = hr.TFRecord(write_samples(tmp_path / "records", pairs))
    elif kind == "Folder":
        source = hr.Folder(tmp_path / "images", masks=tmp_path / "masks")
    else:
        source = in_csv(tmp_path, separator="/" if kind == "CSV" else "\\")
    source = hr.Concat([hr.Subset(source, range(3)), hr.Subset(source, range(3, 7))])
    steps = [MASKS, *geometry("bilinear", 255)]
    ours = hr.Loader(source, steps, batch_size=7, shuffle=True)
    batch, expected = ours.peek(), hr.Loader(pairs, steps, batch_size=7, shuffle=True).peek()
    for name in ("image", "mask"):
        assert type(batch[name]) is np.ndarray
        assert_array_equal(batch[name], expected[name])
    assert ours.stats().pillow == {"mask": 2}


def in_tar(folder, images, masks):
    members = []
    for n, (image, mask) in enumerate(zip(images, masks, strict=True)):
        np.save(array := io.BytesIO(), mask)
        members += [(f"{n}.jpg", image), (f"{n}.npy", array.getvalue())]
    (folder / "a.tar").write_bytes(tar_bytes(members))
    return hr.WebDataset(folder / "a.tar", fields={"mask": "npy"})


@pytest.mark.parametrize("kind", ["Arrow", "Parquet", "WebDataset"])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_column_of_large_arrays(kind, dtype, rng, tmp_path):
    images = [encode(picture(rng, 300, 400)) for _ in range(5)]
    masks = rng.integers(0, np.iinfo(dtype).max, (5, 300, 400), dtype)
    if kind == "WebDataset":
        source = in_tar(tmp_path, images, masks)
    else:
        rows = pa.list_(pa.list_(pa.from_numpy_dtype(masks.dtype)))
        columns = {"image": images, "mask": pa.array([list(mask) for mask in masks], rows)}
        source = getattr(hr, kind)(write_table(tmp_path / f"a.{kind.lower()}", columns))
    steps = [MASKS, hr.CenterCrop((200, 300)), hr.RandomHorizontalFlip(1)]
    with hr.Loader(source, steps, batch_size=5, shuffle=True) as loader:
        [batch] = loader
    expected = masks[batch["_index"], 50:250, 50:350][..., ::-1]
    # A table's nested lists come as Python's integers.
    expected = expected if kind == "WebDataset" else expected.astype("i4")
    assert_array_equal(batch["mask"], expected, strict=True)


def test_ingest_stores_a_masks_file(pairs, database, tmp_path):
    hr.ingest(in_csv(tmp_path), table := database.new_name(), port=database.port)
    stored = database.open(table, fields={"mask": "label"})
    assert {(s["image"], s["mask"]) for s in stored} == {tuple(s.values()) for s in pairs}


def test_a_missing_mask_file_is_named_and_can_be_skipped(pairs, tmp_path):
    (tmp_path / "masks/0/2.png").unlink()
    steps = [MASKS, hr.Resize((9, 9))]
    loader = hr.Loader(in_csv(tmp_path), steps, batch_size=7, on_error="skip")
    [batch] = loader
    assert_array_equal(batch["mask"][2], batch["mask"][3])
    [error] = loader.errors
    assert "line 4" in str(error)
    assert str(error).endswith(f"its 'mask': {tmp_path}/masks/0/2.png: No such file or directory")
    with pytest.raises(hr.SourceError, match=r"0/2.jpg has 0 masks of its name .* 1 of 7 images"):
        hr.Folder(tmp_path / "images", masks=tmp_path / "masks")
    with pytest.raises(hr.SourceError, match="would count as images"):
        hr.Folder(tmp_path, masks=tmp_path / "masks")
    with pytest.raises(ValueError, match=r"Decode names 'mask', but the source has only \['label"):
        hr.Loader(hr.Folder(tmp_path / "images"), steps, batch_size=1)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.zeros((4, 7), "u1"), r"its shape is \(4, 7\), but the image's is \(4, 6\)$"),
        (np.zeros((2, 4, 6), "u1"), r"its shape is \(2, 4, 6\)"),
        (encode(picture(np.random.default_rng(0), 4, 6), "PNG"), "colours, not class numbers"),
        (encode(picture(np.random.default_rng(0), 4, 6), "BMP"), "colours, not class numbers"),
        (encode(np.eye(99, dtype="u1"), "PNG")[:60], "damaged or cut off"),
        (
            np.eye(24, 4, dtype="u1").reshape(4, 6, 4) * np.uint8([0, 0, 0, 1]),
            "alpha channel varies",
        ),
        (np.zeros((4, 6), complex), "numbers, not complex128"),
        (np.full((4, 6), 2**40), "does not fit int32"),
        (None, "not None"),
        ("", "names no file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_mask_is_an_error(mask, message, rng):
    sample = {"image": encode(picture(rng, 4, 6), orientation=6), "mask": mask}
    with pytest.raises(hr.SampleError, match=f"sample 0: its 'mask': .*{message}"):
        repeated(sample, [MASKS, hr.Pad(1)], 1)


@pytest.mark.parametrize("format", [None, "PNG", "BMP"])
def test_a_fill_must_fit_its_mask(format, rng):
    mask = np.zeros((4, 6), "u1")
    sample = {"image": picture(rng, 4, 6), "mask": encode(mask, format) if format else mask}
    with pytest.raises(
        hr.SampleError, match=r"'mask': .*the fill -1 does not fit a mask of 8 bits"
    ):
        repeated(sample, [MASKS, hr.Pad(1, {"mask": -1})], 1)
