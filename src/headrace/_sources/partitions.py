"""Hive's partition folders, such as `label=3`, which hold a column that their files leave out."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from .._io.stores.address import is_web
from .._io.url import Location

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LEADING_ZERO = re.compile(r"0[0-9]")
_WHOLE = re.compile(r"-?[0-9]{1,19}")
_NUMBER = re.compile(r"-?(?:[0-9]{1,15}|[0-9]+\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?|[0-9]e-[0-9]{2})")


def is_partition(folder: str) -> bool:
    return "=" in folder[1:]


def is_companion(name: str) -> bool:
    """Whether it is a side file of Spark, Dask or Hugging Face, such as _SUCCESS."""
    is_marker = name.startswith("_") and "." not in name
    return is_marker or name.endswith((".json", ".md", ".crc", "_$folder$"))


def _folders(path: Location) -> list[str]:
    folder = os.fspath(path.parent)
    return [unquote(name) if is_web(folder) else name for name in folder.split("/")]


def partitions(paths: Sequence[Location]) -> list[dict[str, str | None]]:
    """Each file's keys and values.

    Of the folders that all the files share, only an unbroken run at the end counts. One further up,
    as in /runs/seed=1/data, says nothing about the rows.
    """
    folders = list(map(_folders, paths))
    by_depth = zip(*folders, strict=False)
    start = len(list(takewhile(lambda names: len(set(names)) == 1, by_depth)))
    while start and is_partition(folders[0][start - 1]):
        start -= 1
    pairs = ([name.split("=", 1) for name in own[start:] if is_partition(name)] for own in folders)
    return [{_text(k): None if v == _NULL else _text(v) for k, v in own} for own in pairs]


def _text(escaped: str) -> str:
    return unquote(os.fsencode(escaped))


def typed(texts: Sequence[str | None], *, may_be_ids: bool) -> list[Any]:
    """Parses the texts if all are numbers or all are booleans. They stay text if two would become
    equal, as 1.1 and 1.10 would, or if ids such as 007 would lose their zeros."""
    distinct = {text for text in texts if text is not None}
    if may_be_ids and any(map(_LEADING_ZERO.match, distinct)):
        return list(texts)
    values: dict[str, object] = {}
    if all(_WHOLE.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in distinct):
        values = {text: int(text) for text in distinct}
    elif all(map(_NUMBER.fullmatch, distinct)):
        values = {text: float(text) for text in distinct}
    elif all(text.lower() in ("true", "false") for text in distinct):
        values = {text: text.lower() == "true" for text in distinct}
    if len(set(values.values())) < len(distinct):
        return list(texts)
    return [None if text is None else values[text] for text in texts]
