"""The case "buckets" of recipes.py: its steps, and DataLoader with a batch sampler and Pillow."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

import headrace as hr
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import of_length

from cases import THREADS, Case, paths_of

BATCH_SIZE = 16
WIDE = [(448, 576), (416, 608), (384, 672), (320, 768)]
SIZES = [(512, 512), *WIDE, *((width, height) for height, width in WIDE)]
STEPS = [
    hr.RandomHorizontalFlip(),
    hr.Buckets(SIZES, interpolation="lanczos"),
    hr.Normalize(0.5, 0.5),
]


class Photos:
    """The usual data set for SDXL, but it gives uint8, which is much quicker to send."""

    def __init__(self, paths: list[str], *, resizes_crop_only: bool) -> None:
        self._paths, self._resizes_crop_only = paths, resizes_crop_only
        sizes = np.array([ImageOps.exif_transpose(Image.open(path)).size for path in paths])
        ratios = np.log([width / height for height, width in SIZES])
        self.buckets = np.abs(np.log(sizes[:, :1] / sizes[:, 1:]) - ratios).argmin(1)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        image: Image.Image = Image.open(self._paths[index])
        ImageOps.exif_transpose(image, in_place=True)
        image = image if image.mode == "RGB" else image.convert("RGB")
        (height, width), original = SIZES[self.buckets[index]], image.size[::-1]
        scale = max(height / image.height, width / image.width)
        rows, columns = round(image.height * scale), round(image.width * scale)
        top, left = random.randint(0, rows - height), random.randint(0, columns - width)
        crop = left, top, left + width, top + height
        if random.random() < 0.5:
            image = ImageOps.mirror(image)
        if self._resizes_crop_only:
            box: Any = np.multiply(crop, image.size * 2) / ((columns, rows) * 2)
            image = image.resize((width, height), Image.Resampling.LANCZOS, tuple(box))
        else:
            image = image.resize((columns, rows), Image.Resampling.LANCZOS).crop(crop)
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)
        return pixels, torch.tensor(original), torch.tensor((top, left))


class BucketBatches:
    def __init__(self, buckets: Any) -> None:
        self._groups = [np.flatnonzero(buckets == bucket).tolist() for bucket in range(len(SIZES))]

    def __iter__(self) -> Iterator[list[int]]:
        batches = []
        for group in self._groups:
            random.shuffle(group)
            batches += [group[at : at + BATCH_SIZE] for at in range(0, len(group), BATCH_SIZE)]
        random.shuffle(batches)
        return iter(batches)


def data_loader(photos: Any) -> Epoch:
    torch.set_num_threads(1)
    sampler: Any = BucketBatches(photos.buckets)
    loader = torch.utils.data.DataLoader(
        photos,
        batch_sampler=sampler,
        num_workers=THREADS,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    memory = torch.empty(BATCH_SIZE * 3 * max(height * width for height, width in SIZES))

    def epoch() -> int:
        for images, _, _ in loader:
            out = memory[: images.numel()].view(images.shape)
            for floats, levels in zip(out, images, strict=True):  # each fits the cache
                floats.copy_(levels).div_(127.5).sub_(1)
        return len(photos)

    return epoch


def case(data: Path, out: Path) -> Case:
    """The usual code resizes and then crops. With `box`, Pillow resizes only what is kept."""
    source = of_length(hr.Folder(data / "imagenet"), 768)
    paths = paths_of(source)
    peers = {
        "DataLoader, Pillow": data_loader(Photos(paths, resizes_crop_only=False)),
        "DataLoader, Pillow with box": data_loader(Photos(paths, resizes_crop_only=True)),
    }
    return Case(source, STEPS, BATCH_SIZE, peers)
