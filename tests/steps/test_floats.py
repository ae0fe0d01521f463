"""What the steps make of an image that is decoded as floats."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2

import headrace as hr
from headrace import _native

from support import encode, picture, repeated, transform

FLOATS = hr.Decode(dtype="float32", mode="unchanged")
FILTERS = ["nearest", "bilinear", "bicubic", "lanczos"]


@pytest.fixture
def bands(rng):
    return rng.normal(1000, 3000, (37, 45, 7)).astype(np.float32)


def made(image, *steps, **options):
    return transform([image], [FLOATS, *steps], **options)[0]


def by_pillow(image, change):
    return np.dstack([change(Image.fromarray(band)) for band in np.moveaxis(image, -1, 0).copy()])


def by_torch(image, change):
    return change(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def geometry(interpolation, fill):
    warp = interpolation if interpolation != "lanczos" else "nearest"
    return [
        hr.RandomResizedCrop((30, 41), (0.3, 1), interpolation=interpolation),
        hr.RandomHorizontalFlip(),
        hr.RandomCrop((33, 35), 5, fill=fill),
        hr.RandomApply([hr.RandomAffine(40, (0.1, 0.1), shear=9, interpolation=warp, fill=fill)]),
        hr.RandomVerticalFlip(),
        hr.RandomPerspective(interpolation=warp, fill=fill),
        hr.RandomCrop(30, 4, padding_mode="reflect"),
    ]


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("size", [(9, 70), (60, 11), (37, 20), (1, 1)])
def test_resizing_is_pillows_and_clips_nothing(name, size, bands):
    expected = by_pillow(bands, lambda b: b.resize(size[::-1], Image.Resampling[name.upper()]))
    assert_allclose(made(bands, hr.Resize(size, name)), expected, atol=0.01, rtol=0)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding_is_numpys(mode, bands):
    fill = [-9999.5, np.nan, np.inf, 0.25, 1e20, 3, 4]
    expected = np.pad(bands, [(2, 50), (1, 3), (0, 0)], mode)
    if mode == "constant":
        expected[:] = fill
        expected[2:-50, 1:-3] = bands
    assert_array_equal(made(bands, hr.Pad((1, 2, 3, 50), fill, mode)), expected, strict=True)


@pytest.mark.parametrize("fill", [None, -500.5])
def test_a_bilinear_warp_is_torchvisions(fill, bands):
    arguments = (25, 25), None, (0.8, 0.8), (10, 10), v2.InterpolationMode.BILINEAR, fill
    expected = by_torch(bands, v2.RandomAffine(*arguments))
    assert_allclose(made(bands, hr.RandomAffine(*arguments)), expected, atol=0.2, rtol=0)


def test_a_bicubic_warp_is_pillows(bands):
    expected = by_pillow(bands, lambda b: b.rotate(25, Image.Resampling.BICUBIC, fillcolor=-7.5))
    ours = made(bands, hr.RandomRotation((25, 25), "bicubic", fill=-7.5))
    assert_allclose(ours, expected, atol=0.02, rtol=0)


def test_blur_and_erasing_are_torchvisions(bands):
    expected = by_torch(bands, v2.GaussianBlur((9, 5), 1.5))
    assert_allclose(made(bands, hr.GaussianBlur((9, 5), 1.5)), expected, atol=0.01, rtol=0)
    values = np.arange(7) * -300.5
    patch = made(np.ones_like(bands), hr.RandomErasing(1)) == 0
    assert patch.any()
    erase = hr.RandomErasing(1, value=values)
    assert_array_equal(made(bands, erase), np.where(patch, values, bands))
    assert_array_equal(made(bands, hr.Normalize(0, 2), erase), np.where(patch, values, bands / 2))
    assert 0.9 < made(bands, hr.RandomErasing(1, value="random"))[patch].std() < 1.1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["nearest", "bilinear"])
def test_floats_get_the_geometry_of_levels(name, orientation, rng):
    photo = encode(picture(rng, 50, 64), orientation=orientation)
    sample = {"image": photo, "mask": rng.integers(0, 9, (50, 64), "u1"), "boxes": [[5, 9, 30, 40]]}
    fields = {"masks": "mask", "boxes": "boxes", "annotations": "stored"}
    levels, floats = (
        repeated(sample, [hr.Decode(dtype=dtype, **fields), *geometry(name, 9)], 6)
        for dtype in ("uint8", "float32")
    )
    assert floats["image"].dtype == np.float32
    assert_allclose(floats["image"], levels["image"], atol=0 if name == "nearest" else 2.5, rtol=0)
    assert_array_equal(floats["mask"], levels["mask"], strict=True)
    assert_array_equal(floats["boxes"], levels["boxes"])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_normalizing_is_torchvisions(layout, dtype, level, bands):
    bands[3, 4, :3] = np.nan, np.inf, -1e30
    mean, std = [100.0 * n for n in range(7)], [3.0 + 50 * n for n in range(7)]
    steps = [FLOATS, hr.Normalize(mean, std, dtype=dtype)]
    [ours] = repeated(bands, steps, 1, layout=layout, output="torch")["image"]
    expected = torch.from_numpy(by_torch(bands, v2.Normalize(mean, std))).to(getattr(torch, dtype))
    ours = ours if layout == "HWC" else ours.permute(1, 2, 0)
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)


def test_a_range_becomes_0_to_1_before_the_fill_and_is_not_clipped():
    values = np.array([[100, 300, 200, 0, 1100]], np.uint16)
    decode = hr.Decode(dtype="float32", mode="L", range=(100, 300))
    [ours] = transform([values], [decode, hr.Pad((0, 0, 1, 0), 0.25)])
    assert ours.ravel().tolist() == [0, 1, 0.5, -0.5, 5, 0.25]


@pytest.mark.parametrize("hole", [np.nan, np.inf])
@pytest.mark.parametrize("name", FILTERS[1:])
@pytest.mark.parametrize("size", [(63, 63), (21, 42), (7, 7), (10, 33)])
def test_missing_data_spreads_only_where_it_has_weight(size, name, hole):
    image = np.zeros((21, 21, 1), np.float32)
    image[10, 10] = 1
    weights = by_pillow(image, lambda b: b.resize(size[::-1], Image.Resampling[name.upper()]))
    image[10, 10] = hole
    ours = made(image, hr.Resize(size, name))
    assert_array_equal(~np.isfinite(ours), np.abs(weights) > 1e-13)


@pytest.mark.parametrize("name", FILTERS[:3])
def test_missing_data_does_not_spread_in_a_quarter_turn(name, bands):
    square = bands[:, :37].copy()
    square[::5, ::4] = np.nan
    turn = hr.RandomRotation((90, 90), name, fill=np.nan)
    assert_array_equal(made(square, turn), np.rot90(square))


@pytest.mark.parametrize("name", FILTERS)
def test_instruction_sets_give_the_same_bits(name, bands, monkeypatch):
    bands[9, 9:12] = np.array([np.inf, -np.inf, -np.nan])[:, None]
    steps = [FLOATS, *geometry(name, np.nan), hr.GaussianBlur(3), hr.Normalize(3, 7)]
    found = set()
    for level in _native.instruction_sets():
        monkeypatch.setenv("HEADRACE_SIMD", level)
        found.add(repeated(bands, steps, 8)["image"].tobytes())
    assert len(found) == 1


@pytest.mark.parametrize("as_file", [False, True])
def test_views_equal_those_of_levels(as_file, rng):
    image = picture(rng, 40, 50)
    crop = [hr.RandomCrop(9), hr.RandomHorizontalFlip(), hr.RandomErasing(value=7)]
    views = hr.Views({"some": [crop] * 3, "whole": []})
    sample = encode(image, "PNG") if as_file else image
    levels, floats = (repeated(sample, [decode, views], 3) for decode in (hr.Decode(), FLOATS))
    assert floats["whole"].dtype == np.float32
    for name in ("some", "whole"):
        assert_array_equal(floats[name], levels[name])


def test_a_clips_frames_share_their_geometry(bands):
    clip, steps = np.stack([bands, -bands, 2 * bands]), geometry("bicubic", 0)
    assert_array_equal(made(clip, *steps), [made(frame, *steps) for frame in clip])


def test_maps_ragged_batches_and_pickling(bands):
    samples = [{"image": bands}, {"image": bands[:20, :30]}]
    steps = [hr.Decode(dtype="float32", mode="unchanged", range=(0, 2)), hr.Pad(1)]
    steps += [hr.Map(with_fewer_bands), hr.RandomHorizontalFlip(1), hr.Normalize(0, 4)]
    loader = pickle.loads(pickle.dumps(hr.Loader(samples, steps, batch_size=2, ragged=True)))
    for ours, sample in zip(loader.peek()["image"], samples, strict=True):
        padded = np.pad(sample["image"][..., :5], [(1, 1), (1, 1), (0, 0)])
        assert_array_equal(ours, padded[:, ::-1].transpose(2, 0, 1) / 8, strict=True)


def with_fewer_bands(sample, rng):
    assert sample["image"].dtype == np.float32
    return sample | {"image": sample["image"][..., :5].astype(np.float64)}


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_float_mask_gets_the_picks_of_an_integer_one(dtype, rng):
    numbers = np.arange(40 * 50, dtype=np.int32).reshape(40, 50)
    depth = rng.normal(size=numbers.shape)
    depth[::7] = np.nan
    sample = {"image": picture(rng, 40, 50), "mask": numbers, "depth": depth}
    sample["typed"] = tv_tensors.Mask(depth.astype(np.float32))
    steps = [hr.Decode(masks=("mask", "depth"), dtype=dtype), *geometry("bicubic", {"mask": -1.5})]
    batch = repeated(sample, steps, 8)
    expected = np.where(batch["mask"] < 0, -1.5, depth.ravel()[batch["mask"]]).astype(np.float32)
    assert (batch["mask"] == -1).any()
    assert_array_equal(batch["depth"], expected, strict=True)
    assert_array_equal(batch["typed"], expected, strict=True)


def test_counts_and_fills_must_fit_the_sample(bands):
    for step in (hr.Normalize(), hr.Pad(1, (1, 2)), hr.RandomErasing(1, value=(1, 2))):
        with pytest.raises(hr.SampleError, match="channels number 7"):
            made(bands, step)
    sample = {"image": bands, "mask": np.zeros(bands.shape[:2], np.int32)}
    decode = hr.Decode(dtype="float32", mode="unchanged", masks="mask")
    with pytest.raises(hr.SampleError, match="the fill nan does not fit a mask of 32 bits"):
        repeated(sample, [decode, hr.Pad(1, np.nan)], 1)


@pytest.mark.parametrize(
    "step",
    [
        *(hr.ColorJitter(0.1), hr.Grayscale(), hr.RandomGrayscale(), hr.RandomSolarize(9)),
        *(hr.RandomPosterize(2), hr.RandomEqualize(), hr.RandomAutocontrast(), hr.RandomInvert()),
        *(hr.RandomAdjustSharpness(2), hr.RandAugment(), hr.AutoAugment(), hr.TrivialAugmentWide()),
        hr.Views({"a": [hr.RandomChoice([hr.Pad(1), hr.RandomApply([hr.RandomInvert()])])]}),
        hr.Views({"a": [v2.RandAugment()]}),
        v2.Compose([v2.Resize(9), v2.RandomApply([v2.ColorJitter(0.1)])]),
        transforms.RandomEqualize(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_for_8_bits_says_so_at_construction(step, bands):
    for before in ([], [hr.Map(with_fewer_bands)]):
        with pytest.raises(ValueError, match="is only for 8-bit colour"):
            hr.Loader([bands], [FLOATS, *before, step], batch_size=1)


@pytest.mark.parametrize("library", [transforms, v2])
def test_torchvisions_transforms_see_the_stored_values(library, bands):
    chain = library.Compose(
        [
            library.Resize((20, 50), library.InterpolationMode.BICUBIC),
            library.Pad(2, -300.5),
            library.RandomRotation((20, 20), library.InterpolationMode.BILINEAR, fill=1000),
            library.ConvertImageDtype(torch.float32),
            library.Normalize([500.0] * 7, list(range(100, 107))),
        ]
    )
    assert_allclose(made(bands, chain), by_torch(bands, chain), atol=0.002, rtol=0)
    with pytest.raises(ValueError, match=r"no step does what .*Lambda.* in a Map"):
        made(bands, library.Lambda(abs))


def test_bad_arguments():
    with pytest.raises(ValueError, match="'uint8' or 'float32', not 'uint16'"):
        hr.Decode(dtype=np.uint16)
    with pytest.raises(ValueError, match="background= is only for 8-bit colour"):
        hr.Decode(dtype=torch.float32, background=0)
    with pytest.raises(ValueError, match="Letterbox's fill of 114 is an 8-bit level"):
        hr.Loader([b""], [hr.Decode(dtype="float32", range=(0, 9)), hr.Letterbox(9)], batch_size=1)
    with pytest.raises(ValueError, match="fill must fit float32"):
        hr.Pad(1, 1e39)
    with pytest.raises(ValueError, match="fill must be an integer from 0 to 255, not nan"):
        hr.Loader([b""], [hr.RandomApply([hr.Pad(1, np.nan)])], batch_size=1)
