"""Every type of column beside the driver's own reading of it, and tables that change."""

import datetime
import decimal
import io
import uuid

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from cassandra_tables import assert_each_sample_once, key
from support import joined

NUMBERS = {
    "boolean": np.array([True, False]),
    "tinyint": np.int8([-128, 127]),
    "smallint": np.int16([-300, 2]),
    "int": np.int32([-(2**31), 70_000]),
    "bigint": np.int64([-(2**63), 2**40]),
    "varint": np.int64([-129, 2**56]),
    "float": np.float32([np.nan, -1.5]),
    "double": np.float64([np.inf, 1e-300]),
    "vector<double, 1>": np.float64([[1], [2]]),
    "vector<int, 3>": np.int32([[1, -2, 3], [4, 5, 6]]),
    "vector<smallint, 2>": np.int16([[1, -2], [300, 4]]),  # which are stored with their lengths
}
OTHERS = {
    "text": ["", "é"],
    "ascii": ["a", "b"],
    "timestamp": [datetime.datetime(1960, 1, 2), datetime.datetime(2030, 1, 2, 3)],
    "date": [datetime.date(1960, 1, 2), datetime.date(2030, 1, 2)],
    "decimal": [decimal.Decimal("1.50"), decimal.Decimal("-1e30")],
    "inet": ["127.0.0.1", "::1"],
    "uuid": [uuid.UUID(int=1), uuid.UUID(int=2)],
    "set<text>": [{"a", "b"}, {"c"}],
    "map<text, frozen<list<int>>>": [{"a": [1, 2]}, {"b": []}],
    "tuple<int, text>": [(1, "a"), (None, "b")],
    "frozen<spot>": [(1, "a"), (2, None)],
}


def table_of(database, values):
    columns = {f"c{n}": kind for n, kind in enumerate(values)}
    lists = [own.tolist() if isinstance(own, np.ndarray) else own for own in values.values()]
    rows = zip([b"1", b"2"], *lists, strict=True)
    return database.table({"data": "blob"} | columns, rows), columns


def test_numbers_keep_their_values_and_types(database):
    table, columns = table_of(database, NUMBERS)
    batch = hr.Loader(source := database.open(table), batch_size=2).peek()
    for name, kind in columns.items():
        for found in (batch[name], source.column(name), np.array([row[name] for row in source])):
            assert_array_equal(found, NUMBERS[kind], strict=True, err_msg=kind)


def test_other_values_are_the_drivers(database):
    database.session.execute("CREATE TYPE test.spot (x int, name text)")
    table, columns = table_of(database, OTHERS)
    batch = hr.Loader(source := database.open(table), batch_size=2).peek()
    for name in columns:
        expected = [getattr(row, name) for row in database.rows(table)]
        assert batch[name] == source.column(name) == [row[name] for row in source] == expected


def test_tables_of_arrays_join(database):
    def source(*arrays):
        files = [io.BytesIO() for _ in arrays]
        for file, array in zip(files, arrays, strict=True):
            np.save(file, array)
        rows = [(b"x", file.getvalue()) for file in files]
        return database.open(database.table({"data": "blob", "label": "blob"}, rows))

    arrays = np.float32([[1, 2], [3, 4], [5, 6]])
    vector = database.table({"data": "blob", "label": "vector<float, 2>"}, [(b"x", [5, 6])])
    both = hr.Concat([first := source(*arrays[:2]), database.open(vector)])
    assert_array_equal(joined(hr.Loader(both, batch_size=3), "label"), arrays, strict=True)
    assert_array_equal(both.column("label"), arrays, strict=True)
    unequal = hr.Concat([first, source(np.float32([1, 2, 3]))])
    for read in (hr.Loader(unequal, batch_size=3).peek, lambda: unequal.column("label")):
        with pytest.raises((hr.SourceError, hr.SampleError), match="'label' has the shape"):
            read()


def test_a_statement_that_is_forgotten_mid_epoch_is_prepared_again(database):
    """Changing a table makes the server forget its statements, while connections stay open."""
    table = database.table({"data": "blob", "label": "int"}, [(b"x", n) for n in range(100)])
    source = database.open(table, read_ahead_bytes=1000, retry_seconds=0)

    def alter(batches):
        if batches == 2:
            database.session.execute(f"ALTER TABLE {table} ADD more int")

    assert_each_sample_once(hr.Loader(source, batch_size=5, shuffle=True), alter)


def test_a_table_that_is_made_again_with_other_types_is_refused(database):
    table = database.table({"data": "blob", "label": "int"}, [(b"x", 1)])
    source, execute = database.open(table), database.session.execute
    assert source[0]["label"] == 1
    execute(f"DROP TABLE {table}")
    with pytest.raises(hr.SourceError, match="refuses the request"):
        source[0]
    execute(f"CREATE TABLE {table} (id uuid PRIMARY KEY, data blob, label float)")
    execute(f"INSERT INTO {table} (id, data, label) VALUES ({key(0)}, 0x78, 1)")
    assert database.open(table)[0]["label"] == 1
    with pytest.raises(hr.SourceError, match="a column's type has changed"):
        hr.Loader(source, batch_size=1, on_error="skip").peek()
