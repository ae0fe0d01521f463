"""The loader: its arguments, its epochs and its life."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from time import perf_counter
from typing import Any, Literal, NamedTuple, Self

from PIL import Image

from . import _checks as checks
from ._delivery.cuda.target import find_target
from ._delivery.frameworks import Output
from ._errors import Error, SampleError, SourceError
from ._executors.loop import Loop, OpenLoops
from ._executors.pipeline import ReadOptions, Recipe
from ._executors.ray.options import RayWorkers
from ._executors.runtime import Workshop
from ._machine import instruction_set, usable_cores
from ._sampling.epochs import Epoch, IndexedEpoch, Schedule, StreamedEpoch
from ._sampling.order import OrderFunction, Ordering, Repeated, warn_if_cache_thrashes
from ._sampling.peers import PeerCheck, Shuffle
from ._sampling.progress import Cursor, Progress
from ._sampling.ranks import RankShare, checked_shard, find_shard, local_ranks
from ._sampling.state import Origin, make_state, read_state
from ._sources.base import Source
from ._sources.samples import to_source
from ._sources.stream import Stream
from ._stats import Stats
from ._steps import Step
from ._steps.annotations.nested import walk
from ._steps.annotations.untold import untold
from ._steps.plan import make_plan

_log = logging.getLogger("headrace")


class _Sampler(NamedTuple):
    set_epoch: Callable[[int], None]


class Loader:
    """Batches of a source's samples after the steps. Each loop over it is the next epoch.

    A batch is a dict of "image", the source's other fields, "_index" and "_valid".

    Args:
        order: replaces `shuffle`: `Weighted`, `Repeated`, or `fn(epoch, rng) -> indices`.
        shard: (rank, world); by default from the process group or the launcher.
        last: what becomes of a short last step: "partial", "pad" with stand-ins, or "drop".
        on_error: with "skip", a stand-in takes a bad sample's slot, and the error joins `errors`.
        threads: by default, this process's share of the usable cores.
        prefetch: how many batches are made ahead; by default 2, or 4 with decoder="cuda".
        ragged: hands over images and masks as lists, so that their sizes may differ.
        as_tuple: the fields to hand over as a tuple instead, such as ("image", "label").
        device: "cuda" or "cuda:1" hands over arrays on that GPU, with output "torch" or "jax".
        decoder: "cuda" decodes and resamples there too.
        workers: `RayWorkers(...)` has other machines read, decode and augment.
        io: "auto" reads ahead, with a pool of `pread` threads, only while storage is slow;
            "pread" and "io_uring" always do, by that method.
        queue_depth: how many reads may be under way ahead.
    """

    def __init__(
        self,
        source: Any,
        steps: Iterable[Step] = (),
        *,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        order: OrderFunction | Repeated | None = None,
        shard: tuple[int, int] | None = None,
        last: Literal["partial", "pad", "drop"] = "partial",
        on_error: Literal["raise", "skip"] = "raise",
        threads: int | None = None,
        prefetch: int | None = None,
        layout: Literal["CHW", "HWC"] = "CHW",
        ragged: bool = False,
        as_tuple: Sequence[str] | None = None,
        output: Literal["numpy", "torch", "jax"] = "numpy",
        device: Any = "cpu",
        decoder: Literal["cpu", "cuda"] = "cpu",
        workers: RayWorkers | None = None,
        io: Literal["auto", "io_uring", "pread"] = "auto",
        queue_depth: int = 32,
    ) -> None:
        self._source = source if isinstance(source, Stream) else to_source(source)
        self._plan = make_plan(steps, checks.flag("ragged", ragged))
        self._batch_size = checks.integer("batch_size", batch_size, 1, 2**24)
        self._seed = checks.integer("seed", seed, 0, 2**64 - 1)
        self._shard = None if shard is None else checked_shard(shard)
        self._last = checks.choice("last", last, ("partial", "pad", "drop"))
        self._skips = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
        self._threads = None if threads is None else checks.integer("threads", threads, 1, 4096)
        if prefetch is None:
            # With the GPU's decoder, the threads would finish two batches while the GPU works on
            # one, and then idle. Its batches wait as compressed data, so more cost little memory.
            prefetch = 4 if decoder == "cuda" else 2
        self._prefetch = checks.integer("prefetch", prefetch, 0, 4096)
        self._layout = checks.choice("layout", layout, ("CHW", "HWC"))
        reads = ReadOptions(
            checks.choice("io", io, ("auto", "io_uring", "pread")),
            checks.integer("queue_depth", queue_depth, 1, 1024),
        )
        self._output = Output(output, self._plan, as_tuple)
        self._plan = replace(self._plan, handed=self._output.names)
        self._set_order(checks.flag("shuffle", shuffle), order)
        self._workshop = Workshop(
            Recipe(self._source, self._plan, self._seed, self._layout, reads),
            self._prefetch,
            self._checked_workers(workers, decoder),
            find_target(device, decoder, self._output.framework),
        )

        self.errors: list[SampleError] = []  # of the current epoch, with on_error="skip"
        self._logged: set[int | None] = set()
        self._progress = Progress()
        self._closed = False
        self._loops = OpenLoops()
        self._peeked: StreamedEpoch | None = None  # the next epoch, which peek() has begun to read

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_peeked": None, "_workshop": copy(self._workshop)}

    def _set_order(self, shuffle: bool, order: OrderFunction | Repeated | None) -> None:
        source = self._source
        if isinstance(source, Stream):
            if shuffle or order is not None:
                raise ValueError("a Stream is read in order: it takes no shuffle or order")
            if self._shard and self._shard.world > 1 and source.sharded is None:
                raise ValueError("with shard=, a Stream needs sharded=True or sharded=False")
            return
        if len(source) == 0:
            raise SourceError(f"the source has no samples: {source!r}")
        self._ordering = Ordering(len(source), self._seed, shuffle, order)
        if shuffle or order is not None:
            warn_if_cache_thrashes(source, order)
        if order is None:
            Schedule(self._batch_size, self._last, self._shard or RankShare(0, 1)).check_fits(
                len(source)
            )
        if source._in_place and not self._plan.early:
            self._check_fields(source)

    def _check_fields(self, source: Source) -> None:
        plan, fields = self._plan, source._no_fields()
        if missing := [name for name in plan.annotations if name not in fields]:
            raise ValueError(
                f"Decode names {missing[0]!r}, but the source has only {list(fields)}: name one of "
                "those, or give a column that name with the source's fields="
            )
        self._output.check_names([*plan.image_names(), *fields, "_index", "_valid"])
        # A lone number is no box, whatever its name.
        names = [n for n, empty in fields.items() if getattr(empty, "ndim", 0) != 1]
        handed = dict.fromkeys(filter(plan.hands_over, names))
        if plan.final and (message := next(untold(walk(handed), plan.final.decode), None)):
            if plan.final.moves:
                raise SourceError(message)
            self._plan = replace(plan, checks_rotation=plan.final.decode.exif)

    def _checked_workers(self, workers: RayWorkers | None, decoder: str) -> RayWorkers | None:
        if not isinstance(workers, RayWorkers | None):
            raise TypeError(
                f"workers must be RayWorkers(...), not {workers!r}; on this machine, pass threads="
            )
        if workers and (isinstance(self._source, Stream) or decoder == "cuda"):
            raise ValueError('workers read and decode: they take no Stream, and no decoder="cuda"')
        return workers

    def __len__(self) -> int:
        """The number of batches in a whole epoch, the same on every rank."""
        self._indexed_source("length", TypeError)
        loop, schedule = next(iter(self._loops), None), self._schedule(any_rank=True)
        number = loop.number if loop else self._next_start(schedule).epoch
        return len(schedule.step_starts(self._ordering[number].length))

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return _Batches(self)

    def peek(self) -> Any:
        """The batch that comes next, without using it up."""
        return self._convert(self._peek())

    def preview(self, count: int = 24) -> Image.Image:
        """A labelled picture of the next batch's first samples, without using it up.

        Clips and views are strips, and masks and boxes are drawn. A notebook shows the result.
        """
        from ._delivery.preview import draw_batch  # fonts are slow to import

        count = checks.integer("count", count, 1, 1024)
        batch = self._output.convert_all(self._peek(), self._workshop.lane)
        source = self._source if isinstance(self._source, Source) else to_source([])
        return draw_batch(batch, count, source, self._plan.final, self._layout == "CHW")

    def _peek(self) -> dict[str, Any]:
        self._check_open()
        skip = (lambda error: None) if self._skips else None
        latest, batch = next(iter(self._loops), None), None
        if latest and latest.number == self._progress.reached.epoch:
            self._resume(latest)
            batch = latest.peek(skip)
        if batch is None:
            schedule = self._schedule()
            epoch = self._epoch_from(place := self._next_start(schedule), schedule)
            if isinstance(epoch, StreamedEpoch):
                self._peeked = epoch
            elif epoch.upcoming(block=True) is None:  # set_epoch kept a place at the epoch's end
                epoch = self._epoch_from(place := Cursor(place.epoch + 1), schedule)
            loop = Loop(epoch, place.epoch)
            self._workshop.run(loop, self._thread_count(), self._skips, reads_ahead=False)
            batch = loop.peek(skip)
        if batch is None:
            raise SourceError("the stream has too few samples for a batch")
        return batch

    def set_epoch(self, epoch: int) -> None:
        """Picks the next loop's epoch. A restored place in that same epoch is kept."""
        self._progress.set_epoch(epoch)

    batch_sampler = None  # Lightning reads it on whatever has a sampler

    @property
    def sampler(self) -> _Sampler:
        """For frameworks, which call `loader.sampler.set_epoch`."""
        return _Sampler(self.set_epoch)

    def state_dict(self) -> dict[str, int]:
        """The place after the last batch handed over: JSON-ready, and equal on all ranks."""
        return make_state(self._progress.reached, self._origin())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next loop goes on from `state`, with any number of ranks and any batch size."""
        self._progress.restore(read_state(state, self._origin()))
        self._end_loops()

    def explain(self) -> str:
        """Prints the plan, and returns it."""
        rank, world = self._schedule().shard
        workers, target = self._workshop.workers, self._workshop.target
        lines = [
            f"source: {self._source!r}",
            *self._plan.describe(),
            *([f"all that on {workers!r}, but Normalize here"] if workers else ()),
            *(target.describe(self._plan) if target else ()),
            f"batches: {self._batch_size} samples, {self._layout}, {self._output.framework}",
            f"rank {rank} of {world}, threads={self._thread_count()}, {instruction_set()}",
        ]
        print(text := "\n".join(lines))
        return text

    def stats(self) -> Stats:
        """Speeds and times so far. Print it to see the bottleneck."""
        running = self._workshop.running
        return self._workshop.stats(running.threads if running else self._thread_count())

    def close(self) -> None:
        """Stops the threads and frees the spare memory. Batches handed over stay good."""
        self._closed, self._peeked = True, None
        self._end_loops()
        self._workshop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise Error("the loader is closed")

    def _indexed_source(self, needed: str, error: type[Exception]) -> Source:
        if isinstance(self._source, Stream):
            raise error(f"a loader of a Stream has no {needed}")
        return self._source

    def _origin(self) -> Origin:
        source = self._indexed_source("state", Error)
        return Origin(self._seed, source, self._ordering)

    def _schedule(self, *, any_rank: bool = False) -> Schedule:
        uses_jax = self._output.framework == "jax"
        shard = self._shard or find_shard(uses_jax, any_rank=any_rank)
        return Schedule(self._batch_size, self._last, shard)

    def _thread_count(self) -> int:
        return self._threads or usable_cores(local_ranks(self._schedule().shard.world))

    def _convert(self, batch: dict[str, Any]) -> Any:
        return self._output.convert(batch, self._workshop.lane)

    def _end_loops(self) -> None:
        for loop in self._loops:
            loop.end()

    def _next_start(self, schedule: Schedule) -> Cursor:
        def has_steps(place: Cursor) -> bool:
            return bool(schedule.step_starts(self._ordering[place.epoch].length, place.position))

        return self._progress.next_start(has_steps)

    def _epoch_from(self, place: Cursor, schedule: Schedule) -> Epoch:
        source = self._source
        if not isinstance(source, Stream):
            return IndexedEpoch(source, self._ordering[place.epoch], schedule, place.position)
        peeked, self._peeked = self._peeked, None
        if peeked and peeked.shard == schedule.shard:  # a process group may have started since
            return peeked
        return StreamedEpoch(source, schedule, self._prefetch)

    def _start_loop(self) -> tuple[Loop, PeerCheck]:
        for older in self._loops:
            older.pause()
        self._workshop.close_if_outdated(self._thread_count())
        place = self._next_start(schedule := self._schedule())
        self._resume(loop := Loop(self._epoch_from(place, schedule), place.epoch))
        self._progress.start(place)
        shuffles = isinstance(self._source, Source) and self._ordering.is_shuffle
        shuffle = Shuffle(self._seed, place.epoch) if shuffles else None
        return loop, PeerCheck(self._source, schedule.shard, shuffle, is_given=bool(self._shard))

    def _resume(self, loop: Loop) -> None:
        if loop.paused and not loop.ended:
            self._workshop.run(loop, self._thread_count(), self._skips)

    def _skip(self, error: SampleError) -> None:
        # A new error, because the traceback's frames hold the image.
        self.errors.append(SampleError(str(error), error.index))
        if error.index not in self._logged:
            self._logged.add(error.index)
            _log.warning("skipped %s", str(error))


class _Batches(Iterator[Any]):
    """Takes its place at its first `next()`, because frameworks call `iter()` early."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._loop: Loop | None = None
        self._errors: list[SampleError] = []

    def __next__(self) -> Any:
        loader = self._loader
        loader._check_open()
        asked = perf_counter()
        if self._loop is None:
            self._loop, self._peers = loader._start_loop()
            self._place = loader._progress.reached
            loader._workshop.handed.until = asked
        elif self._loop.inherited:
            raise Error("this loop began before the process forked: start a new one")
        if self._loop.ended:
            raise StopIteration
        loader._resume(self._loop)
        loader._loops.note_turn(self._loop)
        loader.errors = self._errors
        taken = self._loop.take(loader._skip if loader._skips else None)
        if taken is None:
            self._loop.end()
            loader._progress.end(self._place)
            self._peers.end()
            raise StopIteration
        batch, end = taken
        converted = loader._convert(batch)
        if loader._workshop.target:
            self._loop.send_ahead()
        loader._progress.reached = self._place = Cursor(self._loop.number, end)
        now, handed = perf_counter(), loader._workshop.handed
        handed.images += len(batch["_index"])
        handed.waited_seconds += now - asked
        handed.seconds += now - (handed.until or asked)
        handed.until = now
        return converted
