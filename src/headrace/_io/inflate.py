"""Unpacks whole files."""

import zlib

from .._errors import SourceError
from .cache import Write
from .retry import check_cancelled
from .url import Location

GZIP = b"\x1f\x8b"

_PACKED_BYTES = 64 << 10  # small, since zlib copies the unused input after each stream
_UNPACKED_BYTES = 1 << 20


def inflate(path: Location, write: Write) -> None:
    """Reads GZIP and ZLIB, and several streams end to end, as `cat` leaves them."""
    with path.open("rb") as file:
        packed = file.read(_PACKED_BYTES)
        while packed:
            stream = zlib.decompressobj(zlib.MAX_WBITS + 32)
            while not stream.eof:
                packed = packed or file.read(_PACKED_BYTES)
                try:
                    data = stream.decompress(packed, _UNPACKED_BYTES)
                except zlib.error as error:
                    offset = file.tell() - len(packed)
                    raise SourceError(f"{path}: damaged from offset {offset} on: {error}") from None
                if not data and not packed:
                    raise SourceError(f"{path}: at offset {file.tell()}: the file is cut off")
                write(data)
                check_cancelled()
                packed = stream.unconsumed_tail
            # Tools that write whole blocks, such as bsdtar to a pipe, pad the stream with zeros.
            packed = stream.unused_data.lstrip(b"\0")
            while not packed and (more := file.read(_PACKED_BYTES)):
                packed = more.lstrip(b"\0")
