"""A decoded frame, as the native codec takes it."""

import functools
import re
from typing import TYPE_CHECKING, Any

from .... import _native

if TYPE_CHECKING:
    from av import VideoFrame

_RGB = "gbrp"  # FFmpeg converts the rare formats to this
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
    name = frame.format.name
    layout = _layout(name)
    if (frame.height, frame.width) != size or not (layout or name == _RGB):
        frame = frame.reformat(size[1], size[0], name if layout else _RGB, threads=1)
    own = frame.planes[:3]
    planes, strides = [*map(memoryview, own)], [plane.line_size for plane in own]
    if min(strides) < 0:  # it is stored from the bottom up
        return native_frame(frame.reformat(format="rgb24", threads=1), size)
    if not layout:
        return planes, strides, 8, (1, 1), (0, 0), True
    if not (matrix := _MATRICES.get(frame.colorspace)):
        raise _native.SampleFailure(
            f"the video has colour matrix {frame.colorspace} of H.273, which is not supported: "
            "convert it to BT.601, BT.709 or BT.2020"
        )
    return planes, strides, *layout, matrix, frame.color_range == _FULL_RANGE or "j" in name


@functools.cache
def _layout(name: str) -> tuple[int, tuple[int, int]] | None:
    """The bits and the subsampling of a YUV format that the native codec reads."""
    match = _YUV.fullmatch(name)
    return (int(match[2] or 8), _SUBSAMPLINGS[match[1]]) if match else None
