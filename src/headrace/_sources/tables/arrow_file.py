"""Reads one Arrow file's small columns, and finds where its binary values lie."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._io.data_file import DataFile
from ..._io.sequential import ReadAhead
from ..._io.url import Location
from ..arrow_joining import concatenated
from ..base import Indices
from ..ipc import IpcFile, batches, buffers_of, bytes_of, extents, has_path, lists_bytes, open_ipc
from ..ipc_messages import batch_starts, is_compressed, null_count
from ..small_columns import FileColumns
from .blobs import InPlace, Packed, Part, without_bytes
from .links import Links, links_in
from .list_cells import ListLayout, serialized
from .table import Request, Table


def read_arrow(path: Location, request: Request) -> Table:
    file = IpcFile(path)
    with file.survey(None) as data:
        schema = open_ipc(data).schema
        small, binary, with_path = request.split(path, schema)
        starts = batch_starts(data)
        is_packed = _is_packed(data, starts, binary)
        # PyArrow decompresses every column that it is asked for, so ask for few.
        included = sorted(map(schema.get_field_index, [*small, *with_path] or binary[:1]))
        pieces: dict[str, list[pa.Array]] = {}
        counts, in_place = [], []
        for batch in batches(data, included if is_packed else None):
            counts.append(len(batch))
            kept = {name: batch[name] for name in small}
            kept |= {f"{name}.path": pc.struct_field(batch[name], "path") for name in with_path}
            for name, column in kept.items():
                column.validate(full=True)
                pieces.setdefault(name, []).append(column)
            names = binary if len(batch) and not is_packed else []
            in_place.append({name: _in_place(file.data_file, batch[name], data) for name in names})
        rows = sum(counts)

        def part(name: str, number: int) -> Part:
            if plain := in_place[number].get(name):
                return plain
            read = partial(_read_batch, file, number, schema.get_field_index(name))
            links, kind = None, schema.field(name).type
            if has_path(kind) and (
                kind.get_field_index("bytes") < 0
                or null_count(data, starts[number], schema, name, "bytes")
            ):
                links = _links_in_packed(file, number, schema.get_field_index(name))
            size = file.size * counts[number] // rows
            place = file.data_file, number, counts[number], size, file.span(number)
            if lists_bytes(kind):
                return Packed(*place, partial(serialized, read), None, has_lists=True)
            return Packed(*place, read, links)

        blobs = {name: [part(name, n) for n in np.flatnonzero(counts).tolist()] for name in binary}
        arrays = {name: concatenated(parts) for name, parts in pieces.items()}
        index = [np.array(counts), *(schema.metadata or {}).values()]
        index += [p.ranges for parts in blobs.values() for p in parts if isinstance(p, InPlace)]
        index += [buffer for parts in pieces.values() for buffer in buffers_of(parts)]
        file.data_file.note_index(index, partial(_reopen, path, request.anew()))
    columns = FileColumns(path, rows, schema.names, arrays, request.class_names(schema))
    return Table(file.data_file, columns, blobs)


def _reopen(path: Location, request: Request) -> DataFile:
    return read_arrow(path, request.anew()).file


def _is_packed(data: pa.Buffer, starts: list[int], binary: list[str]) -> bool:
    """Whether the binary values are compressed. Some writers skip that if it gains nothing."""
    if not (binary and starts and is_compressed(data, starts[-1])):
        return False
    first = next(filter(len, batches(data, None)), None)
    ranges = (_ranges(first[name], data) for name in binary) if first else ()
    return any(own is None or not own.any() for own in ranges)


def _in_place(file: DataFile, column: pa.Array, data: pa.Buffer) -> InPlace | None:
    if (ranges := _ranges(column, data)) is None:
        return None
    if lists_bytes(column.type):
        column.validate(full=True)
        found = ListLayout.of(column, ranges)
        return InPlace(file, found[1], None, found[0]) if found else None
    if not has_path(column.type) or ranges[:, 1].all():
        return InPlace(file, ranges, None)
    (paths := pc.struct_field(column, "path")).validate(full=True)
    return InPlace(file, ranges, links_in(file.path, paths))


def _ranges(column: pa.Array, data: pa.Buffer) -> Indices | None:
    """Each value's offset and size, or None if PyArrow had to unpack them."""
    values = bytes_of(column.values if lists_bytes(column.type) else column)
    if values.null_count == len(values):
        return without_bytes(len(values))
    addresses, sizes = extents(values)
    sizes = sizes * values.is_valid().to_numpy(zero_copy_only=False)
    offsets = np.where(sizes > 0, addresses - data.address, 0)
    inside = np.all((offsets >= 0) & (offsets + sizes <= data.size))
    return np.stack([offsets, sizes], axis=1) if inside else None


def _links_in_packed(file: IpcFile, number: int, column: int) -> Links | None:
    try:
        return links_in(file.path, pc.struct_field(file.read_column(number, column), "path"))
    except _native.SampleFailure:
        return None  # its rows will say that the batch is damaged


def _read_batch(file: IpcFile, number: int, column: int, ahead: ReadAhead | None) -> list[pa.Array]:
    return [file.read_column(number, column, ahead)]
