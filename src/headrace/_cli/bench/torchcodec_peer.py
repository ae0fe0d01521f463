"""TorchCodec in a DataLoader, the peer for videos. DALI decodes no H.264 on the CPU."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from .contenders import CLIP_LENGTH, CLIP_STRIDE, Epoch, Files, Workload, data_loader


def installed() -> dict[str, Callable[[Workload], Epoch]]:
    has_both = find_spec("torchcodec") and find_spec("torchvision")
    return {"TorchCodec": torchcodec} if has_both else {}


def torchcodec(work: Workload) -> Epoch:
    from torchcodec import ffmpeg_major_version

    if ffmpeg_major_version is None:
        raise ImportError("it can't load FFmpeg's shared libraries, which it needs installed")
    return data_loader(work, Files(work.paths(), partial(_clip, work.recipe == "train")))


def _clip(trains: bool, path: str) -> Any:
    """Exact seeking is the faster kind with B-frames, and no slower without."""
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchvision.transforms import v2

    decoder = VideoDecoder(path, seek_mode="exact", num_ffmpeg_threads=1)
    spare = max(len(decoder) - 1 - (CLIP_LENGTH - 1) * CLIP_STRIDE, 0)
    start = int(torch.randint(spare + 1, ())) if trains else spare // 2
    wanted = range(start, len(decoder), CLIP_STRIDE)[:CLIP_LENGTH]
    frames, crop, step = [], None, v2.RandomResizedCrop(224)
    for number in wanted:  # one at a time, so that each is resized while it is in the cache
        frame = decoder.get_frames_in_range(number, number + 1).data
        if trains:
            crop = crop or step.get_params(frame, step.scale, step.ratio)
            frames.append(v2.functional.resized_crop(frame, *crop, step.size))
        else:
            frames.append(v2.functional.center_crop(v2.functional.resize(frame, [256]), [224]))
    clip = torch.cat(frames + frames[-1:] * (CLIP_LENGTH - len(frames)))
    return v2.RandomHorizontalFlip()(clip) if trains else clip
