"""Reads one Parquet file's small columns, and lists the row groups of its binary ones."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ... import _native
from ..._errors import SourceError
from ..._io.data_file import DataFile
from ..._io.sequential import AsFile, Pace, ReadAhead
from ..._io.stores.reply import Span
from ..._io.url import Location, Url
from ..arrow_errors import damage_as
from ..arrow_joining import concatenated
from ..ipc import has_path, lists_bytes
from ..small_columns import FileColumns, reaches
from .blobs import InPlace, Packed, Part, without_bytes
from .links import links_in
from .list_cells import serialized
from .table import Request, Table

_ROWS_AT_ONCE = 64  # while a row group is unpacked
_READ_AT_ONCE = 8 << 20
_WHOLE_UP_TO = 32 << 20  # a column of a row group that is read ahead is taken without a copy
_SMALL_PACE = Pace(_READ_AT_ONCE, 8)
_HEADER_GAP = 1024  # some writers put a column's metadata after it
_FOOTER_END = 8  # the footer's size, and the magic word


def read_parquet(path: Location, request: Request) -> Table:
    file = DataFile(path)
    explained = damage_as(SourceError, f"{path}: no Parquet file, or cut off or damaged")
    with file.checked(), explained:
        return _read(file, request)


def _reopen(path: Location, request: Request) -> DataFile:
    return read_parquet(path, request.anew()).file


def read_footer(path: Location) -> tuple[pq.FileMetaData, pa.Schema]:
    with _opened(path, None, ()) as reader:
        return reader.metadata, reader.schema_arrow


def _read(file: DataFile, request: Request) -> Table:
    metadata, schema = read_footer(file.path)
    small, binary, with_path = request.split(file.path, schema)
    # Not metadata.schema: its reference cycle keeps each footer until the next garbage collection.
    described = list(map(pq.ParquetSchema(metadata).column, range(metadata.num_columns)))
    leaves = [column.path for column in described]
    groups = {n: g for n in range(metadata.num_row_groups) if (g := metadata.row_group(n)).num_rows}
    encoded = [
        n
        for n, leaf in enumerate(described)
        if _reads_as_dictionary(leaf, (g.column(n) for g in groups.values()))
    ]
    # Class names can make up most of a footer. Such a footer is reread each time, to save memory.
    notes = sum(map(len, (metadata.metadata or {}).values()))
    footer = metadata if 2 * notes < metadata.serialized_size else None

    def chunks_of(names: list[str]) -> Iterator[pq.ColumnChunkMetaData]:
        numbers = [n for n, leaf in enumerate(leaves) if any(reaches(leaf, own) for own in names)]
        return (group.column(n) for group in groups.values() for n in numbers)

    source: Location | ReadAhead = file.path
    if isinstance(source, Url):  # else each row group's columns would wait for the server in turn
        source = ReadAhead(file, map(_span, chunks_of(small)), _SMALL_PACE, gap=_HEADER_GAP)
    with _opened(source, metadata, encoded) as reader:

        def read(number: int, columns: list[str]) -> pa.Table:
            return reader.read_row_group(number, columns, use_threads=False)

        def paths(number: int, name: str) -> pa.Array:
            chunks = read(number, [f"{name}.path"])[name].chunks
            return concatenated([pc.struct_field(chunk, "path") for chunk in chunks])

        def part(name: str, number: int) -> Part:
            kind, group = schema.field(name).type, groups[number]
            if lists_bytes(kind):
                own = [group.column(n) for n, leaf in enumerate(leaves) if reaches(leaf, name)]
                return _lists(file, footer, number, group.num_rows, name, own)
            leaf = f"{name}.bytes" if pa.types.is_struct(kind) else name
            chunk = group.column(leaves.index(leaf)) if leaf in leaves else None
            nulls = _null_count(chunk, group.num_rows)
            links = None
            if has_path(kind) and nulls != 0:
                links = links_in(file.path, paths(number, name))
            if chunk is None or nulls == group.num_rows:
                return InPlace(file, without_bytes(group.num_rows), links)
            size = chunk.total_uncompressed_size
            may_repeat = leaves.index(leaf) in encoded and chunk.has_dictionary_page
            unpack = partial(
                _read_group,
                file.path,
                footer,
                number,
                leaf,
                chunk.total_compressed_size,
                size * may_repeat,
            )
            return Packed(file, number, group.num_rows, size, _span(chunk), unpack, links)

        pieces: dict[str, list[pa.Array]] = {}
        for number in groups:
            table = read(number, small)
            for name in small:
                # Convert now, or all the row groups' dictionaries would be in memory together.
                pieces.setdefault(name, []).append(concatenated(table[name].chunks))
            for name in with_path:
                pieces.setdefault(f"{name}.path", []).append(paths(number, name))
        blobs = {name: [part(name, number) for number in groups] for name in binary}

    arrays = {name: concatenated(parts) for name, parts in pieces.items()}
    rows = sum(group.num_rows for group in groups.values())
    if any(len(array) != rows for array in arrays.values()):
        raise pa.ArrowInvalid(f"a column has not the {rows} rows that the footer says")
    chunks = chunks_of([*small, *(f"{name}.path" for name in binary)])
    file.note_index(
        _stored_bytes(file, metadata, chunks), partial(_reopen, file.path, request.anew())
    )
    columns = FileColumns(file.path, rows, schema.names, arrays, request.class_names(schema))
    return Table(file, columns, blobs)


def _lists(
    file: DataFile,
    footer: pq.FileMetaData | None,
    number: int,
    rows: int,
    name: str,
    chunks: list[pq.ColumnChunkMetaData],
) -> Packed:
    """A row group of a column of lists, which has a chunk for its bytes and one for its paths."""
    start = min(_span(chunk)[0] for chunk in chunks)
    stored_size = max(sum(_span(chunk)) for chunk in chunks) - start
    read = partial(
        serialized, partial(_read_group, file.path, footer, number, name, stored_size, 0)
    )
    size = sum(chunk.total_uncompressed_size for chunk in chunks)
    return Packed(file, number, rows, size, (start, stored_size), read, None, has_lists=True)


def _reads_as_dictionary(column: pq.ColumnSchema, chunks: Iterator[pq.ColumnChunkMetaData]) -> bool:
    """True for text and bytes, so that a value that many rows repeat is held in memory once."""
    if column.physical_type != "BYTE_ARRAY" or column.logical_type.type not in ("STRING", "NONE"):
        return False
    return not any("DELTA" in name for chunk in chunks for name in chunk.encodings)  # PyArrow can't


def _null_count(chunk: pq.ColumnChunkMetaData | None, rows: int) -> int | None:
    if chunk is None or chunk.physical_type == "INT32":  # INT32 stores a null-typed column
        return rows
    statistics = chunk.statistics
    return statistics.null_count if statistics is not None and statistics.has_null_count else None


def _span(chunk: pq.ColumnChunkMetaData) -> Span:
    start = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
    return start, chunk.total_compressed_size


def _stored_bytes(
    file: DataFile, metadata: pq.FileMetaData, chunks: Iterator[pq.ColumnChunkMetaData]
) -> Iterator[bytes]:
    """The raw bytes of the footer and of the given column chunks."""
    size = metadata.serialized_size + _FOOTER_END
    with file.path.open("rb", buffering=0) as opened:
        yield os.pread(opened.fileno(), size, file.size - size)
        for chunk in chunks:
            start, size = _span(chunk)
            end = min(start + size, file.size)
            for at in range(max(start, 0), end, _READ_AT_ONCE):
                yield os.pread(opened.fileno(), min(end - at, _READ_AT_ONCE), at)


@contextlib.contextmanager
def _opened(
    path: Location | ReadAhead,
    metadata: pq.FileMetaData | None,
    encoded: Sequence[int | str],
    *,
    is_buffered: bool = True,
) -> Iterator[pq.ParquetFile]:
    with AsFile(path) if isinstance(path, ReadAhead) else path.open("rb", buffering=0) as file:
        yield pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=encoded,
            buffer_size=_READ_AT_ONCE * is_buffered,
            pre_buffer=False,
            page_checksum_verification=True,
        )


def _read_group(
    path: Location,
    metadata: pq.FileMetaData | None,
    number: int,
    leaf: str,
    stored_size: int,
    encoded_size: int,
    ahead: ReadAhead | None,
) -> Iterator[pa.Array]:
    """Yields a column a few rows at a time. If the rows outgrow `encoded_size` (0 without a
    dictionary), values repeat, so the rest are read at once as a dictionary array."""
    with damage_as(_native.SampleFailure, "its row group is damaged"):
        rows = size = 0
        is_buffered = not ahead or stored_size > _WHOLE_UP_TO
        at_once = _ROWS_AT_ONCE if is_buffered else 4 * _ROWS_AT_ONCE
        with _opened(ahead or path, metadata, (), is_buffered=is_buffered) as file:
            for batch in file.iter_batches(at_once, [number], [leaf], use_threads=False):
                size += batch.nbytes
                if encoded_size and size > 2 * encoded_size:
                    break
                rows += len(batch)
                yield batch.column(0)
            else:
                return
        with _opened(path, metadata, [leaf]) as file:
            yield from file.read_row_group(number, [leaf], use_threads=False)[0][rows:].chunks
