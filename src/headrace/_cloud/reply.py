"""What a request ends in, on a web server or in a bucket, unless it is worth another try."""

from http.client import responses
from typing import NamedTuple

from .._retry import TransientError

Span = tuple[int, int]  # offset and size

CONNECT_SECONDS = 5
SILENT_SECONDS = 30  # within one request, which may take any time while bytes arrive

_PERMANENT = (501, 505)  # of the server's own errors


class Reply(NamedTuple):
    data: bytes
    size: int  # of the whole object
    tag: str  # changes with the object


class RefusedError(Exception):
    """Asking again would not help."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status


def error_for(status: int, detail: str = "") -> Exception:
    reason = f"the server answers {status} {responses.get(status, '')}".rstrip()
    reason += f": {detail}" if detail else ""
    if status in (408, 425, 429) or (500 <= status < 600 and status not in _PERMANENT):
        return TransientError(reason)
    return RefusedError(reason, status)
