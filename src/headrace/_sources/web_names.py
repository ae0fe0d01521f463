"""Resolves a manifest's relative names when its root is on a web server."""

import os

import pyarrow as pa
import pyarrow.compute as pc

from .._io.stores.address import SCHEMES, is_web, split_query
from .._io.url import Location


def resolved_on_web(names: pa.ChunkedArray, root: Location) -> pa.ChunkedArray:
    """Turns each relative name into the URL `root / name`, if plain concatenation would not."""
    if not is_web(os.fspath(root)):
        return names
    folder, query = split_query(os.fspath(root))
    if not query and not pc.any(pc.match_substring(names, "#")).as_py():
        return names
    names = names.cast(pa.large_binary())
    start, end, nothing = (pa.scalar(os.fsencode(t), names.type) for t in (f"{folder}/", query, ""))
    ends = pc.if_else(pc.match_substring(names, "?"), nothing, end)
    urls = pc.binary_join_element_wise(
        start, pc.replace_substring(names, "#", "%23"), ends, nothing
    )
    return pc.if_else(pc.match_substring_regex(names, f"^(?:{'|'.join(SCHEMES)})"), names, urls)
