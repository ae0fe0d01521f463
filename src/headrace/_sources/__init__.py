"""Sources only read. None of them knows the loader."""
