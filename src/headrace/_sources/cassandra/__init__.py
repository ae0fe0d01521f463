"""Tables in Cassandra or ScyllaDB.

The driver finds the nodes and the schema, and scans: see `client`. Rows go over our own
connections: `pool` gives each to the `node` that `routing` picks, which has a `channel`.
"""
