"""Reads details of Arrow IPC messages that PyArrow doesn't expose.

The metadata is flatbuffers, whose fields are numbered as in Arrow's Message.fbs and File.fbs.
Damaged metadata raises `struct.error` or one of PyArrow's errors.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

MAGIC = b"ARROW1\0\0"
FOOTER_END = 10  # the footer's size, and the magic word again


class Message(NamedTuple):
    is_batch: bool
    start: int
    end: int


def is_file_form(data: pa.Buffer) -> bool:
    return bool(data[: len(MAGIC)].to_pybytes() == MAGIC)


def walk(
    data: pa.Buffer, start: int, before_each: Callable[[int], None] = lambda start: None
) -> Iterator[Message]:
    stream = pa.BufferReader(data)
    stream.seek(start)
    while start < data.size:
        before_each(start)
        try:
            message = pa.ipc.read_message(stream)
        except EOFError:
            return
        yield Message(message.type == "record batch", start, start := stream.tell())


def batch_starts(data: pa.Buffer) -> list[int]:
    if not is_file_form(data):
        return [message.start for message in walk(data, 0) if message.is_batch]
    end = data.size - FOOTER_END
    footer = data[end - struct.unpack_from("<i", data, end)[0] : end].to_pybytes()
    return [offset for offset, _, _ in _vector(footer, _field(footer, 0, 3), "<3q")]


def is_compressed(data: pa.Buffer, start: int) -> bool:
    """Whether the record batch at offset `start` is compressed."""
    metadata = _metadata(data, start)
    return bool(_field(metadata, _field(metadata, 0, 2), 3))


def null_count(data: pa.Buffer, start: int, schema: pa.Schema, column: str, child: str) -> int:
    """The nulls in a struct's child, in the record batch at `start`, without decompressing it."""
    kind = schema.field(column).type
    before = list(schema)[: schema.get_field_index(column)]
    before += list(kind)[: kind.get_field_index(child)]
    node = 1 + sum(_node_count(field.type) for field in before)
    metadata = _metadata(data, start)
    nodes = _vector(metadata, _field(metadata, _field(metadata, 0, 2), 1), "<2q")
    if node >= len(nodes):
        raise struct.error("a record batch lacks columns")
    return int(nodes[node][1])


def _node_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return 1 + sum(_node_count(kind.field(n).type) for n in range(kind.num_fields))


def _metadata(data: pa.Buffer, start: int) -> bytes:
    return bytes(pa.ipc.read_message(data[start:]).metadata)


def _target(flatbuffer: bytes, pointer: int) -> int:
    return pointer + int(struct.unpack_from("<I", flatbuffer, pointer)[0])


def _field(flatbuffer: bytes, pointer: int, number: int) -> int:
    """The offset of field `number` in the table that `pointer` refers to, or 0 if it is absent."""
    table = _target(flatbuffer, pointer)
    vtable = table - struct.unpack_from("<i", flatbuffer, table)[0]
    size, entry = struct.unpack_from("<H", flatbuffer, vtable)[0], 4 + 2 * number
    offset = struct.unpack_from("<H", flatbuffer, vtable + entry)[0] if entry < size else 0
    return int(table + offset) if offset else 0


def _vector(flatbuffer: bytes, pointer: int, item: str) -> list[tuple[Any, ...]]:
    if not pointer:
        return []
    start = _target(flatbuffer, pointer)
    size = struct.unpack_from("<I", flatbuffer, start)[0] * struct.calcsize(item)
    return list(struct.iter_unpack(item, flatbuffer[start + 4 : start + 4 + size]))
