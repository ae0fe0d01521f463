"""TFRecord files: `shards` finds the records, `schema` their features."""
