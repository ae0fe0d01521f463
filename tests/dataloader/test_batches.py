"""headrace.torch.DataLoader gives torch's batches, whatever its arguments."""

import copy
import functools
import gc
import inspect
import itertools
import logging
import pickle
import random
import shutil
import threading

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torch.utils import data
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from headrace.torch import DataLoader

from dataloader.comparing import assert_alike, compare, counting_decodes, cropped, fixed, path_of
from support import encode, picture, wait_for


@pytest.fixture
def folder(photos):
    return ImageFolder(photos, fixed())


class EagerBatches:
    """It draws when a loop begins, and fills one list again and again."""

    def __len__(self):
        return 4

    def __iter__(self):
        order, batch = torch.randperm(20).tolist(), []
        return (
            batch.__setitem__(slice(None), order[n : n + n // 5 + 1]) or batch
            for n in range(0, 20, 5)
        )


ARGUMENTS = [
    {},
    {"batch_size": 4, "shuffle": True, "drop_last": True},
    {"batch_size": 5, "shuffle": True, "generator": lambda: torch.Generator().manual_seed(3)},
    {"batch_size": 5, "sampler": data.WeightedRandomSampler(range(23), 11)},
    {"batch_size": 5, "sampler": data.DistributedSampler(range(23), 2, 1)},
    {"batch_size": 2, "sampler": [3, -1, np.int32(4), torch.tensor(5), 3]},
    {"batch_sampler": [[1, 2], [22], [0, 0, 5]]},
]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("options", ARGUMENTS)
def test_the_same_batches_and_the_same_use_of_the_generator(folder, options, workers):
    compare(folder, count=2, num_workers=workers, **options)


def test_persistent_workers_draw_as_torchs_do(folder):
    compare(folder, count=3, batch_size=9, shuffle=True, num_workers=1, persistent_workers=True)


def test_a_batch_sampler_that_draws_early_and_reuses_its_list(folder):
    compare(folder, count=2, batch_sampler=EagerBatches())


def test_it_is_torchs_class_with_torchs_arguments(folder):
    assert issubclass(DataLoader, data.DataLoader)
    assert inspect.signature(DataLoader) == inspect.signature(data.DataLoader)
    loader = DataLoader(folder, 5, timeout=3, num_workers=1)
    assert (loader.timeout, len(iter(loader))) == (3, 5)
    for other in (pickle.loads(pickle.dumps(loader)), copy.deepcopy(loader)):
        assert_alike(list(other), list(loader))


def test_pillow_decodes_only_what_the_native_codecs_lack(folder):
    with counting_decodes() as decoded:
        list(DataLoader(folder, 4, num_workers=2))
    assert len(decoded) <= 2


def test_subsets_and_concatenations_with_their_own_transforms(photos, folder):
    flipped = ImageFolder(photos, fixed(transforms.RandomHorizontalFlip(1)), lambda n: n + 10)
    train, _ = data.random_split(folder, [15, 8])
    compare(train, batch_size=4)
    compare(train + data.Subset(folder, torch.tensor([2, 1])), batch_size=4, shuffle=True)
    whole = data.Subset(train + flipped + data.Subset(folder, []), range(3, 38))
    compare(whole, batch_size=8, shuffle=True, num_workers=1)


@pytest.mark.parametrize(
    "last",
    [[], [v2.ToImage()], [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)], [v2.PILToTensor()]],
)
def test_a_collate_fn_gets_the_data_sets_own_items_of_any_size(photos, last):
    dataset = ImageFolder(photos, v2.Compose([v2.Resize(20), *last]))
    compare(dataset, batch_size=4, collate_fn=list)


def test_a_large_stack_in_a_collate_fn_is_its_own_memory(photos):
    def collate(items):
        images = [image for image, _ in items]
        first, second = torch.stack(images), torch.stack(images, dim=0)
        return first.zero_(), second, torch.stack(images, 1), images[0]

    large = transforms.Compose([transforms.CenterCrop(300), transforms.ToTensor()])
    compare(data.Subset(ImageFolder(photos, large), range(5)), batch_size=5, collate_fn=collate)


def odd_files(rng):
    photo, deep = picture(rng, 40, 60), rng.integers(0, 600, (40, 50)).astype(np.uint16)
    alpha = np.dstack([np.zeros_like(photo), photo[..., 0]])
    pages = {"save_all": True, "append_images": [Image.fromarray(photo[::-1])]}
    return {
        "rotated.jpg": encode(photo, orientation=6),
        "rotated.tif": encode(photo, "TIFF", orientation=6),
        "12 bits.png": encode(deep, "PNG"),
        "16 bits.png": encode(deep * 100, "PNG"),
        "floats.tif": encode(deep.astype(np.float32), "TIFF"),
        "all in alpha.png": encode(alpha, "PNG"),
        "pages.tif": encode(photo, "TIFF", **pages),
    }


def test_the_pixels_are_image_folders_where_loader_would_rotate_or_refuse(tmp_path, rng):
    for split in ("train", "val"):  # as classes, Folder would refuse those
        (tmp_path / split).mkdir()
        for name, content in odd_files(rng).items():
            (tmp_path / split / name).write_bytes(content)
    compare(ImageFolder(tmp_path, fixed()), batch_size=5)


@pytest.mark.parametrize("options", [{}, {"collate_fn": list, "num_workers": 1}])
def test_a_bad_file_raises_the_data_sets_own_error_in_its_turn(
    photos, tmp_path, monkeypatch, options
):
    dataset = ImageFolder(shutil.copytree(photos, tmp_path / "photos"), fixed())
    with open(dataset.samples[2][0], "r+b") as file:
        file.truncate(file.seek(0, 2) // 2)
    loop = iter(DataLoader(dataset, 2, **options))
    next(loop)
    with pytest.raises(OSError, match="truncated"):
        next(loop)
    assert len(list(loop)) == 10
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    compare(dataset, batch_size=4, **options)


def test_other_mistakes_raise_torchs_errors(photos, folder):
    with pytest.raises(RuntimeError, match="stack expects each tensor to be equal size"):
        list(DataLoader(ImageFolder(photos, transforms.ToTensor()), 4))
    with pytest.raises(IndexError):
        list(DataLoader(folder, sampler=[23]))
    with pytest.raises(TypeError, match="default_collate"):
        list(DataLoader(ImageFolder(photos, transforms.CenterCrop(8))))


def test_each_loop_sees_the_data_set_as_it_is_then(folder):
    loader = DataLoader(folder, 30)
    list(loader)
    folder.samples = [(path, 7) for path, _ in folder.samples[:3]]
    folder.transform = cropped()
    [(images, labels)] = loader
    assert (images.shape, labels.tolist()) == ((3, 3, 16, 16), [7, 7, 7])


def test_without_workers_a_sampler_of_ones_own_is_not_asked_early(folder):
    asked = []

    def indices():
        for index in range(6):
            asked.append(index)
            yield index

    assert [len(asked) for _ in DataLoader(folder, 2, sampler=indices())] == [2, 4, 6]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_random_values_follow_the_seed_and_differ_by_epoch_sample_and_rank(
    photos, monkeypatch, options
):
    def images(seed, **more):
        torch.manual_seed(seed)
        loader = DataLoader(ImageFolder(photos, cropped()), 3, sampler=[0] * 4, **options | more)
        return [bytes(image.numpy()) for _ in range(2) for batch, _ in loader for image in batch]

    first, others = images(0), images(1)
    assert images(0, num_workers=1) == first
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert len({*first, *others, *images(0)}) == 3 * 8  # and that rank has all the samples


def noisy(image):
    return image + torch.rand(())


def test_python_transforms_run_in_the_workers_or_without_any_in_the_loop(photos, caplog):
    dataset = ImageFolder(photos, fixed(lambda image: image.transpose(Image.Transpose.TRANSPOSE)))
    compare(dataset, batch_size=8)
    assert not caplog.records
    dataset.transform = transforms.Compose([fixed(), noisy])
    compare(dataset, "workers", 2, batch_size=8, num_workers=2, persistent_workers=True)
    [message] = caplog.messages
    assert "noisy has no native step" in message


def test_a_random_collate_fn_has_its_workers_generator(folder):
    def mixed(items):
        return v2.MixUp(num_classes=3)(*data.default_collate(items))

    compare(folder, "workers", batch_size=8, num_workers=2, collate_fn=mixed)


def set_up_worker(number):
    data.get_worker_info().dataset.target_transform = lambda label: label + 100 * number


def with_worker(items):
    return data.default_collate(items), data.get_worker_info().id


def test_code_that_needs_a_worker_gets_one(folder):
    options = {"collate_fn": with_worker, "worker_init_fn": set_up_worker}
    compare(folder, "workers", batch_size=8, num_workers=2, **options)


def seed_worker(number):
    seed = torch.initial_seed() % 2**32
    np.random.seed(seed)
    random.seed(seed)


def seed_and_set_up(number):
    seed_worker(number)
    set_up_worker(number)


@pytest.mark.parametrize(
    ("function", "path"),
    [
        (seed_worker, "threads"),
        (lambda number: np.random.seed(5 + number), "threads"),
        (functools.partial(lambda number, base: seed_worker(base), base=1), "threads"),
        (set_up_worker, "workers"),
        (seed_and_set_up, "workers"),
        (lambda number: Image.init(), "workers"),
    ],
)
def test_only_a_worker_init_fn_that_just_seeds_is_left_out(folder, function, path):
    compare(folder, path, batch_size=8, num_workers=2, worker_init_fn=function)


def test_the_warning_names_ones_own_transform_among_a_librarys(photos):
    dataset = ImageFolder(photos, transforms.Compose([fixed(), transforms.RandomApply([noisy])]))
    assert "noisy has no native step" in DataLoader(dataset, num_workers=1).explain()


def test_what_goes_to_the_workers_can_be_pickled(folder):
    loop = iter(DataLoader(folder, 8, num_workers=1, collate_fn=with_worker))
    copied = pickle.loads(pickle.dumps(loop._dataset))
    assert copied.classes == folder.classes


class Mirrored(ImageFolder):
    def __getitem__(self, index):
        image, label = super().__getitem__(index)
        return image.flip(2), label


def with_samples_in_a_dict(root):
    dataset = ImageFolder(root, fixed())
    dataset.samples = dict(enumerate(dataset.samples))
    return dataset


class Endless(data.IterableDataset):
    def __len__(self):
        return 3

    def __iter__(self):
        return iter(range(3))


@pytest.mark.parametrize(
    ("make", "options", "reason"),
    [
        (lambda root: Mirrored(root, fixed()), {}, "class Mirrored. Use an ImageFolder"),
        (lambda root: list(range(5)), {"num_workers": 1}, "class list"),
        (lambda root: Endless(), {}, "as a Stream"),
        (with_samples_in_a_dict, {}, "looking at the data set raised"),
        (lambda root: ImageFolder(root, fixed()), {"batch_size": None}, "Pass batch_size"),
        (lambda root: ImageFolder(root, np.array), {}, "array has no native step. Give"),
        (lambda root: ImageFolder(root, fixed(), loader=Image.open), {"sampler": [0]}, "loader"),
    ],
)
def test_otherwise_it_is_torchs_own_and_says_once_why(photos, caplog, make, options, reason):
    compare(make(photos), "torch", 2, **options)
    [record] = caplog.records
    assert (record.name, record.levelno) == ("headrace", logging.WARNING)
    assert reason in record.message


def test_batches_are_pinned_ahead_of_the_loop(folder, monkeypatch):
    pinned = []
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 3)
    monkeypatch.setattr(torch.accelerator, "set_device_index", pinned.append)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda own, *_: pinned.append(own.ndim) or -own)
    loop = iter(DataLoader(folder, 12, num_workers=1, pin_memory=True))
    wait_for(lambda: pinned == [3, 4, 1, 4, 1])
    assert next(loop)[1].min() == -1


def test_torchs_default_float_type(folder):
    torch.set_default_dtype(torch.float64)
    try:
        assert_alike(list(DataLoader(folder, 8)), list(data.DataLoader(folder, 8)))
    finally:
        torch.set_default_dtype(torch.float32)


def test_timeout(folder):
    release = threading.Event()

    def stuck(items):
        return len(items) == 2 or release.wait()

    loop = iter(DataLoader(folder, 30, num_workers=1, timeout=0.01, collate_fn=stuck))
    with pytest.raises(RuntimeError, match="timed out"):
        next(loop)
    release.set()


def test_loops_are_independent_and_their_threads_end_with_them(folder):
    def threads():
        return {thread for thread in threading.enumerate() if thread.name.startswith("headrace")}

    before, loader = threads(), DataLoader(folder, 2, num_workers=2)
    assert path_of(loader) == "threads"
    for first, second in itertools.islice(zip(loader, loader, strict=True), 3):
        assert_alike(first, second)
    ended = iter(loader)
    list(ended)
    gc.collect()
    wait_for(lambda: threads() <= before)
    assert next(ended, None) is None
