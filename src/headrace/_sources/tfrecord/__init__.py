"""TFRecord files: `shards` finds the records, `survey` their features, `schema` the fields."""
