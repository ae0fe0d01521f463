"""The user's cache folder. Anything in it may be gone, damaged or replaced at any moment."""

import contextlib
import hashlib
import math
import mmap
import os
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Protocol, TypeVar

from .. import _native
from .._errors import Error, SourceError
from .._process import PerProcess
from . import cache_space as space
from .retry import check_cancelled

T = TypeVar("T")
Write = Callable[[bytes | memoryview], object]
WriteAt = Callable[[int, bytes], None]

TRAILER_BYTES = 32  # a copy ends with part of its name, to show that it is whole and is that copy

_VERSION = 1  # part of every name, so entries of another version are never read, and age out
_DEFAULT_GB = 50
_DIGEST_BYTES = 32
_PAUSE_SECONDS = 0.05

_temporary = space.TemporaryCache()  # for when the cache can't be written, or its disk is too small
_written: dict[str, tuple[int, ...]] = {}  # the copies that this process has made


def limit() -> int:
    given = os.environ.get("HEADRACE_CACHE_GB", "").strip() or _DEFAULT_GB
    with contextlib.suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return round(float(given) * 1e9)
    raise Error(f"HEADRACE_CACHE_GB must be a number of gigabytes, not {given!r}")


def folder() -> Path:
    """The cache folder, or a temporary one if that can't be written."""
    import platformdirs

    wanted = os.environ.get("HEADRACE_CACHE") or platformdirs.user_cache_dir("headrace")
    path = Path(wanted).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        if error.errno not in space.DISK_FULL or not path.is_dir():  # else evicting makes room
            return _temporary.open()
    return path


def keeps_downloads() -> bool:
    given = os.environ.get("HEADRACE_CACHE_DOWNLOADS", "").strip() or "0"
    if given not in ("0", "1"):
        raise Error(f"HEADRACE_CACHE_DOWNLOADS must be 0 or 1, not {given!r}")
    return given == "1"


# Limits how many large parts a process unpacks or downloads at once.
heavy_work = PerProcess(lambda: threading.Semaphore(4))


class Original(Protocol):
    """A user's file, as it was when its source was opened."""

    stamp: tuple[object, ...]  # differs for any other file or content

    def check(self) -> None:
        """Raises a `SourceError` if it has changed since."""


def name_for(*identity: object) -> str:
    return "headrace-" + hashlib.sha256(repr((_VERSION, identity)).encode()).hexdigest()[:32]


