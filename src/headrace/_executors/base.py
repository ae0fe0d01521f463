"""The interface that the local executor and Ray's executor share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from .._delivery.backend import Backend
from .._errors import SampleError, SourceError
from .._process import Process
from .._sampling.epochs import Epoch, Request
from .._sampling.stand_ins import StandIns
from .._sources.source import BuiltinSource
from .._steps.plan import Plan

Batch = dict[str, Any]
Skip = Callable[[SampleError], None]  # called for each bad sample that is skipped
# The threads' seconds and counts so far, and the reasons for using Pillow.
Tally = tuple[dict[str, float], Counter[str]]


class Recipe(NamedTuple):
    """What determines a batch's bytes, apart from its epoch and positions, plus I/O settings."""

    source: BuiltinSource
    plan: Plan
    seed: int
    layout: str
    io: str = "auto"
    queue_depth: int = 0
    is_buffered: bool = False  # requests bring their samples, from the buffers of a ShardShuffle


@dataclass(eq=False)
class LoopContext:
    """What the requests of one loop have in common."""

    epoch: int
    skips: bool  # a stand-in takes a bad sample's slot; otherwise the batch raises
    stand_ins: StandIns = field(default_factory=StandIns)


class PendingBatch(Protocol):
    def wait(self) -> None:
        """Waits until the batch is done. It changes no state, so Ctrl-C loses nothing."""

    def send(self, *, waits: bool) -> None:
        """Passes the batch to the backend if it is done. `waits` allows a brief wait first."""

    def result(self, skip: Skip) -> Batch | SampleError:
        """Returns and releases the batch. If no stand-in is readable, returns the first error."""

    def cancel(self) -> None: ...


class Executor(Protocol):
    """Turns requests into batches."""

    backend: Backend
    process: Process
    threads: int
    instruction_set: str
    size: int  # how many processes make the batches
    io: str  # see Stats

    @property
    def broken(self) -> bool: ...

    def read_ahead(self, epoch: Epoch) -> Epoch:
        """Wraps the epoch so that reads from servers start long before their batches do."""

    def submit(self, request: Request, loop: LoopContext) -> PendingBatch: ...

    def tally(self) -> Tally: ...

    def close(self) -> None: ...


def nothing_readable(first: SampleError) -> SourceError:
    error = SourceError(f"no sample of the source can be read. The first error: {first}")
    error.__cause__ = first.__cause__
    return error
