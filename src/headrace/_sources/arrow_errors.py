"""Tells a damaged Arrow or Parquet file from a machine that fails to read it."""

import contextlib
import re
import struct
from collections.abc import Callable, Iterator

import pyarrow as pa

_ABSURD_SIZE = re.compile(r"of size \d{13,}")  # a terabyte or more: no file holds such a value


@contextlib.contextmanager
def damage_as(make: Callable[[str], Exception], preface: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, struct.error, UnicodeDecodeError) as error:
        lacks_memory = isinstance(error, MemoryError) and not _ABSURD_SIZE.search(str(error))
        if lacks_memory or getattr(error, "errno", None):
            raise
        raise make(f"{preface}: {error}") from None
