"""Tables as the plugin's users have them, written with the plain driver."""

import gc
import itertools
import os
import uuid

import numpy as np
import pytest
from cassandra import ConsistencyLevel
from cassandra.cluster import Cluster
from cassandra.concurrent import execute_concurrent_with_args
from numpy.testing import assert_array_equal

import headrace as hr

from cassandra_server import HOST, MISSING, can_run
from support import joined


def require_java():
    if not can_run():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(MISSING)


def key(number):
    return uuid.UUID(int=number * 0x0101_0101_0101_0101_0101_0101_0101 + 1, version=4)


def connections(port):
    """How many of the driver's clusters are running, once all garbage is collected."""
    gc.collect()
    clusters = [found for found in gc.get_objects() if type(found) is Cluster]
    return sum(cluster.port == port and not cluster.is_shutdown for cluster in clusters)


def assert_each_sample_once(loader, disturb):
    """Runs an epoch of rows whose labels are their numbers. `disturb` gets the count of batches."""
    batches = []
    for batch in loader:
        batches.append(batch)
        disturb(len(batches))
    assert_array_equal(np.sort(joined(batches, "label")), np.arange(len(loader._sampler.source)))
    assert_array_equal(joined(batches, "label"), joined(batches, "_index"))
    assert joined(batches, "_valid").all()
    assert not loader.errors


class Database:
    def __init__(self, server, copies=1, **options):
        self.server, self.port, self._options = server, server.port, options
        self._numbers = itertools.count()
        self.reconnect()
        self.session.execute(
            "CREATE KEYSPACE test WITH replication = "
            f"{{'class': 'SimpleStrategy', 'replication_factor': {copies}}}"
        )

    def reconnect(self):
        self.cluster = Cluster(
            [HOST], self.port, protocol_version=4, monitor_reporting_enabled=False, **self._options
        )
        self.session = self.cluster.connect()
        self.session.default_timeout = 60

    def new_name(self):
        return f"test.table{next(self._numbers)}"

    def table(self, columns, rows):
        """Row n has the id key(n), and these are in rising order."""
        name, definitions = self.new_name(), ", ".join(map(" ".join, columns.items()))
        self.session.execute(f"CREATE TABLE {name} (id uuid PRIMARY KEY, {definitions})")
        insert = self.session.prepare(
            f"INSERT INTO {name} (id, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"
        )
        insert.consistency_level = ConsistencyLevel.ALL
        values = [(key(n), *row) for n, row in enumerate(rows)]
        results = execute_concurrent_with_args(
            self.session, insert, values, concurrency=4, raise_on_first_error=False
        )
        # The driver refuses a request while a large one before it fills the socket.
        for own, result in zip(values, results, strict=True):
            if not result.success:
                self.session.execute(insert, own)
        return name

    def rows(self, table):
        return sorted(self.session.execute(f"SELECT * FROM {table}"))

    def open(self, table, **options):
        return hr.Cassandra(table, **{"port": self.port} | options)
