"""A decoded frame, as the native codec takes it."""

import functools
import re
from typing import TYPE_CHECKING, Any

from .... import _native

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
    name = frame.format.name
    layout = _layout(name)
    # FFmpeg converts the rare formats. Odd heights are among them, since it stretches their chroma
    # where we would repeat it, which would put us several levels from TorchCodec.
    if (
        not layout
        or size[0] % layout[1][0]
        or (frame.height, frame.width) != size
        or _is_upside_down(frame)
    ):
        rgb = frame.reformat(size[1], size[0], "rgb24", threads=1).reformat(
            format="gbrp", threads=1
        )
        return *_planes(rgb), 8, (1, 1), (0, 0), True
    if not (matrix := _MATRICES.get(frame.colorspace)):
        raise _native.SampleFailure(
            f"the video has colour matrix {frame.colorspace} of H.273, which is not supported: "
            "convert it to BT.601, BT.709 or BT.2020"
        )
    return *_planes(frame), *layout, matrix, frame.color_range == _FULL_RANGE or "j" in name


def _is_upside_down(frame: "VideoFrame") -> bool:
    return frame.planes[0].line_size < 0


def _planes(frame: "VideoFrame") -> tuple[list[memoryview], list[int]]:
    planes = frame.planes[:3]
    return [*map(memoryview, planes)], [plane.line_size for plane in planes]


@functools.cache
def _layout(name: str) -> tuple[int, tuple[int, int]] | None:
    """The bits and the subsampling of a YUV format that the native codec reads."""
    match = _YUV.fullmatch(name)
    return (int(match[2] or 8), _SUBSAMPLINGS[match[1]]) if match else None
