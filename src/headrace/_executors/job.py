"""What Python keeps of a batch in the making."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .. import _native
from .._errors import SampleError, SourceError
from .._io.window import Read
from .._sources.base import Column, Indices, Sample, ShardSample
from .._sources.columns import MisfitError
from .._sources.members import Members
from .._steps.annotations.follower import Followed

all_slots: Callable[[int], Indices] = functools.lru_cache(8)(np.arange)


@dataclass
class Job:
    """One batch's state. Only the thread with a slot's task may touch that slot's dict entries."""

    native: _native.Batch
    members: Members
    epoch: int
    positions: Indices
    indices: Indices
    done: bool = False
    reads: dict[int, Read] = field(default_factory=dict)
    buffered: dict[int, ShardSample] = field(default_factory=dict)  # all slots, or none
    errors: dict[int, BaseException] = field(default_factory=dict)
    # A job's fields are either in `columns`, or in `samples` if Python's code gives or sees them.
    columns: dict[str, Column] = field(default_factory=dict)
    samples: dict[int, Sample] = field(default_factory=dict)
    followed: dict[int, Followed] = field(default_factory=dict)  # until the results are taken
    paths: dict[int, str] = field(default_factory=dict)  # of the images that Python gave as such
    has_lists: bool = False  # of images; its "image" is then a list too
    stacked_lists: set[int] = field(default_factory=set)  # the slots whose list became a clip

    @property
    def is_whole(self) -> bool:
        return not self.errors and self.native.is_whole()

    def good_slots(self) -> list[int]:
        slots = range(len(self.indices))
        return [slot for slot in slots if slot not in self.errors] if self.errors else list(slots)

    def name(self, slot: int) -> str:
        if sample := self.buffered.get(slot):
            return sample.describe(sample.place)
        name = self.members.name(int(self.indices[slot]))
        return f"{name} ({self.paths[slot]})" if slot in self.paths else name

    def error(self, slot: int, cause: BaseException) -> SampleError:
        """Wraps `cause` in a `SampleError`, or raises it if the sample is not at fault."""
        if isinstance(cause, MemoryError):
            raise no_memory(cause) from cause
        if isinstance(cause, SourceError) or not isinstance(cause, Exception):
            raise cause
        index, name = int(self.indices[slot]), self.name(slot)
        if isinstance(cause, SampleError) and cause.index is not None and str(cause) == name:
            return SampleError(name, index)  # the name says it all
        if isinstance(cause, _native.SampleFailure | MisfitError | SampleError):
            return SampleError(f"{name}: {str(cause).removeprefix(name + ': ')}", index)
        error = SampleError(f"{name}: {type(cause).__name__}: {cause}", index)
        error.__cause__ = cause
        return error


def no_memory(error: MemoryError) -> MemoryError:
    cause = str(error) if isinstance(error, _native.BatchTooLarge) else "no memory for a batch"
    return MemoryError(f"{cause}: lower batch_size, prefetch or the images' size")
