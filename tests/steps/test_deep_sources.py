"""The files and arrays that `Decode(dtype="float32")` takes, wherever they lie."""

import io
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from torchvision import datasets, tv_tensors

import headrace as hr
from headrace._cli.survey import survey
from headrace._steps.decoding import extra

from png_writer import chunk, exif, plain_png, write_png
from support import encode, picture, pillow_pixels, pillow_reasons, repeated, run_python, transform
from writers import example, tar_bytes, write_records, write_table

COLOURS = ("grey", "grey+alpha", "RGB", "RGBA")
CHUNKY = {"photometric": "minisblack", "planarconfig": "contig"}
_OF_FILE = {"byteorder", "bigtiff", "imagej", "ome"}


def floats(mode="unchanged", **arguments):
    return hr.Decode(dtype="float32", mode=mode, **arguments)


def decoded(image, *steps, **arguments):
    return transform([image], [floats(**arguments), *steps])[0]


def assert_kept(image, values, *steps, **arguments):
    expected = np.atleast_3d(values).astype(np.float32)
    assert_array_equal(decoded(image, *steps, **arguments), expected, strict=True)


def tiff(*pages, **options):
    """A page is an array, or an array and its own options."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **{n: options.pop(n) for n in {*options} & _OF_FILE}) as writer:
        for page in pages:
            values, own = page if isinstance(page, tuple) else (page, {})
            writer.write(values, **options, **own)
    return file.getvalue()


def npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


@pytest.fixture
def bands(rng):
    return rng.integers(0, 10_000, (34, 40, 13), np.uint16)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_pngs_keep_their_values_natively(channels, interlaced, rng, level):
    values = rng.integers(0, 2**16, (19, 37, channels))
    colour = COLOURS[channels - 1]
    data = write_png(values, colour, 16, interlaced=interlaced).data
    assert_kept(data, values[5:14, 4:33], hr.CenterCrop((9, 29)))
    assert pillow_reasons([data], [floats()]) == {}
    # An unknown chunk that pixels may depend on leaves the file to Pillow.
    odd = write_png(values, colour, 16, before=chunk(b"eXIf", exif(6)) + chunk(b"ABCD")).data
    assert pillow_reasons([odd], [floats()])
    assert_kept(odd, np.rot90(values, -1))


def test_modes(rng):
    rgba = rng.integers(0, 4000, (5, 6, 4))
    grey, grey_alpha, rgb, full = (
        write_png(rgba[..., : n + 1], name, 16).data for n, name in enumerate(COLOURS)
    )
    for data in (grey, grey_alpha):
        assert_kept(data, rgba[..., [0, 0, 0]], mode="RGB")
    assert_kept(grey, rgba[..., [0, 0, 0]], mode=None)
    assert_kept(grey_alpha, rgba[..., [0, 0, 0, 1]], mode="RGBA")
    assert_kept(full, rgba[..., :3], mode="RGB")
    assert_allclose(decoded(full, mode="L")[..., 0], rgba[..., :3] @ [0.299, 0.587, 0.114], 1e-6)
    for data in (grey_alpha, full, rgba, np.zeros((9, 9, 5))):
        with pytest.raises(hr.SampleError, match=r'would lose some.*mode="unchanged"'):
            decoded(data, mode=None)
    rgba[..., 3] = 65535
    assert_kept(rgb, rgba, mode="RGBA")
    assert_kept(write_png(rgba, "RGBA", 16).data, rgba[..., :3], mode=None)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_8_bit_files_give_their_levels(format, rng):
    data = encode(picture(rng, 20, 30), format, orientation=6)
    assert_kept(data, pillow_pixels(data), mode=None)
    assert_kept(data, pillow_pixels(data) / np.float32(255), range=(0, 255))


def test_palettes_give_their_colours(rng):
    png = plain_png(rng, 9, 9, "palette", 4).data
    for data in (png, encode(Image.open(io.BytesIO(png)), "TIFF")):
        assert_kept(data, pillow_pixels(png))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
def test_every_type_of_value(order, dtype, rng):
    values = (rng.normal(size=(12, 14, 5)) * 1e4).astype(np.int64).astype(dtype)
    swapped = values.astype(order + dtype)
    for image in (tiff(values, byteorder=order, **CHUNKY), npy(swapped), swapped):
        assert_kept(image, values)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 16), "compression": "zlib"},
        {"compression": "lzw", "predictor": True, "bigtiff": True},
        {"compression": "zstd", "rowsperstrip": 7},
    ],
)
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_chunky_and_planar_tiffs(dtype, options, bands):
    values, planar = bands.astype(dtype), CHUNKY | {"planarconfig": "separate"}
    assert_kept(tiff(values, **CHUNKY, **options), bands)
    assert_kept(tiff(np.moveaxis(values, -1, 0), **planar, **options), bands)


def test_bands_as_pages_overviews_and_orientation(bands):
    planes, plain = np.moveaxis(bands, -1, 0), {"metadata": None}
    overviews = (bands[::2, ::2], {"subfiletype": 1}), (bands[::4, ::4], {"subfiletype": 1})
    mask = np.ones(bands.shape[:2], bool), {"subfiletype": 4, "photometric": "mask"}
    for data in (
        tiff(*planes, **plain),
        tiff(planes),
        tiff(bands),  # tifffile makes a page of each row
        tiff(planes, imagej=True),
        tiff(planes, ome=True),
        tiff((bands, CHUNKY), mask, *((page, own | CHUNKY) for page, own in overviews), **plain),
    ):
        assert_kept(data, bands)
    assert_kept(tiff(np.stack([bands, bands])), [bands, bands])
    assert_kept(tiff(bands, **CHUNKY), bands[..., :3], mode="RGB")
    for orientation in range(1, 9):
        data = tiff(bands, extratags=[(274, "H", 1, orientation)], **CHUNKY)
        (first := Image.fromarray(bands[..., 0].copy())).getexif()[274] = orientation
        assert_array_equal(decoded(data)[..., 0], ImageOps.exif_transpose(first))
        assert_kept(data, bands, exif=False)


@pytest.mark.parametrize(("channels", "bits"), [(1, 12), (1, 16), (3, 8), (3, 16), (13, 15)])
def test_jpeg_2000_is_not_scaled(channels, bits, bands):
    values = (bands[..., :channels] % 2 ** min(bits, 15)).astype("u1" if bits == 8 else "u2")
    data = imagecodecs.jpeg2k_encode(values, level=0, bitspersample=bits, planar=False)
    assert_kept(data, values)
    with pytest.raises(hr.SampleError, match="over the limit"):
        decoded(data, max_pixels=1000)


def test_bad_files_are_named_and_skipped(bands):
    whole, pages = tiff(bands, **CHUNKY), tiff(*np.moveaxis(bands, -1, 0), metadata=None)
    bad = [
        (whole[:-9], "damaged or cut off"),
        (whole[:20], "damaged or cut off"),
        (pages[: len(pages) // 13 * 5], "damaged or cut off"),
        (tiff(bands[..., 0], bands[1:, :, 1]), "pages can't be bands"),
        (tiff(bands[..., 0] * 1j), "no real numbers"),
        (tiff(np.dstack([bands] * 2), **CHUNKY), "over the limit of 4 for each of 5000"),
        (tiff(np.zeros((90, 90), "f4")), "over the limit of 5000"),
        (npy(np.zeros((90, 90, 1))), "over the limit of 5000"),
        (npy(bands)[:-2], "bytes don't fit its shape"),
        (npy(np.array([[print]])), "pickles are never loaded"),
        (npy(np.zeros(9)), r"not float64 of shape \(9,\)"),
    ]
    samples = [whole, *(data for data, _ in bad)]
    with hr.Loader(samples, [floats(max_pixels=5000)], batch_size=12, on_error="skip") as loader:
        assert next(iter(loader))["_valid"].sum() == 1
    for error, (_, message) in zip(sorted(loader.errors, key=lambda e: e.index), bad, strict=True):
        with pytest.raises(hr.SampleError, match=message):
            raise error


@pytest.fixture
def without(monkeypatch):
    def hide(module):
        monkeypatch.setitem(sys.modules, module, None)
        extra.installed.cache_clear()

    yield hide
    extra.installed.cache_clear()


def test_without_the_extra_pillow_reads_what_it_reads_right(without, bands):
    grey, levels = bands[..., 0], bands[..., :3].astype(np.uint8)
    known = [levels, grey, grey.astype("i2") - 5000, grey.astype("i4") - 5000, grey / np.float32(7)]
    files = [tiff(values, compression="lzw") for values in known]
    others = [bands[..., :3], grey * np.uint32(400_000), grey.astype("i1"), grey / 7]
    unknown = [*map(tiff, others), tiff(bands, **CHUNKY), tiff(grey, grey)]
    without("tifffile")
    for data, values in zip(files, known, strict=True):
        assert_kept(data, values)
    for data in unknown:
        with pytest.raises(hr.SourceError, match=r'tifffile: pip install "headrace\[tiff\]"'):
            transform([data], [floats()], on_error="skip")


def test_without_imagecodecs(tmp_path, bands):
    """In a process of its own, since tifffile looks for it only once."""
    (tmp_path / "grey").write_bytes(tiff(bands[..., 0], compression="lzw"))
    (tmp_path / "bands").write_bytes(tiff(bands, compression="lzw", **CHUNKY))
    code = """if True:
        import sys
        sys.modules["imagecodecs"] = None
        import headrace as hr
        try:
            steps = [hr.Decode(dtype="float32", mode="unchanged")]
            for batch in hr.Loader(["grey", "bands"], steps, batch_size=1):
                print(batch["image"].max())
        except hr.SourceError as error:
            print(error)
    """
    largest, message = run_python("-c", code, cwd=tmp_path).splitlines()
    assert float(largest) == bands[..., 0].max()
    assert 'imagecodecs: pip install "headrace[tiff]"' in message


@pytest.mark.parametrize("shape", [(34, 40, 13), (9, 9, 200), (12, 7, 3), (9, 9, 1), (30, 30, 13)])
def test_channels_are_found_at_either_end(shape, rng):
    values = rng.normal(size=shape).astype(np.float32)
    for array in (values, np.moveaxis(values, -1, 0).copy()):
        for image in (array, torch.from_numpy(array), npy(np.asfortranarray(array))):
            assert_kept(image, values)


@pytest.mark.parametrize("shape", [(20, 30, 40), (50, 120, 224), (8, 8, 8)])
def test_an_unclear_shape_says_how_to_settle_it(shape, rng):
    values = rng.normal(size=shape).astype(np.float32)
    with pytest.raises(hr.SampleError, match=r"may be \(C, H, W\) or .*Normalize.*tv_tensors"):
        decoded(values)
    assert_kept(tv_tensors.Image(values), np.moveaxis(values, 0, -1))
    if shape[0] != shape[-1]:
        assert_kept(values, values, hr.Normalize([0] * shape[-1], 1))
        assert_kept(values, np.moveaxis(values, 0, -1), hr.Normalize([0] * shape[0], 1))


def test_errors_of_8_bit_decoding_point_to_floats(bands):
    grey = bands[..., 0] // 4
    pngs = [write_png(grey, "grey", 16).data]
    tiffs = [tiff(bands, **CHUNKY), tiff(grey, grey), tiff(grey / np.float32(2))]
    arrays = [bands, bands.astype("u1"), grey, npy(grey), torch.zeros(3, 9, 9)]
    for image in (*pngs, *tiffs, *arrays):
        with pytest.raises(hr.SampleError, match=r'Decode\(dtype="float32"'):
            transform([image], [hr.Decode(mode="unchanged")])
    levels = bands[..., :3].astype("u1")
    assert_array_equal(transform([npy(levels)], [hr.Decode()])[0], levels, strict=True)


@pytest.mark.parametrize("extension", ["npy", "tif"])
def test_every_kind_of_source(extension, bands, tmp_path):
    tiles = [bands, bands[::-1]]
    files = [npy(tile) if extension == "npy" else tiff(tile, **CHUNKY) for tile in tiles]
    names = [f"tiles/{label}/{n}.{extension}" for n, label in enumerate("ab")]
    for name, data in zip(names, files, strict=True):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "list.csv").write_text(f"tile,label\n{names[0]},0\n{names[1]},1\n")
    (tmp_path / "0.tar").write_bytes(tar_bytes({f"{n}.{extension}": files[n] for n in (0, 1)}))
    write_records(tmp_path / "0.tfrecord", [example(tile=data, id=b"x") for data in files])
    write_table(tmp_path / "0.parquet", {"tile": files})
    sources = [hr.Folder(tmp_path / "tiles"), hr.CSV(tmp_path / "list.csv")]
    sources += [hr.WebDataset(tmp_path / "0.tar"), hr.TFRecord(tmp_path / "0.tfrecord")]
    sources += [hr.Parquet(tmp_path / "0.parquet"), [tmp_path / name for name in names]]
    sources += [datasets.ImageFolder(tmp_path / "tiles")] if extension == "tif" else []
    for source in (*sources, np.stack(tiles), hr.Concat(sources[:1])):
        batch = hr.Loader(source, [floats()], batch_size=2, layout="HWC").peek()
        assert_array_equal(batch["image"], np.float32(tiles), strict=True)
    report = survey(sources[0], floats(), lambda count: None)
    assert report["formats"] == {{"npy": "NPY", "tif": "TIFF"}[extension]: 2}
    buckets = hr.Buckets([(17, 20), (20, 17)])
    assert hr.Loader(sources[0], [floats(), buckets], batch_size=2).peek()["image"].shape[2] == 17


def test_npy_files_beside_images_are_no_samples(photos, tmp_path):
    (tmp_path / "1.jpg").write_bytes((photos / "class0/00.jpg").read_bytes())
    np.save(tmp_path / "embeddings.npy", np.zeros((1, 9)))
    assert len(hr.Folder(tmp_path)) == 1


@pytest.mark.parametrize("extension", ["npy", "tif"])
def test_depth_files_turn_with_their_photo(extension, rng, tmp_path):
    depth = rng.normal(size=(20, 30)).astype(np.float32)
    depth[3] = np.nan
    files = {"photos/1.jpg": encode(picture(rng, 20, 30), orientation=6)}
    files[f"depth/1.{extension}"] = npy(depth) if extension == "npy" else tiff(depth.astype("f8"))
    for name, data in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(data)
    source = hr.Folder(tmp_path / "photos", masks=tmp_path / "depth")
    loader = hr.Loader(source, [hr.Decode(masks="mask"), hr.Pad(1, {"mask": np.inf})], batch_size=1)
    expected = np.pad(np.rot90(depth, -1), 1, constant_values=np.inf)
    assert_array_equal(loader.peek()["mask"][0], expected, strict=True)
    assert len(loader.preview().getcolors(2**24)) > 300  # the photo is not painted over


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_further_images_and_lists_become_floats_too(layout, bands):
    forms = {"file": tiff(bands, **CHUNKY), "saved": npy(bands), "array": bands}
    typed = tv_tensors.Image(np.moveaxis(bands, -1, 0).astype(np.int32))
    steps = [hr.RandomResizedCrop(9), hr.Normalize(np.arange(13), 7)]
    decode = floats(images=list(forms), range=(0, 100))
    batch = repeated({"image": bands, "typed": typed} | forms, [decode, *steps], 3, layout=layout)
    for name in forms:
        assert_array_equal(batch[name], batch["image"], strict=True)
    planes = batch["image"] if layout == "CHW" else np.moveaxis(batch["image"], -1, 1)
    assert_array_equal(batch["typed"], planes, strict=True)
    lists = repeated([*forms.values()], [floats(range=(0, 100)), *steps], 3, layout=layout)
    assert_array_equal(lists["image"], np.stack([batch["image"]] * 3, 1), strict=True)


@pytest.mark.filterwarnings("error")
def test_a_preview_stretches_the_first_bands(bands):
    tile = np.float32(bands) / 1000 + 500 * (np.arange(40) >= 20)[:, None]
    tile[:2] = np.nan
    steps = [floats(), hr.Normalize(np.arange(13) * 100, 3)]
    shown = np.asarray(hr.Loader([tile], steps, batch_size=1).preview())
    assert shown[30:100, 10:60].max() < 10
    assert shown[30:100, 75:125].min() > 245


def test_unmarked_small_pages_are_dropped_only_beside_a_lone_page():
    pages = [np.full((side, side), side, np.uint16) for side in (24, 24, 12, 12, 12, 4)]
    with pytest.raises(hr.SampleError, match="its pages can't be bands"):
        decoded(tiff(*pages, metadata=None))
    assert_kept(tiff(pages[0], pages[2], pages[5], metadata=None), pages[0])
    thumbnail = np.zeros((4, 4, 3), np.uint8)
    assert_kept(tiff(*pages[:2], thumbnail, metadata=None), np.dstack(pages[:2]))


def test_a_mask_of_signed_bytes_keeps_its_sign():
    sample = {"image": np.zeros((1, 2, 3), np.uint8), "mask": tiff(np.array([[-1, 5]], np.int8))}
    assert repeated(sample, [hr.Decode(masks="mask")], 1)["mask"].tolist() == [[[-1, 5]]]


def test_a_strip_that_is_narrower_than_its_bands_is_not_guessed_at():
    strip = np.zeros((13, 256, 6), np.uint16)
    with pytest.raises(hr.SampleError, match=r"may be \(C, H, W\) or"):
        decoded(strip)
    assert decoded(strip, hr.Normalize([0] * 13, 1)).shape == (256, 6, 13)


def test_other_bands_in_a_batch_are_not_blamed_on_the_size():
    tiles = [np.zeros((40, 40, bands), np.uint16) for bands in (13, 12)]
    with pytest.raises(hr.SampleError, match="the same channels"):
        hr.Loader(tiles, [floats()], batch_size=2).peek()
