"""Keeps a cache folder within its limit and its disk, while many processes write to it."""

import contextlib
import errno
import fcntl
import functools
import io
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

T = TypeVar("T")

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)

_ENTRY = re.compile(r"headrace-[0-9a-f]{32}(?P<draft>\.\w+)?")  # nothing else is ever deleted
_ABANDONED_SECONDS = 3600  # a draft unwritten for this long is abandoned, if locks can't tell
_SLACK = 0.1  # evicted beyond what is needed, so that the folder isn't listed for every entry

_room: dict[Path, float] = {}  # bytes this process may add before it lists the folder again


class BusyError(Exception):
    """Another thread or rank holds the lock."""


@contextlib.contextmanager
def locked(cache: Path, name: str, *, waits: bool = True) -> Iterator[None]:
    """Keeps threads and ranks from doing the same work. Nothing breaks if locks don't work."""
    path = cache / "headrace-locks" / name
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(path.open("ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB * (not waits))
            except BlockingIOError:
                raise BusyError from None
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child may hold it open
        yield


def with_room(cache: Path, write: Callable[[], T]) -> T:
    """Calls `write`. While the disk is full, it evicts entries and calls it again."""
    try:
        return write()
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
    with locked(cache, "eviction"):
        while True:
            try:
                return write()  # whoever had the lock may have made room
            except OSError as error:
                if error.errno not in DISK_FULL or not _evict_some(cache):
                    raise


def write_at(cache: Path, descriptor: int, offset: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        written = with_room(cache, functools.partial(os.pwrite, descriptor, rest, offset))
        rest, offset = rest[written:], offset + written


class _EvictingFile(io.FileIO):
    def __init__(self, cache: Path, descriptor: int) -> None:
        super().__init__(descriptor, "r+")
        self._cache = cache

    def write(self, data: Any, /) -> int:
        return with_room(self._cache, lambda: os.write(self.fileno(), data))


@contextlib.contextmanager
def new_draft(cache: Path, entry: str) -> Iterator[tuple[IO[bytes], Path]]:
    """A temporary file for an entry, and its path. Unlinked on exit, but left open on success."""
    create = functools.partial(tempfile.mkstemp, prefix=f"{entry}.{_boot()}_", dir=cache)
    descriptor, path = _claim(lambda: with_room(cache, create))
    file = io.BufferedRandom(raw := _EvictingFile(cache, descriptor))
    try:
        yield file, Path(path)
    except BaseException:
        raw.close()  # drops the buffer, which might not fit
        raise
    finally:
        _remove(path)


def flush(file: IO[bytes]) -> None:
    file.flush()
    os.close(os.dup(file.fileno()))  # NFS reports a full disk only on closing


def keep_within(most: int, newest: Path, added: int) -> None:
    cache = newest.parent
    _room[cache] = _room.get(cache, 0) - added
    if _room[cache] >= 0:
        return
    with locked(cache, "eviction"):
        if _room[cache] >= 0:  # another thread has just looked
            return
        _room[cache] = 0  # other threads keep subtracting from it meanwhile
        entries, _ = _survey(cache)
        total = sum(entry.size for entry in entries)
        if total > most:
            others = [entry for entry in entries if entry.path != str(newest)]
            total -= _evict(others, total - (1 - _SLACK) * most)
        _room[cache] += min(most - total, most / 64)  # other processes write too


class _Entry(NamedTuple):
    last_use: int
    size: int
    path: str


def _survey(cache: Path) -> tuple[list[_Entry], bool]:
    """Lists the cache, and removes the drafts of writers that were killed.

    Returns the finished entries in eviction order, and whether any draft was removed.
    """
    entries, removed = [], False
    with contextlib.suppress(OSError), os.scandir(cache) as files:
        for file in files:
            if not (match := _ENTRY.fullmatch(file.name)):
                continue
            if match["draft"]:
                removed |= _remove_if_abandoned(file)
                continue
            with contextlib.suppress(OSError):
                status = file.stat()
                last_use = max(status.st_atime_ns, status.st_mtime_ns)
                entries.append(_Entry(last_use, status.st_size, file.path))
    return sorted(entries), removed


def _evict(entries: list[_Entry], wanted: float) -> int:
    """Removes entries in order until `wanted` bytes are freed, and returns the bytes freed."""
    freed = 0
    for entry in entries:
        if freed >= wanted:
            break
        freed += entry.size * _remove(entry.path)
    return freed


def _evict_some(cache: Path) -> bool:
    entries, removed = _survey(cache)
    return removed or _evict(entries, _SLACK * sum(entry.size for entry in entries)) > 0


def _remove(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def _claim(create: Callable[[], tuple[int, str]]) -> tuple[int, str]:
    """A new file or folder, with the lock that tells other processes that its owner is alive."""
    while True:
        descriptor, path = create()
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.path.exists(path):  # until it was locked, it looked abandoned
            return descriptor, path
        os.close(descriptor)


def _remove_if_abandoned(file: os.DirEntry[str]) -> bool:
    """A shared disk may hide other machines' locks, so their files are judged by age alone."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        stack.callback(os.close, descriptor)
        is_local = f"{_boot()}_" in file.name
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:  # the disk has no locks
            is_local = False
        if is_local or time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
            (shutil.rmtree if file.is_dir() else os.unlink)(file.path)
            return True
    return False


@functools.cache
def _boot() -> str:
    """An id common to all processes and containers that share a kernel, and thus its locks."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    except OSError:
        return os.urandom(4).hex()


class TemporaryCache:
    """A folder that is removed on exit, or by the next process if this one is killed."""

    def __init__(self) -> None:
        self.path: Path | None = None  # until it is first opened
        self._lock = threading.Lock()

    def open(self) -> Path:
        with self._lock:
            self.path = self.path or Path(_claim(self._create)[1])
        self.path.mkdir(0o700, exist_ok=True)
        return self.path

    def _create(self) -> tuple[int, str]:
        prefix = f"headrace-cache-{_boot()}_"
        with contextlib.suppress(OSError), os.scandir(tempfile.gettempdir()) as others:
            for other in others:
                if other.name.startswith(prefix):
                    _remove_if_abandoned(other)
        self._folder = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
        try:
            return os.open(self._folder.name, os.O_RDONLY), self._folder.name
        except FileNotFoundError:  # another rank took it for abandoned
            return self._create()
