"""Usage: cassandra_server.py up|down|fetch. Runs one node of Apache Cassandra on loopback."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

HOST = "127.0.0.1"
FILES = Path(__file__).resolve().parent / "cassandra"
BUILD = FILES.parents[1] / "build" / "cassandra"
MISSING = "Cassandra's server needs Java 17 and Maven: apt install openjdk-17-jre-headless maven"

_EXPORTS = """
    java.base/jdk.internal.misc java.base/jdk.internal.ref java.base/jdk.internal.util
    java.base/sun.nio.ch java.base/java.lang.ref java.sql/java.sql jdk.unsupported/sun.misc
    java.management.rmi/com.sun.jmx.remote.internal.rmi java.rmi/sun.rmi.registry
    java.rmi/sun.rmi.server
"""
_OPENS_OF_BASE = """
    java.io java.lang java.lang.module java.lang.reflect java.math java.net java.nio java.util
    java.util.concurrent java.util.concurrent.atomic sun.nio.ch jdk.internal.loader jdk.internal.ref
    jdk.internal.reflect jdk.internal.math jdk.internal.module jdk.internal.util.jar
"""
# Optimizing the server's code and verifying it would take longer than a short test does.
_SHORT_LIVED = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)


def can_run() -> bool:
    return bool(shutil.which("java") and shutil.which("mvn"))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def fetch_jars() -> list[str]:
    listing = BUILD / "classpath"
    if not listing.exists() or not all(map(os.path.exists, listing.read_text().split(":"))):
        goal = "dependency:build-classpath", f"-Dmdep.outputFile={listing}"
        subprocess.run(["mvn", "-q", "-B", "-f", FILES / "pom.xml", *goal], check=True)
    return listing.read_text().split(":")


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


class Server:
    """Its data, settings and log are in `folder`. `settings` add to cassandra.yaml."""

    def __init__(
        self,
        folder: Path,
        port: int = 0,
        heap: str = "1g",
        *,
        host: str = HOST,
        seeds: Sequence[str] = (HOST,),
        java_options: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        self.folder, self.host, self.port = folder.resolve(), host, port or free_port()
        self._java_options = [f"-Xmx{heap}", f"-Xms{heap}", *java_options]
        peer_port = settings.get("storage_port") or free_port()
        self._settings = {
            "partitioner": "org.apache.cassandra.dht.Murmur3Partitioner",
            "num_tokens": 1,
            "commitlog_sync": "periodic",
            "commitlog_sync_period": "10s",
            "endpoint_snitch": "SimpleSnitch",
            "seed_provider": [
                {
                    "class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
                    "parameters": [{"seeds": ",".join(f"{seed}:{peer_port}" for seed in seeds)}],
                }
            ],
            "listen_address": host,
            "rpc_address": host,
            "storage_port": peer_port,
            "native_transport_port": self.port,
            "start_native_transport": True,
            "write_request_timeout": "20s",
            "auto_snapshot": False,
        } | settings
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop(signal.SIGKILL)

    @property
    def pid(self) -> int | None:
        """Only if that process still is this server."""
        with contextlib.suppress(OSError, ValueError):
            pid = int((self.folder / "pid").read_text())
            if os.fsencode(self._storage_option) in Path(f"/proc/{pid}/cmdline").read_bytes():
                return pid
        return None

    def start(self) -> None:
        if self._listens():
            raise RuntimeError(f"port {self.port} is already in use")
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "cassandra.yaml").write_text(json.dumps(self._settings, indent=2))
        log = self.folder / "log"
        with log.open("w") as output:
            self._child = child = subprocess.Popen(
                self._command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        (self.folder / "pid").write_text(str(child.pid))
        try:
            wait_until(lambda: self._listens() or child.poll() is not None, 240)
            if not self._listens():
                raise RuntimeError(f"Cassandra did not start:\n{log.read_text()[-3000:]}")
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        for sent in (how, signal.SIGKILL):
            if pid := self.pid:
                os.kill(pid, sent)
                wait_until(lambda: not self.pid, 60)
        if self._child:
            self._child.wait()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    @property
    def _storage_option(self) -> str:
        return f"-Dcassandra.storagedir={self.folder}/storage"

    def _command(self) -> list[str]:
        jars = fetch_jars()
        opens = [f"java.base/{package}" for package in _OPENS_OF_BASE.split()]
        opens.append("jdk.management/com.sun.management.internal")
        return [
            "java",
            *self._java_options,
            "-XX:+UseParallelGC",
            *(f"-javaagent:{jar}" for jar in jars if Path(jar).name.startswith("jamm-")),
            *(f"--add-exports={name}=ALL-UNNAMED" for name in _EXPORTS.split()),
            *(f"--add-opens={name}=ALL-UNNAMED" for name in opens),
            f"-Dcassandra.config={(self.folder / 'cassandra.yaml').as_uri()}",
            self._storage_option,
            f"-Dlogback.configurationFile={FILES / 'logback.xml'}",
            "-Dcassandra-foreground=yes",
            "-Dcassandra.skip_wait_for_gossip_to_settle=0",
            "-Dcassandra.superuser_setup_delay_ms=0",
            "-Dcassandra.shutdown_announce_in_ms=0",
            "-Djdk.attach.allowAttachSelf=true",
            "-Dio.netty.tryReflectionSetAccessible=true",
            *("-cp", ":".join(jars), "org.apache.cassandra.service.CassandraDaemon"),
        ]


@contextlib.contextmanager
def ring(folder: Path, count: int, **settings: Any) -> Iterator[list[Server]]:
    """Small nodes on 127.0.0.1 and the next addresses, which own equal parts of the ring.

    As seeds with fixed tokens, they can all start at once. They may not know each other yet.
    """
    hosts = [f"127.0.0.{number + 1}" for number in range(count)]
    settings |= {"port": free_port(), "storage_port": free_port(), "seeds": hosts}
    nodes = [
        Server(
            folder / host,
            heap="512m",
            host=host,
            java_options=_SHORT_LIVED,
            initial_token=str(number * 2**64 // count - 2**62 * 3 // 2),
            **settings,
        )
        for number, host in enumerate(hosts)
    ]
    fetch_jars()
    with ThreadPoolExecutor(count) as pool, contextlib.ExitStack() as running:
        for node in nodes:
            running.push(node)
        list(pool.map(Server.start, nodes))
        yield nodes


def main() -> None:
    server = Server(BUILD / "server", 9042, "2g")
    if sys.argv[1:] == ["down"]:
        print("Stopping Cassandra." if server.pid else "Cassandra is not running.")
        server.stop()
    elif sys.argv[1:] not in (["up"], ["fetch"]):
        raise SystemExit(__doc__)
    elif not can_run():
        raise SystemExit(MISSING)
    elif sys.argv[1:] == ["fetch"]:
        fetch_jars()
    else:
        if not server.pid:
            print("Starting Cassandra. The first time, Maven fetches it.", flush=True)
            server.start()
        print(f"Cassandra answers on {HOST}:{server.port}. Its files are in {server.folder}")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"error: {error}") from None
