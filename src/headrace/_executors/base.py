"""The interface of local threads and of Ray's actors."""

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
Skip = Callable[[SampleError], None]  # hears of each bad sample that is skipped
# The threads' seconds and counts so far, and the reasons for using Pillow.
Tally = tuple[dict[str, float], Counter[str]]


class Recipe(NamedTuple):
    """All that decides a batch's bytes, beside its epoch and positions, and how to read."""

    source: BuiltinSource
    plan: Plan
    seed: int
    layout: str
    io: str = "auto"
    queue_depth: int = 0


@dataclass(eq=False)
class LoopContext:
    """What the requests of one loop have in common."""

    epoch: int
    skips: bool  # a stand-in takes a bad sample's slot; otherwise the batch raises
    stand_ins: StandIns = field(default_factory=StandIns)


class PendingBatch(Protocol):
    def wait(self) -> None:
        """Changes nothing, so Ctrl-C loses nothing."""

    def send(self, *, waits: bool) -> None:
        """Has the backend start on it if it is done, or with `waits` if it is done soon."""

    def result(self, skip: Skip) -> Batch | SampleError:
        """Also cancels it. If no sample could stand in for the bad ones, it is the first error."""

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
        """The same requests, with any reads that should begin long before their batches do."""

    def submit(self, request: Request, loop: LoopContext) -> PendingBatch: ...

    def tally(self) -> Tally: ...

    def close(self) -> None: ...


def nothing_readable(first: SampleError) -> SourceError:
    error = SourceError(f"no sample of the source can be read. The first error: {first}")
    error.__cause__ = first.__cause__
    return error
