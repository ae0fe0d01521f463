"""Tables in Cassandra or ScyllaDB. Only `client` imports the driver."""
