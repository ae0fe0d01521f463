"""A pool of connections to web servers, direct or through the environment's proxy.

It uses `http.client`, which sends a URL byte for byte. obstore and urllib3 both normalize URLs,
which breaks signatures, and urllib3 takes twice as long per request.
"""

import base64
import contextlib
import ssl
import threading
import urllib.request
import weakref
from functools import cached_property
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import SplitResult, unquote, urlsplit

from .reply import CONNECT_SECONDS, SILENT_SECONDS

MOST_CONNECTIONS = 512  # in use, or idle. A process may have as few as 1,024 descriptors

Server = tuple[str, str, int]  # scheme, host and port


class Connections:
    """A thread-safe pool of idle connections."""

    def __init__(self) -> None:
        self._proxies = urllib.request.getproxies_environment()
        self._idle: dict[Server, list[HTTPConnection]] = {}  # most recently used last
        self._idle_count = 0
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._idle)

    def proxy_for(self, server: Server) -> SplitResult | None:
        scheme, host, port = server
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        if not proxy or urllib.request.proxy_bypass_environment(f"{host}:{port}", self._proxies):  # type: ignore[attr-defined]
            return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    def reuse(self, server: Server) -> HTTPConnection | None:
        """An idle connection, if there is one. The server may have closed it meanwhile."""
        with self._lock:
            return self._take(server, -1) if server in self._idle else None

    def open(self, server: Server) -> HTTPConnection:
        scheme, host, port = server
        proxy = self.proxy_for(server)
        first = (proxy.hostname or "", proxy.port or 80) if proxy else (host, port)
        connection: HTTPConnection
        if scheme == "https":
            connection = HTTPSConnection(*first, timeout=CONNECT_SECONDS, context=self._tls)
            if proxy:
                connection.set_tunnel(host, port, login("Proxy-Authorization", proxy))
        else:
            connection = HTTPConnection(*first, timeout=CONNECT_SECONDS)
        try:
            connection.connect()
        except BaseException:
            connection.close()
            raise
        connection.sock.settimeout(SILENT_SECONDS)
        return connection

    def keep(self, server: Server, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle[server] = idle = self._idle.pop(server, [])
            idle.append(connection)
            self._idle_count += 1
            if self._idle_count > MOST_CONNECTIONS:
                self._take(next(iter(self._idle)), 0).close()

    def _take(self, server: Server, which: int) -> HTTPConnection:
        connection = self._idle[server].pop(which)
        self._idle_count -= 1
        if not self._idle[server]:
            del self._idle[server]
        return connection

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def login(header: str, url: SplitResult) -> dict[str, str]:
    """The header for the user and password in a URL, if it has any."""
    if url.username is None:
        return {}
    secret = unquote(f"{url.username}:{url.password or ''}").encode()
    return {header: f"Basic {base64.b64encode(secret).decode()}"}


def _close_all(idle: dict[Server, list[HTTPConnection]]) -> None:
    for connections in list(idle.values()):
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.close()
