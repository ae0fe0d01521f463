"""A connection to a cluster, through cassandra-driver."""

import logging
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from ..._checks import import_extra
from ..._errors import SourceError
from ..._io.retry import TransientError, retrying
from ..._process import Process, finalize
from ..field import quoted
from ..npy import BadValueError
from . import tls
from .settings import Settings

import_extra("cassandra", "Cassandra", '"headrace[cassandra]"')

import cassandra  # noqa: E402
from cassandra import auth, cluster, connection, policies, protocol, query  # noqa: E402

Row = tuple[Any, ...]
Done = Callable[[list[Row] | Exception], None]

_log = logging.getLogger("headrace")

_PIECE_BYTES = 256 << 10
_FINAL_ERRORS = (cassandra.RequestValidationException, protocol.RequestValidationException)


class _Socket(socket.socket):
    def recv(self, size: int, flags: int = 0, /) -> bytes:
        return super().recv(min(size, _PIECE_BYTES - 1), flags)


class _Connection(cluster.DefaultConnection):  # type: ignore[misc]
    """A connection that reads large rows quickly.

    The driver reads 4 KiB at a time until a read comes short, and then copies all that it has read
    once for each response in it. Here, reads are large and always come short.
    """

    in_buffer_size = out_buffer_size = _PIECE_BYTES
    _socket_impl = SimpleNamespace(socket=_Socket)
    # The driver would fail requests while the socket is full. We limit their bytes ourselves.
    _socket_writable = property(lambda self: True, lambda self, writable: None)


def _connection_class(settings: Settings) -> type[_Connection]:
    choose_name, refused = tls.name_chooser(settings), set[str]()
    if not settings.tls:
        return _Connection

    class SecureConnection(_Connection):
        def _connect_socket(self) -> None:
            address, port = self.endpoint.resolve()
            try:
                if choose_name:
                    self.ssl_options = {"server_hostname": choose_name(address, port)}
                super()._connect_socket()
            except OSError as error:
                # The other nodes can serve its rows, but the driver would not say why they must.
                problem = tls.explained(str(error), settings)
                if problem != str(error) and address not in (*settings.hosts, *refused):
                    refused.add(address)
                    _log.warning("the node %s is not used: %s", address, problem)
                raise

    return SecureConnection


