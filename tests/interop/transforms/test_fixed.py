"""Transforms without random values give their library's pixels."""

import open_clip
import pytest
import torch
import transformers
from timm.data import create_transform
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import headrace as hr
from headrace._interop.transforms import translate_processor

from interop.transforms.comparing import (
    MEAN,
    STD,
    assert_close,
    assert_translated,
    is_native,
    loaded,
    odd_files,
    opened,
    some_photos,
)

FILES = odd_files()
UNIT, NORMALIZED = 1 / 255, 1 / 255 / min(STD)
BICUBIC, NEAREST = InterpolationMode.BICUBIC, InterpolationMode.NEAREST
FLOATS = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


def exact_chains(t):
    """Each with what a level becomes in it."""
    yield [t.CenterCrop((20, 35)), t.RandomHorizontalFlip(1), t.RandomVerticalFlip(1)], 1
    yield [t.Resize((21, 34), NEAREST), t.PILToTensor()], 1
    yield [t.Pad((1, 2, 3, 4), fill=(9, 80, 200)), t.Pad((2, 3), padding_mode="reflect")], 1
    yield [t.CenterCrop(8), t.RandomCrop((14, 12), padding=(1, 2, 3, 4), fill=77)], 1
    yield [t.PILToTensor(), t.CenterCrop(9), t.ToPILImage(), t.RandomSolarize(99.5, 1)], 1
    yield [t.PILToTensor(), t.ConvertImageDtype(torch.float32), t.Pad(2, fill=0.2)], UNIT
    yield [FLOATS, t.RandomSolarize(0.4, 1), t.Normalize(MEAN, STD)], NORMALIZED
    yield [FLOATS, t.Normalize([0.5], [0.25]), t.RandomHorizontalFlip(1)], 4 * UNIT
    yield [torch.nn.Sequential(t.CenterCrop(9), torch.nn.Identity()), t.Compose([FLOATS])], UNIT
    yield [t.RandomPosterize(3, 1), t.RandomInvert(1), t.Grayscale(), t.Pad(1, 9)], 1
    yield [t.RandomEqualize(1), t.Grayscale(3), t.RandomAutocontrast(1), FLOATS], UNIT
    yield [t.RandomAdjustSharpness(2, 1)], 1
    yield [t.RandomApply([t.Pad(1)], 1), t.RandomChoice([t.Pad(9), t.Pad(2)], [0, 1])], 1


EXACT = [(t.Compose(chain), level) for t in (v1, v2) for chain, level in exact_chains(t)] + [
    (v1.ToTensor(), UNIT),
    (v2.Identity(), 1),
    (v2.Compose([v2.ToImage(), v2.RGB(), v2.ToDtype(torch.float32), v2.ToPureTensor()]), 1),
    (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([120], [60])]), 1 / 60),
    (v2.Compose([v2.ToImage(), v2.Pad(3, {tv_tensors.Image: (1, 2, 3), "others": 9})]), 1),
    (v2.Compose([v2.PILToTensor(), v2.Pad(3, {tv_tensors.Image: (1, 2, 3), "others": 9})]), 1),
    (
        v2.Compose(
            [v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, True)]
        ),
        UNIT,
    ),
]


@pytest.mark.parametrize(("transform", "level"), EXACT)
def test_torchvisions_crops_borders_and_conversions_are_equal(transform, level):
    assert_translated(transform, FILES, level, most=0)


@pytest.mark.parametrize("t", [v1, v2])
def test_torchvisions_resizes_are_within_a_level(t):
    assert_translated(t.Resize(24, max_size=40), FILES, 1, most=1)
    assert_translated(t.Resize(24, BICUBIC), FILES, 1)
    assert_translated(t.Resize(24, InterpolationMode.LANCZOS), FILES, 1)
    assert_translated(t.Compose([t.PILToTensor(), t.Resize([24])]), FILES, 1, most=1)
    assert_translated(t.Compose([t.PILToTensor(), t.Resize(24, BICUBIC)]), FILES, 1)
    late = t.Compose([FLOATS, t.Resize(24), t.CenterCrop(21), t.Normalize(MEAN, STD)])
    assert_translated(late, FILES, NORMALIZED, most=1.5)


@pytest.mark.parametrize("t", [v1, v2])
@pytest.mark.parametrize(
    "start", [[], [v2.PILToTensor()], [FLOATS]], ids=["Pillow", "uint8", "floats"]
)
def test_colour_and_warps_have_the_arithmetic_of_the_image_that_they_get(t, start):
    level, most = (UNIT, 1.5) if FLOATS in start else (1, 1)
    bilinear = {"interpolation": InterpolationMode.BILINEAR, "fill": 51 * level}
    for transform in (
        t.ColorJitter(brightness=(1.3, 1.3)),
        t.ColorJitter(contrast=(0.7, 0.7)),
        t.ColorJitter(saturation=(1.4, 1.4)),
        t.ColorJitter(hue=(0.1, 0.1)),
        t.RandomGrayscale(1),
        t.RandomAdjustSharpness(1.5, 1),
        t.GaussianBlur((3, 5), 1.2),
        t.RandomRotation((21, 21), expand=True, **bilinear),
        t.RandomAffine((9, 9), scale=(1.2, 1.2), shear=(5, 5), center=(4, 7), **bilinear),
    ):
        assert_translated(t.Compose([*start, transform]), FILES, level, most=most, mean=0.75)


