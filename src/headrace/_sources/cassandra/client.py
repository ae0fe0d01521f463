"""A connection to a cluster: cassandra-driver's, and beside it a pool of our own for rows."""

import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ... import _native
from ..._checks import import_extra
from ..._errors import SourceError
from ..._io.retry import TransientError, retrying
from ..._process import Process, finalize
from ..field import quoted
from ..npy import BadValueError
from . import frames, tls
from .channel import Connector
from .node import failure
from .pool import Pool
from .requests import Statement
from .routing import Router
from .settings import Settings

import_extra("cassandra", "Cassandra", '"headrace[cassandra]"')

import cassandra  # noqa: E402
from cassandra import auth, cluster, connection, policies, protocol, query  # noqa: E402

Row = tuple[Any, ...]
NameChooser = Callable[[str, int], str]

_log = logging.getLogger("headrace")

_FINAL_ERRORS = (cassandra.RequestValidationException, protocol.RequestValidationException)


class _NamedEndPoint(connection.DefaultEndPoint):  # type: ignore[misc]
    """A node that says which name its certificate must have."""

    def __init__(self, address: str, port: int, choose_name: NameChooser) -> None:
        super().__init__(address, port)
        self._choose_name = choose_name

    @property
    def ssl_options(self) -> dict[str, str]:
        return {"server_hostname": self._choose_name(self.address, self.port)}


class _NamedEndPoints(connection.DefaultEndPointFactory):  # type: ignore[misc]
    def __init__(self, port: int, choose_name: NameChooser) -> None:
        super().__init__(port)
        self._choose_name = choose_name

    def create(self, row: dict[str, Any]) -> _NamedEndPoint:
        found = super().create(row)
        return _NamedEndPoint(found.address, found.port, self._choose_name)


class _ReportingRefusals(policies.SimpleConvictionPolicy):  # type: ignore[misc]
    """Logs a node's refused certificate once. No error would show it while other nodes serve."""

    def __init__(self, settings: Settings, host: Any) -> None:
        super().__init__(host)
        self._settings, self._is_reported = settings, False

    def add_failure(self, error: Exception) -> bool:
        problem = tls.explained(str(error), self._settings)
        if problem != str(error) and not self._is_reported:
            self._is_reported = True
            _log.warning("the node %s is not used: %s", self.host.address, problem)
        return bool(super().add_failure(error))


class Client:
    """A session with a cluster, for one process. Requests are retried, so must be idempotent."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.process = settings, Process()
        self._prepared: dict[str, Any] = {}
        self._cluster = None
        nearby = policies.DCAwareRoundRobinPolicy(settings.local_dc or "")
        try:
            self._cluster = _make_cluster(settings, nearby)
            finalize(self, _shut_down, self._cluster).atexit = False
            self._session = self._cluster.connect()
        except SourceError:
            raise
        except Exception as error:  # the driver's have no common base
            cause = self._connection_problem(error)
            raise SourceError(f"can't connect to {settings.address}: {cause}") from None
        opened = self._cluster
        self._local_hosts = partial(_local_hosts, opened.metadata, nearby)
        # With a cloud bundle, only the driver knows the certificates and perhaps the login.
        self._connector = Connector(
            settings, opened.ssl_context, opened.auth_provider, _native.CqlBuffers()
        )
        router = Router(opened.metadata, self._local_hosts, _consistency(settings))
        self.pool = Pool(self._connector, router)
        finalize(self, self.pool.close).atexit = False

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
        self.pool.close()
        self._session.cluster.shutdown()

    def refresh_schema(self) -> None:
        self._retrying(self._session.cluster.refresh_schema_metadata)

    def prepare(self, text: str) -> Any:
        if text not in self._prepared:
            statement = self._retrying(partial(self._session.prepare, text))
            statement.is_idempotent = True
            self._prepared[text] = statement
        return self._prepared[text]

    def execute(self, text: str) -> list[Row]:
        return list(self._retrying(partial(self._session.execute, text)))

    def write(self, keyspace: str, text: str, values: Sequence[Any]) -> None:
        """Writes a row through the pool. The key is the first value.

        The driver refuses a request while its socket is full, as it often is with images, and
        never gets that request's stream back.
        """
        joined = frames.joined(*self.prepare(text).bind(values).values)
        self.pool.call(Statement(keyspace, text, value_count=len(values)), joined)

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

    def column_types(self, text: str) -> list[bytes]:
        """The types of a query's columns, as replies write them."""

        def attempt() -> list[bytes]:
            problem = "no node is up"
            for host in sorted(self._local_hosts(), key=lambda host: not host.is_up):
                try:
                    return self._column_types_at(host.endpoint, text)
                except (OSError, TransientError) as error:
                    problem = str(error)
            raise TransientError(problem)

        return retrying(attempt, self.settings.retry_seconds, self.settings.address)

    def _column_types_at(self, endpoint: Any, text: str) -> list[bytes]:
        with contextlib.closing(self._connector.open(endpoint)) as channel:
            channel.socket.settimeout(self.settings.timeout)
            reply = channel.call(frames.prepare(0, text))
        if reply.kind is not _native.CqlKind.prepared:
            raise failure(reply, endpoint)
        return reply.types


