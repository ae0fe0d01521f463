"""Finds the videos in one Arrow IPC file, without touching their frames."""

import contextlib
import functools
import logging
import math
import os
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _cache, _native
from ..._errors import SourceError
from ..base import Indices
from ..field import quoted

_log = logging.getLogger("headrace")

CHECK_BYTES = 4  # after each frame of an unpacked copy: see native/formats/clip_catalog.h

_STREAM_END = b"\xff" * 4 + bytes(4)
_SHAPE = "shape"
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_LEAST_SHAPE, _LARGEST_SHAPE = (0, 1, 1, 1), (2**31, 2**29, 2**29, 4)


@dataclass(frozen=True)
class RecordBatch:
    number: int
    first_row: int
    shapes: Indices  # (T, H, W, C) of each video
    offsets: Indices | None  # of each video in the file; None if they must be unpacked

    def unpacked_bounds(self) -> Indices:
        frame_bytes = self.shapes[:, 1:].prod(axis=1) + CHECK_BYTES
        return np.cumsum(np.append(0, self.shapes[:, 0] * frame_bytes))


class VideoFile:
    """`keys` names the other columns to keep; None stands for all."""

    def __init__(self, path: Path, frames: str | None, keys: Collection[object] | None) -> None:
        self.path = path
        self.batches: list[RecordBatch] = []
        with self._mapped() as data:
            self.size: int = data.size  # a file of another size has its frames elsewhere
            schema = _open(data).schema
            frames = self._find_frames(schema, frames)
            self._frames = schema.get_field_index(frames)
            self._names = [name for name in schema.names if name != frames]
            kept = [n for n in self._names if (n != _SHAPE if keys is None else n in keys)]
            parts = list(_batches(data, sorted(map(schema.get_field_index, {*kept, _SHAPE}))))
            for part in parts:
                part.validate(full=True)
            self._read_batches(data, [part.column(_SHAPE) for part in parts])
            packed = any(batch.offsets is None for batch in self.batches)
            if not _is_file_form(data) and data[data.size - 8 :].to_pybytes() != _STREAM_END:
                _log.warning("%s lacks the mark of a stream's end, so it may be cut off", path)
            self._messages = _messages(data) if packed and not _is_file_form(data) else []
            # Copies, which let go of the mapping.
            self.columns: dict[str, pa.Array] = {
                name: pa.concat_arrays([_plain(part.column(name)) for part in parts])
                for name in (kept if parts else [])
            }

    def column(self, key: str, default: object) -> pa.Array:
        rows = sum(len(batch.shapes) for batch in self.batches)
        if key not in self.columns and rows and default is None:
            raise SourceError(f"{self.path}: no column {key!r}; it has {quoted(self._names)}")
        return self.columns.get(key, pa.nulls(rows))

    @contextlib.contextmanager
    def _mapped(self) -> Iterator[pa.Buffer]:
        try:
            with pa.memory_map(str(self.path)) as file:
                data = file.read_buffer()
            yield data
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise  # not the file's fault
            raise SourceError(
                f"{self.path}: no Arrow IPC file, or cut off or damaged: {error}"
            ) from None

    def _find_frames(self, schema: pa.Schema, given: str | None) -> str:
        binary = [
            field.name
            for field in schema
            if field.type in _BINARY_TYPES or pa.types.is_fixed_size_binary(field.type)
        ]
        found = [name for name in binary if name == (given or "frames")]
        found = found or ([] if given else binary)
        if len(set(schema.names)) < len(schema.names):
            raise SourceError(f"{self.path}: two columns have one name: {quoted(schema.names)}")
        if len(found) != 1:
            raise SourceError(
                f"{self.path}: can't find the frames: pass image=, as one of its binary columns, "
                f"which are {quoted(binary)}"
            )
        kind = schema.field(_SHAPE).type if _SHAPE in schema.names else None
        if not (isinstance(kind, _LIST_TYPES) and pa.types.is_integer(kind.value_type)):
            raise SourceError(
                f"{self.path}: no column {_SHAPE!r} with lists of integers; it has "
                f"{quoted(f'{field.name}: {field.type}' for field in schema)}"
            )
        return str(found[0])

    def _read_batches(self, data: pa.Buffer, shape_columns: list[pa.Array]) -> None:
        # PyArrow doesn't say whether a batch is compressed, and unpacks all that it is asked for.
        # A buffer that it did not unpack is a slice of another.
        packed = any(
            len(s) and s.buffers()[-1] and not s.buffers()[-1].parent for s in shape_columns
        )
        whole_batches = None if packed else _batches(data, None)
        first_row = 0
        for number, column in enumerate(shape_columns):
            batch = RecordBatch(number, first_row, self._shapes(column, first_row), None)
            frames = next(whole_batches).column(self._frames) if whole_batches else None
            if frames is not None and len(frames):
                offsets = self._addresses(frames, batch) - data.address
                if np.all((offsets >= 0) & (offsets <= data.size) | (batch.shapes[:, 0] == 0)):
                    batch = RecordBatch(number, first_row, batch.shapes, offsets)
            if len(column):
                self.batches.append(batch)
            first_row += len(column)

    def _fail(self, row: int, problem: str) -> SourceError:
        return SourceError(f"{self.path}, row {row}: {problem}")

    def _shapes(self, column: pa.Array, first_row: int) -> Indices:
        good = pc.list_value_length(column).fill_null(0).to_numpy() == 4
        if good.all():
            flat = pc.list_flatten(column).cast(pa.int64(), safe=False).fill_null(-1)
            shapes: Indices = flat.to_numpy().reshape(-1, 4).copy()
            good = np.all((shapes >= _LEAST_SHAPE) & (shapes <= _LARGEST_SHAPE), axis=1)
            good &= shapes.prod(axis=1, dtype=float) < 2**60
            if good.all():
                return shapes
        row = int(good.argmin())
        raise self._fail(
            first_row + row,
            f"the shape must be (T, H, W, C) with 1 to 4 channels, not {column[row].as_py()}",
        )

    def _addresses(self, frames: pa.Array, batch: RecordBatch) -> Indices:
        addresses, sizes = _extents(frames)
        if frames.null_count:
            row = int(frames.is_null().to_numpy(zero_copy_only=False).argmax())
            raise self._fail(batch.first_row + row, "the frames are null")
        needed = batch.shapes.prod(axis=1)
        for row in np.flatnonzero(sizes != needed).tolist():
            raise self._fail(
                batch.first_row + row,
                f"the shape {tuple(batch.shapes[row].tolist())} needs {needed[row]} bytes, but "
                f"the frames have {sizes[row]}",
            )
        return addresses

    def unpack(self, batch: RecordBatch, write: _cache.Write) -> None:
        with _unpacking_slots(os.getpid()), self._mapped() as data:
            if data.size != self.size:
                raise SourceError(f"{self.path} has changed since the source was opened")
            try:
                frames = self._read_frames(data, batch.number)
            except (pa.ArrowInvalid, OSError) as error:
                raise _native.SampleFailure(f"its record batch is damaged: {error}") from None
            addresses = self._addresses(frames, batch).tolist()
            for address, (count, *sides) in zip(addresses, batch.shapes.tolist(), strict=True):
                size = math.prod(sides)
                video = pa.foreign_buffer(address, count * size, frames)
                for frame in np.frombuffer(video, np.uint8).reshape(count, size):
                    write(frame.data)
                    write(_native.masked_crc(frame).to_bytes(CHECK_BYTES, "little"))

    def _read_frames(self, data: pa.Buffer, number: int) -> pa.Array:
        if _is_file_form(data):
            return _open(data, [self._frames]).get_batch(number).column(0)
        # A stream can't seek, so the batch gets one of its own, with the schema and dictionaries.
        _, start, end = [span for span in self._messages if span[0]][number]
        before = [data[a:b] for is_batch, a, b in self._messages if not is_batch and a < start]
        own_stream = pa.py_buffer(b"".join([*before, data[start:end]]))
        return _open(own_stream, [self._frames]).read_next_batch().column(0)


