"""One source's connection to buckets and web servers, which also notices when an object changes."""

import contextlib
import errno
import hashlib
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from ..._errors import SourceError
from ..._process import PerProcess
from .. import cache
from ..retry import TransientError, check_cancelled
from .address import is_web, redacted
from .buckets import Buckets, Listing, Page, fork_guard
from .failures import Failures
from .group_read import GroupRead, Request
from .reply import Buffer, RefusedError, Reply, Span, unpacked
from .waiters import each_in_background
from .web import Web

_MOST_IMAGE_BYTES = 4 << 30
_SURVEYED_SAMPLES = 64


def _digest(text: str) -> int:
    encoded = text.encode(errors="surrogateescape")
    return int.from_bytes(hashlib.blake2b(encoded, digest_size=7).digest())


class CannotListError(SourceError):
    """A folder is on a web server, or its listing is refused. An outage is no such error."""


class Client:
    """An object that is missing, forbidden or otherwise not to be had is an `OSError`, as a file
    would be. A failure of the server, of a listing or of a range is a `SourceError`."""

    def __init__(self) -> None:
        self._versions: dict[int, int] = {}  # as digests, since a folder may have millions
        self._sizes: dict[str, int] = {}
        self._start()

    def _start(self) -> None:
        self._failures, self._buckets = Failures(), Buckets()
        self._web = PerProcess(Web)

    def __getstate__(self) -> dict[str, Any]:
        return {"_versions": self._versions.copy(), "_sizes": self._sizes.copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start()

    def survey(self, count: int, name: Callable[[int], str]) -> None:
        """Learns, once, how the source's samples are spread over servers."""
        if not self._failures.shares:
            # Golden-ratio spacing avoids a bias when consecutive rows rotate through the servers.
            spread = (int(n * 0.6180339887 % 1 * count) for n in range(_SURVEYED_SAMPLES))
            self._failures.survey(map(name, range(count) if count <= _SURVEYED_SAMPLES else spread))

    def read(self, url: str, span: Span | None = None, *, is_image: bool = False) -> bytes:
        """The whole object, or at most (offset, size) of it."""
        if span:
            return b"".join(self._read_range(url, span, is_image=is_image))
        server, minor = self._server(url), self._failures.is_minor(url, is_image=is_image)

        def attempt() -> bytes:
            reply = server.read(url, None, _MOST_IMAGE_BYTES if is_image else math.inf)
            if len(reply.data) != reply.size:
                raise TransientError(f"the reply has {len(reply.data):,} bytes, not {reply.size:,}")
            data, size, tag = unpacked(reply), reply.size, reply.tag
            if _goes_by_content(url, None):
                size, tag = len(data), str(zlib.crc32(data))
            if self._is_same(url, None, size, tag):
                return data
            raise RefusedError("it has changed since it was first read") if minor else changed(url)

        def probe(other: str) -> Reply:
            return server.read(other, None, _MOST_IMAGE_BYTES)

        try:
            return self._failures.retrying(
                url, attempt, minor=minor, is_image=is_image, probe=probe
            )
        except RefusedError as error:
            if error.status != 404:  # which says nothing about credentials
                self._failures.note_refusal(url, error, is_image=is_image)
            raise _os_error(url, error) from None

    def read_pieces(self, url: str, span: Span) -> list[Buffer]:
        """As `read`, for a large range, which is not copied. It is one piece unless a reply breaks
        off. Nobody may change the pieces."""
        return list(self._read_range(url, span, is_large=True))

    def _read_range(
        self, url: str, span: Span, *, is_image: bool = False, is_large: bool = False
    ) -> Iterator[Buffer]:
        """Any bytes count as a success, so the retries start afresh for the rest."""
        offset, end = span[0], sum(span)
        while offset < end:
            attempt = partial(self._try_range, url, (offset, end - offset), is_large=is_large)
            try:
                reply = self._failures.retrying(url, attempt, is_image=is_image)
            except RefusedError as error:
                raise changed(url) if error.status in (404, 416) else _failure(url, error) from None
            yield reply.data
            offset, end = offset + len(reply.data), min(end, reply.size)
            check_cancelled()

    def _try_range(self, url: str, span: Span, *, is_large: bool) -> Reply:
        if isinstance(server := self._server(url), Web):
            reply = server.read_known(url, span, partial(self._is_same, url, span))
        else:
            reply = server.read_large(url, span) if is_large else server.read(url, span, span[1])
        self._note(url, reply)
        due = _size(reply, span)
        if len(reply.data) > due or (due and not reply.data):
            raise TransientError(f"the reply has {len(reply.data):,} bytes, not {due:,}")
        return reply

    def read_sample(self, url: str, span: Span | None = None) -> bytes:
        """As `read`, but through the cache if downloads are kept."""
        if not cache.keeps_downloads():
            return self.read(url, span, is_image=True)

        def name() -> str:
            return cache.name_for("download", url, self._versions.get(_key(url, span)), span)

        if (data := cache.load(name())) is None:
            data = self.read(url, span, is_image=True)
            cache.store(name(), data)  # under the version that has now been seen
        return data

    def request_samples(
        self,
        requests: Sequence[Request],
        deliver: Callable[[list[tuple[Any, Buffer]]], None],
        read_again: Callable[[Any], None],
    ) -> None:
        """Starts reading samples from buckets. The callbacks run on any thread, and must not raise.

        `deliver` gets groups of requests' names with their bytes. `read_again` gets the name of any
        that was no plain success, and should call `read_sample` for the retries and errors.
        """
        under_way = self._failures.under_way

        def arrived(replies: list[tuple[Request, Reply]]) -> None:
            good, others, buckets = [], [], {}
            for request, reply in replies:
                name, url, span = request
                if (data := self._checked(url, span, reply)) is not None:
                    good.append((name, data))
                    buckets[url[: url.find("/", len("s3://"))]] = request
                else:
                    others.append((request,))
            for _, url, span in buckets.values():
                self._failures.note_success(url, is_image=True, is_whole=not span)
            under_way.difference_update([request for request, _ in replies])
            if others:
                each_in_background(failed, others)
            deliver(good)

        def failed(request: Request) -> None:
            under_way.discard(request)
            read_again(request[0])

        fork_guard.check()
        under_way.update(requests)
        try:
            GroupRead(arrived, failed, _MOST_IMAGE_BYTES).start(self._buckets, requests)
        except BaseException:
            under_way.difference_update(requests)
            raise

    def _checked(self, url: str, span: Span | None, reply: Reply) -> Buffer | None:
        """The sample's bytes, or None if anything is wrong with the reply."""
        if len(reply.data) == _size(reply, span) and self._is_same(
            url, span, reply.size, reply.tag
        ):
            if span or not reply.encoding:
                return reply.data
            with contextlib.suppress(RefusedError):
                return unpacked(reply)
        return None

    def describe(self, url: str) -> tuple[int, int]:
        """The object's size and version."""
        if url not in self._sizes:
            server = self._server(url)
            try:
                described = self._failures.retrying(url, lambda: server.describe(url))
            except RefusedError as error:
                raise _os_error(url, error) from None
            self._note(url, described)
            self._sizes[url] = described.size
        return self._sizes[url], self._versions[_digest(url)]

    def known_version(self, url: str) -> int | None:
        """The object's version, if a listing or an earlier reply has told it."""
        return self._versions.get(_digest(url))

    def names_below(self, folder: str, *, deep: bool, for_shards: bool = False) -> Iterator[str]:
        """Lists a folder. `for_shards` keeps the sizes too, which saves a request for each."""
        for page in self._pages(folder, Listing(self._buckets, folder, deep=deep)):
            for name, described in page:
                if described:
                    self._note(url := f"{folder}/{name}", described)
                    if for_shards:
                        self._sizes[url] = described.size
                yield name

    def folders_in(self, folder: str) -> list[str]:
        """The names of the folders directly in one."""
        list(self._pages(folder, listing := Listing(self._buckets, folder, deep=False)))
        return listing.folders

    def _pages(self, folder: str, listing: Listing) -> Iterator[Page]:
        if is_web(folder):
            raise CannotListError(
                f"{redacted(folder)} can't be listed: name its files, in a manifest, in a list or "
                "with {0..9}"
            )
        fork_guard.check()
        try:
            while not listing.done:
                yield self._failures.retrying(folder, listing.next_page)
        except RefusedError as error:
            raise CannotListError(f"can't read {folder}: {error}") from None

    def _server(self, url: str) -> Web | Buckets:
        if is_web(url):
            return self._web()
        fork_guard.check()
        return self._buckets

    def _note(self, url: str, described: Reply) -> None:
        if not self._is_same(url, (0, 0), described.size, described.tag):
            raise changed(url)

    def _is_same(self, url: str, span: Span | None, size: int, tag: str) -> bool:
        version = _digest(tag.removeprefix("W/").strip('"') + f" {size}")
        return self._versions.setdefault(_key(url, span), version) == version


def _size(reply: Reply, span: Span | None) -> int:
    return min(span[1], reply.size - span[0]) if span else reply.size


def _goes_by_content(url: str, span: Span | None) -> bool:
    """Whether changes are found by checksum, as many web servers vary an image's tag or date."""
    return span is None and is_web(url)


def _key(url: str, span: Span | None) -> int:
    return _digest(f"whole {url}" if _goes_by_content(url, span) else url)


def changed(url: str) -> SourceError:
    return SourceError(f"{redacted(url)} has changed since the source was opened")


def _failure(url: str, error: RefusedError) -> SourceError:
    return SourceError(f"can't read {redacted(url)}: {error}")


def _os_error(url: str, error: RefusedError) -> OSError:
    if error.status == 404:
        return FileNotFoundError(errno.ENOENT, "No such object", redacted(url))
    return PermissionError(errno.EACCES, str(error), redacted(url))
