"""Transforms that a function calls, as in Hugging Face's code."""

import contextlib
import cProfile
import functools
import io
import pickle
import random
from dataclasses import dataclass

import datasets
import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageOps
from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageFolder
from transformers import (
    CLIPImageProcessor,
    CLIPImageProcessorPil,
    ViTImageProcessor,
    ViTImageProcessorPil,
)

import headrace as hr
from headrace.torch import DataLoader

from dataloader.comparing import assert_alike, compare, counting_decodes, cropped, fixed
from support import encode, picture

TRANSFORM = fixed()
PROCESSOR = ViTImageProcessor(size={"height": 24, "width": 32})
TIMMS_CROP = transforms.Compose(
    [timm.data.RandomResizedCropAndInterpolation(16), transforms.ToTensor()]
)
calls = 0


def table(files):
    columns = {"name": list(map(str, range(len(files)))), "label": range(len(files))}
    columns["picture"] = [{"bytes": file, "path": None} for file in files]
    return datasets.Dataset.from_dict(columns).cast_column("picture", datasets.Image())


@pytest.fixture
def rows(rng):
    """Among them are a rotated photo, a grey one and one with a palette."""
    photos = [picture(rng, *rng.integers(40, 90, 2)) for _ in range(9)]
    files = [encode(photo, orientation=6 if n == 1 else None) for n, photo in enumerate(photos)]
    files[3] = encode(Image.fromarray(photos[3]).convert("L"))
    files[5] = encode(Image.fromarray(photos[5]).convert("P"), "PNG")
    return table(files)


def usual(batch):
    batch["pixel_values"] = [TRANSFORM(image.convert("RGB")) for image in batch["picture"]]
    del batch["picture"]
    return batch


def by_mode(batch, transform=TRANSFORM):
    images = [own if own.mode == "RGB" else own.convert(mode="RGB") for own in batch["picture"]]
    return {"x": list(map(transform, images)), "length": list(map(len, batch["name"]))}


def with_given(batch, transform):
    return {"x": [transform(image.convert("RGB")) for image in batch["picture"]]}


def with_processor(batch):
    inputs = PROCESSOR([image.convert("RGB") for image in batch["picture"]], return_tensors="pt")
    inputs["labels"] = batch["label"]
    return inputs


def closure():
    clip = CLIPImageProcessor(size=30, crop_size=25, resample=2, image_std=[0.5] * 3)

    def one(image):
        return clip(images=image.convert("RGB"), return_tensors="pt").pixel_values[0]

    return lambda batch: {"x": [one(image) for image in batch["picture"]]}


@dataclass
class Prepare:
    transform: object

    def __call__(self, batch):
        return {"x": [self.transform(image.convert("L")) for image in batch["picture"]]}


