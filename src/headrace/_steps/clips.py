"""The steps that pick a clip's frames, from a compressed video or from raw frames."""

from dataclasses import KW_ONLY, dataclass

from .. import _checks as checks
from .base import Step

FRAME_INDICES = "frame_indices"  # the field that a batch gains
NEEDS_A_CLIP = (
    'it is a video, which can only be the "image" of a loader whose first step picks frames: '
    "RandomClip, CenterClip or UniformClip"
)

_LONGEST = 2**16


@dataclass(frozen=True)
class Clip(Step):
    length: int

    _is_random = False
    _moves = False
    _nests = False

    def __post_init__(self) -> None:
        self._settle(length=checks.integer("length", self.length, 1, _LONGEST))


@dataclass(frozen=True)
class _SpacedClip(Clip):
    stride: int = 1
    _: KW_ONLY
    fps: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(stride=checks.integer("stride", self.stride, 1, 2**31 - 1))
        if self.fps is None:
            return
        if (fps := checks.real("fps", self.fps)) <= 0:
            raise ValueError(f"fps must be a positive number, not {self.fps!r}")
        if self.stride != 1:
            raise ValueError("stride and fps both say how far apart the frames are: give only one")
        self._settle(fps=fps)


@dataclass(frozen=True)
class RandomClip(_SpacedClip):
    """Takes `length` frames from a random place in a video. A short one repeats its last frame.

    Args:
        stride: takes every so many frames.
        fps: in place of `stride`, takes the frames that are shown at this many moments a second.
        keyframes: starts only on a keyframe. That is faster, but gives fewer different clips.
    """

    _: KW_ONLY
    keyframes: bool = False

    _is_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(keyframes=checks.flag("keyframes", self.keyframes))


@dataclass(frozen=True)
class CenterClip(_SpacedClip):
    """Takes `length` frames from the middle of a video, spaced as by `RandomClip`."""


@dataclass(frozen=True)
class UniformClip(Clip):
    """Takes `length` evenly spaced frames, from a video's first to its last."""
