"""The image files that a table's rows refer to by path instead of holding their bytes."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._io.stores.address import SCHEMES
from ..._io.url import Location, Url
from ..arrow_columns import text_and_bounds
from ..partitions import is_partition

_URL = f"^(?:{'|'.join(map(re.escape, SCHEMES))})"
_TRIED = 8  # how many names to look for, since any one file may be missing


class Links(NamedTuple):
    files: _native.Files  # one for each row, with an empty name if it has none
    has_urls: bool


def without_file_scheme(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, "^file:(?://)?/", "/")


def links_in(table: Location, paths: pa.Array) -> Links | None:
    if paths.null_count == len(paths):
        return None
    names = without_file_scheme(paths.cast(pa.large_string()).fill_null(""))
    relative = names.filter(pc.invert(pc.match_substring_regex(names, f"{_URL}|^/|^$")))
    tried = relative[:: len(relative) // _TRIED + 1].cast(pa.large_binary()).to_pylist()
    root = root_of(table, list(map(os.fsdecode, tried)))
    has_urls = pc.any(pc.match_substring_regex(names, _URL)).as_py()
    files = _native.named_files(os.fsencode(os.path.join(root, "")), [text_and_bounds(names)])
    return Links(files, has_urls or (isinstance(root, Url) and len(relative) > 0))


def root_of(table: Location, names: Sequence[str]) -> Location:
    """The base of relative names: the first candidate folder with any of them, or the table's."""
    folder = table.parent
    while is_partition(folder.name):
        folder = folder.parent
    if isinstance(folder, Url):
        return folder

    def roots() -> Iterator[Location]:
        yield from (table.parent, folder)
        yield Path.cwd()  # Hugging Face's paths are relative to this
        yield folder.parent  # the Hugging Face Hub keeps tables in "data", beside the images

    found = (root for root in roots() if any(os.path.isfile(root / name) for name in names))
    return next(found, folder)
