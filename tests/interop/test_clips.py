"""Other libraries' transforms, on clips."""

import numpy as np
import pytest
import torch
import transformers
from torchvision.transforms import v2

import headrace as hr

from support import repeated
from video_files import frames


def test_a_python_transform_treats_a_clips_frames_alike():
    clips = repeated(frames(1), [hr.CenterClip(4), v2.AugMix()], 3, output="numpy")["image"]
    assert (clips == clips[:, :1]).all()
    assert (clips[0] != clips[1]).any()


@pytest.mark.parametrize(
    ("name", "argument"),
    [
        ("VideoMAEVideoProcessor", "videos"),
        ("VJEPA2VideoProcessor", "videos"),
        ("VivitImageProcessor", "images"),
        ("DPTImageProcessor", "images"),
    ],
)
def test_hugging_faces_processors_take_a_clip(name, argument):
    processor, pixels = getattr(transformers, name)(), frames(3)
    made = repeated(pixels, [hr.UniformClip(3), processor], 1, layout="CHW", output="torch")[
        "image"
    ]
    [expected] = processor(**{argument: list(pixels)}, return_tensors="pt").values()
    assert made.shape[:3] == (1, 3, 3)
    assert np.allclose(made[0], torch.squeeze(expected, 0), atol=0.04)
