"""A web server on loopback that serves files from memory, and can be told to misbehave."""

import os
import re
import socket
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from delaying_proxy import HOST

DROPS_AFTER = 3000


class WebServer(ThreadingHTTPServer):
    """`fault(request)` gives None, a status, (status, headers, body), or one of these words:

    "chunked": no Content-Length. "short": half of the range, with a length that says so.
    "cut": it hangs up in the body. "whole": it ignores the range. "silent": it never answers.
    "drop": it hangs up after `DROPS_AFTER` bytes of the body. "reset": it does so with a reset.
    """

    request_queue_size = 512

    def __init__(self, tls=None):
        super().__init__((HOST, 0), _Handler)
        self.files, self.requests, self.connections = {}, [], 0
        self.fault, self.stopped = lambda request: None, threading.Event()
        self.url = f"http{'s' * bool(tls)}://{HOST}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def targets(self):
        return [request.path for request in self.requests]

    def fail(self, times, fault, when=""):
        """The next requests whose target has `when` in it."""
        left = [fault] * times
        self.fault = lambda request: left.pop() if left and when in request.path else None

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass


class _Request:
    def __init__(self, handler):
        self.method, self.headers = handler.command, handler.headers
        self.files = handler.server.files
        self.path = handler.requestline.split()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self):
        super().setup()
        self.server.connections += 1

    def do_GET(self):
        self.server.requests.append(request := _Request(self))
        fault = self.server.fault(request)
        if fault == "silent":
            self.server.stopped.wait()
        if self.server.stopped.is_set():
            self.close_connection = True
            return
        name = unquote(re.sub(r"^http://[^/]*|\?.*", "", request.path)[1:])
        if isinstance(fault, tuple):
            status, headers, body = fault
        elif isinstance(fault, int) or name not in self.server.files:
            status, headers, body = fault if isinstance(fault, int) else 404, {}, b"Sorry."
        else:
            status, headers, body = self._file(self.server.files[name], fault)
        self.send_response(status)
        if fault == "chunked":
            headers["Transfer-Encoding"] = "chunked"
            pieces = [body[at : at + 1000] for at in range(0, len(body), 1000)]
            body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])
        else:
            headers = {"Content-Length": len(body)} | headers
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        ends = {"cut": len(body) // 2, "drop": DROPS_AFTER, "reset": DROPS_AFTER}
        if self.command == "GET":
            self.wfile.write(body[: ends.get(fault)] if isinstance(fault, str) else body)
        self.close_connection = isinstance(fault, str) and ends.get(fault, len(body)) < len(body)
        if fault == "reset" and self.close_connection:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())

    do_HEAD = do_CONNECT = do_GET  # noqa: N815

    def _file(self, data, fault):
        headers = {"ETag": f'"{zlib.crc32(data)}"', "Last-Modified": self.date_time_string(0)}
        if fault == "whole" or "Range" not in self.headers:
            return 200, headers, data
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        if not (part := data[first : last + 1]):
            return 416, {}, b""
        headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(data)}"
        return 206, headers, part[: len(part) // 2] if fault == "short" else part

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web_servers(monkeypatch):
    """Starts another with each call."""
    monkeypatch.setenv("no_proxy", "*")
    started = []
    yield lambda **options: started.append(WebServer(**options)) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def web(web_servers):
    return web_servers()
