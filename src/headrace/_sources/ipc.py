"""Reads Arrow IPC, in the file and the stream format, without touching the large values."""

import contextlib
import mmap
import os
import shlex
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import _native
from .._errors import SourceError
from .._io import cache
from .._io.data_file import DataFile
from .._io.sequential import ReadAhead
from .._io.stores.reply import Span
from .._io.url import Location, Url, read_range
from .arrow_errors import damage_as
from .arrow_joining import is_text, plain_type
from .base import Indices
from .ipc_messages import FOOTER_END, MAGIC, Message, is_compressed, is_file_form, walk
from .parallel import for_each

EXTENSIONS = (".arrow", ".arrows", ".feather", ".ipc")

_STREAM_END = b"\xff" * 4 + bytes(4)
_PEEK = 64 << 10  # fits most messages' metadata, and costs no more to request than one byte
_PIECE = 8 << 20
_LARGEST_READ = 1 << 30  # one system call reads less than 2 GiB


class IpcFile:
    def __init__(self, path: Location) -> None:
        self.data_file = DataFile(path)
        self.path, self.size = path, self.data_file.size
        self._messages: list[Message] = []

    @contextlib.contextmanager
    def survey(self, skipped: Sequence[str] | None) -> Iterator[pa.Buffer]:
        """The file's bytes. If remote, without the values of `skipped` (None: all binary ones)."""
        explained = damage_as(SourceError, f"{self.path}: no Arrow IPC file, or cut off or damaged")
        with self.data_file.checked(), explained, self._whole(skipped) as data:
            if not is_file_form(data):
                open_ipc(data)  # gives the clearest error for a file of another format
                self._messages = self._messages or list(walk(data, 0))
                self._check_end(data[self._messages[-1].end :])
            yield data

    def _check_end(self, rest: pa.Buffer) -> None:
        """A stream has no footer, so only its end mark shows that its writer finished."""
        if not rest.size:
            raise SourceError(
                f"{self.path} lacks the mark of a stream's end, so it is cut off or still being "
                "written. If it is whole and its writer was never closed, add the mark with "
                rf"printf '\377\377\377\377\0\0\0\0' >> {shlex.quote(self.path.name)}"
            )
        # Before Arrow 0.15 the mark was only the zeros.
        if rest[:_PEEK].to_pybytes().replace(_STREAM_END, b"").strip(b"\0"):
            raise SourceError(
                f"{self.path} goes on after the end of its stream: save each in a file of its own"
            )

    @cached_property
    def _batches(self) -> list[Message]:
        return [message for message in self._messages if message.is_batch]

    def span(self, batch: int) -> Span:
        """The bytes that `read_column` takes from a `ReadAhead`."""
        if not self._messages:
            return 0, 0
        return self._batches[batch].start, self._batches[batch].end - self._batches[batch].start

    def read_column(self, batch: int, column: int, ahead: ReadAhead | None = None) -> pa.Array:
        """Unpacks one column of one record batch. Nothing in the result is mapped."""
        with damage_as(_native.SampleFailure, "its record batch is damaged"):
            if not self._messages:
                with pa.OSFile(os.fsencode(self.path)) as file:
                    values = pa.ipc.open_file(file, options=_only([column])).get_batch(batch)[0]
            else:
                values = open_ipc(self._stream_of(batch, ahead), [column]).read_next_batch()[0]
            values.validate(full=True)
        return values

    def _stream_of(self, batch: int, ahead: ReadAhead | None) -> pa.Buffer:
        """A stream can't seek, so this builds one of just the schema, dictionaries and batch."""
        own, read = self._batches[batch], ahead.read if ahead else partial(read_range, self.path)
        before = [m for m in self._messages if not m.is_batch and m.start < own.start]
        pieces = [
            np.frombuffer(read(at, min(m.end - at, _LARGEST_READ)), np.uint8)
            for m in (*before, own)
            for at in range(m.start, m.end, _LARGEST_READ)
        ]
        return pa.py_buffer(np.concatenate(pieces))

    @contextlib.contextmanager
    def _whole(self, skipped: Sequence[str] | None) -> Iterator[pa.Buffer]:
        if not self.size:
            raise pa.ArrowInvalid("it is empty")
        if isinstance(self.path, Url):
            mirror = partial(self._mirror, self.path, skipped)
            yield cache.sparse_file(str(self.path), self.size, mirror)
            return
        # With PyArrow's own memory map, truncating the file meanwhile would crash the process.
        with self.path.open("rb", buffering=0) as file:
            mapped = _native.MappedFile(file.fileno(), self.size)
        try:
            yield pa.py_buffer(mapped.array())
        finally:
            if mapped.damaged():
                raise SourceError(f"can't read {self.path}: its storage failed to deliver a part")

    def _mirror(
        self, url: Url, skipped: Sequence[str] | None, memory: mmap.mmap, write: cache.WriteAt
    ) -> pa.Buffer:
        """Makes a sparse local copy. PyArrow needs only the metadata to locate the values."""
        data = pa.py_buffer(memory)

        def fill(start: int, end: int) -> None:
            for at in range(max(start, 0), min(end, self.size), _PIECE):
                write(at, read_range(url, at, min(end - at, _PIECE)))

        def fill_metadata(start: int) -> None:
            fill(start, start + _PEEK)
            marker, length = struct.unpack_from("<ii", memory, start)
            fill(start + _PEEK, start + 8 + (length if marker == -1 else marker))

        fill(self.size - _PEEK, self.size)
        first = len(MAGIC) if read_range(url, 0, len(MAGIC)) == MAGIC else 0
        if first:
            fill(0, first)
            end = self.size - FOOTER_END
            fill(end - struct.unpack_from("<i", memory, end)[0], self.size)
        self._messages = list(walk(data, first, fill_metadata))
        for message in self._messages:
            if not message.is_batch:
                fill(message.start + _PEEK, message.end)
        is_packed = any(is_compressed(data, m.start) for m in self._messages if m.is_batch)
        gaps = [] if is_packed else sorted(_large_values(data, skipped))
        spans = [(0, 0), *gaps, (self.size, self.size)]
        for_each(lambda pair: fill(pair[0][1], pair[1][0]), list(pairwise(spans)))
        return data


