"""Other libraries' transforms and data sets. They are told by name, so none is imported."""
