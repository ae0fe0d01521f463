"""A file of many samples, which must stay as it was when its source was opened.

Note [Changed files]: a source keeps offsets, and often labels, that it read on opening, so a file
that changes afterwards would pair new images with old labels. The file's stamp (its size, times
and inode) is therefore compared after every read. But the stamp also changes with chmod, touch or
a new hard link, and a copy on another machine has its own. So a new stamp only makes us look
again. The file is still the same if pieces from all over it are, and if opening it anew gives the
same offsets and labels. Then the new stamp is accepted, and reading goes on at full speed.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .. import _native
from .._errors import SourceError
from .cache import Copy
from .url import Location, Url

T = TypeVar("T")

_PIECES = 8
_PIECE_BYTES = 8 << 10
_WHOLE_UP_TO = 256 << 10


class DataFile:
    """Create it before any other read of the file. A remote object is checked by its `Client`."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self._index_digest = b""
        self._reopen: Callable[[], DataFile] | None = None
        if isinstance(path, Url):
            self.size = path.size()
            self.stamp: tuple[object, ...] = path.stamp()  # the file's key in the cache
            return
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            self.size, self._first_stamp = status.st_size, _stamp(status)
            self._content_digest = _digest(_pieces(file.fileno(), self.size))
        self.stamp = (str(path), *self._first_stamp)
        self._identity = self._new_identity()

    def _new_identity(self) -> _native.Identity:
        return _native.Identity(os.fsencode(self.path), self._first_stamp)

    def __str__(self) -> str:
        return str(self.path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_identity"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if not isinstance(self.path, Url):
            self._identity = self._new_identity()

    def note_index(self, index: Iterable[Any], reopen: Callable[[], "DataFile"]) -> None:
        """Call this last when opening the file. `index` has buffers of everything that the source
        keeps from it. `reopen` repeats the opening, up to and including this call."""
        self.check()
        if not isinstance(self.path, Url):
            self._index_digest, self._reopen = _digest(index), reopen

    def check(self, descriptor: int | None = None) -> None:
        """Raises a `SourceError` if the file has changed. See Note [Changed files]."""
        if isinstance(self.path, Url):
            return
        try:
            status = os.stat(self.path if descriptor is None else descriptor)
        except OSError:
            status = None  # `_confirmed` will report the reason
        if status is None or not self._identity.matches(_stamp(status)):
            self._identity.accept(self._confirmed()._first_stamp)

    def _confirmed(self) -> "DataFile":
        """Reopens the file and returns it if its contents are unchanged. Raises otherwise."""
        try:
            now = DataFile(self.path)
            if (now.size, now._content_digest) == (self.size, self._content_digest):
                with contextlib.suppress(SourceError):
                    now = self._reopen() if self._reopen else now
                    if now._index_digest == self._index_digest:
                        return now
        except OSError as error:
            raise self._unreadable(error) from None
        raise SourceError(f"{self.path} has changed since the source was opened: open it again")

    def _unreadable(self, error: OSError) -> SourceError:
        return SourceError(f"can't read {self.path}: {error.strerror}")

    @contextlib.contextmanager
    def checked(self, descriptor: int | None = None) -> Iterator[None]:
        """Checks the file after the body, even if that raised: a change may be the real cause."""
        try:
            yield
        except Exception:
            self.check(descriptor)
            raise
        self.check(descriptor)

    def read(self, use: Callable[[int], T]) -> T:
        """Calls `use` with a descriptor of a local file, and checks the file afterwards."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise self._unreadable(error) from None
        try:
            with self.checked(descriptor):
                return use(descriptor)
        finally:
            os.close(descriptor)

    def container(self, copy: Copy | None) -> "Copy | DataFile | None":
        """Where Python reads samples from: the unpacked copy, else the local file, else None."""
        return copy or (None if isinstance(self.path, Url) else self)

    def for_engine(self, copy: Copy | None) -> tuple[bytes, bool, _native.Identity | None]:
        """`container` for the native engine: the path, whether it is a copy, and the identity."""
        identity = None if isinstance(self.path, Url) else self._identity
        return os.fsencode((copy or self).path), copy is not None, identity


Container = Copy | DataFile


def stamp_of(path: Location) -> tuple[object, ...]:
    """`DataFile.stamp`, without reading the file."""
    return path.stamp() if isinstance(path, Url) else (str(path), *_stamp(os.stat(path)))


def _stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _pieces(descriptor: int, size: int) -> Iterator[bytes]:
    """Evenly spaced pieces, with both ends, where formats keep schemas, footers and checksums."""
    if size <= _WHOLE_UP_TO:
        yield os.pread(descriptor, size, 0)
        return
    for n in range(_PIECES):
        yield os.pread(descriptor, _PIECE_BYTES, (size - _PIECE_BYTES) * n // (_PIECES - 1))


def _digest(buffers: Iterable[Any]) -> bytes:
    digest = hashlib.sha256()
    for buffer in buffers:
        digest.update(buffer)
    return digest.digest()
