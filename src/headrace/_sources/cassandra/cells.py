"""Has the driver decode cells, so that values of every CQL type are the ones its users know."""

from typing import Any

from cassandra.protocol import ProtocolHandler

from ..npy import BadValueError
from .frames import VERSION, long_bytes, short_bytes

_RESULT = 0x08
_ROWS_OF_ONE_COLUMN = b"".join(number.to_bytes(4) for number in (2, 1, 1))  # kind, flags, columns


def decoded(column: str, wire_type: bytes, cells: list[bytes | None]) -> list[Any]:
    """Gives the driver the cells as one result. A `BadValueError` does not say which was bad."""
    names = b"".join(map(short_bytes, (b"", b"", column.encode())))  # after a keyspace and a table
    body = [_ROWS_OF_ONE_COLUMN, names, wire_type, len(cells).to_bytes(4), *map(long_bytes, cells)]
    try:
        result = ProtocolHandler.decode_message(
            VERSION, {}, 0, 0, _RESULT, b"".join(body), None, None
        )
    except Exception as error:  # the driver's have no common base
        raise BadValueError(str(error)) from None  # such as a timestamp beyond the year 9999
    return [value for (value,) in result.parsed_rows]
