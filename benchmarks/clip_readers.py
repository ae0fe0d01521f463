"""Other ways to read shuffled 4-frame clips from Arrow files and resize them to 224 x 224."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torchvision.transforms.v2 import functional

from headrace._cli.bench.contenders import Epoch

LENGTH = 4
BATCH = 8

warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def resized(clip: Any) -> torch.Tensor:
    """uint8 with the channels last in memory is torchvision's fastest form."""
    frames = torch.from_numpy(clip).permute(0, 3, 1, 2)
    return functional.resize(frames, [224, 224], antialias=True)  # type: ignore[no-any-return]


def mapped(files: list[Path]) -> Epoch:
    """Maps every file once, and touches only each clip's own bytes."""
    torch.set_num_threads(1)
    clips = []
    for path in files:
        batch = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
        shape = batch["shape"][0].as_py()
        video = np.frombuffer(batch["frames"].buffers()[2], np.uint8, np.prod(shape)).reshape(shape)
        clips += [
            video[start : start + LENGTH] for start in range(0, shape[0] - LENGTH + 1, LENGTH)
        ]
    rng = np.random.default_rng(0)
    out = torch.empty(BATCH, LENGTH, 224, 224, 3, dtype=torch.uint8).permute(0, 1, 4, 2, 3)

    def epoch() -> int:
        for slot, index in enumerate(rng.permutation(len(clips))):
            out[slot % BATCH] = resized(clips[index])
        return len(clips)

    return epoch


def whole_videos(files: list[Path]) -> Epoch:
    """The usual reader, which takes a whole video's value for each clip."""
    rng = np.random.default_rng(0)

    def one_clip() -> int:
        batch = pa.ipc.open_file(pa.memory_map(str(files[rng.integers(len(files))]))).get_batch(0)
        shape = batch["shape"][0].as_py()
        video = np.frombuffer(batch["frames"][0].as_py(), np.uint8).reshape(shape)
        start = rng.integers(shape[0] // LENGTH) * LENGTH
        resized(video[start : start + LENGTH])
        return 1

    return one_clip
