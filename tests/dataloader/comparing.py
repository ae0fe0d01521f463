"""Runs torch's DataLoader and ours with the same arguments."""

import contextlib
import multiprocessing
from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image
from torchvision import transforms

from headrace.torch import DataLoader

LEVEL = 1.01 / 255 / 0.5  # after the Normalize below


def fixed(*more):
    steps = [transforms.Resize(40), transforms.CenterCrop(32), *more, transforms.ToTensor()]
    return transforms.Compose([*steps, transforms.Normalize([0.5], [0.5])])


def cropped():
    return transforms.Compose([transforms.RandomResizedCrop(16), transforms.ToTensor()])


def assert_alike(ours, theirs):
    """The same structure and types, and images within a level."""
    assert type(ours) is type(theirs)
    if isinstance(ours, Mapping):
        assert list(ours) == list(theirs)
        assert_alike(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, list | tuple):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(ours, Image.Image):
        assert ours.mode == theirs.mode
        assert_alike(np.array(ours), np.array(theirs))
    elif isinstance(ours, torch.Tensor | np.ndarray):
        ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
        tolerance = (LEVEL if ours.is_floating_point() else 1) * (ours.ndim > 1)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance)
    else:
        assert ours == theirs


def epochs(kind, dataset, count=1, **options):
    """The batches, and a value that shows what was drawn from the global generator."""
    torch.manual_seed(0)
    options = {name: v() if name == "generator" else v for name, v in options.items()}
    loader = kind(dataset, **options)
    return [list(loader) for _ in range(count)], len(loader), torch.rand(())


def compare(dataset, path="threads", count=1, **options):
    """`path` is how ours must run: "threads", "workers" or "torch"."""
    assert path_of(DataLoader(dataset, **options | {"generator": None})) == path
    ours = epochs(DataLoader, dataset, count, **options)
    assert_alike(ours, epochs(torch.utils.data.DataLoader, dataset, count, **options))
    return ours[0][0]


def path_of(loader):
    starts = {"Headrace's threads": "threads", "torch's worker": "workers", "torch's own": "torch"}
    text = loader.explain()
    return next(path for start, path in starts.items() if text.startswith(start))


@contextlib.contextmanager
def counting_decodes():
    """Gives a list that gets an item for each file that Pillow decodes for a data set."""
    from PIL import ImageFile

    decoded, load = [], ImageFile.ImageFile.load
    children = set(multiprocessing.active_children())

    def counted(image):
        decoded.extend([image] * bool(image.tile))
        return load(image)

    ImageFile.ImageFile.load = counted
    try:
        yield decoded
        assert set(multiprocessing.active_children()) <= children
    finally:
        ImageFile.ImageFile.load = load
