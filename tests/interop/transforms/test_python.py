"""Transforms that have no steps run as Python, and keep their behaviour."""

import pickle
import threading

import albumentations
import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageFilter, ImageOps
from timm.data import create_transform
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import headrace as hr
from headrace._interop.transforms import translate_processor, translate_start

from interop.transforms.comparing import (
    MEAN,
    STD,
    assert_close,
    is_native,
    loaded,
    odd_files,
    opened,
    planes,
)
from support import run_python

FILES = odd_files()
ENDING = [v1.ToTensor(), v1.Normalize(MEAN, STD)]


def assert_equal_to_library(chain, native, mode="RGB"):
    """Through a Loader, and through what a DataLoader runs: `native` steps and then the rest."""
    transform = v1.Compose(chain)
    theirs = [transform(opened(file, mode)) for file in FILES]
    assert_close(loaded(FILES, [hr.Decode(mode=mode), transform]), theirs, 1e-3, most=0)
    steps, rest, form = translate_start(transform, len(mode))
    assert len(steps) == native
    for start, expected in zip(loaded(FILES, [hr.Decode(mode=mode), *steps]), theirs, strict=True):
        if form == "pillow":
            given = Image.fromarray(start[0] if len(start) == 1 else np.moveaxis(start, 0, -1))
        else:
            given = torch.from_numpy(start)
        assert_close([planes(v1.Compose(rest)(given))], [expected], 1e-3, most=0)


def blur(image):
    return image.filter(ImageFilter.BoxBlur(2))


class Mirrored(v1.CenterCrop):
    def forward(self, image):
        return ImageOps.mirror(super().forward(image))


class Backwards(v1.Compose):
    def __call__(self, image):
        return v1.Compose(self.transforms[::-1])(image)


def hooked():
    crop = v2.CenterCrop(9)
    crop.register_forward_hook(lambda _, __, image: ImageOps.invert(image))
    return crop


def patched():
    crop = v1.CenterCrop(9)
    crop.forward = ImageOps.flip
    return crop


@pytest.mark.parametrize(
    "own", [Mirrored(9), Backwards([v1.CenterCrop(9), v1.Pad(2)]), hooked(), patched(), blur]
)
def test_a_subclass_or_an_altered_transform_keeps_its_behaviour(own):
    assert_equal_to_library([v1.Pad(1), own, v1.RandomVerticalFlip(1), *ENDING], native=1)


@pytest.mark.parametrize(
    ("chain", "native"),
    [
        ([v1.Resize(9, InterpolationMode.BOX), v1.Pad(1), *ENDING], 0),
        ([v1.PILToTensor(), v1.Resize(9, antialias=False), v1.Pad(1)], 0),
        ([v1.PILToTensor(), v2.Resize(9, InterpolationMode.NEAREST)], 0),
        ([v1.ToTensor(), v1.Resize(64, InterpolationMode.BICUBIC)], 1),
        ([*ENDING, v1.Resize(9), v1.RandomHorizontalFlip(1)], 1),
        ([*ENDING, v1.CenterCrop(20)], 1),
        ([*ENDING, ENDING[1]], 1),
        ([v1.ToTensor(), v1.Pad(1, fill=-1.0)], 1),
        ([v1.ToTensor(), v1.Normalize([2.0], [3.0])], 1),
        ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float64)], 0),
        ([v1.RandomApply([v1.Pad(1), blur], 1), *ENDING], 0),
        ([v1.Pad(1), v1.ToTensor(), v1.Lambda(lambda x: x * 2 - 1)], 2),
        # What follows takes more than RGB Pillow images.
        ([lambda image: np.asarray(image, np.float32) / 99, *ENDING], 0),
        ([lambda image: image.convert("F"), v1.Pad(1), v1.ToTensor()], 0),
        ([lambda image: image.convert("L"), v1.Pad(1), v1.ToTensor()], 0),
    ],
)
def test_what_no_step_would_match_stays_python(chain, native):
    assert_equal_to_library(chain, native)


