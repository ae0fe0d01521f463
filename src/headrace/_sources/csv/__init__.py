"""Manifests: `layout` reads the top of the file, `table` and `list_file` its cells, `images` finds
the files that they name, and `values` says what the other cells mean.
"""
