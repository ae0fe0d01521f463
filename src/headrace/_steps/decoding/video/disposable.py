"""Tells from a packet's headers that no other frame refers to it.

FFmpeg's `skip_frame` would skip the same packets, but it also hides that one was damaged, and in
HEVC it skips frames that a higher temporal layer needs.
"""

from collections.abc import Callable, Container

Test = Callable[[memoryview], bool]

# The first bytes of the NAL units that may be dropped: slices that are no reference, and the
# messages, delimiters and filler beside them. Parameter sets must reach the decoder.
_H264_SLICES, _H264_EXTRAS = {1}, {6, 9, 12}
_HEVC_SLICES = {kind << 1 for kind in (0, 2, 4, 6, 8)}
_HEVC_EXTRAS = {kind << 1 for kind in (35, 38, 39, 40, 62)}
_VOP_START, _B_VOP = b"\0\0\1\xb6", 2


def disposable_test(codec: str, configuration: bytes) -> Test | None:
    """None if the codec has no such packets, or they can't be told."""
    if codec == "mpeg4":
        return lambda data: data[:4] == _VOP_START and len(data) > 4 and data[4] >> 6 == _B_VOP
    if configuration[:1] != b"\1":  # as in AVI, where units have start codes and no lengths
        return None
    if codec == "h264" and len(configuration) > 4:
        return _unit_test((configuration[4] & 3) + 1, _H264_SLICES, _H264_EXTRAS)
    if codec == "hevc" and len(configuration) > 21 and (layers := configuration[21] >> 3 & 7):
        return _unit_test((configuration[21] & 3) + 1, _HEVC_SLICES, _HEVC_EXTRAS, layers)
    return None


def _unit_test(
    length_bytes: int, slices: Container[int], extras: Container[int], top_layer: int = 0
) -> Test:
    def is_disposable(data: memoryview) -> bool:
        at, has_slice = 0, False
        while (start := at + length_bytes) + 1 < len(data):
            if data[start] in slices and top_layer in (0, data[start + 1]):
                has_slice = True
            elif data[start] not in extras:
                return False
            at = start + int.from_bytes(data[at:start])
        return has_slice and at == len(data)

    return is_disposable
