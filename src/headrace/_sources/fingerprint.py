"""Short digests for a loader's state. They are stored, so later releases must give the same."""

import hashlib
import os
import posixpath
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._io.stores.address import split_query, unsigned

Part = int | str | bytes | NDArray[Any]

# Separate from the sources' lists, so that saved states stay valid when those gain extensions.
_FILES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".tar", ".gz", ".parquet", ".arrow")


def fingerprint(*parts: Part) -> int:
    """A digest of 31 bits, because checkpoint libraries may store a state's numbers as int32."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            data: Any = np.ascontiguousarray(part).reshape(-1).view(np.uint8)
        else:
            data = part if isinstance(part, bytes) else str(part).encode(errors="surrogatepass")
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return int.from_bytes(digest.digest()[:4], "little") >> 1


def names_identity(given: Sequence[bytes]) -> bytes:
    """Joins paths or URLs in a form that survives moving their folder or signing them again."""
    paths = [_without_signature(path) if b"?" in path else path for path in given]
    # The prefix common to the first and the last path in sorted order is common to all.
    folders = zip(*(end(paths, default=b"").split(b"/")[:-1] for end in (min, max)), strict=False)
    start = sum(len(one) + 1 for one, _ in takewhile(lambda pair: pair[0] == pair[1], folders))
    return b"\0".join([path[start:] for path in paths])


def _without_signature(url: bytes) -> bytes:
    """A query after a file name only grants access, so it is dropped. Any other query may select
    the image, so only its signature is dropped."""
    text = os.fsdecode(url)
    path = split_query(text)[0]
    return os.fsencode(path if posixpath.splitext(path)[1].lower() in _FILES else unsigned(text))
