"""Arrow's IPC files, in both forms, without touching their large values."""

import contextlib
import logging
import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import _native
from .._cloud.url import Location, Url, read_range
from .._errors import SourceError
from .base import Indices
from .data_file import DataFile
from .paths import for_each, temporary_file

_log = logging.getLogger("headrace")

ENDINGS = (".arrow", ".arrows", ".feather", ".ipc")

_STREAM_END = b"\xff" * 4 + bytes(4)
_MAGIC = b"ARROW1\0\0"
_PEEK = 64 << 10  # holds most messages' metadata, and costs a store no more than one byte would
_PIECE = 8 << 20


class _Message(NamedTuple):
    is_batch: bool
    start: int
    end: int


class IpcFile:
    def __init__(self, path: Location) -> None:
        self.data_file = DataFile(path)
        self.path, self.size = path, self.data_file.size
        self._messages: list[_Message] = []

    @contextlib.contextmanager
    def survey(self, skipped: Sequence[str] | None) -> Iterator[pa.Buffer]:
        """The whole file. An object's lacks the values of `skipped`, or of all binary columns."""
        with self.data_file.checked(), self._explained():
            data = self._mirror(self.path, skipped) if isinstance(self.path, Url) else self._map()
            yield data
            if not _is_file_form(data) and data[data.size - 8 :].to_pybytes() != _STREAM_END:
                _log.warning("%s lacks the mark of a stream's end, so it may be cut off", self.path)

    def read_column(self, batch: int, column: int) -> pa.Array:
        """Unpacks one column of one record batch."""
        try:
            if not isinstance(self.path, Url):
                data = self._map()
                if _is_file_form(data):
                    return open_ipc(data, [column]).get_batch(batch).column(0)
                self._messages = self._messages or list(_walk(data, 0))
            # A stream can't seek, so the batch gets its own, with the schema and dictionaries.
            own = [message for message in self._messages if message.is_batch][batch]
            before = [m for m in self._messages if not m.is_batch and m.start < own.start]
            pieces = (read_range(self.path, m.start, m.end - m.start) for m in (*before, own))
            return open_ipc(pa.py_buffer(b"".join(pieces)), [column]).read_next_batch().column(0)
        except (pa.ArrowInvalid, OSError) as error:
            raise _native.SampleFailure(f"its record batch is damaged: {error}") from None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, struct.error) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise  # not the file's fault
            raise SourceError(
                f"{self.path}: no Arrow IPC file, or cut off or damaged: {error}"
            ) from None

    def _map(self) -> pa.Buffer:
        with pa.memory_map(str(self.path)) as file:
            return file.read_buffer()

    def _mirror(self, url: Url, skipped: Sequence[str] | None) -> pa.Buffer:
        """A sparse local copy. PyArrow tells from the metadata alone where the values lie."""
        with temporary_file() as file:
            file.truncate(self.size)
            memory = mmap.mmap(file.fileno(), self.size)
        data = pa.py_buffer(memory)

        def fill(start: int, end: int) -> None:
            for at in range(max(start, 0), min(end, self.size), _PIECE):
                piece = read_range(url, at, min(end - at, _PIECE))
                memory[at : at + len(piece)] = piece

        def fill_metadata(start: int) -> None:
            fill(start, start + _PEEK)
            marker, length = struct.unpack_from("<ii", memory, start)
            fill(start + _PEEK, start + 8 + (length if marker == -1 else marker))

        fill(self.size - _PEEK, self.size)
        first = len(_MAGIC) if read_range(url, 0, len(_MAGIC)) == _MAGIC else 0
        if first:
            fill(0, first)
            fill(self.size - 10 - struct.unpack_from("<i", memory, self.size - 10)[0], self.size)
        self._messages = list(_walk(data, first, fill_metadata))
        for message in self._messages:
            if not message.is_batch:
                fill(message.start + _PEEK, message.end)
        is_packed = any(_is_compressed(data, m.start) for m in self._messages if m.is_batch)
        gaps = [] if is_packed else sorted(_large_values(data, skipped))
        spans = [(0, 0), *gaps, (self.size, self.size)]
        for_each(lambda pair: fill(pair[0][1], pair[1][0]), list(pairwise(spans)))
        return data


def _walk(
    data: pa.Buffer, start: int, before_each: Callable[[int], None] = lambda start: None
) -> Iterator[_Message]:
    stream = pa.BufferReader(data)
    stream.seek(start)
    while start < data.size:
        before_each(start)
        try:
            message = pa.ipc.read_message(stream)
        except EOFError:
            return
        yield _Message(message.type == "record batch", start, start := stream.tell())


def _is_compressed(data: pa.Buffer, start: int) -> bool:
    """PyArrow doesn't tell. It is field 3 of field 2 of the message's flatbuffer."""
    metadata = pa.ipc.read_message(data[start:]).metadata.to_pybytes()

    def field(pointer: int, number: int) -> int:
        table = pointer + struct.unpack_from("<I", metadata, pointer)[0]
        layout = table - struct.unpack_from("<i", metadata, table)[0]
        size, entry = struct.unpack_from("<H", metadata, layout)[0], 4 + 2 * number
        offset = struct.unpack_from("<H", metadata, layout + entry)[0] if entry < size else 0
        return int(table + offset) if offset else 0

    return bool(field(field(0, 2), 3))


def _large_values(data: pa.Buffer, names: Sequence[str] | None) -> Iterator[tuple[int, int]]:
    for batch in batches(data, None):
        for field, column in zip(batch.schema, batch.columns, strict=True):
            if holds_bytes(field.type) and (names is None or field.name in names):
                values = column.field("bytes") if pa.types.is_struct(column.type) else column
                buffer = values.buffers()[-1]
                if values.type != pa.binary_view() and buffer and buffer.size > _PEEK:
                    yield buffer.address - data.address, buffer.address - data.address + buffer.size


def is_binary(kind: pa.DataType) -> bool:
    plain = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return plain or bool(pa.types.is_fixed_size_binary(kind))


def holds_bytes(kind: pa.DataType) -> bool:
    """Also as Hugging Face stores an image: in a struct, beside its path."""
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0 and is_binary(kind.field("bytes").type)
    return is_binary(kind)


def _is_file_form(data: pa.Buffer) -> bool:
    return bool(data[: len(_MAGIC)].to_pybytes() == _MAGIC)


def open_ipc(data: pa.Buffer, included: list[int] | None = None) -> pa.ipc.RecordBatchStreamReader:
    options = pa.ipc.IpcReadOptions(included_fields=included, use_threads=False)
    return (pa.ipc.open_file if _is_file_form(data) else pa.ipc.open_stream)(data, options=options)


def batches(data: pa.Buffer, included: list[int] | None) -> Iterator[pa.RecordBatch]:
    reader = open_ipc(data, included)
    if _is_file_form(data):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from reader


def copied(parts: Sequence[pa.Array]) -> pa.Array:
    """One column of plain values, which lets go of the mapping."""

    def plain(column: pa.Array) -> pa.Array:
        if column.type in (pa.string_view(), pa.binary_view()):
            return column.cast(
                pa.large_string() if column.type == pa.string_view() else pa.large_binary()
            )
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

    return pa.concat_arrays(list(map(plain, parts)))


def extents(values: pa.Array) -> tuple[Indices, Indices]:
    """Each value's address and size. Taking a value itself would read all of it."""
    values.validate(full=True)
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