@pytest.mark.parametrize("shape", [(-1,), (12, 36), (12, 6, 6), (2, 3, 8, 9)])
def test_a_result_of_any_shape_is_stacked(shape):
    transform = v1.Compose([v1.CenterCrop(12), *ENDING, lambda x: x.reshape(shape)])
    with hr.Loader([(file, 0) for file in FILES], transform, batch_size=len(FILES)) as loader:
        theirs = torch.stack([transform(opened(file)) for file in FILES])
        np.testing.assert_allclose(loader.peek()["image"], theirs, atol=1e-5)


def test_a_python_result_gets_the_loaders_layout():
    transform = v1.Compose([v1.ToTensor(), torch.sqrt])
    [ours] = loaded(FILES[:1], transform, layout="HWC")
    np.testing.assert_allclose(ours, transform(opened(FILES[0])).permute(1, 2, 0), atol=1e-5)


def test_python_goes_between_our_own_steps_and_in_our_choices():
    expected = [blur(v1.CenterCrop(9)(opened(file))).rotate(180) for file in FILES]
    turn = [hr.RandomHorizontalFlip(1), hr.RandomVerticalFlip(1)]
    for python in (
        blur,
        hr.RandomApply([blur], 1),
        hr.RandomChoice([ImageOps.invert, [blur, v2.Identity()]], [0, 1]),
        v1.Compose([blur, lambda image: v1.PILToTensor()(image)]),
    ):
        steps = [hr.CenterCrop(9), hr.RandomApply([ImageOps.invert], 0), python, *turn]
        assert_close(loaded(FILES, steps), expected, 1, most=0)


def test_a_transform_after_a_map_of_floats_gets_those_floats():
    double = hr.Map(lambda sample, _: sample | {"image": sample["image"] * 2})
    expected = [v1.ToTensor()(opened(file)).flip(-1) * 2 for file in FILES]
    ours = loaded(FILES, [v1.ToTensor(), double, v1.RandomHorizontalFlip(1)])
    assert_close(ours, expected, 1e-3, most=0)


class Preset:
    def __init__(self):
        self.chain = v1.Compose([v1.Pad(1), *ENDING])

    def __call__(self, picture):
        """A docstring changes the constants, but not the behaviour."""
        return self.chain(picture)


