"""A decoded frame, as the native codec takes it."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .... import _native
from .track import as_failures

if TYPE_CHECKING:
    from av import VideoFrame

_YUV = re.compile(r"yuv[aj]?(420|422|440|444)p(?:(9|10|12|14)le)?")
_SUBSAMPLINGS = {"420": (2, 2), "422": (1, 2), "440": (2, 1), "444": (1, 1)}
_BT601, _BT2020 = (0.299, 0.114), (0.2627, 0.0593)
# The weights of red and blue in luma, by the matrix's number in ITU-T H.273. 2 is an untagged
# video, and encoders also write 0 and 3 for that.
_MATRICES = dict.fromkeys((0, 2, 3, 5, 6), _BT601) | {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: _BT2020,
}
_FULL_RANGE = 2


def native_frame(frame: "VideoFrame", size: tuple[int, int]) -> tuple[Any, ...]:
    """The arguments of `_native.add_frame`. A frame of another size gets the video's."""
    name, planes = frame.format.name, frame.planes
    bits, subsampling = _layout(name)
    if bits and frame.colorspace not in _MATRICES:
        raise _native.SampleFailure(
            f"the video has colour matrix {frame.colorspace} of H.273, which is not supported: "
            "convert it to BT.601, BT.709 or BT.2020"
        )
    is_plain = (frame.height, frame.width) == size and planes[0].line_size > 0
    # FFmpeg converts the rare formats. Odd heights are among them, since it stretches their chroma
    # where we would repeat it, which would put us several levels from TorchCodec.
    if not (bits and is_plain) or size[0] % subsampling[0]:
        with as_failures():
            packed = frame.reformat(size[1], size[0], "rgb24", threads=1)
            planar = packed.reformat(format="gbrp", threads=1)
        return *_with_strides(planar.planes), 8, (1, 1), (0, 0), True
    is_full_range = frame.color_range == _FULL_RANGE or name.startswith("yuvj")
    return *_with_strides(planes), bits, subsampling, _MATRICES[frame.colorspace], is_full_range


def _with_strides(planes: Sequence[Any]) -> tuple[Sequence[Any], tuple[int, int, int]]:
    return planes[:3], (planes[0].line_size, planes[1].line_size, planes[2].line_size)


@functools.cache
def _layout(name: str) -> tuple[int, tuple[int, int]]:
    """The bits and the subsampling of a YUV format. One that the native codec can't read has 0."""
    match = _YUV.fullmatch(name)
    return (int(match[2] or 8), _SUBSAMPLINGS[match[1]]) if match else (0, (1, 1))
