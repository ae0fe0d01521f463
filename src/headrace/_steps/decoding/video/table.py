"""Which packet gives each frame of a video, and from which one to decode it."""

import io
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .... import _native

Numbers = NDArray[np.int64]

MOST_FRAMES = 2**24


def check_frame_count(count: int) -> None:
    if count > MOST_FRAMES:
        raise _native.SampleFailure(f"the video has more frames than the limit of {MOST_FRAMES:,}")


def numbers(data: bytes) -> Numbers:
    return np.frombuffer(data, np.int64)


@dataclass(frozen=True)
class FrameTable:
    stamps: Numbers  # for each packet: see Track.stamp
    keys: Numbers  # the packets from which decoding can start
    packets: Numbers  # for each frame, the one that gives it
    starts: Numbers  # for each frame, the last packet from which it can be decoded
    times: NDArray[np.float64]  # in seconds: when each frame is shown, and then when the last ends
    checksums: Numbers  # for each frame, if the table was made by decoding them all

    @property
    def is_decoded(self) -> bool:
        return len(self.checksums) > 0

    @property
    def is_reordered(self) -> bool:
        return bool(np.count_nonzero(self.packets[1:] < self.packets[:-1]))

    @property
    def keyframes(self) -> NDArray[np.int32]:
        return np.flatnonzero(self.packets == self.starts).astype(np.int32)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        for array in vars(self).values():
            np.save(file, array)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        file = io.BytesIO(data)
        return cls(*(np.load(file) for _ in fields(cls)))