class PresetModule(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.transforms = v2.Pad(1)

    def forward(self, x):
        return self.transforms(x)


class TwiceModule(PresetModule):
    def forward(self, x):
        return self.transforms(self.transforms(x))


def test_a_class_that_only_calls_its_transforms_is_seen_through():
    assert_equal_to_library([Preset()], native=2)
    assert_equal_to_library([PresetModule()], native=1)
    assert_equal_to_library([TwiceModule()], native=0)


def to_rgb(picture):
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    return picture


@pytest.mark.parametrize(
    "convert",
    [
        v1.Lambda(lambda im: im.convert("RGB")),
        v2.Lambda(lambda im: im.convert("RGB") if im.mode != "RGB" else im),
        to_rgb,
        v2.RGB(),
    ],
)
def test_a_conversion_to_rgb_needs_no_python(convert):
    assert_equal_to_library([convert, v1.Pad(1), *ENDING], native=2)
    assert_equal_to_library([v1.Pad(1), convert, *ENDING], native=3, mode="L")


def test_a_grey_tensor_keeps_its_one_channel_in_v1():
    assert_equal_to_library([v1.PILToTensor(), v1.Grayscale(3)], native=0, mode="L")


def test_a_dtype_before_the_conversion_to_a_tensor_does_nothing():
    assert_equal_to_library([v2.ToDtype(torch.float32), v1.Pad(1, 9), *ENDING], native=2)


def test_another_conversion_is_not_taken_for_that():
    assert_equal_to_library([v1.Lambda(lambda im: im.convert("HSV")), *ENDING], native=0)


def test_transforms_get_alpha_as_pillow_treats_it(rng):
    image = Image.fromarray(rng.integers(0, 256, (30, 40, 4), np.uint8))
    transform = v1.Compose([v1.Resize(11), v1.ToTensor()])
    ours = loaded([image], [hr.Decode(mode="RGBA"), transform])
    assert_close(ours, [transform(image)], 1e-3, most=0)


class Darker(transformers.ViTImageProcessorPil):
    def rescale(self, image, scale, **options):
        return super().rescale(image, scale / 2, **options)


@pytest.mark.parametrize("processor", [Darker(size=9), transformers.ViTImageProcessor(resample=0)])
def test_a_processor_that_is_not_understood_runs_as_python(processor):
    assert translate_processor(processor) is None
    theirs = [processor(opened(file), return_tensors="pt")["pixel_values"][0] for file in FILES]
    assert_close(loaded(FILES, processor), theirs, 1e-3, most=0)


class Scratchpad:
    """Returns its own buffer, and notices another thread."""

    def __init__(self):
        self.buffer, self.busy = torch.zeros(3, 200, 200), threading.Lock()

    def __call__(self, image):
        assert self.busy.acquire(blocking=False)
        threading.Event().wait(0.001)
        self.buffer[:] = image.getpixel((0, 0))[0]
        self.busy.release()
        return self.buffer


def test_a_users_transform_is_called_on_one_thread_at_a_time():
    images = [np.full((1, 1, 3), n, np.uint8) for n in range(40)]
    ours = loaded(images, v1.RandomApply([Scratchpad()], 1), threads=4)
    assert [np.unique(image).tolist() for image in ours] == [[n] for n in range(40)]


def test_explain_says_which_transform_runs_how():
    chain = [v2.Resize((9, 9)), blur, Mirrored(5), v1.RandomHorizontalFlip(), *ENDING]
    text = hr.Loader([(FILES[0], 0)], v1.Compose(chain), batch_size=1).explain()
    first, python, last = text.replace("Python", "one fused").split("one fused")[1:]
    assert "for torchvision v2's Resize" in first
    assert python.split()[-2:] == ["blur", "Mirrored"]
    assert "not reproducible" in python
    assert "for torchvision's RandomHorizontalFlip" in last
    assert "for torchvision's ToTensor, torchvision's Normalize" in last


def test_a_chain_that_needs_no_step_still_decodes():
    text = hr.Loader([(FILES[0], 0)], v1.PILToTensor(), batch_size=1).explain()
    assert "of the needed region only, for torchvision's PILToTensor" in text


def test_a_loader_with_transforms_can_be_pickled():
    steps = [create_transform(9), torch.sigmoid]
    assert not is_native(steps)
    loader = hr.Loader([(file, 0) for file in FILES], steps, batch_size=2)
    assert np.array_equal(
        pickle.loads(pickle.dumps(loader)).peek()["image"], loader.peek()["image"]
    )


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        ([lambda sample, rng: sample], TypeError, r"use Map\(fn\)"),
        (albumentations.Compose([albumentations.Blur()]), TypeError, "call it in a Map"),
        (v1.Compose([v1.ToTensor]), TypeError, r"write ToTensor\(\.\.\.\)"),
        ([hr.RandomApply([blur, hr.Pad(1)])], ValueError, "can't also hold Pad"),
        ([hr.Views({"one": [blur]})], ValueError, "blur would run as Python there"),
        ([hr.Views({"one": [hr.Pad(1)]}), blur], ValueError, "put it before Views"),
        (v1.FiveCrop(4), hr.Error, "FiveCrop must return .* not tuple.* use Views"),
        (transformers.DetrImageProcessor(), hr.Error, "pixel_mask.* not just one image"),
    ],
)
def test_what_cannot_work_gets_advice(steps, error, message):
    with pytest.raises(error, match=message):
        loaded(FILES[:1], steps)


def test_no_library_is_imported_for_our_steps_or_a_plain_function():
    program = """
import sys, numpy, headrace as hr
steps = [hr.Resize(4), lambda image: image.rotate(90), hr.Normalize()]
hr.Loader([(numpy.zeros((8, 8, 3), "uint8"), 0)], steps, batch_size=1).peek()
print(sys.modules.keys() & {"torch", "torchvision", "timm", "transformers", "open_clip"})
"""
    assert run_python("-c", program).strip() == "set()"