def load(name: str) -> bytes | None:
    """What `store` kept, if it is still there and whole."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    data = stored[_DIGEST_BYTES:]
    return data if stored[:_DIGEST_BYTES] == _digest(name, data) else None


def store(name: str, data: bytes) -> None:
    """Keeps a small result if it can."""
    with contextlib.suppress(OSError, SourceError):
        _write_entry(folder() / name, name, lambda write: write(_digest(name, data) + data)).close()


def shared(name: str, make: Callable[[], bytes], *, waits: bool = True) -> bytes:
    """A small result, which only one of the ranks that share the cache makes.

    If another is making it, this waits for that, or without `waits`, raises `BusyError`.
    """
    while (data := load(name)) is None:
        try:
            with space.locked(folder(), f"shared-{name[-3:]}", waits=False):
                if (data := load(name)) is None:
                    store(name, data := make())
                return data
        except space.BusyError:
            if not waits:
                raise
        time.sleep(_PAUSE_SECONDS)  # a blocking lock could not be cancelled
        check_cancelled()
    return data


def _digest(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


class Copy:
    """An unpacked copy of `original`, made when it is needed. Its content carries checksums."""

    # The cache limit that it exceeded, and the message. Kept so that no sample unpacks it again.
    _refusal: tuple[int, str] | None = None

    def __init__(
        self, cache: Path, original: Original, part: object, unpack: Callable[[Write], None]
    ) -> None:
        self._original, self._unpack = original, unpack
        self.path = cache / name_for(original.stamp, part)
        self._trailer = self.path.name[-TRAILER_BYTES:].encode()

    def read(self, use: Callable[[int], T]) -> T:
        """Calls `use` with a descriptor. If that fails on an older copy, rebuilds and retries."""
        self._original.check()
        with self._open(None) as file:
            try:
                return use(file.fileno())
            except _native.SampleFailure:
                faulty = _identity(file)
                if faulty == _written.get(self.path.name):
                    raise
        with self._open(faulty) as file:
            return use(file.fileno())

    def _open(self, faulty: tuple[int, ...] | None) -> IO[bytes]:
        if file := self._existing(faulty):
            return file
        with space.locked(self.path.parent, self.path.name[-2:]):
            if file := self._existing(faulty):
                return file
            if self._refusal and self._refusal[0] == limit():
                raise SourceError(self._refusal[1])
            try:
                file = self._make()
            except _OverLimitError as error:
                self._refusal = limit(), str(error)
                raise SourceError(str(error)) from None
            _written[self.path.name] = _identity(file)
            return file

    def _existing(self, faulty: tuple[int, ...] | None) -> IO[bytes] | None:
        for cache in filter(None, (self.path.parent, _temporary.path)):
            with contextlib.suppress(OSError):
                file = (cache / self.path.name).open("rb")
                identity = _identity(file)
                end = os.pread(file.fileno(), TRAILER_BYTES, max(identity[1] - TRAILER_BYTES, 0))
                if identity != faulty and end == self._trailer:
                    return file
                file.close()
        return None

    def _make(self) -> IO[bytes]:
        def fill(write: Write) -> None:
            try:
                self._unpack(write)
            finally:  # a changed original explains any failure, and its copy must not be kept
                self._original.check()
            write(self._trailer)

        subject, name = str(self._original), self.path.name
        return _wherever_it_fits(
            self.path.parent, subject, lambda cache: _write_entry(cache / name, subject, fill)
        )


def _identity(file: IO[bytes]) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


def temporary_file(subject: str, fill: Callable[[Write], object], *, limited: bool) -> IO[bytes]:
    """What `fill` writes, in a file that is gone once it is closed."""

    def write_in(cache: Path) -> IO[bytes]:
        with space.new_draft(cache, name_for()) as (file, path):
            path.unlink(missing_ok=True)
            fill(_within_limit(file, subject) if limited else file.write)
            space.flush(file)
        return file

    return _wherever_it_fits(folder(), subject, write_in)


def sparse_file(subject: str, size: int, fill: Callable[[mmap.mmap, WriteAt], T]) -> T:
    """Calls `fill` with a mapped temporary file of zeros, and a function that writes to it.

    Writing to the mapping itself would kill the process if the disk is full.
    """

    def fill_in(cache: Path) -> T:
        failures: list[OSError] = []

        def write(offset: int, data: bytes) -> None:
            try:
                space.write_at(cache, file.fileno(), offset, data)
            except OSError as error:
                failures.append(error)
                raise

        with space.new_draft(cache, name_for()) as (file, path), file:
            path.unlink(missing_ok=True)
            file.truncate(size)
            try:
                return fill(mmap.mmap(file.fileno(), size), write)
            except Exception:
                if failures:  # which `fill` may have reworded
                    raise failures[0] from None
                raise

    return _wherever_it_fits(folder(), subject, fill_in)


def _wherever_it_fits(cache: Path, subject: str, write_in: Callable[[Path], T]) -> T:
    try:
        return write_in(cache)
    except OSError as error:
        if error.errno is None:  # PyArrow's, for a damaged file
            raise
        with contextlib.suppress(OSError):
            return write_in(_temporary.open())
        advice = ": free some room, or set HEADRACE_CACHE to a folder on another disk"
        raise SourceError(
            f"can't copy {subject} into the cache {cache}, or a temporary folder: {error}"
            + advice * (error.errno in space.DISK_FULL)
        ) from None


def _write_entry(path: Path, subject: str, fill: Callable[[Write], object]) -> IO[bytes]:
    """Returns the entry open, so that it can be read even if it is evicted at once."""
    with space.new_draft(path.parent, path.name) as (file, draft):
        fill(_within_limit(file, subject))
        space.flush(file)
        with contextlib.suppress(OSError):
            draft.replace(path)
        space.keep_within(limit(), path, file.tell())
    return file


class _OverLimitError(SourceError):
    pass


def _within_limit(file: IO[bytes], subject: str) -> Write:
    most = limit()

    def write(data: bytes | memoryview) -> None:
        if file.tell() + len(data) > most:
            raise _OverLimitError(
                f"{subject} unpacks to more than the cache's limit of {most / 1e9:g} GB: raise "
                "HEADRACE_CACHE_GB, or store the data uncompressed"
            )
        file.write(data)

    return write
