"""The loader: its arguments, its epochs and its life."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from copy import copy
from dataclasses import replace
from time import perf_counter
from typing import Any, Literal, NamedTuple, Self

from PIL import Image

from . import _checks as checks
from ._delivery.cuda.target import find_target
from ._delivery.frameworks import Output
from ._errors import Error, SampleError, SourceError
from ._executors.base import Executor, LoopContext, Recipe
from ._executors.collating import COLLATED, CollateThread, call_collate
from ._executors.collector import added_fields
from ._executors.lazy import LazyExecutor
from ._executors.loop import Loop, OpenLoops
from ._executors.ray.options import RayWorkers
from ._interop.arguments import naming_our_arguments
from ._interop.datasets import adapt
from ._machine import instruction_set, usable_cores
from ._sampling.epochs import Schedule
from ._sampling.order import Order
from ._sampling.peers import PeerCheck
from ._sampling.progress import Cursor, Progress
from ._sampling.ranks import RankShare, checked_shard, find_shard, local_ranks
from ._sampling.samplers import make_sampler
from ._sampling.shard_shuffle import ShardShuffle
from ._sampling.state import make_state, read_state
from ._sources.members import members_of
from ._sources.views import Subset
from ._stats import Stats
from ._steps import Decode, Step
from ._steps.annotations.nested import OWN_IMAGES, walk
from ._steps.annotations.undeclared import undeclared
from ._steps.plan import check_boxes

_log = logging.getLogger("headrace")


class _EpochSetter(NamedTuple):
    set_epoch: Callable[[int], None]


class Loader:
    """Batches of a source's samples after the steps. Each loop over it is the next epoch.

    A batch is a dict of "image", the source's other fields, "_index" and "_valid".

    Args:
        steps: ours, and transforms of torchvision, timm, OpenCLIP or Hugging Face, or just one.
        order: replaces `shuffle`: `ShardShuffle`, `BlockShuffle`, `Weighted`, `Repeated`, or
            `fn(epoch, rng) -> indices`.
        shard: (rank, world); by default from the process group or the launcher.
        last: what becomes of a short last batch: "partial", "pad" with stand-ins, or "drop".
        on_error: with "skip", a stand-in takes a bad sample's slot, and the error joins `errors`.
        threads: by default, this process's share of the usable cores.
        prefetch: how many batches are made ahead; by default 2, or 4 with decoder="cuda".
        ragged: hands over images and masks as lists, so that their sizes may differ.
        as_tuple: the fields to hand over as a tuple instead, such as ("image", "label").
        collate: `fn(batch)` runs on each batch ahead of the loop, which gets what it returns.
        device: "cuda" or "cuda:1" hands over arrays on that GPU, with output "torch" or "jax".
        decoder: "cuda" decodes and resamples there too.
        workers: `RayWorkers(...)` has other machines read, decode and augment.
        io: "auto" reads ahead, with a pool of `pread` threads, only while storage is slow;
            "pread" and "io_uring" always do, by that method.
        queue_depth: how many reads may be under way ahead.
    """

    @naming_our_arguments
    def __init__(
        self,
        source: Any,
        steps: Iterable[Step | Callable[..., Any]] | Callable[..., Any] = (),
        *,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        order: Order = None,
        shard: tuple[int, int] | None = None,
        last: Literal["partial", "pad", "drop"] = "partial",
        on_error: Literal["raise", "skip"] = "raise",
        threads: int | None = None,
        prefetch: int | None = None,
        layout: Literal["CHW", "HWC"] = "CHW",
        ragged: bool = False,
        as_tuple: Sequence[str] | None = None,
        output: Literal["numpy", "torch", "jax"] = "numpy",
        collate: Callable[[Any], Any] | None = None,
        device: Any = "cpu",
        decoder: Literal["cpu", "cuda"] = "cpu",
        workers: RayWorkers | None = None,
        io: Literal["auto", "io_uring", "pread"] = "auto",
        queue_depth: int = 32,
    ) -> None:
        self._adapted = adapt(source, steps)
        self._plan = self._adapted.plan(checks.flag("ragged", ragged))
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
        checks.choice("io", io, ("auto", "io_uring", "pread"))
        queue_depth = checks.integer("queue_depth", queue_depth, 1, 1024)
        _check_workers(workers, decoder)
        self._output = Output(output, self._plan, as_tuple)
        self._plan = replace(self._plan, handed=self._output.names)
        if not (collate is None or callable(collate)):
            raise TypeError(f"collate must be a function of a batch, not {collate!r}")
        self._collate = collate
        self._sampler = make_sampler(
            self._adapted.source,
            self._seed,
            checks.flag("shuffle", shuffle),
            order,
            Schedule(self._batch_size, self._last, self._shard or RankShare(0, 1)),
            plan=self._plan,
            prefetch=self._prefetch,
            has_workers=bool(workers),
        )
        self._check_fields()
        recipe = Recipe(self._sampler.source, self._plan, self._seed, self._layout, io, queue_depth)
        self._executor = LazyExecutor(
            recipe._replace(is_buffered=isinstance(order, ShardShuffle)),
            self._prefetch,
            workers,
            find_target(device, decoder, self._output.framework),
        )
        # A batch on a GPU belongs to the stream that is current on the loop's own thread.
        is_ahead = self._prefetch and not self._executor.target
        self._collate_thread = CollateThread(collate) if collate and is_ahead else None

        self.errors: list[SampleError] = []  # of the current epoch, with on_error="skip"
        self._logged: set[int | None] = set()
        self._progress = Progress()
        self._closed = False
        self._loops = OpenLoops()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_sampler": copy(self._sampler), "_executor": copy(self._executor)}

    def _check_fields(self) -> None:
        """Checks field names early, if they are known without a sample and no Map alters them."""
        plan, members = self._plan, members_of(self._sampler.source)
        if plan.early or not members.all_stored:
            return
        fields = members.stored[0]._empty_fields()
        if missing := [name for name in plan.annotations if name not in fields]:
            hint = OWN_IMAGES if missing[0] == "images" else ""
            raise ValueError(
                f"Decode names {missing[0]!r}, but the source has only {list(fields)}: name one of "
                f"those, or give a column that name with the source's fields={hint}"
            )
        for fused in () if members.stored[0]._has_typed_fields else plan.fused:
            check_boxes(fused)
        added = added_fields(plan, fields)
        self._output.check_names([*plan.image_names(), *fields, *added, "_index", "_valid"])
        if plan.final and plan.final.moves:
            # A field with one number for each sample can't be a box, whatever its name.
            names = [n for n, empty in fields.items() if getattr(empty, "ndim", 0) != 1]
            handed = dict.fromkeys(filter(plan.hands_over, names))
            for message in undeclared(walk(handed), plan.final.decode):
                raise SourceError(message)

    def __len__(self) -> int:
        """The number of batches in a whole epoch, the same on every rank."""
        loop, schedule = next(iter(self._loops), None), self._schedule(any_rank=True)
        number = loop.number if loop else self._next_start(schedule).epoch
        return self._sampler.batches_left(Cursor(number), schedule)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return _Batches(self)

    def peek(self) -> Any:
        """The batch that comes next, without using it up."""
        return self._convert(self._peek())

    def preview(self, count: int = 24) -> Image.Image:
        """A labelled picture of the next batch's first samples, without using it up.

        Clips and views are strips, and annotations are drawn. A notebook shows the result.
        """
        from ._delivery.preview import draw_batch  # fonts are slow to import

        count = checks.integer("count", count, 1, 1024)
        batch, source = self._peek(), self._sampler.source
        if not (self._plan.final or self._plan.early) and any(members_of(source).kinds):
            shown = Subset(source, batch["_index"][:count])  # its annotations are still as stored
            with Loader(shown, [Decode()], batch_size=count, ragged=True, shard=(0, 1)) as decoding:
                return decoding.preview(count)
        batch = self._output.convert_some(batch, batch, self._open().backend)
        return draw_batch(batch, count, source, self._plan.final, self._layout == "CHW", _load_one)

    def _peek(self) -> dict[str, Any]:
        self._check_open()
        latest, batch = next(iter(self._loops), None), None
        if latest and latest.number == self._progress.reached.epoch:
            self._resume(latest)
            batch = latest.peek()
        if batch is None:
            schedule = self._schedule()
            epoch, number = self._sampler.peek_epoch(self._next_start(schedule), schedule)
            loop = Loop(epoch, LoopContext(number, self._skips))
            loop.run_on(self._open(), self._prefetch, reads_ahead=False)
            batch = loop.peek()
        if batch is None:
            raise SourceError("the stream has too few samples for a batch")
        return batch

    def set_epoch(self, epoch: int) -> None:
        """Picks the next loop's epoch. A restored position in that same epoch is kept."""
        self._progress.set_epoch(epoch)

    batch_sampler = None  # Lightning reads it on whatever has a sampler

    @property
    def sampler(self) -> _EpochSetter:
        """For frameworks, which call `loader.sampler.set_epoch`."""
        return _EpochSetter(self.set_epoch)

    def state_dict(self) -> dict[str, int]:
        """The position after the last batch handed over: JSON-ready, and equal on all ranks."""
        return make_state(self._progress.reached, self._sampler.origin())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next loop goes on from `state`, with any number of ranks and any batch size.

        With `Buckets`, their product must stay the same within an epoch.
        """
        cursor = read_state(state, self._sampler.origin())
        if self._plan.buckets:  # raises now, rather than in the next loop
            self._sampler.batches_left(cursor, self._schedule(any_rank=True))
        self._progress.restore(cursor)
        self._end_loops()

    def explain(self) -> str:
        """Prints the plan, and returns it."""
        rank, world = shard = self._schedule().shard
        workers, target = self._executor.workers, self._executor.target
        lines = [
            f"source: {self._sampler!r}",
            *self._adapted.notes,
            *self._sampler.describe(shard),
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
        running = self._executor.running
        return self._executor.stats(running.threads if running else self._thread_count())

    def close(self) -> None:
        """Stops the threads and frees the spare memory. Batches handed over stay good."""
        self._closed = True
        self._sampler.close()
        self._end_loops()
        self._executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._closed:
            raise Error("the loader is closed")

    def _schedule(self, *, any_rank: bool = False) -> Schedule:
        uses_jax = self._output.framework == "jax"
        shard = self._shard or find_shard(uses_jax, any_rank=any_rank)
        return Schedule(self._batch_size, self._last, shard)

    def _thread_count(self) -> int:
        return self._threads or usable_cores(local_ranks(self._schedule().shard.world))

    def _open(self) -> Executor:
        return self._executor.running or self._executor.open(self._thread_count())

    def _convert(self, batch: dict[str, Any]) -> Any:
        """What the user gets of a batch."""
        if COLLATED in batch:
            return batch[COLLATED]
        if self._collate_thread:
            return self._start_collating(batch).result()
        converted = self._output.convert(batch, self._open().backend)
        return call_collate(self._collate, converted) if self._collate else converted

    def _start_collating(self, batch: dict[str, Any]) -> "Future[Any]":
        assert self._collate_thread
        return self._collate_thread.submit(self._output.convert(batch, self._open().backend))

    def _end_loops(self) -> None:
        for loop in self._loops:
            loop.end()

    def _next_start(self, schedule: Schedule) -> Cursor:
        return self._progress.next_start(lambda at: self._sampler.batches_left(at, schedule) > 0)

    def _start_loop(self) -> tuple[Loop, PeerCheck]:
        self._adapted.check_unchanged()
        for older in self._loops:
            older.pause()
        self._executor.close_if_outdated(self._thread_count())
        cursor = self._next_start(schedule := self._schedule())
        epoch = self._sampler.open_epoch(cursor, schedule)
        collate = self._start_collating if self._collate_thread else None
        self._resume(loop := Loop(epoch, LoopContext(cursor.epoch, self._skips), collate))
        self._progress.start(cursor._replace(stride=schedule.stride))
        is_given = bool(self._shard)
        return loop, self._sampler.check_peers(cursor.epoch, schedule.shard, is_given=is_given)

    def _resume(self, loop: Loop) -> None:
        if loop.paused and not loop.ended:
            loop.run_on(self._open(), self._prefetch)

    def _skip(self, error: SampleError) -> None:
        # Keep a copy without the traceback, whose frames would keep the image in memory.
        self.errors.append(SampleError(str(error), error.index))
        if error.index not in self._logged:
            self._logged.add(error.index)
            _log.warning("skipped %s", str(error))


def _load_one(image: object, step: Step) -> Any:
    samples = [{"image": image}]
    with Loader(samples, [step], batch_size=1, shard=(0, 1), threads=1, layout="HWC") as loader:
        return loader.peek()["image"][0]


def _check_workers(workers: object, decoder: str) -> None:
    if not isinstance(workers, RayWorkers | None):
        raise TypeError(
            f"workers must be RayWorkers(...), not {workers!r}; on this machine, pass threads="
        )
    if workers and decoder == "cuda":
        raise ValueError('workers read and decode: they take no decoder="cuda"')


class _Batches(Iterator[Any]):
    """A loader's iterator. Its epoch starts at `next()`, since frameworks call `iter()` early."""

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
            self._cursor = loader._progress.reached
            loader._executor.delivered.until = asked
        elif self._loop.inherited:
            raise Error("this loop began before the process forked: start a new one")
        if self._loop.ended:
            raise StopIteration
        loader._resume(self._loop)
        loader._loops.note_use(self._loop)
        loader.errors = self._errors
        taken = self._loop.take(loader._skip)
        if taken is None:
            self._loop.end()
            loader._progress.end(self._cursor)
            self._peers.end()
            raise StopIteration
        batch, end = taken
        size = len(batch["_index"])  # before `collate` may take that away
        converted = loader._convert(batch)
        self._loop.send_ahead()
        loader._progress.reached = self._cursor = self._cursor._replace(position=end)
        now, delivered = perf_counter(), loader._executor.delivered
        delivered.images += size
        delivered.waited_seconds += now - asked
        delivered.seconds += now - (delivered.until or asked)
        delivered.until = now
        return converted
