"""The native parser, on replies that a healthy server seldom or never sends."""

import pytest

from headrace import _native

import cql_writer as cql

ROW = cql.rows([cql.BLOB, cql.INT, cql.TEXT], [b"image", None, b"name"])


def fed(data, piece=1 << 20):
    wire = _native.CqlWire(_native.CqlBuffers())
    for start in range(0, len(data), piece):
        wire.feed(memoryview(data[start : start + piece]))
    return wire


@pytest.mark.parametrize("piece", [1, 7, 1000])
def test_rows_are_the_same_however_their_bytes_arrive(piece):
    data = cql.frame(cql.RESULT, ROW, 300) + cql.frame(cql.RESULT, ROW, 2, with_extras=True)
    ((types, streams, samples),) = fed(data, piece).take_rows()
    assert (types, streams) == (cql.BLOB + cql.INT + cql.TEXT, [300, 2])
    for sample in samples:
        assert sample.image() == b"image"
        assert [sample.features().strings(n, False)[0] for n in range(2)] == [[], [b"name"]]


def test_each_row_keeps_its_own_types():
    kinds = [cql.INT, cql.TEXT, cql.INT]
    bodies = [cql.rows([cql.BLOB, kind], [b"image", b"1234"]) for kind in kinds]
    rows = fed(
        b"".join(cql.frame(cql.RESULT, body, n) for n, body in enumerate(bodies))
    ).take_rows()
    assert [own[:2] for own in rows] == [(cql.BLOB + kind, [n]) for n, kind in enumerate(kinds)]


def test_nested_types_are_kept_as_written():
    (message,) = fed(cql.frame(cql.RESULT, cql.prepared(b"id", cql.NESTED_TYPES))).take_messages()
    assert (message.text, message.types) == (b"id", cql.NESTED_TYPES)


def test_a_row_that_is_cut_anywhere_is_no_sample():
    for size in range(len(ROW)):
        wire = fed(cql.frame(cql.RESULT, ROW[:size]))
        assert (wire.failure, wire.take_rows()) == ("the reply is cut short", [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"HTTP/1.1 400 Bad Request", "not in protocol version 4"),
        (b"\x84\0\0\0\x08\x7f\xff\xff\xff", "longer than the protocol allows"),
        (b"\x84\1\0\0\x08\0\0\0\1x", "compressed"),
        (cql.frame(cql.RESULT, cql.rows([cql.BLOB], [b"a"], [b"b"])), "several rows"),
        (cql.frame(cql.RESULT, cql.rows([b"\0\x20" * 100 + cql.INT])), "nested too deeply"),
        (cql.frame(cql.RESULT, cql.rows([b"\0\x7f"])), "type is unknown"),
    ],
)
def test_a_bad_reply_fails_its_connection(data, cause):
    wire = fed(data + cql.frame(cql.RESULT, ROW))
    assert cause in wire.failure
    assert not wire.take_rows()
