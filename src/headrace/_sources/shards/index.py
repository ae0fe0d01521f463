"""The file that `headrace index` writes: each shard's count, and which fields the samples have.

Version 1 is a JSON object of "format", "version", "kind" (the source's class), "schema" (in that
source's own form) and "shards". Each shard is [name, bytes, samples, seek points], and its name is
relative to the folder that all of them share.
"""

import json
import os
import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import unquote

from ..._errors import SourceError
from ..._io.stores.address import is_web, split_query
from ..._io.url import Location
from ..parallel import unreadable
from .shard import SEEK_PARTS, Count

VERSION = 1

_FORMAT = "headrace index"
_POINT = r"[0-9]{1,15}\+[0-9]{1,15}"
_SEEK_POINTS = re.compile(f"(?:{_POINT}(?: {_POINT}){{{SEEK_PARTS - 2}}})?")
_MOST = 2**43  # bytes or samples in one shard, so that no sum overflows

Schema = list[Any]  # as JSON holds it


class Entry(NamedTuple):
    name: str
    size: int
    samples: int
    seek_points: str


def _parts(file: Location) -> list[str]:
    text = split_query(os.fspath(file))[0]
    return (unquote(text) if is_web(text) else text).split("/")


def relative_names(files: Sequence[Location]) -> list[str]:
    parts = list(map(_parts, files))
    by_depth = zip(*(own[:-1] for own in parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, by_depth)))
    # A URL's server is left out, and with it any login.
    return ["/".join(own[max(shared, 3 * own[0].endswith(":")) :]) for own in parts]


def to_text(kind: str, schema: Schema, entries: Sequence[Entry]) -> str:
    head = json.dumps({"format": _FORMAT, "version": VERSION, "kind": kind, "schema": schema})
    return f'{head[:-1]}, "shards": [\n' + ",\n".join(map(json.dumps, entries)) + "\n]}\n"


def read_index(
    index: Location, kind: str, files: Sequence[Location], checked: Callable[[Schema], Schema]
) -> tuple[list[Count | None], Schema]:
    """The counts of `files`, and the schema, which `checked` refuses if it is malformed."""
    try:
        content = json.loads(index.read_bytes())
        if content["format"] != _FORMAT:
            raise ValueError
        if content["version"] != VERSION:
            raise SourceError(
                f"the index {index} has format version {content['version']!r}, but this release "
                f"of Headrace reads versions up to {VERSION}: upgrade it"
            )
        if content["kind"] != kind:
            raise SourceError(f"{index} is an index for {content['kind']}, not for {kind}")
        origin = f"the index {index}"
        counts = dict(_count(Entry(*entry), origin) for entry in content["shards"])
        schema = checked(content["schema"])
    except OSError as error:
        raise unreadable(error) from None
    except (ValueError, TypeError, LookupError, RecursionError):
        raise SourceError(
            f"{index} is no file that `headrace index` wrote, or is cut off or damaged"
        ) from None
    depths = sorted({name.count("/") + 1 for name in counts}, reverse=True)

    def count_of(file: Location) -> Count | None:
        parts = _parts(file)
        for depth in depths:
            if count := counts.get("/".join(parts[-depth:])):
                return count if count.samples else None  # only a scan could show 0 to be wrong
        raise SourceError(f"the index {index} lacks {file}: run headrace index on all the shards")

    return list(map(count_of, files)), schema


def _count(entry: Entry, origin: str) -> tuple[str, Count]:
    numbers_fit = all(type(n) is int and 0 <= n < _MOST for n in (entry.size, entry.samples))
    if not (
        numbers_fit and isinstance(entry.name, str) and _SEEK_POINTS.fullmatch(entry.seek_points)
    ):
        raise ValueError
    return entry.name, Count(entry.samples, origin, entry.size, entry.seek_points)
