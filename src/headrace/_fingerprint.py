"""Short digests for a loader's state. They are stored, so later releases must give the same."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Part = int | str | bytes | NDArray[Any]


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
