import io

import datasets
import numpy as np
import pytest
import torch
from PIL import Image

import headrace as hr

from support import difference, encode, picture, pillow_pixels, repeated
from writers import tar_bytes

PAIR = hr.Decode(images=("target",))
STEPS = [
    hr.RandomResizedCrop(24),
    hr.RandomHorizontalFlip(),
    hr.ColorJitter(0.4, 0.4),
    hr.RandomRotation(30),
    hr.Normalize(),
    hr.RandomErasing(),
]
RNG = np.random.default_rng(0)
FIRSTS, SECONDS = ([encode(picture(RNG, 40 + n, 60 - n)) for n in range(6)] for _ in range(2))


def alone(images, steps, **options):
    return hr.Loader([{"image": one} for one in images], steps, batch_size=6, **options).peek()


def pairs(seconds=SECONDS):
    return [{"image": a, "target": b} for a, b in zip(FIRSTS, seconds, strict=True)]


@pytest.mark.parametrize("options", [{}, {"layout": "HWC"}, {"ragged": True}, {"output": "torch"}])
def test_each_is_what_it_would_be_as_the_image(options):
    batch = hr.Loader(pairs(), [PAIR, *STEPS], batch_size=6, **options).peek()
    for name, images in {"image": FIRSTS, "target": SECONDS}.items():
        expected = alone(images, STEPS, **options)["image"]
        assert type(batch[name]) is type(expected)
        assert np.array_equal(batch[name], expected)


def test_any_form_of_image_will_do(tmp_path):
    pixels = list(map(pillow_pixels, SECONDS))
    (tmp_path / "0.jpg").write_bytes(SECONDS[0])
    forms = [
        tmp_path / "0.jpg",
        {"bytes": encode(pixels[1], "PNG"), "path": None},
        encode(pixels[2], "BMP"),
        Image.open(io.BytesIO(SECONDS[3])),
        pixels[4],
        torch.tensor(pixels[5]).permute(2, 0, 1),
    ]
    batch = hr.Loader(pairs(forms), [PAIR, *STEPS], batch_size=6).peek()
    assert np.array_equal(batch["target"], alone(SECONDS, STEPS)["image"])


@pytest.mark.parametrize("kind", ["csv", "folder", "tar", "parquet", "datasets"])
def test_stored_pairs_need_no_pillow(kind, tmp_path):
    for folder, images in {"low": FIRSTS, "high": SECONDS}.items():
        (tmp_path / folder).mkdir()
        for n, data in enumerate(images):
            (tmp_path / folder / f"{n}.jpg").write_bytes(data)
    features = datasets.Features(image=datasets.Image(), target=datasets.Image())
    table, name = datasets.Dataset.from_list(pairs(), features), "target"
    if kind == "csv":
        rows = "".join(f"low/{n}.jpg,high/{n}.jpg\n" for n in range(6))
        (tmp_path / "a.csv").write_text(f"image,target\n{rows}")
        source = hr.CSV(tmp_path / "a.csv", image="image", fields={"target": "target"})
    elif kind == "folder":
        source, name = hr.Folder(tmp_path / "low", masks=tmp_path / "high"), "mask"
    elif kind == "tar":
        members = {f"{n}.{key}.jpg": one[key] for n, one in enumerate(pairs()) for key in one}
        (tmp_path / "a.tar").write_bytes(tar_bytes(members.items()))
        source = hr.WebDataset(tmp_path / "a.tar", image="image.jpg", fields={name: "target.jpg"})
    elif kind == "parquet":
        table.to_parquet(tmp_path / "a.parquet")
        source = hr.Parquet(tmp_path / "a.parquet")
    else:
        source = table
    with hr.Loader(source, [hr.Decode(images=name), *STEPS], batch_size=6) as loader:
        assert np.array_equal(next(iter(loader))[name], alone(SECONDS, STEPS)["image"])
        assert not loader.stats().pillow


@pytest.mark.parametrize("at", [0, 2, 4, 6])
def test_a_map_sees_both_with_their_channels_last(at):
    def inverted(sample, rng):
        return {name: pixels[..., ::-1] for name, pixels in sample.items()}

    steps = [*STEPS[:at], hr.Map(inverted), *STEPS[at:]]
    batch = hr.Loader(pairs(), [PAIR, *steps], batch_size=6).peek()
    assert np.array_equal(batch["target"], alone(SECONDS, steps)["image"])


def test_bfloat16_and_grey_are_for_both():
    steps = [hr.Resize((8, 8)), hr.Normalize(0.5, 0.5, dtype="bfloat16")]
    decode = hr.Decode(images="target", mode="L")
    batch = hr.Loader(pairs(FIRSTS), [decode, *steps], batch_size=6, output="torch").peek()
    assert batch["target"].dtype == torch.bfloat16
    assert batch["target"].shape == (6, 1, 8, 8)
    assert torch.equal(batch["target"], batch["image"])