@functools.cache
def _unpacking_slots(process: int) -> threading.Semaphore:
    """A record batch is unpacked whole, in memory. A forked process gets slots of its own."""
    return threading.Semaphore(4)


def _is_file_form(data: pa.Buffer) -> bool:
    return bool(data[:6].to_pybytes() == b"ARROW1")


def _open(data: pa.Buffer, included: list[int] | None = None) -> pa.ipc.RecordBatchStreamReader:
    options = pa.ipc.IpcReadOptions(included_fields=included, use_threads=False)
    return (pa.ipc.open_file if _is_file_form(data) else pa.ipc.open_stream)(data, options=options)


def _batches(data: pa.Buffer, included: list[int] | None) -> Iterator[pa.RecordBatch]:
    reader = _open(data, included)
    if _is_file_form(data):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from reader


def _messages(data: pa.Buffer) -> list[tuple[bool, int, int]]:
    """Whether each message of a stream is a record batch, and its start and end."""
    stream, spans = pa.BufferReader(data), [(False, 0, 0)]
    for message in pa.ipc.MessageReader.open_stream(stream):
        spans.append((message.type == "record batch", spans[-1][2], stream.tell()))
    return spans[1:]


def _plain(column: pa.Array) -> pa.Array:
    if column.type in (pa.string_view(), pa.binary_view()):
        return column.cast(
            pa.large_string() if column.type == pa.string_view() else pa.large_binary()
        )
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _extents(frames: pa.Array) -> tuple[Indices, Indices]:
    """Each value's address and size. Taking a value itself would read all of it."""
    frames.validate(full=True)
    count, (_, first, *rest) = len(frames), frames.buffers()
    if pa.types.is_fixed_size_binary(frames.type):
        width = frames.type.byte_width
        return first.address + np.arange(count) * width, np.full(count, width)
    if frames.type == pa.binary_view():
        views = np.frombuffer(first, np.int32, 4 * count).reshape(-1, 4).astype(np.int64)
        sizes, _, buffer, offset = views.T
        starts = np.array([part.address for part in rest] or [0]).take(buffer, mode="clip")
        inline = first.address + 16 * np.arange(count) + 4
        return np.where(sizes > 12, starts + offset, inline), sizes
    offset_type = np.int32 if frames.type == pa.binary() else np.int64
    bounds = np.frombuffer(first, offset_type, count + 1).astype(np.int64)
    return (rest[0].address if rest[0] else 0) + bounds[:-1], np.diff(bounds)
