"""Manifests: `layout` reads the top of the file, `table` its cells, `values` their meaning."""
