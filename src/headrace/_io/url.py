"""A URL with the part of `Path`'s interface that the sources need."""

import contextlib
import io
import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, TypeAlias

from .. import _checks as checks
from .stores.address import SCHEMES, is_web, redacted, split_query, unsigned
from .stores.address import is_url as is_url
from .stores.client import Client

_READ_AT_ONCE = 8 << 20


@dataclass(frozen=True, order=True, repr=False)
class Url:
    """`os.fspath` gives all its text. `str` is for messages, and leaves out any secrets."""

    text: str
    client: Client = field(compare=False)

    def __fspath__(self) -> str:
        return self.text

    def __str__(self) -> str:
        return redacted(self.text)

    __repr__ = __str__

    def __truediv__(self, name: str) -> "Url":
        """Joins a name. Without its own query, it inherits this URL's, which may be a token."""
        if is_url(name):
            return replace(self, text=name)
        path, query = split_query(self.text)
        name = name.replace("#", "%23") if is_web(path) else name
        return replace(self, text=f"{path}/{name}{query * ('?' not in name)}")

    @property
    def name(self) -> str:
        return posixpath.basename(split_query(self.text)[0])

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def parent(self) -> "Url":
        return replace(self, text=posixpath.dirname(split_query(self.text)[0]))

    def with_name(self, name: str) -> "Url":
        return replace(self, text=self.parent.text + split_query(self.text)[1]) / name

    def is_file(self) -> bool:
        """Also False if access is forbidden, which is how S3 may answer for a missing key."""
        with contextlib.suppress(OSError):
            return self._names_object() and self.size() > 0
        return False

    def check_access(self) -> None:
        """Raises an `OSError` that says why it is no file, unless it is simply missing."""
        with contextlib.suppress(FileNotFoundError):
            if self._names_object():
                self.size()

    def _names_object(self) -> bool:
        return is_web(self.text) or self.text.count("/") > 2

    def size(self) -> int:
        return self.client.describe(self.text)[0]

    def stamp(self) -> tuple[str, int, int]:
        return unsigned(self.text), *self.client.describe(self.text)

    def read_bytes(self) -> bytes:
        return self.client.read(self.text)

    def open(self, mode: str, buffering: int = _READ_AT_ONCE) -> IO[bytes]:
        return io.BufferedReader(_Reader(self), max(buffering, 1))


class SeekableFile(io.RawIOBase):
    """Keeps the offset of a file that a subclass reads."""

    def __init__(self, size: int) -> None:
        self._size, self._offset = size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = (0, self._offset, self._size)[whence] + offset
        return self._offset


class _Reader(SeekableFile):
    def __init__(self, url: Url) -> None:
        super().__init__(url.size())
        self._url = url

    def readinto(self, buffer: Any) -> int:
        data = read_range(self._url, self._offset, len(buffer))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


Location: TypeAlias = Path | Url


def locate(name: str, given: object, client: Client) -> Location:
    """Validates the user's argument `name`, and returns it as a `Path` or a `Url`."""
    if isinstance(given, str) and is_url(given):
        return Url(given if split_query(given)[1] else given.rstrip("/"), client)
    if isinstance(given, str) and "://" in given and not os.path.exists(given):
        raise ValueError(
            f"{name} may start with {' or '.join(SCHEMES)}, but starts with {given.partition('://')[0]}://"
        )
    return checks.path(name, given)


def location_of(name: str, client: Client) -> Location:
    """The file that a name in the data refers to. Unlike `locate`, it takes the name as it is."""
    return Url(name, client) if is_url(name) else Path(name)


def names_in(folder: Location) -> Iterable[str]:
    if isinstance(folder, Url):
        return folder.client.names_below(folder.text, deep=False)
    return os.listdir(folder)


def size_of(file: Location) -> int:
    return file.size() if isinstance(file, Url) else file.stat().st_size


def read_range(file: Location, offset: int, size: int) -> bytes:
    """Reads `size` bytes at `offset`, or fewer if the file ends first."""
    if isinstance(file, Url):
        return file.client.read(file.text, (offset, max(min(size, file.size() - offset), 0)))
    with file.open("rb", buffering=0) as opened:
        return os.pread(opened.fileno(), size, offset)
