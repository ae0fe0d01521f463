"""Single requests to web servers. All are GETs, since a presigned URL allows nothing else."""

import contextlib
import io
import re
import ssl
from collections.abc import Callable, Iterator
from http.client import HTTPConnection, HTTPException, HTTPResponse, InvalidURL
from urllib.parse import quote, urljoin, urlsplit

import numpy as np

from ..retry import TransientError, check_cancelled
from .address import is_web
from .connections import Connections, Server, login
from .reply import Buffer, RefusedError, Reply, Span, error_for

_MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_REPLICA_TRIES = 128  # enough that even millions of reads all reach the right one of a few replicas
_PIECE_BYTES = 8 << 20
_DRAINED_BYTES = 64 << 10  # read this much of an unwanted body to keep its connection
_CONTENT_RANGE = re.compile(r"bytes[ =](\d{1,19})-\d+/(\d{1,19})")
_UNSENDABLE = re.compile(r"[^!-~]+|%(?![0-9a-fA-F]{2})")
_TARGET = re.compile(r"\w+://[^/?#]*([^?#]*)([^#]*)")


IsKnown = Callable[[int, str], bool]  # takes an object's size and tag


class _OtherVersionError(Exception):
    """Raising it closes the connection, which a load balancer may have tied to one replica."""


class Web:
    """An HTTP client. Its methods raise `RefusedError` or `TransientError`."""

    def __init__(self) -> None:
        self._connections = Connections()

    def read_known(self, url: str, span: Span, is_known: IsKnown) -> Reply:
        """Reads a range of the known version of the object, unless the server no longer has it.

        Replicas may have different tags for one file, but tags also differ while an update spreads.
        So a reply with an unknown tag is never trusted: the request is repeated.
        """
        for _ in range(_REPLICA_TRIES):
            with contextlib.suppress(_OtherVersionError):
                return self.read(url, span, span[1], is_known)
            check_cancelled()
        return self.read(url, span, span[1])

    def read(
        self, url: str, span: Span | None, most_bytes: float, is_known: IsKnown | None = None
    ) -> Reply:
        with self._get(url, span) as response:
            if response.status == 206:
                start, size = _content_range(response)
                if start != (span[0] if span else 0):
                    raise TransientError(f"the server sent another range, which starts at {start}")
                if is_known and not is_known(size, _tag(response)):
                    raise _OtherVersionError
                data = _arrived(response, span[1]) if span else _body(response, most_bytes)
                return Reply(data, size, _tag(response))
            if response.status != 200:
                raise error_for(response.status)
            if span is None:
                data, encoding = _body(response, most_bytes), response.headers["Content-Encoding"]
                return Reply(data, len(data), _tag(response), encoding or "")
            # A server may answer a range that covers everything with the plain object.
            if span[0] == 0 and (response.length or 0) <= span[1]:
                with contextlib.suppress(RefusedError):
                    data = _body(response, span[1])
                    if is_known and not is_known(len(data), _tag(response)):
                        raise _OtherVersionError
                    return Reply(data, len(data), _tag(response))
            raise RefusedError("its server doesn't serve ranges: download the file, and open that")

    def describe(self, url: str) -> Reply:
        with self._get(url, (0, 1)) as response:
            if response.status == 206:
                size = _content_range(response)[1]
            elif response.status == 416:  # it has no first byte
                size = 0
            elif response.status != 200:
                raise error_for(response.status)
            else:
                size = response.length or sum(map(len, _pieces(response)))
            return Reply(b"", size, _tag(response))

    @contextlib.contextmanager
    def _get(self, url: str, span: Span | None) -> Iterator[HTTPResponse]:
        """Follows redirects."""
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                with self._exchange(url, span) as response:
                    location = response.status in _REDIRECTS and response.headers["Location"]
                    if not location:
                        yield response
                        return
                # Headers are decoded as Latin-1, so this gives back the server's bytes.
                url = urljoin(url, location.encode("latin-1").decode(errors="surrogateescape"))
                if not is_web(url):
                    raise RefusedError("it redirects to something other than a web server")
            raise RefusedError(f"it redirects more than {_MOST_REDIRECTS} times")
        except ssl.SSLCertVerificationError as error:
            raise RefusedError(
                f"its server's certificate is refused: {error.verify_message} (SSL_CERT_FILE "
                "names the authorities to trust)"
            ) from None
        except (InvalidURL, ValueError):  # their texts may quote the URL
            raise RefusedError("it is no valid URL, or redirects to none") from None
        except (OSError, HTTPException) as error:
            raise TransientError(str(error) or type(error).__name__) from None

    @contextlib.contextmanager
    def _exchange(self, url: str, span: Span | None) -> Iterator[HTTPResponse]:
        parts = urlsplit(url)
        if not parts.hostname:
            raise InvalidURL
        host = parts.hostname.encode("idna").decode()
        server = parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)
        target, headers = _target(url), {"User-Agent": "headrace", "Accept": "*/*"}
        headers |= login("Authorization", parts)
        if span:
            headers["Range"] = f"bytes={span[0]}-{sum(span) - 1}"
        if parts.scheme == "http" and (proxy := self._connections.proxy_for(server)):
            target = f"http://{parts.netloc.rpartition('@')[2].encode('idna').decode()}{target}"
            headers |= login("Proxy-Authorization", proxy)
        connection, response = self._send(server, target, headers)
        try:
            yield response
        except (RefusedError, TransientError):
            self._release(server, connection, response)
            raise
        except BaseException:
            response.close()
            connection.close()
            raise
        self._release(server, connection, response)

    def _send(
        self, server: Server, target: str, headers: dict[str, str]
    ) -> tuple[HTTPConnection, HTTPResponse]:
        reused = self._connections.reuse(server)
        while True:
            connection = reused or self._connections.open(server)
            try:
                connection.request("GET", target, headers=headers)
                return connection, connection.getresponse()
            except BaseException as error:
                connection.close()
                # Servers close idle connections, which is no failure of this request.
                if not (reused and isinstance(error, ConnectionError | ssl.SSLError)):
                    raise
                reused = None

    def _release(self, server: Server, connection: HTTPConnection, response: HTTPResponse) -> None:
        with contextlib.suppress(OSError, HTTPException):
            if response.chunked or (response.length or 0) <= _DRAINED_BYTES:
                response.read(0 if response.will_close else _DRAINED_BYTES)
            if response.isclosed() and not response.length and not response.will_close:
                return self._connections.keep(server, connection)
        response.close()
        return connection.close()


