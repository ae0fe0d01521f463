"""Unpacks files that are compressed whole."""

import zlib
from collections.abc import Iterable, Iterator
from functools import partial

from .._errors import SourceError
from .cache import Write
from .retry import check_cancelled
from .stores.reply import Buffer
from .url import Location

GZIP = b"\x1f\x8b"

_PACKED_BYTES = 64 << 10  # small, since zlib copies the unused input after each stream
_UNPACKED_BYTES = 1 << 20


class DamagedError(Exception):
    """A file's own bytes are wrong or missing, so it is no use to read them again."""


def inflate(path: Location, write: Write) -> None:
    with path.open("rb") as file:
        try:
            for data in inflated(iter(partial(file.read, _PACKED_BYTES), b"")):
                write(data)
        except DamagedError as error:
            raise SourceError(f"{path}: {error}") from None


def inflated(pieces: Iterable[Buffer]) -> Iterator[bytes]:
    """Reads GZIP and ZLIB, and several streams end to end, as `cat` leaves them."""
    small = (
        bytes(piece[at : at + _PACKED_BYTES])
        for piece in pieces
        for at in range(0, len(piece), _PACKED_BYTES)
    )
    offset = 0

    def read() -> bytes:
        nonlocal offset
        offset += len(packed := next(small, b""))
        return packed

    packed = read()
    while packed:
        stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
        while not stream.eof:
            packed = packed or read()
            try:
                data = stream.decompress(packed, _UNPACKED_BYTES)
            except zlib.error as error:
                start = offset - len(packed)
                raise DamagedError(f"damaged from offset {start} on: {error}") from None
            if not data and not packed:
                raise DamagedError(f"at offset {offset}: the file is cut off")
            if data:
                yield data
            check_cancelled()
            packed = stream.unconsumed_tail
        # Tools that write whole blocks, such as bsdtar to a pipe, pad the stream with zeros.
        packed = stream.unused_data.lstrip(b"\0")
        while not packed and (more := read()):
            packed = more.lstrip(b"\0")