def _local_hosts(metadata: Any, nearby: Any) -> list[Any]:
    return [h for h in metadata.all_hosts() if nearby.distance(h) == policies.HostDistance.LOCAL]


def _consistency(settings: Settings) -> int:
    return int(cassandra.ConsistencyLevel.name_to_value[settings.consistency])


def _described(error: Exception) -> str:
    causes = error.errors.values() if isinstance(error, cluster.NoHostAvailable) else [error]
    return "; ".join(dict.fromkeys(map(str, causes))) or "no node is up"


def _make_cluster(settings: Settings, nearby: Any) -> Any:
    profile = cluster.ExecutionProfile(
        load_balancing_policy=policies.TokenAwarePolicy(nearby, shuffle_replicas=True),
        consistency_level=_consistency(settings),
        request_timeout=settings.timeout,
        row_factory=query.tuple_factory,
    )
    login = settings.username and auth.PlainTextAuthProvider(settings.username, settings.password)
    return cluster.Cluster(
        **_contact(settings),
        auth_provider=login or None,
        execution_profiles={cluster.EXEC_PROFILE_DEFAULT: profile},
        conviction_policy_factory=partial(_ReportingRefusals, settings),
        # Protocol version 5 and compression both add work on image bytes, which don't compress.
        protocol_version=frames.VERSION,
        compression=False,
        reconnection_policy=policies.ExponentialReconnectionPolicy(0.25, 4, max_attempts=None),
        connect_timeout=settings.connect_seconds,
        control_connection_timeout=settings.timeout,
        monitor_reporting_enabled=False,
    )


def _contact(settings: Settings) -> dict[str, Any]:
    if settings.cloud_bundle:
        bundle = str(settings.cloud_bundle)
        return {"cloud": {"secure_connect_bundle": bundle, "use_default_tempdir": True}}
    if not settings.tls:
        return {"contact_points": list(settings.hosts), "port": settings.port}
    choose_name = tls.name_chooser(settings)
    # The driver would turn plain names into addresses, and look for those in the certificate.
    given = [
        _NamedEndPoint(host, settings.port, choose_name)
        if choose_name
        else connection.DefaultEndPoint(host, settings.port)
        for host in settings.hosts
    ]
    return {
        "contact_points": given,
        "port": settings.port,
        "endpoint_factory": choose_name and _NamedEndPoints(settings.port, choose_name),
        "ssl_context": tls.make_context(settings),
        "ssl_options": {"server_hostname": settings.server_name},  # an endpoint's own comes first
    }


def _shut_down(opened: Any) -> None:
    """Shuts down on a new thread, since it joins the driver's, one of which may be our caller."""
    threading.Thread(target=opened.shutdown, name="headrace-close", daemon=True).start()
