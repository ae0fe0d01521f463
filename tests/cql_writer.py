"""Replies of a Cassandra node, written from the specification of protocol version 4."""

import struct

ERROR, READY, AUTHENTICATE, RESULT, CHALLENGE = 0x00, 0x02, 0x03, 0x08, 0x0E
BLOB, INT, TEXT = b"\0\x03", b"\0\x09", b"\0\x0d"


def string(value):
    return struct.pack(">H", len(value)) + value


def cell(value):
    return struct.pack(">i", -1) if value is None else struct.pack(">i", len(value)) + value


# A vector, a map of text to lists, a tuple, and a user's type.
NESTED_TYPES = [
    b"\0\0" + string(b"org.apache.cassandra.db.marshal.VectorType(FloatType, 2)"),
    b"\0\x21" + TEXT + b"\0\x20" + INT,
    b"\0\x31\0\2" + INT + b"\0\x22" + TEXT,
    b"\0\x30" + string(b"space") + string(b"spot") + b"\0\1" + string(b"x") + INT,
]


def frame(opcode, body=b"", stream=0, *, with_extras=False):
    """The extras are a tracing id, a warning and a custom payload."""
    if with_extras:
        body = bytes(16) + b"\0\1" + string(b"slow") + b"\0\1" + string(b"k") + cell(b"v") + body
    return struct.pack(">BBhBi", 0x84, 14 * with_extras, stream, opcode, len(body)) + body


def _columns(types, one_table):
    table = string(b"space") + string(b"table")
    each = b"".join(table * (not one_table) + string(b"column") + kind for kind in types)
    return table * one_table + each


def rows(types, *values, one_table=True):
    start = struct.pack(">iii", 2, one_table, len(types)) + _columns(types, one_table)
    return start + struct.pack(">i", len(values)) + b"".join(cell(v) for row in values for v in row)


def prepared(statement_id, types):
    markers = struct.pack(">iiiH", 1, 1, 1, 0) + _columns([b"\0\x0c"], True)
    result = struct.pack(">ii", 1, len(types)) + _columns(types, True)
    return struct.pack(">i", 4) + string(statement_id) + markers + result


def error(code, message):
    return struct.pack(">i", code) + string(message)
