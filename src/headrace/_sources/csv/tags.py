"""Splits cells that hold several values."""

import ast
import re

import pyarrow as pa
import pyarrow.compute as pc

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"({_QUOTED})|([^\s,\[\]]+)")


def split_tags(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of text, with null for a cell that has none."""
    if pc.all(pc.match_substring_regex(cells, r"(?s)^(?:\[.*\]|)$")).as_py():
        # Python's lists and NumPy's arrays, as pandas saves them, or JSON.
        if pc.any(pc.match_substring_regex(cells, r"""[\[ ,]['"]""")).as_py():
            lists = [_items(cell) or None for cell in cells.to_pylist()]
            return pa.chunked_array([lists], pa.list_(pa.string()))
        cells = pc.replace_substring_regex(cells, r"[\[\]\s]+", " ")
        return _split(cells, "," if _has(cells, ",") else " ")
    return _split(cells, next((mark for mark in "|;," if _has(cells, mark)), " "))


def _has(cells: pa.ChunkedArray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _items(cell: str) -> list[str]:
    return [bare or _unquoted(quoted) for quoted, bare in _ITEM.findall(cell)]


def _unquoted(text: str) -> str:
    if "\\" in text:
        try:
            # JSON escapes characters above U+FFFF as surrogate pairs; UTF-16 joins them again.
            return str(ast.literal_eval(text)).encode("utf-16", "surrogatepass").decode("utf-16")
        except (SyntaxError, ValueError):
            pass
    return text[1:-1]


def _split(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    tidy = pc.replace_substring_regex(
        pc.utf8_trim(cells, f" {mark}"), rf" *[{mark}][ {mark}]*", mark
    )
    return pc.split_pattern(pc.if_else(pc.equal(tidy, ""), None, tidy), mark)
