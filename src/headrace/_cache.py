"""The user's cache folder. Anything in it may be gone, damaged or replaced at any moment."""

import contextlib
import fcntl
import functools
import hashlib
import math
import os
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Protocol, TypeVar

from . import _native
from ._errors import Error, SourceError

T = TypeVar("T")
Write = Callable[[bytes | memoryview], object]

TRAILER_BYTES = 32  # end a copy, to show that it is complete and under its own name

_VERSION = 1  # part of every name, so entries of another version are never read, and age out
_DEFAULT_GB = 50
_ENTRY = re.compile(r"headrace-[0-9a-f]{32}(\.\w+)?")  # nothing else is ever deleted
_DIGEST_BYTES = 32

_room: dict[Path, float] = {}  # that this process may fill before it looks at the folder again
_written: dict[Path, tuple[int, ...]] = {}  # by this process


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
    except OSError:
        return Path(_temporary_folder().name)
    return path


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="headrace-", ignore_cleanup_errors=True)


def keeps_downloads() -> bool:
    given = os.environ.get("HEADRACE_CACHE_DOWNLOADS", "").strip() or "0"
    if given not in ("0", "1"):
        raise Error(f"HEADRACE_CACHE_DOWNLOADS must be 0 or 1, not {given!r}")
    return given == "1"


def heavy_work() -> threading.Semaphore:
    """Limits how many large parts a process unpacks or downloads at once."""
    return _slots(os.getpid())


_slots: Callable[[int], threading.Semaphore] = functools.cache(lambda _: threading.Semaphore(4))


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
        _create(folder() / name, name, lambda write: write(_digest(name, data) + data)).close()


def _digest(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


class Copy:
    """An unpacked copy of `original`, made when it is needed. Its content carries checksums."""

    def __init__(
        self, cache: Path, original: Original, part: object, unpack: Callable[[Write], None]
    ) -> None:
        self._original, self._unpack = original, unpack
        self.path = cache / name_for(original.stamp, part)
        self._trailer = self.path.name[-TRAILER_BYTES:].encode()

    def read(self, use: Callable[[int], T]) -> T:
        """Calls `use` with a descriptor. If it finds fault with an older copy, one is made anew."""
        self._original.check()
        with self._open(None) as file:
            try:
                return use(file.fileno())
            except _native.SampleFailure:
                faulty = _identity(file)
                if faulty == _written.get(self.path):
                    raise
        with self._open(faulty) as file:
            return use(file.fileno())

    def _open(self, faulty: tuple[int, ...] | None) -> IO[bytes]:
        if file := self._existing(faulty):
            return file
        try:
            with _alone_with(self.path):
                return self._existing(faulty) or self._make()
        except OSError as error:
            raise SourceError(
                f"can't unpack {self._original} into the cache {self.path.parent}: {error}"
            ) from None

    def _existing(self, faulty: tuple[int, ...] | None) -> IO[bytes] | None:
        with contextlib.suppress(OSError):
            file = self.path.open("rb")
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
            finally:  # a change explains any failure, and must not be kept under the old name
                self._original.check()
            write(self._trailer)

        return _create(self.path, str(self._original), fill)


def _identity(file: IO[bytes]) -> tuple[int, ...]:
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextlib.contextmanager
def _alone_with(path: Path) -> Iterator[None]:
    """Keeps threads and ranks from doing the same work. Nothing breaks if locks don't work."""
    lock_path = path.parent / "headrace-locks" / path.name[-2:]
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            lock_path.parent.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(lock_path.open("ab"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child may hold it open
        yield


def _create(path: Path, subject: str, fill: Callable[[Write], object]) -> IO[bytes]:
    """Returns the entry open, so that it can be read even if it is evicted at once."""
    most = limit()
    descriptor, draft = tempfile.mkstemp(prefix=path.name + ".", dir=path.parent)
    file = os.fdopen(descriptor, "w+b")

    def write(data: bytes | memoryview) -> None:
        if file.tell() + len(data) > most:
            raise SourceError(
                f"{subject} unpacks to more than the cache's limit of {most / 1e9:g} GB: raise "
                "HEADRACE_CACHE_GB, or store the data uncompressed"
            )
        file.write(data)

    try:
        fill(write)
        file.flush()
        _written[path] = _identity(file)
        with contextlib.suppress(OSError):
            os.replace(draft, path)
            _keep_within_limit(path, file.tell(), most)
    except BaseException:
        file.close()
        raise
    finally:
        Path(draft).unlink(missing_ok=True)
    return file


def _keep_within_limit(newest: Path, added: int, most: int) -> None:
    cache = newest.parent
    _room[cache] = _room.get(cache, 0) - added
    if _room[cache] >= 0:
        return
    entries = []
    for entry in os.scandir(cache):
        with contextlib.suppress(OSError):
            if _ENTRY.fullmatch(entry.name):
                status = entry.stat()
                last_use = max(status.st_atime_ns, status.st_mtime_ns)
                entries.append((entry.name == newest.name, last_use, status.st_size, entry.path))
    total = sum(size for _, _, size, _ in entries)
    # Some slack, so that a full cache isn't listed again for every entry.
    goal = most if total <= most else 0.9 * most
    for is_newest, _, size, path in sorted(entries):
        if total <= goal or is_newest:
            break
        with contextlib.suppress(OSError):
            os.unlink(path)
        total -= size
    _room[cache] = min(most - total, most / 64)  # other processes write too
