"""A video's colours and rotation."""

import io

import numpy as np
import pytest

import headrace as hr
from headrace import _native

from support import difference, repeated
from video_files import av, distance, frames, plainly_decoded, video, write

MATRICES = {2: (0.299, 0.114), 6: (0.299, 0.114), 1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}


def first_frame(data, *steps):
    return repeated(data, [hr.UniformClip(1), *steps], 1, output="numpy")["image"][0, 0]


def tagged(matrix, is_full):
    def prepare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, 1 + is_full

    return prepare


def by_the_formula(data, matrix, is_full):
    """ITU-T H.273's, in doubles."""
    with av.open(io.BytesIO(data)) as container:
        frame = next(container.decode())
    bits, size = frame.format.components[0].bits, (frame.height, frame.width)
    y, u, v = (
        np.from_dlpack(plane)
        .repeat(-(-size[0] // plane.height), 0)
        .repeat(-(-size[1] // plane.width), 1)[: size[0], : size[1]]
        / 2 ** (bits - 8)
        for plane in frame.planes
    )
    top = 256 - 2 ** (8 - bits)
    y = y / top if is_full else (y - 16) / 219
    u, v = ((own - 128) / (top if is_full else 224) for own in (u, v))
    kr, kb = MATRICES[matrix]
    red, blue = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    green = (y - kr * red - kb * blue) / (1 - kr - kb)
    return np.clip(np.stack([red, green, blue], -1) * 255, 0, 255)


@pytest.mark.parametrize(
    ("pixel_format", "size", "matrix", "is_full"),
    [
        ("yuv420p", (34, 150), 2, False),
        ("yuv420p", (34, 151), 1, False),
        ("yuv420p", (2, 1), 6, True),
        ("yuv422p", (33, 67), 1, True),
        ("yuv444p", (33, 67), 9, False),
        ("yuv420p10le", (34, 151), 9, False),
        ("yuv444p12le", (33, 67), 1, True),
    ],
)
def test_colours_are_the_standards_with_every_instruction_set(
    pixel_format, size, matrix, is_full, monkeypatch
):
    noise = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8)
    data = write(
        noise, "ffv1", "matroska", pixel_format=pixel_format, prepare=tagged(matrix, is_full)
    )
    made = first_frame(data)
    assert np.abs(made - by_the_formula(data, matrix, is_full)).max() < 0.65
    for name in _native.instruction_sets():
        monkeypatch.setenv("HEADRACE_SIMD", name)
        assert np.array_equal(first_frame(data), made)


@pytest.mark.parametrize("size", [(9, 11), (10, 12), (45, 61)])
def test_a_crop_has_the_pixels_of_the_whole_frame(size):
    whole = first_frame(video(1))
    top, left = (round((side - own) / 2) for side, own in zip((48, 64), size, strict=True))
    cropped = first_frame(video(1), hr.CenterCrop(size))
    assert np.array_equal(cropped, whole[top : top + size[0], left : left + size[1]])


@pytest.mark.parametrize(
    ("codec", "container", "pixel_format", "size"),
    [
        ("vp9", "webm", "yuv420p", (47, 63)),
        ("ffv1", "matroska", "gray", (48, 64)),
        ("ffv1", "matroska", "yuv411p", (48, 64)),
        ("png", "mov", "rgb24", (47, 63)),
        ("rawvideo", "avi", "bgr24", (48, 64)),
    ],
)
def test_rare_formats_are_converted_too(codec, container, pixel_format, size):
    data = write(frames(1, size), codec, container, pixel_format=pixel_format)
    assert distance(first_frame(data), plainly_decoded(data)[0]) < 1


@pytest.mark.parametrize("size", [(48, 64), (47, 63)])  # FFmpeg converts the second
def test_an_unknown_matrix_is_refused(size):
    data = write(
        frames(1, size), "ffv1", "matroska", muxing={"write_crc32": "0"}, prepare=tagged(1, False)
    )
    element = b"\x55\xb1\x81"  # Matroska's MatrixCoefficients, of one byte
    with pytest.raises(hr.SampleError, match="colour matrix 8"):
        first_frame(data.replace(element + b"\1", element + b"\x08"))


@pytest.mark.parametrize("container", ["mp4", "matroska"])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_video_is_turned_upright(turns, is_mirrored, container):
    def prepare(stream):
        stream.set_display_rotation(90 * turns, hflip=is_mirrored)

    data = write(frames(1), container=container, prepare=prepare)
    stored = first_frame(data, hr.Decode(exif=False))
    assert difference(stored, first_frame(video(1))).max() == 0
    upright = np.rot90(stored, turns)
    assert np.array_equal(first_frame(data), upright[:, ::-1] if is_mirrored else upright)