FUNCTIONS = [
    usual,
    by_mode,
    functools.partial(with_given, transform=fixed(transforms.Pad(3))),
    with_processor,
    closure(),
    Prepare(TRANSFORM),
    Prepare(TRANSFORM).__call__,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_of_rows_runs_and_pillow_decodes_nothing(rows, function):
    dataset = rows.shuffle(seed=0).select(range(8)).with_transform(function)
    compare(dataset, batch_size=3, shuffle=True)
    loop = iter(DataLoader(dataset, 3, num_workers=2))
    with counting_decodes() as decoded:
        list(loop)
    assert not decoded


def test_subsets_concatenations_and_picked_columns(rows):
    dataset = rows.with_transform(usual)
    compare(data.Subset(dataset, [4, 2, 1]), batch_size=2)
    compare(data.ConcatDataset([dataset, rows.with_transform(usual)]), batch_size=4)
    compare(rows.with_transform(usual, ["picture"]), batch_size=4)
    compare(rows.with_transform(usual, ["picture"], output_all_columns=True), batch_size=4)
    compare(rows.select_columns("picture").with_transform(usual), batch_size=4)


def test_a_processor_in_the_collate_fn(rows, photos):
    def of_rows(items):
        return with_processor({name: [item[name] for item in items] for name in items[0]})

    def of_pairs(items):
        return PROCESSOR([image for image, _ in items], return_tensors="pt")

    compare(rows, batch_size=4, collate_fn=of_rows, num_workers=1)
    compare(ImageFolder(photos), batch_size=4, collate_fn=of_pairs)


def test_images_that_are_not_converted_keep_their_own_mode(rows, rng):
    resize = transforms.Compose([transforms.Resize((9, 9)), transforms.ToTensor()])

    def unconverted(batch):
        return {"x": [resize(image) for image in batch["picture"]]}

    grey = table([encode(picture(rng, 20, 20)[..., 0], "PNG")] * 2)
    for dataset in (rows, rows.select([3, 0, 5]), grey):
        compare(dataset.with_transform(unconverted), batch_size=4, collate_fn=list)


def test_whatever_else_is_done_to_some_images_is_done_to_the_real_ones(rows):
    def sometimes(batch):
        made = []
        for image, label in zip(batch["picture"], batch["label"], strict=True):
            image = image.convert("RGB")
            if label == 2:
                image.paste(0, (0, 0, 30, 30))
            image = ImageOps.mirror(image) if label == 4 else image
            made.append((TRANSFORM(image), label == 6 and TRANSFORM(image), label and image.size))
        return {"made": made, "picture": batch["picture"]}

    def collate(items):
        return [(item["made"], len(items) > 2 and np.array(item["picture"])) for item in items]

    compare(rows.with_transform(sometimes), batch_size=3, collate_fn=collate)


def test_an_image_that_reaches_the_loop_is_a_pillow_image(rows):
    def keeping(batch):
        return batch | usual(dict(batch))

    [item], *_ = DataLoader(rows.with_transform(keeping), collate_fn=list)
    assert isinstance(item["picture"], Image.Image)
    item["picture"].save(io.BytesIO(), "PNG")
    assert item["picture"] == rows[0]["picture"]


class TwoCrops:
    def __init__(self, transform):
        self.transform = transform

    def __call__(self, image):
        return [self.transform(image), self.transform(image)]


def test_two_crops_come_from_one_decoding_and_differ(photos):
    compare(ImageFolder(photos, TwoCrops(fixed())), batch_size=4)
    loop = iter(DataLoader(ImageFolder(photos, TwoCrops(cropped())), 3, num_workers=1))
    with counting_decodes() as decoded:
        (first, second), _ = next(loop)
    assert len(decoded) <= 2
    assert not any(map(torch.equal, first, second))


def with_torchs_state(crop, image):
    state = torch.get_rng_state()
    first = crop(image)
    torch.set_rng_state(state)
    return first, crop(image)


def with_torchs_seed(crop, image):
    seed, pair = np.random.randint(1000), []
    for _ in range(2):
        torch.manual_seed(seed)
        pair.append(crop(image))
    return pair


def with_a_fork(crop, image):
    with torch.random.fork_rng():
        first = crop(image)
    return first, crop(image)


def with_pythons_state(_, image, crop=TIMMS_CROP):
    state = random.getstate()
    first = crop(image)
    random.setstate(state)
    return first, crop(image)


@pytest.mark.parametrize("is_profiled", [False, True])
@pytest.mark.parametrize(
    "paired", [with_torchs_state, with_torchs_seed, with_a_fork, with_pythons_state]
)
def test_a_replayed_generator_still_gives_the_same_crop_twice(photos, caplog, paired, is_profiled):
    dataset = ImageFolder(photos, functools.partial(paired, cropped()))
    with cProfile.Profile() if is_profiled else contextlib.nullcontext():
        (first, second), _ = next(iter(DataLoader(dataset, 4)))
    assert torch.equal(first, second)
    assert "seeds or restores" in caplog.text


def test_loader_leaves_a_function_that_seeds_to_python(rows):
    crop = cropped()

    def seeded(batch):
        torch.manual_seed(1)
        return {"x": [crop(image.convert("RGB")) for image in batch["picture"]]}

    dataset = rows.with_transform(seeded)
    loader = hr.Loader(dataset, batch_size=9, output="torch", prefetch=0)
    assert torch.equal(loader.peek()["image"], stacked(dataset, "x"))


@pytest.mark.parametrize("kind", [ViTImageProcessor, ViTImageProcessorPil])
def test_a_processor_as_the_transform(photos, kind):
    compare(ImageFolder(photos, kind(size=24)), batch_size=4, collate_fn=list)


def counting(batch):
    global calls
    calls += 1
    return usual(batch)


def filtering(batch):
    return {"x": [TRANSFORM(image.convert("RGB").rotate(5)) for image in batch["picture"]]}


def test_a_function_that_counts_goes_on_counting(rows):
    before = calls
    list(DataLoader(rows.with_transform(counting), 3))
    assert calls == before + 3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda rows: rows.with_transform(filtering), "does more than convert"),
        (lambda rows: rows.with_format("torch"), "with set_transform"),
        (lambda rows: rows.remove_columns("picture"), "one column of type Image"),
    ],
)
def test_otherwise_it_is_torchs_own(rows, caplog, change, reason):
    compare(change(rows), "torch")
    assert reason in caplog.text


def test_the_users_function_is_left_as_it_is(rows):
    list(DataLoader(rows.with_transform(usual), 3))
    assert type(usual.__globals__["TRANSFORM"]) is transforms.Compose


