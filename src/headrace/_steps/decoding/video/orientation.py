"""A video's rotation, as the EXIF orientation that has the same effect."""

import struct
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoCodecContext

# By whether the axes change places, and then whether x and y run backwards.
_ORIENTATIONS = (((1, 4), (2, 3)), ((5, 8), (6, 7)))


def orientation_of(decoder: "VideoCodecContext") -> int:
    """An angle between the quarter turns goes to the nearest."""
    if not (matrix := decoder.coded_side_data.get("display_matrix")):
        return 1
    # A stored (x, y) is shown at (a * x + c * y, b * x + d * y).
    a, b, _, c, d = struct.unpack_from("=5i", matrix)
    transposes = abs(b) + abs(c) > abs(a) + abs(d)
    across, down = (c, b) if transposes else (a, d)
    return _ORIENTATIONS[transposes][across < 0][down < 0]
