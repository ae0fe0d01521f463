"""One connection to a node: opening it, logging in, and moving its bytes."""

import contextlib
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _native
from ..._native import CqlKind
from . import frames
from .settings import Settings

_PIECE_BYTES = 256 << 10
_PIECES_AT_ONCE = 32  # so that a fast node does not keep the others waiting
_TLS_RECORD_BYTES = 16 << 10
_GATHERED_BYTES = 8 << 20  # Linux lowers it to what the socket can hold
_KEEPALIVE_SECONDS = 30  # a firewall may forget a connection that is idle for longer


class Channel:
    """A socket without TLS, whose bytes `_native.cql_exchange` moves."""

    def __init__(self, connected: socket.socket, wire: _native.CqlWire) -> None:
        self.socket, self.wire = connected, wire
        self._gathers = False

    @property
    def watch(self) -> tuple[int, _native.CqlWire | None, bool]:
        """What `cql_exchange` takes."""
        return self.socket.fileno(), self.wire, False

    def send(self, data: bytes) -> None:
        self.wire.queue(data)

    def gather(self, gathers: bool) -> None:
        """While it gathers, the socket is ready only once many bytes have come, or it is full."""
        if gathers != self._gathers:
            self._gathers, least = gathers, _GATHERED_BYTES if gathers else 1
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, least)

    def move(self) -> None:
        """Does what the exchange has left to Python, once the socket is ready."""

    def call(self, frame: bytes) -> _native.CqlMessage:
        """Waits for the reply. It is for a socket that still blocks."""
        self.socket.sendall(frame)
        while not (messages := self.wire.take_messages()):
            if self.wire.failure or not (data := self.socket.recv(_PIECE_BYTES)):
                raise ConnectionError(self.wire.failure or "the connection was closed")
            self.wire.feed(np.frombuffer(data, np.uint8))
        return messages[0]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)  # a forked child may have it open too
        self.socket.close()


class SecureChannel(Channel):
    """Python's `ssl` moves the bytes, one record of TLS a call."""

    def __init__(self, connected: socket.socket, wire: _native.CqlWire) -> None:
        super().__init__(connected, wire)
        self._unsent = bytearray()
        self._piece = memoryview(bytearray(_PIECE_BYTES))

    @property
    def watch(self) -> tuple[int, _native.CqlWire | None, bool]:
        return self.socket.fileno(), None, bool(self._unsent)

    def send(self, data: bytes) -> None:
        self._unsent += data

    def move(self) -> None:
        with contextlib.suppress(ssl.SSLWantReadError, ssl.SSLWantWriteError):
            while self._unsent:
                del self._unsent[: self.socket.send(self._unsent[:_TLS_RECORD_BYTES])]
        for _ in range(_PIECES_AT_ONCE):
            if not self._receive_piece():
                break

    def _receive_piece(self) -> bool:
        """Returns whether there may be more."""
        piece, size, receive = self._piece, 0, self.socket.recv_into
        try:
            # What OpenSSL has left of a record would not make the socket ready, so each must fit.
            while size <= _PIECE_BYTES - _TLS_RECORD_BYTES:
                if not (count := receive(piece[size:], _TLS_RECORD_BYTES)):
                    raise ConnectionError("the connection was closed")
                size += count
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return False
        finally:
            self.wire.feed(np.frombuffer(piece, np.uint8, size))
        return True


@dataclass(frozen=True)
class Connector:
    """Opens channels to the driver's endpoints, with the driver's TLS context and login."""

    settings: Settings
    context: ssl.SSLContext | None
    login: Any  # an AuthProvider, or None
    buffers: _native.CqlBuffers

    def open(self, endpoint: Any) -> Channel:
        """A channel that still blocks. Raises `OSError`."""
        options = endpoint.ssl_options or {"server_hostname": self.settings.server_name}
        connected = socket.create_connection(endpoint.resolve(), self.settings.connect_seconds)
        wire = _native.CqlWire(self.buffers)
        with _closed_on_failure(connected):
            _tune(connected)
            if self.context:
                name = options["server_hostname"]
                connected = self.context.wrap_socket(connected, server_hostname=name)
        channel = (SecureChannel if self.context else Channel)(connected, wire)
        with _closed_on_failure(connected):
            self._log_in(channel, endpoint.address)
        return channel

    def _log_in(self, channel: Channel, address: str) -> None:
        reply = channel.call(frames.startup())
        if reply.kind is CqlKind.authenticate:
            if not self.login:
                raise ConnectionError("it wants a username and a password")
            authenticator = self.login.new_authenticator(address)
            authenticator.server_authenticator_class = reply.text.decode(errors="replace")
            reply = channel.call(frames.auth_response(authenticator.initial_response()))
            while reply.kind is CqlKind.challenge:
                token = authenticator.evaluate_challenge(reply.text)
                reply = channel.call(frames.auth_response(token))
        if reply.kind is not CqlKind.ready:
            raise ConnectionError(frames.described(reply))


def _tune(connected: socket.socket) -> None:
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)


@contextlib.contextmanager
def _closed_on_failure(connected: socket.socket) -> Iterator[None]:
    try:
        yield
    except BaseException:
        connected.close()
        raise