def test_colour_operations_do_not_darken_floats():
    jitter = v1.ColorJitter((0.9, 0.9), (0.8, 0.8), (0.7, 0.7))
    transform = v1.Compose([FLOATS, jitter, v1.ColorJitter(hue=(0.1, 0.1)), v1.Grayscale(3)])
    assert is_native(transform)
    for ours, file in zip(loaded(FILES, transform), FILES, strict=True):
        assert abs((ours - transform(opened(file)).numpy()).mean()) < 0.3 * UNIT


@pytest.mark.parametrize(
    "weights",
    [
        models.ResNet50_Weights.IMAGENET1K_V2,
        models.Swin_T_Weights.DEFAULT,
        models.segmentation.FCN_ResNet50_Weights.DEFAULT,
        models.detection.SSD300_VGG16_Weights.DEFAULT,
    ],
    ids=str,
)
def test_the_transforms_of_torchvisions_weights(weights, public_data):
    assert_translated(weights.transforms(), some_photos(public_data, 4), NORMALIZED, mean=0.3)


TIMM = [
    {},
    {"interpolation": "bicubic", "crop_pct": 0.95},
    {"crop_mode": "squash", "interpolation": "lanczos"},
    {"crop_mode": "border", "crop_pct": 1.0},
    {"crop_mode": "border", "crop_border_pixels": 2},
    {"input_size": (3, 24, 36)},
    {"is_training": True, "no_aug": True},
    {"use_prefetcher": True},
]


@pytest.mark.parametrize("options", TIMM, ids=str)
def test_timms_evaluation_transforms(options, public_data):
    level = 1 if "use_prefetcher" in options else NORMALIZED
    assert_translated(create_transform(**{"input_size": 28} | options), FILES, level)
    assert_translated(create_transform(**options), some_photos(public_data, 3), level, mean=0.3)


@pytest.mark.parametrize("mode", ["shortest", "longest", "squash"])
@pytest.mark.parametrize("size", [28, (24, 37)])
def test_open_clips_evaluation_transforms(mode, size, public_data):
    transform = open_clip.image_transform(size, False, resize_mode=mode, fill_color=40)
    assert_translated(transform, FILES + some_photos(public_data, 2), UNIT / 0.26)


def assert_processed(processor, files, level):
    assert is_native(processor)
    theirs = [processor(opened(file), return_tensors="pt")["pixel_values"][0] for file in files]
    assert_close(loaded(files, processor), theirs, level)


@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize("model", ["ViT", "CLIP", "Siglip", "Bit", "ConvNext"])
def test_hugging_faces_processors(model, backend, public_data):
    processor = getattr(transformers, f"{model}ImageProcessor{backend}")()
    assert_processed(processor, some_photos(public_data, 3), UNIT / min(processor.image_std))


@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize(
    ("model", "options", "level"),
    [
        ("Bit", {"size": {"shortest_edge": 32}, "crop_size": 25}, UNIT / 0.26),
        ("CLIP", {"do_resize": False, "crop_size": 36, "do_normalize": False}, UNIT),
        ("ConvNext", {"size": {"shortest_edge": 25}, "crop_pct": 0.9}, 2 * UNIT),
        ("ViT", {"size": {"height": 20, "width": 31}, "do_rescale": False}, 2),
        ("ViT", {"size": 20, "do_rescale": False, "do_normalize": False}, 1),
        (
            "Siglip",
            {"size": 20, "rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": 1},
            UNIT,
        ),
    ],
)
def test_processors_keep_their_own_rounding_and_options(model, backend, options, level):
    processor = getattr(transformers, f"{model}ImageProcessor{backend}")(**options)
    assert_processed(processor, FILES, level)


def test_a_processor_with_a_tokenizer_is_its_image_processor():
    images = transformers.CLIPImageProcessor()
    both = transformers.CLIPProcessor(images, transformers.CLIPTokenizer())
    assert translate_processor(both) == translate_processor(images) is not None


def test_our_steps_and_theirs_go_in_one_list():
    theirs = v1.Compose([v1.Pad(2), v1.CenterCrop(11), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    expected = [theirs(opened(file)) for file in FILES]
    for steps in (
        [hr.Pad(2), *theirs.transforms[1:]],
        [v1.Pad(2), v1.ToTensor(), hr.CenterCrop(11), hr.Normalize()],
        [hr.RandomApply([v2.Pad(2)], 1), hr.RandomChoice([v1.CenterCrop(11)]), hr.Normalize()],
        [hr.Views({"image": theirs})],
        [hr.Views({"image": [*theirs.transforms[:3]]}), v1.Normalize(MEAN, STD)],
        # These two chains were written for tensors.
        [v2.Pad(2), v2.CenterCrop(11), FLOATS.transforms[1], v2.Normalize(MEAN, STD)],
        [v1.ToPILImage(), theirs],
    ):
        assert is_native(steps)
        assert_close(loaded(FILES, steps), expected, NORMALIZED, most=0)
