"""Copies a source into Cassandra."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Literal

from ... import _checks as checks
from ..._errors import SampleError
from ..._io.retry import pool_initializer
from ..._sampling.ranks import checked_shard, find_shard
from ..._sources.cassandra.settings import Settings
from ..._sources.cassandra.table import split_name
from ..._sources.samples import to_source
from .rows import RowMaker

_log = logging.getLogger("headrace")

_WRITES_AT_ONCE = 64


def ingest(
    source: Any,
    table: str,
    *,
    metadata: str | None = None,
    split: str | None = None,
    label: str | Sequence[str] | None = None,
    shard: tuple[int, int] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    progress: Callable[[int, int], None] | None = None,
    **connection: Any,
) -> list[SampleError]:
    """Copies a source into cassandra-dali-plugin's tables. Repeating it adds no duplicates.

    Args:
        table: "keyspace.table". It is created if it is missing, and so is its keyspace.
        metadata: by default the table's name with "_metadata".
        split: a name such as "train", for the metadata's `or_split`.
        label: the field to store, or several numbers to stack; by default "label", or else all.
        shard: (rank, world) of the processes that share the work; by default it is found.
        on_error: with "skip", the errors of the samples that were left out are returned.
        progress: is called with how many of this rank's samples are done, and their total.
        connection: as for `Cassandra`, but the consistency is "LOCAL_QUORUM" by default.
    """
    from .writer import Writer  # the driver is an extra

    source = to_source(source)
    name = split_name("table", table)
    listing = split_name("metadata", ".".join(name) + "_metadata" if metadata is None else metadata)
    settings = Settings.of({"consistency": "LOCAL_QUORUM"} | connection)
    skips = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
    if not isinstance(split, str | None):
        raise TypeError(f"split must be a name such as 'train', not {split!r}")
    rank, world = find_shard() if shard is None else checked_shard(shard)

    maker = RowMaker(source, label, split)
    writer = Writer(settings, name, listing, maker.label_type, leads=rank == 0)
    writer.check_split(split)
    maker.numbers = writer.labels_for(maker.classes)
    own, errors = range(rank, len(source), world), []
    progress = progress or (lambda done, total: None)
    progress(0, len(own))
    with contextlib.ExitStack() as stack:
        # These end in the reverse order: reads and writes stop waiting, and then the pool ends.
        stack.callback(lambda: pool.shutdown(cancel_futures=True))
        stack.callback(writer.stop)
        initializer = stack.enter_context(pool_initializer())
        pool = ThreadPoolExecutor(_WRITES_AT_ONCE, "headrace", initializer)
        writes = (pool.submit(lambda n: writer.write(maker.row(n)), index) for index in own)
        for done, write in enumerate(_begun_ahead(writes), 1):
            try:
                write.result()
            except SampleError as error:
                if not skips:
                    raise
                errors.append(SampleError(str(error), error.index))  # without the image's frames
                _log.warning("skipped %s", str(error))
            progress(done, len(own))
    return errors


def _begun_ahead(writes: Iterator[Future[None]]) -> Iterator[Future[None]]:
    begun = deque(islice(writes, 4 * _WRITES_AT_ONCE))
    while begun:
        yield begun.popleft()
        begun.extend(islice(writes, 1))
