"""Each loader at the best settings that we found for it.

All deliver shuffled, normalized float32 batches of (N, C, H, W), or (N, T, C, H, W) for videos. A
contender is a function that runs one epoch and returns its number of samples; between calls, it
does no work.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from ..._loader import Loader
from ..._sources.members import members_of
from ..._sources.source import BuiltinSource
from ..._steps.base import Step
from ..._steps.clips import CenterClip, RandomClip
from ..._steps.colour import Normalize
from ..._steps.cropping import (
    CenterCrop,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
)

Epoch = Callable[[], int]

RECIPES: dict[str, list[Step]] = {
    "train": [RandomResizedCrop(224), RandomHorizontalFlip(), Normalize()],
    "validation": [Resize(256), CenterCrop(224), Normalize()],
    "small": [RandomCrop(32, padding=4), RandomHorizontalFlip(), Normalize()],
}
CLIP_LENGTH, CLIP_STRIDE = 16, 4
CLIP_STEPS: dict[str, Step] = {  # for videos, before the recipe
    "train": RandomClip(CLIP_LENGTH, CLIP_STRIDE),
    "validation": CenterClip(CLIP_LENGTH, CLIP_STRIDE),
}
MEAN, STD = np.multiply(Normalize().mean, 255), np.multiply(Normalize().std, 255)


@dataclass(frozen=True)
class Workload:
    source: BuiltinSource  # its length is whole batches; peers need it to be image files
    recipe: str
    threads: int
    batch_size: int = 256
    device: str = "cpu"
    decoder: Any = "cpu"
    first_steps: tuple[Step, ...] = ()  # for Headrace alone
    of_videos: bool = False

    def paths(self) -> list[str]:
        return list(map(members_of(self.source).name, range(len(self.source))))

    def loader(self) -> Loader:
        clip = [CLIP_STEPS[self.recipe]] if self.of_videos else []
        return Loader(
            self.source,
            [*self.first_steps, *clip, *RECIPES[self.recipe]],
            batch_size=self.batch_size,
            shuffle=True,
            shard=(0, 1),
            threads=self.threads,
            output="numpy" if self.device == "cpu" else "torch",
            device=self.device,
            decoder=self.decoder,
        )


def installed_peers() -> dict[str, Callable[[Workload], Epoch]]:
    peers: dict[str, Callable[[Workload], Epoch]] = {}
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        peers["DALI"] = dali
    if find_spec("torchvision"):
        peers["DataLoader"] = data_loader
    return peers


def headrace(loader: Loader) -> Epoch:
    return lambda: sum(len(batch["image"]) for batch in loader)


def dali(work: Workload) -> Epoch:
    from nvidia.dali import Pipeline, fn, types

    depth, paths = 2, work.paths()
    gpu, decoder = (None, "cpu") if work.device == "cpu" else (0, "mixed")
    pipe = Pipeline(
        work.batch_size, work.threads, gpu, prefetch_queue_depth=depth, exec_dynamic=False
    )
    with pipe:
        data, labels = fn.readers.file(files=paths, shuffle_after_epoch=True)
        linear = {"interp_type": types.INTERP_LINEAR, "antialias": True}
        if work.recipe == "train":
            images = fn.decoders.image_random_crop(
                data, device=decoder, random_area=[0.08, 1], num_attempts=10
            )
            images, flip = fn.resize(images, size=(224, 224), **linear), fn.random.coin_flip()
        else:
            images, flip = fn.decoders.image(data, device=decoder), 0
            images = fn.resize_crop_mirror(images, resize_shorter=256, crop=(224, 224), **linear)
        images = fn.crop_mirror_normalize(images, mean=list(MEAN), std=list(STD), mirror=flip)
        pipe.set_outputs(images, labels)
    return dali_epoch(pipe, len(paths) // work.batch_size, depth)


def dali_epoch(pipe: Any, batches: int, depth: int) -> Epoch:
    def take_batch() -> int:
        count = len(pipe.share_outputs()[0])
        pipe.release_outputs()
        return count

    # Left to itself, DALI would make batches during the others' rounds. Its first call queues
    # `depth` batches, and each later one queues one.
    pipe.schedule_run()
    for _ in range(depth):
        take_batch()

    def epoch() -> int:
        images = 0
        for step in range(batches + depth):
            images += take_batch() if step >= depth else 0
            if step < batches:
                pipe.schedule_run()
        return images

    return epoch


class Files:
    def __init__(self, paths: list[str], read: Callable[[str], Any]) -> None:
        self._paths, self._read = paths, read

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self._read(self._paths[index]), index


def persistent_loader(files: Any, batch_size: int, workers: int) -> Any:
    import torch

    torch.set_num_threads(1)
    return torch.utils.data.DataLoader(
        files,
        batch_size,
        shuffle=not isinstance(files, torch.utils.data.IterableDataset),
        num_workers=workers,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def torchvision_reader(recipe: str) -> Callable[[Any], Any]:
    """Returns a function from a file's path, or a tensor of its bytes, to augmented uint8."""
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    steps = {
        "train": [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()],
        "validation": [v2.Resize(256), v2.CenterCrop(224)],
        "small": [v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()],
    }
    transform = v2.Compose(steps[recipe])

    def read(file: Any) -> Any:
        image = decode_image(file, mode="RGB")
        deep = image.dtype != torch.uint8
        return transform(v2.functional.to_dtype(image, torch.uint8, scale=True) if deep else image)

    return read


def data_loader(work: Workload, pairs: Any = None) -> Epoch:
    """`pairs` is a data set of uint8 images and labels, by default from the workload's files."""
    import torch

    pairs = Files(work.paths(), torchvision_reader(work.recipe)) if pairs is None else pairs
    loader = persistent_loader(pairs, work.batch_size, work.threads)
    # Fastest by far: workers send uint8, and this process normalizes in cache-sized pieces.
    mean, std = (torch.tensor(values, dtype=torch.float32).view(3, 1, 1) for values in (MEAN, STD))
    side, pieces = (32, 1) if work.recipe == "small" else (224, 32)
    out = torch.empty(work.batch_size * (CLIP_LENGTH if work.of_videos else 1), 3, side, side)

    def epoch() -> int:
        for images, _ in loader:
            frames = images.flatten(end_dim=-4)
            for floats, levels in zip(out.chunk(pieces), frames.chunk(pieces), strict=True):
                floats.copy_(levels).sub_(mean).div_(std)
        return len(work.source)

    return epoch
