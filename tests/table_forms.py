"""A fixture that writes and opens a table in each of the forms that Arrow and Parquet have."""

import pytest

import headrace as hr

from writers import write_table

FORMS = {
    "file": ("x.arrow", {}),
    "stream": ("x.arrow", {"form": "stream"}),
    "file, lz4": ("x.arrow", {"compression": "lz4"}),
    "stream, zstd": ("x.arrow", {"form": "stream", "compression": "zstd"}),
    "Parquet": ("x.parquet", {}),
    "Parquet, zstd": ("x.parquet", {"compression": "zstd"}),
}


@pytest.fixture(params=FORMS)
def table(request, tmp_path):
    """Writes columns, and opens all that it has written. `prefix` may have folders."""
    name, options = FORMS[request.param]

    def write(columns, prefix="", **arguments):
        write.path = tmp_path / f"{prefix}{name}"
        write.path.parent.mkdir(parents=True, exist_ok=True)
        write_table(write.path, columns, **options)
        return write.kind(tmp_path, **arguments)

    write.kind = hr.Parquet if "Parquet" in request.param else hr.Arrow
    return write
