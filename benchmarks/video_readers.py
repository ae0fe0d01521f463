"""The ways in which TorchCodec can make a randomly cropped clip, on one thread.

Bytes in place of a path, NHWC, `get_frames_at` and its low-level decoder gained nothing on these.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torchcodec import transforms
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

SIZE = [224, 224]

Crop = tuple[int, int, int, int]  # top, left, height, width
# Writes some frames of a file into a (T, C, H, W) tensor.
Reader = Callable[[str, range, Crop, torch.Tensor], None]


def frame_size(path: str) -> tuple[int, int]:
    metadata: Any = VideoDecoder(path).metadata
    return metadata.height, metadata.width


def random_crop(size: tuple[int, int]) -> Crop:
    step = v2.RandomResizedCrop(SIZE)
    crop: Crop = step.get_params(torch.empty(0, *size), step.scale, step.ratio)
    return crop


def _read(
    seek_mode: Any,
    in_decoder: int,
    frames_at_once: int,
    path: str,
    frames: range,
    crop: Crop,
    out: torch.Tensor,
) -> None:
    """`in_decoder` is how many of the two steps, cropping and resizing, the decoder does."""
    top, left, height, width = crop
    steps = [transforms.RandomCrop((height, width)), transforms.Resize(SIZE)][:in_decoder]
    decoder = VideoDecoder(
        path, seek_mode=seek_mode, num_ffmpeg_threads=1, transforms=steps or None
    )
    for at in range(0, len(frames), frames_at_once):
        part = frames[at : at + frames_at_once]
        pixels = decoder.get_frames_in_range(part[0], part[-1] + 1, part.step).data
        if not in_decoder:
            pixels = pixels[..., top : top + height, left : left + width]
        out[at : at + frames_at_once] = v2.functional.resize(pixels, SIZE)


READERS: dict[str, Reader] = {
    f"{seek_mode}, {where}{pace}": partial(_read, seek_mode, in_decoder, frames_at_once)
    for seek_mode in ("exact", "approximate")
    for in_decoder, where in enumerate(
        ["torchvision crops", "decoder crops", "decoder crops and resizes"]
    )
    # A lone frame is still in the core's cache when torchvision gets it.
    for frames_at_once, pace in [(1 << 30, ""), (1, ", frame by frame")]
}
