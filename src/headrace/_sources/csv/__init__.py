"""CSV manifests and list files. `layout` detects the format, `table` and `list_file` parse the
cells, `images` finds the files that they name, and `values` converts the other cells."""
