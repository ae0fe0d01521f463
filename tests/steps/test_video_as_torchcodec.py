"""Real videos give the frames that TorchCodec gives, to within rounding."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace._steps.decoding.video import Video

import pyav_ffmpeg
import video_files

# It runs in a process of its own, since FFmpeg's folder must be known when that starts.
THEIR_FRAMES = """
import json, sys
import numpy as np
import torchcodec

if torchcodec.ffmpeg_major_version is None:
    sys.exit(77)
for path, indices in json.load(sys.stdin).items():
    decoder = torchcodec.decoders.VideoDecoder(path, dimension_order="NHWC")
    frames = decoder.get_frames_at(indices).data.numpy()
    np.savez(path.rpartition("/")[2], frames=frames, count=len(decoder))
"""
SIZE = 224, 224


def clip(path, *steps):
    first = hr.CenterClip(2, 2)
    with hr.Loader([path], [first, *steps], batch_size=1, layout="HWC", threads=1) as loader:
        [batch] = loader
    return batch["image"][0], batch["frame_indices"][0].tolist()


def distances(public_data, folder):
    """For each video: the two frame counts, and the distances when whole and when resized."""
    whole = {str(path): clip(path) for path in sorted((public_data / "video").iterdir())}
    done = subprocess.run(
        [sys.executable, "-c", THEIR_FRAMES],
        input=json.dumps({path: indices for path, (_, indices) in whole.items()}).encode(),
        env=pyav_ffmpeg.environment(folder / "ffmpeg"),
        cwd=folder,
        timeout=300,
    )
    if done.returncode == 77:
        pytest.skip("this TorchCodec can't load PyAV's FFmpeg")
    done.check_returncode()
    for path, (frames, _) in whole.items():
        theirs = np.load(folder / f"{(name := path.rpartition('/')[2])}.npz")
        assert frames.shape == theirs["frames"].shape, name
        resized = [
            Image.fromarray(frame).resize(SIZE, Image.Resampling.BILINEAR)
            for frame in theirs["frames"]
        ]
        with Video(path, hr.Decode()) as video:
            counts = video.frame_count, int(theirs["count"])
        yield (
            name,
            counts,
            video_files.distance(frames, theirs["frames"]),
            video_files.distance(clip(path, hr.Resize(SIZE))[0], np.stack(resized)),
        )


@pytest.mark.skipif(not find_spec("torchcodec"), reason="TorchCodec is not installed")
def test_the_public_videos_are_under_two_levels_from_torchcodecs(public_data, tmp_path):
    found = list(distances(public_data, tmp_path))
    assert len(found) >= 14
    for name, (count, their_count), whole, resized in found:
        print(f"{name}: {count} frames, {whole:.2f} levels whole, {resized:.2f} resized")
        assert count == their_count, name
        assert max(whole, resized) < 2, name
