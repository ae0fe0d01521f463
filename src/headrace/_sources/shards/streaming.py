"""Reads a run of one shard's samples as its bytes go by, and checks the shard's count."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from os import fsdecode
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io.data_file import DataFile
from ..._io.inflate import DamagedError, inflated
from ..._io.sequential import Pace, pieces
from ..._io.stores.reply import Buffer
from ..base import ShardSample
from .shard import SEEK_PARTS, Count, Shard

_FAILURES_AT_ONCE = 1024
LOST_TO_A_REPEAT = "it is lost, as two earlier samples of its shard were written under one key"


class Start(NamedTuple):
    """A sample at which reading can start."""

    sample: int = 0
    offset: int = 0
    size: int | None = None  # what an index says, to be checked


@dataclass
class ShardStream:
    file: DataFile
    make_splitter: Callable[[int], _native.Splitter]  # for an offset
    is_compressed: Callable[[bytes], bool]  # from the file's first bytes
    name: Callable[[Any, bool], str]  # for a key or an offset, and whether the file is compressed
    has_end_mark: bool

    compressed = False  # known once reading has begun
    repeats = 0  # known at the end

    def split(self, start: int, likely_end: int, pace: Pace) -> Iterator[tuple[list[Any], Any]]:
        """Yields some samples at a time, or the causes of their failures, with their keys or
        offsets. At damage it raises `DamagedError`, after all the samples before that."""
        data: Iterator[Buffer] = pieces(self.file, start, likely_end, pace)
        if not start:
            head: list[Buffer] = []
            while sum(map(len, head)) < 16 and (piece := next(data, None)):
                head.append(piece)
            self.compressed = self.is_compressed(b"".join(piece[:16] for piece in head))
            data = chain((head.pop(0) for _ in range(len(head))), data)
            data = inflated(data) if self.compressed else data
        splitter = self.make_splitter(start)
        for piece in chain(filter(len, data), [b""]):
            samples, places, damage = splitter.feed(np.frombuffer(piece, np.uint8))
            del piece  # a run may wait long for room in its buffer
            if samples:
                yield samples, places
            if damage:
                raise DamagedError(fsdecode(damage))
        self.repeats = splitter.repeats

    def read(
        self, wanted: range, count: Count, scanned: Shard | None, pace: Pace
    ) -> Iterator[list[ShardSample]]:
        """The wanted samples. Those that damage has cost come as failures."""
        start, likely_end = self._extent(wanted, count, scanned)
        found, held, path = start.sample, list[ShardSample](), self.file.path

        def name(place: object) -> str:
            return self.name(place, self.compressed)

        self.file.check()
        if self.file.size > (count.size or 0):  # a smaller file may be cut off
            count.check_size(self.file)
        try:
            for samples, places in self.split(start.offset, likely_end, pace):
                if found == start.sample and start.size:
                    self._check_start(start, count, getattr(samples[0], "size", start.size))
                own = slice(max(wanted.start - found, 0), wanted.stop - found)
                if (found := found + len(samples)) > count.samples:
                    raise count.contradicted(path, "it has more")
                stored = [
                    _native.SampleFailure(fsdecode(s)) if type(s) is bytes else s
                    for s in samples[own]
                ]
                held += map(ShardSample, stored, repeat(name), places[own])
                samples.clear()
                del stored
                # The last sample waits for the end of the file, which may prove the count wrong.
                is_last = found == wanted.stop == count.samples
                ready, held = (held[:-1], held[-1:]) if is_last else (held, [])
                if ready:
                    yield ready
                if found >= wanted.stop and not is_last:
                    return
            cause = self._cause_of_loss(found, count, scanned)
        except DamagedError as damage:
            if found == start.sample and start.size:
                self._check_start(start, count, None)
            found, held, cause = found - len(held), [], str(damage)
        yield held
        describe = f"{str(path).replace('%', '%%')}, sample %d".__mod__
        for first in range(max(found, wanted.start), wanted.stop, _FAILURES_AT_ONCE):
            numbers = range(first, min(first + _FAILURES_AT_ONCE, wanted.stop))
            yield [ShardSample(_native.SampleFailure(cause), describe, n) for n in numbers]

    def _extent(self, wanted: range, count: Count, scanned: Shard | None) -> tuple[Start, int]:
        """Where to start reading, and about where the wanted samples end."""
        size, is_last = self.file.size, wanted.stop == count.samples
        if scanned and not scanned.compressed:
            first = min(wanted.start, len(scanned.ends))
            # A tar file's sample is known to be complete only from the next one's header.
            end = size if is_last else scanned.start(wanted.stop) + 4096
            return Start(first, scanned.start(first)), end
        start = Start()
        for part, point in enumerate(count.seek_points.split() if count.size == size else (), 1):
            if 0 < (sample := count.samples * part // SEEK_PARTS) <= wanted.start:
                start = Start(sample, *map(int, point.split("+")))
        return start, size * wanted.stop // count.samples

    def _check_start(self, start: Start, count: Count, found_size: int | None) -> None:
        if found_size != start.size:
            raise SourceError(
                f"{count.origin} has sample {start.sample} of {self.file} at offset "
                f"{start.offset}, but it is not there: run headrace index again"
            )

    def _cause_of_loss(self, found: int, count: Count, scanned: Shard | None) -> str:
        """Why a shard without damage has ended early. It raises if the count must be wrong."""
        lost = count.samples - found
        if not self.file.size:
            return "it is empty"
        if (
            lost
            and not (self.has_end_mark or self.compressed)
            and self.file.size < (count.size or 0)
        ):
            return f"it is cut off, at {self.file.size:,} of the bytes that {count.origin} has"
        if lost > (scanned.repeats if scanned else self.repeats):
            raise count.contradicted(self.file.path, f"it has {found:,}")
        count.check_size(self.file)
        return LOST_TO_A_REPEAT
