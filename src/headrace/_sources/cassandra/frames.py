"""Requests in Cassandra's native protocol, version 4. Replies are parsed natively.

Note [Column types]: a read could ask for a result without metadata, and save some 60 bytes. But a
statement's id depends only on its text. If a table is made again with other types, and any other
client prepares the same text, our reads go on without a sign, and a float's bytes would pass for an
int. So each reply carries its types, and they must be those that the source was opened with.
"""

import struct
from collections.abc import Iterable

from ... import _native

_HEADER = struct.Struct(">BBhBi")  # version, flags, stream, opcode, length
_STARTUP, _PREPARE, _EXECUTE, _AUTH_RESPONSE = 0x01, 0x09, 0x0A, 0x0F
_HAS_VALUES = 1
_REFUSALS = (0x2000, 0x2100, 0x2200, 0x2300)  # syntax, permission, validity, configuration

VERSION = 4
STREAMS = 1 << 15
KEY_BYTES = 16
UNPREPARED = 0x2500


def short_bytes(value: bytes) -> bytes:
    return len(value).to_bytes(2) + value


def long_bytes(value: bytes | None) -> bytes:
    return b"\xff" * 4 if value is None else len(value).to_bytes(4) + value


def _frame(stream: int, opcode: int, body: bytes) -> bytes:
    return _HEADER.pack(VERSION, 0, stream, opcode, len(body)) + body


def startup() -> bytes:
    return _frame(0, _STARTUP, b"\0\1" + short_bytes(b"CQL_VERSION") + short_bytes(b"3.0.0"))


def auth_response(token: bytes | None) -> bytes:
    return _frame(0, _AUTH_RESPONSE, long_bytes(token))


def prepare(stream: int, text: str) -> bytes:
    return _frame(stream, _PREPARE, long_bytes(text.encode()))


def joined(key: bytes, *others: bytes | None) -> bytes:
    """A statement's values as `executes` takes them. A lone key stays as it is."""
    return b"".join([key, *map(long_bytes, others)])


def executes(
    statement_id: bytes, consistency: int, count: int, rows: Iterable[tuple[int, bytes]]
) -> bytes:
    """One frame for each stream and its `count` values."""
    start = short_bytes(statement_id)
    start += struct.pack(">HBHi", consistency, _HAS_VALUES, count, KEY_BYTES)
    size, pack = len(start), struct.Struct(f"{_HEADER.format}{len(start)}s").pack
    return b"".join(
        [pack(VERSION, 0, stream, _EXECUTE, size + len(own), start) + own for stream, own in rows]
    )


def is_refusal(message: _native.CqlMessage) -> bool:
    """Whether it is an error that another attempt would meet again."""
    return message.error_code in _REFUSALS


def described(message: _native.CqlMessage) -> str:
    is_error = message.kind is _native.CqlKind.error
    return message.text.decode(errors="replace") if is_error else "an unexpected reply"
