"""The 16-bit cases of recipes.py: their files, their steps, and DataLoader's ways to do them."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import torch
from PIL import Image
from torchvision.io import decode_image
from torchvision.transforms import v2

import headrace as hr
from headrace._cli.bench.contenders import Epoch, Files, persistent_loader
from headrace._cli.bench.rounds import of_length

from cases import THREADS, Case, Read

BATCH_SIZE, SIDE = 64, 224
MEAN, STD = 30_000.0, 15_000.0
STEPS = [
    hr.Decode(dtype="float32", mode="unchanged"),
    hr.RandomResizedCrop(SIDE),
    hr.RandomHorizontalFlip(),
    hr.Normalize(MEAN, STD),
]


def pngs(mode: str, data: Path, cache: Path) -> hr.Folder:
    """The photographs in 16 bits, with noise in the lowest 8 as a sensor leaves it."""
    photos, folder = hr.Folder(data / "imagenet"), cache / f"16-bit-{mode}"
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(len(photos)):
        if not (path := folder / f"{index:03}.png").exists():
            photo = Image.fromarray(hr.decode(photos[index]["image"])).convert(mode)
            high = np.asarray(photo, np.uint16)
            low = np.random.default_rng(index).integers(0, 256, high.shape, np.uint16)
            path.write_bytes(imagecodecs.png_encode(high << 8 | low))
    return hr.Folder(folder)


_WINDOWS = v2.RandomResizedCrop(SIDE)


def _window(image: Any) -> tuple[int, int, int, int]:
    drawn = _WINDOWS.make_params([image])
    return drawn["top"], drawn["left"], drawn["height"], drawn["width"]


def _finished(image: torch.Tensor) -> torch.Tensor:
    return (image.flip(-1) if torch.rand(()) < 0.5 else image).sub_(MEAN).div_(STD)


def by_torchvision(path: str) -> torch.Tensor:
    """Only the crop is converted to floats."""
    image = decode_image(path)
    crop = v2.functional.crop(image, *_window(image)).float()
    return _finished(v2.functional.resize(crop, [SIDE, SIDE]))


def by_pillow(path: str) -> torch.Tensor:
    image = Image.open(path)
    top, left, height, width = _window(image)
    crop = image.crop((left, top, left + width, top + height)).convert("F")
    resized = crop.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return _finished(torch.from_numpy(np.array(resized))[None])


def _case(photos: hr.Folder, readers: dict[str, Read]) -> Case:
    source: Any = of_length(photos, 1024)
    paths = [source.sample_name(index) for index in range(len(source))]

    def data_loader(read: Read) -> Epoch:
        loader = persistent_loader(Files(paths, read), BATCH_SIZE, THREADS)
        return lambda: sum(len(images) for images, _ in loader)

    peers = {f"DataLoader, {name}": data_loader(read) for name, read in readers.items()}
    return Case(source, STEPS, BATCH_SIZE, peers)


def grey(data: Path, cache: Path) -> Case:
    return _case(pngs("L", data, cache), {"tensors": by_torchvision, "Pillow": by_pillow})


def rgb(data: Path, cache: Path) -> Case:
    """Pillow keeps only 8 bits of colour, so it takes no part."""
    return _case(pngs("RGB", data, cache), {"tensors": by_torchvision})