def _large_values(data: pa.Buffer, names: Sequence[str] | None) -> Iterator[tuple[int, int]]:
    for batch in batches(data, None):
        for field, column in zip(batch.schema, batch.columns, strict=True):
            is_list = lists_bytes(field.type)
            if (is_list or holds_bytes(field.type)) and (names is None or field.name in names):
                values = bytes_of(column.values if is_list else column)
                buffer = values.buffers()[-1] if is_binary(values.type) else None
                if values.type != pa.binary_view() and buffer and buffer.size > _PEEK:
                    yield buffer.address - data.address, buffer.address - data.address + buffer.size


def is_binary(kind: pa.DataType) -> bool:
    plain = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return plain or bool(pa.types.is_fixed_size_binary(kind))


def holds_bytes(kind: pa.DataType) -> bool:
    """Whether the type is binary, also inside a dictionary or Hugging Face's (bytes, path)."""
    if not pa.types.is_struct(kind):
        return is_binary(plain_type(kind))
    if kind.get_field_index("bytes") < 0:
        return has_path(kind) and kind.num_fields == 1
    stored = plain_type(kind.field("bytes").type)
    return is_binary(stored) or (has_path(kind) and pa.types.is_null(stored))


def lists_bytes(kind: pa.DataType) -> bool:
    """Whether it is a list of binary values, or of Hugging Face's (bytes, path) and no more."""
    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    item = kind.value_type
    names = {field.name for field in item} if pa.types.is_struct(item) else set()
    return holds_bytes(item) and names <= ({"bytes", "path"} if has_path(item) else {"bytes"})


def has_path(kind: pa.DataType) -> bool:
    is_there = pa.types.is_struct(kind) and kind.get_field_index("path") >= 0
    return is_there and is_text(kind.field("path").type)


def bytes_of(column: pa.Array) -> pa.Array:
    """The binary values of a column for which `holds_bytes` is true."""
    if not pa.types.is_struct(column.type):
        return column
    has_bytes = column.type.get_field_index("bytes") >= 0
    return pc.struct_field(column, "bytes") if has_bytes else pa.nulls(len(column))


def _only(included: list[int] | None) -> pa.ipc.IpcReadOptions:
    return pa.ipc.IpcReadOptions(included_fields=included, use_threads=False)


def open_ipc(data: pa.Buffer, included: list[int] | None = None) -> pa.ipc.RecordBatchStreamReader:
    opens = pa.ipc.open_file if is_file_form(data) else pa.ipc.open_stream
    return opens(data, options=_only(included))


def batches(data: pa.Buffer, included: list[int] | None) -> Iterator[pa.RecordBatch]:
    reader = open_ipc(data, included)
    if is_file_form(data):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from reader


def buffers_of(chunks: Sequence[pa.Array]) -> Iterator[pa.Buffer]:
    """All the chunks' buffers. A dictionary that chunks share is yielded once."""
    dictionaries = (c.dictionary for c in chunks if pa.types.is_dictionary(c.type))
    for array in (*chunks, *(dictionary for dictionary, _ in groupby(dictionaries))):
        yield from filter(None, array.buffers())


def extents(values: pa.Array) -> tuple[Indices, Indices]:
    """Each value's address and size. Taking a value itself would read all of it."""
    values.validate(full=True)
    if pa.types.is_dictionary(values.type):
        addresses, sizes = extents(values.dictionary)
        codes = values.indices.fill_null(0).to_numpy()
        return addresses[codes], sizes[codes]
    count, (_, first, *rest) = len(values), values.buffers()
    if pa.types.is_fixed_size_binary(values.type):
        width = values.type.byte_width
        return first.address + np.arange(count) * width, np.full(count, width)
    if values.type == pa.binary_view():
        views = np.frombuffer(first, np.int32, 4 * count).reshape(-1, 4).astype(np.int64)
        sizes, _, buffer, offset = views.T
        starts = np.array([part.address for part in rest] or [0]).take(buffer, mode="clip")
        inline = first.address + 16 * np.arange(count) + 4
        return np.where(sizes > 12, starts + offset, inline), sizes
    offset_type = np.int32 if values.type == pa.binary() else np.int64
    bounds = np.frombuffer(first, offset_type, count + 1).astype(np.int64)
    return (rest[0].address if rest[0] else 0) + bounds[:-1], np.diff(bounds)
