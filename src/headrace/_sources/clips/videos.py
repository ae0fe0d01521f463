"""Finds the videos in one Arrow IPC file, without touching their frames."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.url import Location
from ..arrow_joining import concatenated
from ..base import Indices
from ..field import quoted
from ..ipc import IpcFile, batches, buffers_of, extents, is_binary, open_ipc
from ..small_columns import FileColumns, reaches

CHECK_BYTES = 4  # after each frame of an unpacked copy: see native/containers/clip_index.h

_SHAPE = "shape"
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_LEAST_SHAPE, _LARGEST_SHAPE = (0, 1, 1, 1), (2**31, 2**29, 2**29, 4)
_MOST_ZEROS = 1 << 30  # the most zero bytes that may replace a batch's bad videos when unpacking


@dataclass(frozen=True)
class RecordBatch:
    number: int
    first_row: int
    shapes: Indices  # (T, H, W, C) of each video
    offsets: Indices | None  # of each video in the file; None if they must be unpacked
    faults: dict[int, str]  # why a video can't be read, by its index in the batch

    def unpacked_bounds(self) -> Indices:
        frame_bytes = self.shapes[:, 1:].prod(axis=1) + CHECK_BYTES
        return np.cumsum(np.append(0, self.shapes[:, 0] * frame_bytes))


def holds_videos(path: Location) -> bool:
    with IpcFile(path).survey(None) as data:
        schema = open_ipc(data).schema
    return _SHAPE in schema.names and any(is_binary(field.type) for field in schema)


def _reopen(path: Location, frames: str | None, keys: Collection[object] | None) -> DataFile:
    return VideoFile(path, frames, keys).data_file


class VideoFile:
    """`keys` names the other columns to keep; None stands for all."""

    def __init__(self, path: Location, frames: str | None, keys: Collection[object] | None) -> None:
        self._file = IpcFile(path)
        reopen = partial(_reopen, path, frames, keys)
        self.path, self.data_file = path, self._file.data_file
        self.batches: list[RecordBatch] = []
        with self._file.survey([frames or "frames"]) as data:
            schema = open_ipc(data).schema
            frames = self._find_frames(schema, frames)
            self._frames = schema.get_field_index(frames)
            names = [name for name in schema.names if name != frames]
            if keys is None:
                names = kept = [name for name in names if name != _SHAPE]
            else:
                kept = [name for name in names if any(reaches(key, name) for key in keys)]
            parts = list(batches(data, sorted(map(schema.get_field_index, {*kept, _SHAPE}))))
            for part in parts:
                part.validate(full=True)
            self._read_batches(data, [part.column(_SHAPE) for part in parts])
            pieces = {name: [part.column(name) for part in parts] for name in kept if parts}
            arrays = {name: concatenated(own) for name, own in pieces.items()}
            self.columns = FileColumns(path, sum(map(len, parts)), names, arrays, {})
            index = [a for b in self.batches for a in (b.shapes, b.offsets) if a is not None]
            index += [buffer for own in pieces.values() for buffer in buffers_of(own)]
            self.data_file.note_index(index, reopen)

    def _find_frames(self, schema: pa.Schema, given: str | None) -> str:
        binary = [field.name for field in schema if is_binary(field.type)]
        found = [name for name in binary if name == (given or "frames")]
        found = found or ([] if given else binary)
        if len(set(schema.names)) < len(schema.names):
            raise SourceError(f"{self.path}: two columns have one name: {quoted(schema.names)}")
        if len(found) != 1:
            remedy = f"pass image=, as one of its binary columns, which are {quoted(binary)}"
            raise SourceError(
                f"{self.path}: can't find the frames: "
                + (remedy if binary else f"it has no binary column, only {quoted(schema.names)}")
            )
        kind = schema.field(_SHAPE).type if _SHAPE in schema.names else None
        if not (isinstance(kind, _LIST_TYPES) and pa.types.is_integer(kind.value_type)):
            raise SourceError(
                f"{self.path}: no column {_SHAPE!r} with lists of integers; it has "
                f"{quoted(f'{field.name}: {field.type}' for field in schema)}"
            )
        return str(found[0])

    def _read_batches(self, data: pa.Buffer, shape_columns: list[pa.Array]) -> None:
        # PyArrow doesn't say whether a batch is compressed, and decompresses all it is asked for.
        # But a buffer that it did not decompress is a slice of the file's, and so has a parent.
        packed = any(
            len(s) and s.buffers()[-1] and not s.buffers()[-1].parent for s in shape_columns
        )
        whole_batches = None if packed else batches(data, None)
        first_row = 0
        for number, column in enumerate(shape_columns):
            frames = next(whole_batches).column(self._frames) if whole_batches else None
            if not len(column):
                continue
            shapes, faults = _shapes(column)
            offsets = None
            if frames is not None:
                addresses, misfits = _addresses(frames, shapes)
                offsets, faults = addresses - data.address, misfits | faults
                shapes[list(faults), 0] = 0
                if not np.all((offsets >= 0) & (offsets <= data.size) | (shapes[:, 0] == 0)):
                    offsets = None
            if offsets is not None:
                offsets = np.where(shapes[:, 0] > 0, offsets, 0)
            self.batches.append(RecordBatch(number, first_row, shapes, offsets, faults))
            first_row += len(column)

    def unpack(self, batch: RecordBatch, write: cache.Write) -> None:
        """Writes the batch's frames uncompressed, as native/containers/clip_index.h describes."""
        with cache.heavy_work():  # a record batch is unpacked whole, in memory
            frames = self._file.read_column(batch.number, self._frames)
            if len(frames) != len(batch.shapes):
                raise _native.SampleFailure("its record batch is damaged")
            addresses, misfits = _addresses(frames, batch.shapes)
            if batch.shapes[list(misfits)].prod(axis=1, dtype=float).sum() > _MOST_ZEROS:
                row = max(misfits, key=lambda row: math.prod(batch.shapes[row].tolist()))
                raise _native.SampleFailure(f"in row {batch.first_row + row}, {misfits[row]}")
            for row, (count, *sides) in enumerate(batch.shapes.tolist()):
                size = math.prod(sides)
                if row in misfits or not count:
                    video, inverts = np.zeros(count * size, np.uint8), 0xFFFFFFFF
                else:
                    own = pa.foreign_buffer(int(addresses[row]), count * size, frames)
                    video, inverts = np.frombuffer(own, np.uint8), 0
                for frame in video.reshape(count, size):
                    write(frame.data)
                    write((_native.masked_crc(frame) ^ inverts).to_bytes(CHECK_BYTES, "little"))


