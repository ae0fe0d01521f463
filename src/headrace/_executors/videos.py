"""Decodes a task's video on one of Python's threads. The engine picks and renders the frames."""

import os
from collections.abc import MutableMapping
from time import perf_counter

from .. import _native
from .._sources.npy import is_npy
from .._sources.videos import not_a_video
from .._steps import Decode
from .._steps.clips import NEEDS_A_CLIP
from .._steps.decoding.video import DescriptionChanged, Video
from .._steps.decoding.video.planes import native_frame
from .._steps.plan import Plan

Counts = MutableMapping[str, float]


def open_video(task: _native.Task, plan: Plan, counts: Counts) -> "TaskVideo | None":
    """Gives the task its video's size and frame times. None if its image is no video."""
    data = _native.video_of(task)
    if not plan.clip or task.program:
        if data is not None:
            raise _native.SampleFailure(NEEDS_A_CLIP)
        return None
    if data is None:
        if isinstance(image := task.image(), bytes) and not is_npy(image):
            raise not_a_video(image)
        return None
    decode = plan.fused[0].decode
    return TaskVideo(task, os.fsdecode(data) if isinstance(data, bytes) else data, decode, counts)


class TaskVideo:
    def __init__(
        self, task: _native.Task, data: memoryview | str, decode: Decode, counts: Counts
    ) -> None:
        self._task, self._counts = task, counts
        start = perf_counter()
        self._video = Video(data, decode, probes=False)
        try:
            self._describe()
        except BaseException:
            self.close()
            raise
        counts["video"] += perf_counter() - start

    def _describe(self) -> None:
        video, table = self._video, self._video.table
        _native.set_video(
            self._task, video.stored_size, video.orientation, table.times, table.keyframes
        )

    def add_frames(self) -> None:
        """Decodes those that the task's plan has picked, unless they must be picked again."""
        task, video, counts = self._task, self._video, self._counts
        start = perf_counter()
        try:
            for frame in video.frames(sorted(set(_native.picked_frames(task)))):
                planes = native_frame(frame, video.stored_size)
                counts["video"] += perf_counter() - start
                _native.add_frame(task, *planes)
                start = perf_counter()
        except DescriptionChanged:
            self._describe()
        else:
            counts["clips"] += 1
            self.close()
        finally:
            counts["video"] += perf_counter() - start

    def close(self) -> None:
        packets, size = self._video.take_counts()
        self._counts["video_frames"] += packets
        self._counts["bytes"] += size
        self._video.close()
