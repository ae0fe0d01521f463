"""Finds the videos in one Arrow IPC file, without touching their frames."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _cache, _native
from ..._cloud.url import Location
from ..._errors import SourceError
from ..base import Indices
from ..field import quoted
from ..ipc import IpcFile, batches, copied, extents, is_binary, open_ipc

CHECK_BYTES = 4  # after each frame of an unpacked copy: see native/formats/clip_catalog.h

_SHAPE = "shape"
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


def holds_videos(path: Location) -> bool:
    with IpcFile(path).survey(None) as data:
        schema = open_ipc(data).schema
    return _SHAPE in schema.names and any(is_binary(field.type) for field in schema)


class VideoFile:
    """`keys` names the other columns to keep; None stands for all."""

    def __init__(self, path: Location, frames: str | None, keys: Collection[object] | None) -> None:
        self._file = IpcFile(path)
        self.path, self.data_file = path, self._file.data_file
        self.batches: list[RecordBatch] = []
        with self._file.survey([frames or "frames"]) as data:
            schema = open_ipc(data).schema
            frames = self._find_frames(schema, frames)
            self._frames = schema.get_field_index(frames)
            self._names = [name for name in schema.names if name != frames]
            kept = [n for n in self._names if (n != _SHAPE if keys is None else n in keys)]
            parts = list(batches(data, sorted(map(schema.get_field_index, {*kept, _SHAPE}))))
            for part in parts:
                part.validate(full=True)
            self._read_batches(data, [part.column(_SHAPE) for part in parts])
            self.columns: dict[str, pa.Array] = {
                name: copied([part.column(name) for part in parts]) for name in kept if parts
            }

    def column(self, key: str, default: object) -> pa.Array:
        rows = sum(len(batch.shapes) for batch in self.batches)
        if key not in self.columns and rows and default is None:
            raise SourceError(f"{self.path}: no column {key!r}; it has {quoted(self._names)}")
        return self.columns.get(key, pa.nulls(rows))

    def _find_frames(self, schema: pa.Schema, given: str | None) -> str:
        binary = [field.name for field in schema if is_binary(field.type)]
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
        whole_batches = None if packed else batches(data, None)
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
        addresses, sizes = extents(frames)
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
        with _cache.heavy_work():  # a record batch is unpacked whole, in memory
            frames = self._file.read_column(batch.number, self._frames)
            addresses = self._addresses(frames, batch).tolist()
            for address, (count, *sides) in zip(addresses, batch.shapes.tolist(), strict=True):
                size = math.prod(sides)
                video = pa.foreign_buffer(address, count * size, frames)
                for frame in np.frombuffer(video, np.uint8).reshape(count, size):
                    write(frame.data)
                    write(_native.masked_crc(frame).to_bytes(CHECK_BYTES, "little"))