def test_a_whole_multiple_keeps_its_resolution_until_a_resize():
    small = picture(RNG, 20, 30)
    sample = {"image": small, "target": small.repeat(3, 0).repeat(3, 1)}
    steps = [
        hr.RandomCrop(16, padding=4),
        hr.RandomVerticalFlip(),
        hr.RandomRotation((90, 90)),
        hr.RandomErasing(1),
    ]
    batch = repeated(sample, [PAIR, *steps], 20)
    assert np.array_equal(batch["target"], batch["image"].repeat(3, 1).repeat(3, 2))
    batch = repeated(sample, [PAIR, hr.RandomCrop(16), hr.Resize(16, interpolation="nearest")], 9)
    assert np.array_equal(batch["target"], batch["image"])


def test_other_sizes_in_proportion_go_with_a_resize():
    smooth = Image.fromarray(picture(RNG, 6, 9, "noise"))
    sample = {"image": smooth.resize((300, 200)), "target": smooth.resize((125, 83))}
    batch = repeated(sample, [PAIR, hr.RandomResizedCrop(32)], 20)
    assert difference(batch["image"], batch["target"]).mean() < 1
    with pytest.raises(hr.SampleError, match=r"'target': its sides are no whole multiple"):
        repeated(sample, [PAIR, hr.RandomCrop(32)], 1)
    with pytest.raises(hr.SampleError, match=r"'target': its size is \(99, 99\), which is not in"):
        repeated(sample | {"target": smooth.resize((99, 99))}, [PAIR, hr.Resize((9, 9))], 1)


def test_each_turns_by_its_own_orientation_or_else_as_a_mask_would():
    stored = picture(RNG, 20, 30)
    turned = {n: encode(stored, "PNG", orientation=n) for n in (3, 6)}
    upright = pillow_pixels(turned[6])
    for image, target in [
        (turned[3], turned[3]),
        (upright, turned[6]),
        (turned[6], upright),
        (turned[6], stored),
        (turned[6], stored.repeat(2, 0).repeat(2, 1)),
    ]:
        batch = repeated({"image": image, "target": target}, [PAIR], 1)
        every = batch["target"].shape[1] // batch["image"].shape[1]
        assert np.array_equal(batch["target"][:, ::every, ::every], batch["image"])
    with pytest.raises(hr.SampleError, match="annotations="):
        repeated({"image": turned[3], "target": stored}, [PAIR], 1)


def test_a_bad_one_is_skipped_with_its_sample(tmp_path):
    seconds = [*SECONDS[:2], SECONDS[2][:700], tmp_path / "gone.jpg", None, SECONDS[5]]
    with hr.Loader(pairs(seconds), [PAIR, *STEPS], batch_size=6, on_error="skip") as loader:
        [batch] = loader
        assert ["its 'target'" in str(error) for error in loader.errors] == [True] * 3
        assert "gone.jpg" in str(loader.errors[1])
    assert batch["_index"].tolist() == [0, 1, 5, 5, 5, 5]
    assert np.array_equal(batch["target"][2:], alone(SECONDS, STEPS)["image"][[5] * 4])


def test_batches_that_are_kept_stay_as_they_were():
    with hr.Loader(pairs() * 5, [PAIR, *STEPS], batch_size=2) as loader:
        kept = [(batch["target"], batch["target"].copy()) for batch in loader]
    assert all(np.array_equal(*both) for both in kept)


def test_unequal_sizes_in_a_batch_name_the_field():
    small = picture(RNG, 8, 8)
    samples = [{"image": small, "target": small.repeat(n, 0).repeat(n, 1)} for n in (1, 2)]
    with pytest.raises(hr.SampleError, match=r"sample 1: its 'target' has the shape \(3, 16, 16\)"):
        hr.Loader(samples, [PAIR], batch_size=2).peek()


def test_a_transform_that_runs_as_python_would_leave_it_out():
    with pytest.raises(ValueError, match="'target' would not follow"):
        hr.Loader(pairs(), [PAIR, lambda image: image.rotate(9)], batch_size=1)


def test_a_preview_shows_both():
    red, blue = (np.full((40, 40, 3), colour, np.uint8) for colour in [(255, 0, 0), (0, 0, 255)])
    sheet = hr.Loader([{"image": red, "target": blue}], [PAIR], batch_size=1).preview()
    counts = {colour[:3]: count for count, colour in sheet.getcolors(10**6)}
    assert counts[255, 0, 0] == counts[0, 0, 255]
