"""The `headrace` command, and what its commands do."""
