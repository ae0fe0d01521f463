"""Sampling, pattern matching and missing values for whole columns of text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SAMPLED = 200
_MISSING = pa.array(["", "na", "n/a", "nan", "null", "none", "#n/a"])


def spread(cells: pa.ChunkedArray, count: int) -> pa.ChunkedArray:
    """About `count` cells from all over the column."""
    stride = len(cells) // count + 1
    return pa.chunked_array(
        [c.take(np.arange(0, len(c), stride)) for c in cells.chunks], cells.type
    )


def matches(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, f"(?i)^(?:{pattern})$")


def all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(matches(cells, pattern)).as_py() is not False


def share(cells: pa.ChunkedArray, pattern: str) -> float:
    """The fraction of the non-null cells that match `pattern`."""
    return float(pc.mean(matches(cells, pattern)).as_py() or 0)


def missing_as_null(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _MISSING), None, cells)


def empty_as_null(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.min(pc.binary_length(cells)).as_py():
        return cells
    return pc.if_else(pc.equal(cells, ""), None, cells)


def sample_of(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells from all over the column, other than missing ones."""
    some = missing_as_null(spread(cells, _SAMPLED)).drop_null()
    return some or missing_as_null(cells).drop_null()[:_SAMPLED]
