"""A TCP proxy on loopback that adds latency, and limits no bandwidth."""

import contextlib
import queue
import socket
import threading
import time
from typing import Self

HOST = "127.0.0.1"


class DelayingProxy:
    """Half of `round_trip` is added in each direction. It may be changed at any time."""

    def __init__(self, target_port: int, round_trip: float = 0) -> None:
        self.round_trip = round_trip
        self.bytes_from_target = 0
        self._target_port = target_port
        self._listener = socket.create_server((HOST, 0))
        self._sockets: list[socket.socket] = []
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._sockets.insert(0, self._listener)
        self.drop_connections()

    def drop_connections(self) -> None:
        dropped, self._sockets = self._sockets, []
        for end in dropped:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    target = socket.create_connection((HOST, self._target_port))
                except OSError:
                    client.close()
                    continue
                self._sockets += [client, target]
                for ends in ((client, target, False), (target, client, True)):
                    threading.Thread(target=self._receive, args=ends, daemon=True).start()

    def _receive(self, source: socket.socket, sink: socket.socket, counts: bool) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        in_transit = queue.SimpleQueue[tuple[float, bytes]]()
        threading.Thread(target=_send, args=(in_transit, sink), daemon=True).start()
        buffer = memoryview(bytearray(1 << 20))
        with contextlib.suppress(OSError):
            while size := source.recv_into(buffer):
                self.bytes_from_target += size * counts
                in_transit.put((time.monotonic() + self.round_trip / 2, bytes(buffer[:size])))
        in_transit.put((0, b""))


def _send(in_transit: queue.SimpleQueue[tuple[float, bytes]], sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for due, data in iter(in_transit.get, (0, b"")):
            if (left := due - time.monotonic()) > 0:
                time.sleep(left)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
