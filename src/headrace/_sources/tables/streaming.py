"""Reads a run of one file's rows from front to back, without the cache."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import _native
from ..._io.sequential import Pace, ReadAhead
from ..._io.stores.client import Client
from ..._io.stores.reply import Span
from ..._process import PerProcess
from ..arrow_columns import text_and_bounds
from ..base import Indices, ShardSample, part_of
from ..ipc import bytes_of
from ..parallel import for_each
from ..stored import fetch
from .blobs import Blobs, InPlace, Packed, Part, without_bytes

_RUN_ROWS = 256
_AT_ONCE_BYTES = 32 << 20

# Unpacking takes several times a row group's size, so few streams do it at once.
_unpacking = PerProcess(lambda: threading.Semaphore(2))


class _Values(NamedTuple):
    """Some consecutive rows of one column."""

    data: NDArray[np.uint8]
    ranges: Indices  # each row's offset and size in `data`
    failures: Sequence[str] = ()  # for each row, if any has failed; empty for a good one

    def rows(self, rows: slice) -> "_Values":
        return _Values(self.data, self.ranges[rows], self.failures[rows])


def read_rows(
    images: Blobs, rows: range, pace: Pace, name: Callable[[int], str]
) -> Iterator[list[ShardSample]]:
    """`rows` lie in one file, and are numbered through all files."""
    columns = [images, *images.extras]
    readers = [_column(column, rows, pace) for column in columns]
    nothing = _Values(np.empty(0, np.uint8), without_bytes(0))
    held, row = [nothing] * len(columns), rows.start
    while row < rows.stop:
        held = [own if len(own.ranges) else next(r) for own, r in zip(held, readers, strict=True)]
        count = min(len(own.ranges) for own in held)
        stored: list[Any] = _native.copy_rows([(own.data, own.ranges[:count]) for own in held])
        for n in np.flatnonzero(held[0].ranges[:count, 1] == 0).tolist():
            if not images.has_lists:
                stored[n] = _native.SampleFailure("its image is null or empty")
        for column, own in zip(columns, held, strict=True):
            subject = "" if column is images else f"its {column.key!r}: "
            for n, cause in enumerate(own.failures[:count]):
                stored[n] = _native.SampleFailure(subject + cause) if cause else stored[n]
        samples = list(map(ShardSample, stored, repeat(name), range(row, row + count)))
        held = [
            own.rows(slice(count, None)) if count < len(own.ranges) else nothing for own in held
        ]
        row += count
        del stored
        yield samples


def _column(column: Blobs, rows: range, pace: Pace) -> Iterator[_Values]:
    first, last = part_of(column.starts, np.array([rows.start, rows.stop - 1])).tolist()
    parts: list[tuple[Part, range]] = []
    for part, start in zip(
        column.parts[first : last + 1], column.starts[first:].tolist(), strict=False
    ):
        parts.append((part, range(max(rows.start - start, 0), min(rows.stop - start, part.rows))))
    spans = [
        part.span if isinstance(part, Packed) else _span(part.ranges[own.start : own.stop])
        for part, own in parts
    ]
    # Its requests may be twice as large as the pace says.
    ahead = ReadAhead(parts[0][0].file, spans, pace._replace(ahead=(pace.ahead + 1) // 2))
    for part, own in parts:
        row = own.start
        for values in (
            _packed(part, own, ahead)
            if isinstance(part, Packed)
            else _in_place(part, own, ahead, pace.piece_bytes // 4)
        ):
            count = len(values.ranges)
            yield _with_links(values, part, row, column.client) if part.links else values
            row += count


def _span(ranges: Indices) -> Span:
    """The least stretch of the file that has all these values."""
    if not len(ranges := ranges[ranges[:, 1] > 0]):
        return 0, 0
    start = int(ranges[:, 0].min())
    return start, int(ranges.sum(axis=1).max()) - start


def _in_place(part: InPlace, rows: range, ahead: ReadAhead, run_bytes: int) -> Iterator[_Values]:
    ranges = part.ranges[rows.start : rows.stop]
    runs = np.cumsum(ranges[:, 1] + run_bytes // _RUN_ROWS) // run_bytes
    for start, stop in pairwise([0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(ranges)]):
        own = ranges[start:stop]
        offset, size = _span(own)
        if size > 2 * own[:, 1].sum() + run_bytes:  # as the values of a dictionary may lie
            yield _joined([ahead.read(*span) for span in own.tolist()], ())
        else:
            data = np.frombuffer(ahead.read(offset, size), np.uint8)
            yield _Values(data, np.maximum(own - (offset, 0), 0))


def _packed(part: Packed, rows: range, ahead: ReadAhead) -> Iterator[_Values]:
    row, cause = 0, "its part of the file is damaged"
    try:
        chunks: Iterable[pa.Array]
        if part.unpacked_bytes <= _AT_ONCE_BYTES:
            # So that PyArrow's working copies are gone while the rows wait for room in the buffer.
            ahead.wait_for(part.span[0])
            with _unpacking():
                chunks = list(part.read(ahead))
                pa.default_memory_pool().release_unused()
        else:
            chunks = part.read(ahead)
        for chunk in chunks:
            part.file.check()
            values = bytes_of(chunk)[max(rows.start - row, 0) : rows.stop - row]
            yield from (
                _of_array(values[at : at + _RUN_ROWS]) for at in range(0, len(values), _RUN_ROWS)
            )
            if (row := row + len(chunk)) >= rows.stop:
                return
    except _native.SampleFailure as failure:
        part.file.check()
        cause = str(failure)
    lost = rows.stop - max(row, rows.start)
    yield _Values(np.empty(0, np.uint8), without_bytes(lost), [cause] * lost)


def _of_array(values: pa.Array) -> _Values:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    values = values.cast(pa.large_binary())
    data, bounds = text_and_bounds(values.fill_null(b"") if values.null_count else values)
    return _Values(data, np.stack([bounds[:-1], np.diff(bounds)], axis=1))


def _joined(values: Sequence[Any], failures: Sequence[str]) -> _Values:
    sizes = np.array(list(map(len, values)), np.int64)
    data = np.concatenate([np.frombuffer(value, np.uint8) for value in values])
    return _Values(data, np.stack([np.cumsum(sizes) - sizes, sizes], axis=1), failures)


def _with_links(values: _Values, part: Part, first_row: int, client: Client) -> _Values:
    """Reads the files that the rows without bytes name."""
    if values.ranges[:, 1].all() or values.failures or not part.links:
        return values
    files = part.links.files

    def read(n: int) -> tuple[Any, str]:
        offset, size = values.ranges[n].tolist()
        path = os.fsdecode(files.path(first_row + n))
        if size or path.endswith("/"):  # the root alone stands for an empty name
            return values.data[offset : offset + size], ""
        try:
            return fetch(files, first_row + n, None, client).image(), ""
        except _native.SampleFailure as failure:
            return b"", str(failure)

    found, failures = zip(*for_each(read, range(len(values.ranges))), strict=True)
    return _joined(found, failures)
