"""Tables in Cassandra or ScyllaDB.

The driver finds the nodes and the schema, scans and writes: see `client`. Samples are read over our
own connections: `pool` sends each read to a `node` that `routing` picks, through its `channel`.
"""
