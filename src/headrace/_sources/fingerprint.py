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

# A list of its own, so that a state stays good when the sources learn further extensions.
_FILES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".tar", ".gz", ".parquet", ".arrow")


def fingerprint(*parts: Part) -> int:
    """It has 31 bits, because checkpoint libraries may store a state's numbers as int32."""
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
    """Paths or URLs end to end, as they stay when their files are moved together or signed anew."""
    paths = [_without_signature(path) if b"?" in path else path for path in given]
    # What the first and the last in sorted order have in common, all have.
    folders = zip(*(end(paths, default=b"").split(b"/")[:-1] for end in (min, max)), strict=False)
    start = sum(len(one) + 1 for one, _ in takewhile(lambda pair: pair[0] == pair[1], folders))
    return b"\0".join([path[start:] for path in paths])


def _without_signature(url: bytes) -> bytes:
    """After a file's name, a query only grants access. Elsewhere it may pick the image."""
    text = os.fsdecode(url)
    path = split_query(text)[0]
    return os.fsencode(path if posixpath.splitext(path)[1].lower() in _FILES else unsigned(text))
