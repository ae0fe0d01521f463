"""Three real nodes, with two copies of each row. The last test kills one and brings it back."""

import contextlib
import os
import signal
import threading
import time

import numpy as np
import pytest
from cassandra.cluster import Cluster, NoHostAvailable

import headrace as hr

from cassandra_server import ring
from cassandra_tables import Database, assert_each_sample_once, key, require_java
from support import wait_for

ROWS, ROW_BYTES = 300, 5000
PATIENCE = 180  # seconds, for a busy machine
PATIENT_DRIVER = {"connect_timeout": 60, "control_connection_timeout": 60}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    require_java()
    settings = {
        # With these, a replica reads its own copy, and never asks a peer that has just died.
        "endpoint_snitch": "RackInferringSnitch",
        "dynamic_snitch": False,
        # On a busy machine, a slow node must not pass for a dead one.
        "phi_convict_threshold": 16,
        "read_request_timeout": "20s",
    }
    with ring(tmp_path_factory.mktemp("ring"), 3, **settings) as started:
        for node in started:
            wait_until_it_knows_the_ring(node)
        yield started


def wait_until_it_knows_the_ring(node):
    """A node may hear from a peer before that has its tokens, and would then misplace rows."""
    log = node.folder / "log"
    assert wait_for(lambda: log.read_text().count("is now UP") >= 2, PATIENCE)
    options = {"protocol_version": 4, "monitor_reporting_enabled": False} | PATIENT_DRIVER
    with Cluster([node.host], node.port, **options) as own:
        session, host = own.connect(), own.metadata.get_host(node.host)
        session.default_timeout = 60

        def complete_peers():
            time.sleep(0.1)
            peers = session.execute("SELECT tokens, native_address FROM system.peers_v2", host=host)
            return sum(map(all, peers))

        assert wait_for(lambda: complete_peers() == 2, PATIENCE)


@pytest.fixture(scope="module")
def cluster(nodes):
    opened = Database(nodes[0], copies=2, max_schema_agreement_wait=PATIENCE, **PATIENT_DRIVER)
    yield opened
    opened.cluster.shutdown()


@pytest.fixture(scope="module")
def table(cluster):
    rows = [(bytes([n % 256]) * ROW_BYTES, n) for n in range(ROWS)]
    return cluster.table({"data": "blob", "label": "int"}, rows)


def ask(cluster, node, text, *values):
    host = cluster.cluster.metadata.get_host(node.host)
    return cluster.session.execute(text, values, host=host).one()


def coordinated(cluster, node, table):
    """How many reads of the table clients have sent to the node, by its own count."""
    where = "WHERE keyspace_name = %s AND table_name = %s"
    text = f"SELECT count FROM system_views.coordinator_read_latency {where}"
    return ask(cluster, node, text, *table.split(".")).count


def test_reads_go_to_the_replicas(nodes, cluster, table):
    replicas = [cluster.cluster.metadata.get_replicas("test", key(n).bytes) for n in range(ROWS)]
    for node in nodes:
        elsewhere = [n for n in range(ROWS) if node.host not in {h.address for h in replicas[n]}]
        source = cluster.open(table, ids=map(key, elsewhere))
        before = np.array([coordinated(cluster, other, table) for other in nodes])
        (batch,) = hr.Loader(source, batch_size=len(source))
        assert batch["label"].tolist() == elsewhere
        counts = [coordinated(cluster, other, table) for other in nodes] - before
        assert [count > 0 for count in counts] == [other is not node for other in nodes]
        assert counts.sum() == len(elsewhere)


def test_a_node_is_killed_and_comes_back_without_the_statement(nodes, cluster, table):
    """One epoch goes on while the node is down, and another, begun before, once it is back."""
    victim = nodes[2]
    killing = threading.Timer(0.5, victim.stop, [signal.SIGKILL])
    # With no time for retries, only the other replicas can save the reads that the victim had.
    source = cluster.open(table, read_ahead_bytes=20 * ROW_BYTES, retry_seconds=0, timeout=60)
    inner, outer = (
        hr.Loader(source, batch_size=10, shuffle=True, on_error="skip") for _ in range(2)
    )
    counts = []

    def kill(batches):
        if batches == 3:
            # It would prepare this table's statements again as it starts.
            ask(cluster, victim, "TRUNCATE system.prepared_statements")
            os.kill(victim.pid, signal.SIGSTOP)  # so that it dies with reads unanswered
            killing.start()

    def is_used_again():
        source.column("label")
        with contextlib.suppress(NoHostAvailable):  # the test's own driver has to reconnect too
            return coordinated(cluster, victim, table) > 0

    def restart(batches):
        if batches == 3:
            assert_each_sample_once(inner, kill)
            killing.join()
            victim.start()
            assert wait_for(is_used_again, PATIENCE)
            counts.append(coordinated(cluster, victim, table))

    assert_each_sample_once(outer, restart)
    assert "Preloaded 0 prepared statements" in (victim.folder / "log").read_text()
    assert coordinated(cluster, victim, table) > counts[0]