def _shapes(column: pa.Array) -> tuple[Indices, dict[int, str]]:
    """Each video's shape, and an error message for each bad one. Those get zero frames."""
    good = pc.list_value_length(column).fill_null(0).to_numpy() == 4
    flat = pc.list_flatten(column.filter(good)).cast(pa.int64(), safe=False).fill_null(-1)
    shapes = np.zeros((len(column), 4), np.int64)
    shapes[good] = flat.to_numpy().reshape(-1, 4)
    good &= np.all((shapes >= _LEAST_SHAPE) & (shapes <= _LARGEST_SHAPE), axis=1)
    good &= shapes.prod(axis=1, dtype=float) < 2**60
    shapes[~good] = _LEAST_SHAPE
    return shapes, {
        row: f"the shape must be (T, H, W, C) with 1 to 4 channels, not {column[row].as_py()}"
        for row in np.flatnonzero(~good).tolist()
    }


def _addresses(frames: pa.Array, shapes: Indices) -> tuple[Indices, dict[int, str]]:
    """Each video's address, and an error message for each whose bytes don't fit its shape."""
    addresses, sizes = extents(frames)
    is_null, needed = frames.is_null().to_numpy(zero_copy_only=False), shapes.prod(axis=1)
    return addresses, {
        row: "the frames are null"
        if is_null[row]
        else f"the shape {tuple(shapes[row].tolist())} needs {needed[row]} bytes, but the frames "
        f"have {sizes[row]}"
        for row in np.flatnonzero(is_null | (sizes != needed)).tolist()
    }
