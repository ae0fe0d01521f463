"""What one Arrow or Parquet file holds: its small columns, and where its binary values lie."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ... import _native
from ..._cloud.url import Location
from ..._errors import SourceError
from ..data_file import DataFile
from ..ipc import IpcFile, batches, copied, extents, holds_bytes, open_ipc
from .blobs import InPlace, Packed, Part, bytes_of

IsWanted = Callable[[str], bool]

_ROWS_AT_ONCE = 64  # while a row group is unpacked
_READ_AT_ONCE = 8 << 20


@dataclass(frozen=True)
class Table:
    file: DataFile
    schema: pa.Schema
    rows: int
    columns: dict[str, pa.Array]
    blobs: dict[str, list[Part]]

    @property
    def path(self) -> Location:
        return self.file.path


def _split(path: Location, schema: pa.Schema, is_wanted: IsWanted) -> tuple[list[str], list[str]]:
    """The names of the small columns that are wanted, and of all binary ones."""
    if len(set(schema.names)) < len(schema.names):
        raise SourceError(f"{path}: two columns have one name: {schema.names}")
    binary = [field.name for field in schema if holds_bytes(field.type)]
    return [name for name in schema.names if name not in binary and is_wanted(name)], binary


def read_arrow(path: Location, is_wanted: IsWanted) -> Table:
    file = IpcFile(path)
    with file.survey(None) as data:
        schema = open_ipc(data).schema
        small, binary = _split(path, schema, is_wanted)
        first = next(filter(len, batches(data, None)), None)
        is_packed = bool(first and any(_ranges(first[name], data) is None for name in binary))
        # PyArrow unpacks all that it is asked for.
        included = list(map(schema.get_field_index, small or binary[:1])) if is_packed else None
        pieces: dict[str, list[pa.Array]] = {name: [] for name in small}
        counts, ranges = [], []
        for batch in batches(data, included):
            counts.append(len(batch))
            ranges.append({n: None if is_packed else _ranges(batch[n], data) for n in binary})
            for name in small:
                batch[name].validate(full=True)
                pieces[name].append(batch[name])
        columns = {name: copied(parts) for name, parts in pieces.items() if parts}

    def part(name: str, number: int) -> Part:
        if (own := ranges[number][name]) is not None:
            return InPlace(file.data_file, own)
        read = partial(_read_batch, file, number, schema.get_field_index(name))
        return Packed(
            file.data_file, number, counts[number], file.size * counts[number] // rows, read
        )

    rows, filled = sum(counts), np.flatnonzero(counts).tolist()
    blobs = {name: [part(name, number) for number in filled] for name in binary}
    return Table(file.data_file, schema, rows, columns, blobs)


def _ranges(column: pa.Array, data: pa.Buffer) -> np.ndarray | None:
    """None if PyArrow had to unpack the values."""
    if not len(column):
        return np.zeros((0, 2), np.int64)
    values = bytes_of(column)
    addresses, sizes = extents(values)
    sizes = sizes * values.is_valid().to_numpy(zero_copy_only=False)
    offsets = np.where(sizes > 0, addresses - data.address, 0)
    inside = np.all((offsets >= 0) & (offsets + sizes <= data.size))
    return np.stack([offsets, sizes], axis=1) if inside else None


def _read_batch(file: IpcFile, number: int, column: int) -> list[pa.Array]:
    return [file.read_column(number, column)]


def read_parquet(path: Location, is_wanted: IsWanted) -> Table:
    data_file = DataFile(path)
    try:
        with data_file.checked(), _opened(path, None) as file:
            schema, metadata = file.schema_arrow, file.metadata
            small, binary = _split(path, schema, is_wanted)
            table = file.read(small, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise  # not the file's fault
        raise SourceError(f"{path}: no Parquet file, or cut off or damaged: {error}") from None
    leaves = [metadata.schema.column(n).path for n in range(metadata.num_columns)]

    def part(name: str, number: int) -> Part:
        leaf = f"{name}.bytes" if pa.types.is_struct(schema.field(name).type) else name
        group = metadata.row_group(number)
        size = group.column(leaves.index(leaf)).total_uncompressed_size
        return Packed(
            data_file,
            number,
            group.num_rows,
            size,
            partial(_read_group, path, metadata, number, leaf),
        )

    blobs = {name: [part(name, n) for n in range(metadata.num_row_groups)] for name in binary}
    columns = {name: copied(table[name].chunks) for name in small if table[name].chunks}
    return Table(data_file, schema, metadata.num_rows, columns, blobs)


@contextlib.contextmanager
def _opened(path: Location, metadata: pq.FileMetaData | None) -> Iterator[pq.ParquetFile]:
    with path.open("rb", buffering=0) as file:
        yield pq.ParquetFile(
            file,
            metadata=metadata,
            buffer_size=_READ_AT_ONCE,
            pre_buffer=False,
            page_checksum_verification=True,
        )


def _read_group(
    path: Location, metadata: pq.FileMetaData, number: int, leaf: str
) -> Iterator[pa.Array]:
    try:
        with _opened(path, metadata) as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, [number], [leaf], use_threads=False):
                yield batch.column(0)
    except (pa.ArrowException, OSError) as error:
        raise _native.SampleFailure(f"its row group is damaged: {error}") from None
