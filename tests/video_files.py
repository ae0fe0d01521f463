"""Writes small videos with FFmpeg's encoders, and decodes them plainly, as the tests' reference."""

import functools
import io
from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")

# Groups of 12 pictures, with B-frames wherever the codec has them.
_ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:qp=14"}),
    "hevc": (
        "libx265",
        {
            "preset": "ultrafast",
            "x265-params": "keyint=12:scenecut=0:bframes=3:qp=14:pools=none:log-level=none",
        },
    ),
    "vp9": ("libvpx-vp9", {"g": "12", "crf": "12", "cpu-used": "5"}),
    "av1": ("libsvtav1", {"g": "12", "crf": "12", "preset": "10"}),
    "mpeg4": ("mpeg4", {"g": "12", "bf": "2", "qmax": "3", "sc_threshold": "1000000000"}),
}


def frames(count, size=(48, 64), seed=0):
    """Smooth colours that drift, so that any two frames differ by several levels on average."""
    y, x = np.indices(size)[..., None]
    rng = np.random.default_rng(seed)
    phase, across, down = rng.uniform(0, 6, 3), *rng.uniform(0.03, 0.1, (2, 3))
    times = np.arange(count)[:, None, None, None] * np.array([0.31, 0.113, 0.017])
    return (128 + 90 * np.sin(phase + x * across + y * down + times)).astype(np.uint8)


def write(
    pixels,
    codec="h264",
    container="mp4",
    *,
    rate=25,
    times=None,
    pixel_format="yuv420p",
    options=None,
    muxing=None,
    prepare=None,
):
    """A video file's bytes. `times` are in milliseconds, and `prepare` may change the stream."""
    encoder, usual = _ENCODERS.get(codec, (codec, {}))
    file = io.BytesIO()
    with av.open(file, "w", format=container, container_options=muxing) as output:
        stream = output.add_stream(encoder, rate, options=usual | (options or {}))
        context = stream.codec_context
        context.height, context.width = pixels[0].shape[:2]
        context.pix_fmt, context.thread_count = pixel_format, 1
        if times is not None:
            stream.time_base = context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for number, rgb in enumerate(pixels):
            frame = av.VideoFrame.from_ndarray(rgb).reformat(
                format=pixel_format,
                dst_colorspace=context.colorspace if context.colorspace != 2 else None,
                dst_color_range=context.color_range or None,
            )
            frame.pts = number if times is None else int(times[number])
            frame.time_base = Fraction(1, rate if times is None else 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


@functools.cache
def video(count=30, size=(48, 64), seed=0, codec="h264", container="mp4"):
    return write(frames(count, size, seed), codec, container)


def plainly_decoded(data):
    """All frames of a file or its bytes as (T, H, W, 3), by FFmpeg's own conversion, unrotated."""
    with av.open(io.BytesIO(data) if isinstance(data, bytes) else data) as container:
        decoded = container.decode(container.streams.best("video"))
        return np.stack([frame.to_ndarray(format="rgb24") for frame in decoded])


def distance(ours, theirs):
    """The largest of the frames' mean differences, in levels."""
    return np.abs(np.asarray(ours, float) - theirs).mean(axis=(-3, -2, -1)).max()


def remuxed(data, change, container="mp4"):
    """`change` gets the list of a video's packets, and gives those to write."""
    file = io.BytesIO()
    with av.open(io.BytesIO(data)) as source, av.open(file, "w", format=container) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in change([packet for packet in source.demux() if packet.size]):
            packet.stream = stream
            output.mux(packet)
    return file.getvalue()


def with_unit(packet, unit, *, first=False):
    """An H.264 packet with one more NAL unit."""
    unit = len(unit).to_bytes(4) + unit
    longer = av.Packet(unit + bytes(packet) if first else bytes(packet) + unit)
    for name in ("pts", "dts", "time_base", "duration", "is_keyframe"):
        setattr(longer, name, getattr(packet, name))
    return longer


def lengthened(data, container="mp4", size=9 << 20):
    """An H.264 video with filler in each frame, which makes the file about this long."""

    def fill(packets):
        filler = b"\x0c" + b"\xff" * (size // len(packets)) + b"\x80"
        return [with_unit(packet, filler) for packet in packets]

    return remuxed(data, fill, container)
