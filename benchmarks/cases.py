"""What the cases of recipes.py share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from PIL import Image
from torchvision.io import decode_image
from torchvision.transforms import v2

import headrace as hr
from headrace._cli.bench.contenders import Epoch, Files, persistent_loader

THREADS = 2
MEAN, STD = (255 * torch.tensor(n).view(3, 1, 1) for n in (hr.Normalize().mean, hr.Normalize().std))

Read = Callable[[str], Any]


class Case(NamedTuple):
    source: Any
    steps: list[Any]
    batch_size: int
    peers: dict[str, Epoch]


class Normalizer:
    """Workers send uint8, which is much quicker than floats, and the loop's process normalizes."""

    def __init__(self, erase: Any = None) -> None:
        self._erase = erase
        self._outputs: dict[int, torch.Tensor] = {}

    def __call__(self, number: int, images: torch.Tensor) -> torch.Tensor:
        if number not in self._outputs:
            self._outputs[number] = torch.empty(images.shape)
        out, pieces = self._outputs[number], max(images.numel() >> 20, 1)  # that fit the cache
        for floats, levels in zip(out.chunk(pieces), images.chunk(pieces), strict=True):
            floats.copy_(levels).sub_(MEAN).div_(STD)
            for image in floats if self._erase else ():
                self._erase(image)
        return out


def paths_of(folder: Any) -> list[str]:
    return [folder.sample_name(index) for index in range(len(folder))]


def with_either_decoder(
    read: Callable[[str, Read], Any], paths: list[str], batch_size: int, erase: Any = None
) -> dict[str, Epoch]:
    """torchvision is faster on tensors for some steps, and on Pillow's images for others.

    `read` takes a path and a decoder, and gives a list of uint8 images, then anything else.
    """

    def data_loader(decode: Read) -> Epoch:
        files = Files(paths, lambda path: read(path, decode))
        loader, normalize = persistent_loader(files, batch_size, THREADS), Normalizer(erase)

        def epoch() -> int:
            for (views, *_), _ in loader:
                for number, images in enumerate(views):
                    normalize(number, images)
            return len(paths)

        return epoch

    return {
        "DataLoader, tensors": data_loader(lambda path: decode_image(path, mode="RGB")),
        "DataLoader, Pillow": data_loader(lambda path: Image.open(path).convert("RGB")),
    }


def as_tensor(image: Any) -> Any:
    return v2.functional.pil_to_tensor(image) if isinstance(image, Image.Image) else image
