"""The replies and errors of requests to web servers and buckets."""

import gzip
import io
import zlib
from http.client import responses
from typing import NamedTuple

from ..retry import TransientError

Span = tuple[int, int]  # offset and size
Buffer = bytes | memoryview

CONNECT_SECONDS = 5
SILENT_SECONDS = 30  # the longest silence; a request has no time limit while bytes arrive

_MOST_UNPACKED_BYTES = 1 << 30
_PERMANENT = (501, 505)  # the 5xx statuses that are not worth retrying


class Reply(NamedTuple):
    data: Buffer  # of a range, only the start if the connection has dropped
    size: int  # of the whole object
    tag: str  # changes with the object
    encoding: str = ""  # its Content-Encoding


class RefusedError(Exception):
    """Asking again would not help."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


class ThrottledError(TransientError):
    """The server asks for fewer requests, which says nothing about the object."""


def error_for(status: int, detail: str = "") -> Exception:
    reason = f"the server answers {status} {responses.get(status, '')}".rstrip()
    reason += f": {detail}" if detail else ""
    if status == 429 or detail.startswith("SlowDown"):
        return ThrottledError(reason)
    if status in (408, 425) or (500 <= status < 600 and status not in _PERMANENT):
        return TransientError(reason)
    return RefusedError(reason, status)


def unpacked(reply: Reply) -> bytes:
    """The body, decompressed. Servers send a gzip-stored object as gzip, whatever we accept."""
    if "gzip" not in reply.encoding.lower() or reply.data[:2] != b"\x1f\x8b":
        return bytes(reply.data)
    body = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(reply.data)) as file:
            while body.write(file.read(1 << 20)):
                if body.tell() > _MOST_UNPACKED_BYTES:
                    raise RefusedError(f"it unpacks to over {_MOST_UNPACKED_BYTES:,} bytes")
    except (OSError, EOFError, zlib.error) as error:
        raise RefusedError(f"its gzip encoding is damaged: {error}") from None
    return body.getvalue()