def test_a_processor_puts_its_own_background_under_transparent_pixels(rng):
    clip = CLIPImageProcessor(size=30, crop_size=25, resample=2, image_std=[0.5] * 3)
    photo = picture(rng, 40, 50)
    photo[:20] = 0
    files = [encode(photo), encode(np.dstack([photo, photo[..., 0]]), "PNG")]
    files += [encode(photo, "PNG", transparency=(0, 0, 0)), encode(photo[..., 0])]

    def unconverted(batch):
        return clip(batch["picture"], return_tensors="pt")

    dataset = table(files).with_transform(unconverted)
    [batch] = compare(dataset, batch_size=4)
    for loader in (
        hr.Loader(dataset, batch_size=4, output="torch"),
        hr.Loader(table(files), clip, batch_size=4, output="torch"),
        hr.Loader(files, clip, batch_size=4, output="torch"),
    ):
        assert "CLIPImageProcessor" in loader.explain()
        assert_alike(loader.peek()["image"], stacked(dataset, "pixel_values"))
    assert batch["pixel_values"][1:3, :, 0].min() > 1 > batch["pixel_values"][0, :, 0].max()


@pytest.mark.parametrize("kind", [CLIPImageProcessor, CLIPImageProcessorPil])
def test_loader_has_a_functions_processor_convert_odd_images(rng, kind):
    clip = kind(size=30, crop_size=25, resample=2, image_std=[0.5] * 3)
    photo = picture(rng, 40, 50)
    graded = Image.fromarray(np.dstack([photo, photo[..., 0]])).quantize(64)
    files = [encode(graded, "PNG"), encode(photo[..., 0].astype(np.uint16) * 200, "PNG")]
    dataset = table(files).with_transform(lambda rows: clip(rows["picture"], return_tensors="pt"))
    loader = hr.Loader(dataset, batch_size=2, output="torch")
    assert "its transform before the steps" in loader.explain()
    assert_alike(loader.peek()["image"], stacked(dataset, "pixel_values"))


def stacked(dataset, key):
    return torch.stack([dataset[index][key] for index in range(len(dataset))])


def mirrored_if_odd(batch):
    pairs = zip(batch["picture"], batch["label"], strict=True)
    images = [ImageOps.mirror(image) if label % 2 else image for image, label in pairs]
    return {"x": [TRANSFORM(image.convert("RGB")) for image in images]}


@pytest.mark.parametrize("function", [*FUNCTIONS, mirrored_if_odd])
def test_loader_runs_the_functions_transform_as_steps(rows, function):
    dataset = data.Subset(rows.shuffle(seed=0).with_transform(function), range(1, 9))
    loader = hr.Loader(dataset, batch_size=8, output="torch")
    assert "its transform before the steps" in loader.explain()
    with counting_decodes() as decoded:
        batch = loader.peek()
    assert len(decoded) <= (4 if function is mirrored_if_odd else 1)
    assert_alike(batch["image"], stacked(dataset, "x" if "x" in dataset[0] else "pixel_values"))
    for name in {"label", "labels", "name"} & dataset[0].keys():
        assert list(batch[name]) == [item[name] for item in dataset]


def test_such_a_loader_pickles_and_takes_the_state_of_the_plain_way(rows):
    dataset = rows.with_transform(usual)
    plain = hr.Loader(hr.Samples(dataset, thread_safe=False), batch_size=4)
    assert "through its own __getitem__" in plain.explain()
    next(loop := iter(plain))
    loader = pickle.loads(pickle.dumps(hr.Loader(dataset, batch_size=4)))
    loader.load_state_dict(plain.state_dict())
    assert_alike(loader.peek()["image"], next(loop)["image"])


def doubled(batch):
    return {"x": [2 * TRANSFORM(image.convert("RGB")) for image in batch["picture"]]}


def twice(batch):
    return usual(dict(batch)) | {"both": [[image] for image in usual(batch)["pixel_values"]]}


@pytest.mark.parametrize(("function", "key"), [(doubled, "x"), (twice, "pixel_values")])
def test_loader_leaves_a_function_that_uses_the_result_to_python(rows, function, key):
    dataset = rows.with_transform(function)
    loader = hr.Loader(dataset, batch_size=9, output="torch")
    assert torch.equal(loader.peek()["image"], stacked(dataset, key))


def test_a_second_transform_for_rare_rows_is_left_to_python(rng):
    other = fixed(transforms.Grayscale(3))

    def rarely(batch):
        [image], [label] = batch["picture"], batch["label"]
        return {"x": [(other if label == 1 else TRANSFORM)(image.convert("RGB"))]}

    dataset = table([encode(picture(rng, 9, 9))] * 100).with_transform(rarely)
    batch = hr.Loader(dataset, batch_size=2, output="torch").peek()
    assert torch.equal(batch["image"][1], dataset[1]["x"])


def test_a_row_that_the_trial_missed_is_an_error_and_no_wrong_image(rng):
    def rarely(batch):
        made = TRANSFORM(batch["picture"][0].convert("RGB"))
        return {"x": [-made if batch["label"] == [1] else made]}

    dataset = table([encode(picture(rng, 9, 9))] * 100).with_transform(rarely)
    with pytest.raises(hr.SampleError, match=r"sample 1: .*thread_safe=False"):
        hr.Loader(dataset, batch_size=2).peek()