def _target(url: str) -> str:
    """The path and query as given, except for unsendable characters and "." or ".." segments."""
    match = _TARGET.match(url)
    path, query = match.groups() if match else ("", "")
    if "/." in path:
        kept: list[str] = []
        for segment in path.split("/")[1:]:
            if segment == "..":
                del kept[-1:]
            elif segment != ".":
                kept.append(segment)
        path = "/" + "/".join(kept)
    return _UNSENDABLE.sub(
        lambda odd: quote(odd[0], errors="surrogateescape"), (path or "/") + query
    )


def _tag(response: HTTPResponse) -> str:
    return response.headers["ETag"] or response.headers["Last-Modified"] or ""


def _content_range(response: HTTPResponse) -> tuple[int, int]:
    """Where the reply starts, and the size of the whole object."""
    if not (match := _CONTENT_RANGE.match(response.headers["Content-Range"] or "")):
        raise RefusedError("its server sends a range, but not the file's size in Content-Range")
    return int(match[1]), int(match[2])


def _pieces(response: HTTPResponse) -> Iterator[bytes]:
    while piece := response.read(_PIECE_BYTES):
        yield piece
        check_cancelled()
    if response.length:
        raise TransientError(f"the reply broke off {response.length:,} bytes before its end")


def _arrived(response: HTTPResponse, most_bytes: int) -> Buffer:
    """As much of the body as comes before the connection drops, straight from the socket."""
    buffer, filled = np.empty(min(most_bytes, response.length or most_bytes), np.uint8).data, 0
    # The response's own `readinto` loses what it has read on an error, and its `readinto1` copies.
    body = response.fp if response.length else response
    try:
        # What came with the headers is taken alone, or an error in reading on would lose it.
        first = body.read1(min(len(buffer), io.DEFAULT_BUFFER_SIZE))
        buffer[: (filled := len(first))] = first
        while filled < len(buffer) and (count := body.readinto1(buffer[filled:])):
            filled += count
            check_cancelled()
    except (OSError, HTTPException):
        if not filled:
            raise
        response.will_close = True
    if response.length:
        response.length -= filled
    return buffer[:filled]


def _body(response: HTTPResponse, most_bytes: float) -> bytes:
    body, pieces = io.BytesIO(), _pieces(response)
    while body.tell() + (response.length or 0) <= most_bytes:
        if (piece := next(pieces, None)) is None:
            return body.getvalue()
        body.write(piece)
    raise RefusedError(f"it is larger than the limit of {most_bytes:,} bytes")