class Client:
    """A session with a cluster, for one process. Requests are retried, so must be idempotent."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.process = settings, Process()
        self.prepared: dict[str, Any] = {}
        self._cluster = None
        try:
            self._cluster = _make_cluster(settings)
            finalize(self, _shut_down, self._cluster).atexit = False
            self._session = self._cluster.connect()
        except SourceError:
            raise
        except Exception as error:  # the driver's have no common base
            cause = self._connection_problem(error)
            raise SourceError(f"can't connect to {settings.address}: {cause}") from None

    def _connection_problem(self, error: Exception) -> str:
        hosts = self._cluster.metadata.all_hosts() if self._cluster else []
        centres = sorted({host.datacenter for host in hosts if host.datacenter})
        if centres and self.settings.local_dc not in (None, *centres):
            return f"no local_dc {self.settings.local_dc!r}; the cluster has {quoted(centres)}"
        text = _described(error)
        if "requires authentication" in text:
            return "it wants a username and a password"
        if any(sign in text for sign in ("was closed", "reset by peer", "Broken pipe", "EOF")):
            return f"{text}; check tls=, and whether the server wants a cert_file"
        return tls.explained(text, self.settings)

    @property
    def keyspaces(self) -> dict[str, Any]:
        return dict(self._session.cluster.metadata.keyspaces)

    @property
    def node_count(self) -> int:
        """The number of nodes in the smallest data centre."""
        hosts = self._session.cluster.metadata.all_hosts()
        return min(
            Counter(host.datacenter for host in hosts if host.datacenter).values(), default=1
        )

    def close(self) -> None:
        self._session.cluster.shutdown()

    def refresh_schema(self) -> None:
        self._retrying(self._session.cluster.refresh_schema_metadata)

    def prepare(self, text: str) -> Any:
        if text not in self.prepared:
            statement = self._retrying(partial(self._session.prepare, text))
            statement.is_idempotent = True
            self.prepared[text] = statement
        return self.prepared[text]

    def execute(self, statement: Any, values: Sequence[Any] | None = None) -> list[Row]:
        return list(self._retrying(partial(self._session.execute, statement, values)))

    def start(self, statement: Any, values: Sequence[Any], done: Done) -> None:
        """One attempt. `done` is called on any thread, and must not wait."""
        future = self._session.execute_async(statement, values)

        def finish(outcome: list[Row] | Exception) -> None:
            # Cycles through these two would leave every row to the garbage collector.
            future.clear_callbacks()
            future._timer = None
            done(outcome if isinstance(outcome, list) else self._translated(outcome))

        future.add_callbacks(finish, finish)

    def scan(self, text: str, page_rows: int) -> Iterator[Row]:
        statement, paging_state = self.prepare(text).bind(()), None
        statement.fetch_size = page_rows
        while True:
            try:
                page = self._retrying(
                    partial(self._session.execute, statement, paging_state=paging_state)
                )
            except BadValueError as error:
                raise SourceError(f"can't go through the rows of {text}: {error}") from None
            yield from page.current_rows
            if not (paging_state := page.paging_state):
                return

    def _retrying(self, call: Callable[[], Any]) -> Any:
        def attempt() -> Any:
            try:
                return call()
            except Exception as error:
                raise self._translated(error) from None

        return retrying(attempt, self.settings.retry_seconds, self.settings.address)

    def _translated(self, error: Exception) -> Exception:
        if self._session.cluster.is_shutdown:
            return SourceError(f"the connection to {self.settings.address} is closed")
        if isinstance(error, _FINAL_ERRORS):
            return SourceError(f"{self.settings.address} refuses the request: {error}")
        if str(error).startswith("Failed decoding") and type(error) is cassandra.DriverException:
            return BadValueError(str(error))  # such as a timestamp beyond the year 9999
        return TransientError(_described(error))


def _described(error: Exception) -> str:
    causes = error.errors.values() if isinstance(error, cluster.NoHostAvailable) else [error]
    return "; ".join(dict.fromkeys(map(str, causes))) or "no node is up"


def _make_cluster(settings: Settings) -> Any:
    nearby = policies.DCAwareRoundRobinPolicy(settings.local_dc or "")
    profile = cluster.ExecutionProfile(
        load_balancing_policy=policies.TokenAwarePolicy(nearby, shuffle_replicas=True),
        consistency_level=cassandra.ConsistencyLevel.name_to_value[settings.consistency],
        request_timeout=settings.timeout,
        row_factory=query.tuple_factory,
    )
    login = settings.username and auth.PlainTextAuthProvider(settings.username, settings.password)
    return cluster.Cluster(
        **_contact(settings),
        auth_provider=login or None,
        execution_profiles={cluster.EXEC_PROFILE_DEFAULT: profile},
        connection_class=_connection_class(settings),
        # Protocol version 5 and compression both add work on image bytes, which don't compress.
        protocol_version=4,
        compression=False,
        reconnection_policy=policies.ExponentialReconnectionPolicy(0.25, 4, max_attempts=None),
        connect_timeout=min(settings.timeout, 5),
        control_connection_timeout=settings.timeout,
        monitor_reporting_enabled=False,
    )


def _contact(settings: Settings) -> dict[str, Any]:
    if settings.cloud_bundle:
        bundle = str(settings.cloud_bundle)
        return {"cloud": {"secure_connect_bundle": bundle, "use_default_tempdir": True}}
    if not settings.tls:
        return {"contact_points": list(settings.hosts), "port": settings.port}
    return {
        # The driver would turn plain names into addresses, and look for those in the certificate.
        "contact_points": [connection.DefaultEndPoint(h, settings.port) for h in settings.hosts],
        "port": settings.port,
        "ssl_context": tls.make_context(settings),
        "ssl_options": {"server_hostname": settings.server_name} if settings.server_name else None,
    }


def _shut_down(opened: Any) -> None:
    """Shuts down on a new thread, since it joins the driver's, one of which may be our caller."""
    threading.Thread(target=opened.shutdown, name="headrace-close", daemon=True).start()
