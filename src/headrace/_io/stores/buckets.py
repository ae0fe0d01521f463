"""Single requests to S3 and Google Cloud Storage, through obstore."""

import contextlib
import posixpath
import re
import threading
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from datetime import timedelta
from functools import cached_property
from time import monotonic
from typing import Any

from ..._checks import import_extra
from ..._errors import SourceError
from ..._process import ForkGuard
from ..retry import TransientError, check_cancelled
from .address import server_of
from .arrow_listing import list_with_pyarrow
from .aws_profile import Profile, find_profile, skips_signature
from .concurrency import LimitedRequests
from .obstore_errors import NoLengthError, OddKeyError, summary, translated
from .reply import CONNECT_SECONDS, SILENT_SECONDS, Buffer, RefusedError, Reply, Span, error_for
from .web import Web

Page = list[tuple[str, Reply | None]]  # names, with their descriptions where those are known

# A plain http:// comes only from the user, as an endpoint in the environment or a profile.
_CLIENT_OPTIONS = {
    "allow_http": True,
    "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
    "read_timeout": timedelta(seconds=SILENT_SECONDS),
    "timeout": timedelta(days=1),
}
# obstore's own retries hardly back off, can't be cancelled, and share nothing among requests.
_NO_RETRIES = {"max_retries": 0}
# Note [Resuming]: obstore collects a body without the GIL, but an error loses all of it. Streaming
# keeps what has come, but copies it with the GIL held. So large ranges are collected, with a few of
# obstore's own retries, which resume at the byte. Where those have not sufficed, they are streamed.
_FEW_RETRIES = {
    "max_retries": 3,
    "retry_timeout": timedelta(seconds=SILENT_SECONDS),
    "backoff": {
        "init_backoff": timedelta(milliseconds=20),
        "max_backoff": timedelta(milliseconds=100),
        "base": 2,
    },
}
_STREAMING_SECONDS = 60
_LISTED_AT_ONCE = 1000
_PLAIN_KEY = re.compile(r"[\w./=-]+", re.ASCII)  # which obstore takes as an offset unchanged

fork_guard = ForkGuard("an object store")
_handed_on: ContextVar[dict[tuple[str, Span | None], Any]] = ContextVar("handed_on")


def hand_on(url: str, span: Span | None, outcome: Any) -> None:
    """Keeps obstore's result or error for the next `read` of that range in this context."""
    _handed_on.set({(url, span): outcome})


class Buckets:
    """Its methods raise `RefusedError`, `TransientError` or, for wrong settings, `SourceError`."""

    def __init__(self) -> None:
        self.sample_requests = LimitedRequests()
        self._stores: dict[tuple[str, bool], Any] = {}
        self._streams_until = 0.0
        self._opening = threading.Lock()
        self._profile: Profile | None = None

    def read(self, url: str, span: Span | None, most_bytes: float) -> Reply:
        with contextlib.suppress(NoLengthError), self.asking(url) as (store, key):
            if isinstance(result := _handed_on.get({}).pop((url, span), None), Exception):
                raise result
            result = result or store.get(key, options=range_options(span))
            if not span and result.meta["size"] > most_bytes:
                raise RefusedError(f"it is larger than the limit of {most_bytes:,} bytes")
            return reply_of(result, _streamed(result) if span else bytes(result.bytes()))
        return self._web.read(self._presigned(url), span, most_bytes)

    def read_large(self, url: str, span: Span) -> Reply:
        """As `read`, at the least cost. See Note [Resuming]."""
        if monotonic() > self._streams_until:
            try:
                with self.asking(url, resumes=True) as (store, key):
                    result = store.get(key, options=range_options(span))
                    return reply_of(result, memoryview(result.bytes()))
            except (TransientError, NoLengthError):
                self._streams_until = monotonic() + _STREAMING_SECONDS
        return self.read(url, span, span[1])

    def describe(self, url: str) -> Reply:
        with contextlib.suppress(NoLengthError), self.asking(url) as (store, key):
            return _described(store.head(key))
        return self._web.describe(self._presigned(url))

    @cached_property
    def _web(self) -> Web:
        return Web()

    def _presigned(self, url: str) -> str:
        """A signed URL, through which the object can be read as from any web server."""
        if skips_signature(url):
            raise SourceError(
                f"can't read {url}: its replies lack a Content-Length: name it by its https:// URL"
            )
        with self.asking(url) as (store, key):
            return str(obstore_for(url).sign(store, "GET", key, timedelta(minutes=10)))

    @contextlib.contextmanager
    def asking(self, url: str, *, resumes: bool = False) -> Iterator[tuple[Any, str]]:
        """As `locate`, and it translates obstore's errors."""
        obstore = obstore_for(url)
        fork_guard.check()
        located = self.locate(url, resumes=resumes)
        try:
            yield located
        except FileNotFoundError:
            raise error_for(404) from None
        except (obstore.exceptions.BaseError, ValueError) as error:
            if (profile := self.profile_for(url)) and isinstance(profile.failure, SourceError):
                raise SourceError(f"can't read {url}: {profile.failure}") from None
            if profile and profile.failure:
                raise TransientError(str(profile.failure)) from None
            raise translated(url, error) from None

    def locate(self, url: str, *, resumes: bool = False) -> tuple[Any, str]:
        """The store, and the key within it."""
        root = server_of(url)
        key = url[len(root) + 1 :]
        if ("./" in key or key.endswith(".")) and "//" not in key:
            key = posixpath.normpath(key)  # from a manifest's relative name
        if (root, resumes) not in self._stores:
            fork_guard.start()
            with self._opening:
                if (root, resumes) not in self._stores:
                    self._stores[root, resumes] = self._open(url, resumes=resumes)
        return self._stores[root, resumes], key

    def profile_for(self, url: str) -> Profile | None:
        """The AWS profile that is used for a URL that has been located."""
        return self._profile if url.startswith("s3") else None

    def _open(self, url: str, *, resumes: bool) -> Any:
        obstore = obstore_for(url)
        options: dict[str, Any] = {}
        try:
            if url.startswith("s3"):
                self._profile = self._profile or find_profile()
            if profile := self.profile_for(url):
                options = profile.settings | {
                    "credential_provider": profile if profile.signs else None
                }
            return obstore.store.from_url(
                server_of(url),
                client_options=_CLIENT_OPTIONS,
                retry_config=_FEW_RETRIES if resumes else _NO_RETRIES,
                **options,
            )
        except (obstore.exceptions.BaseError, ValueError, SourceError) as error:
            raise SourceError(f"can't read {url}: {summary(error)}") from None


def obstore_for(url: str) -> Any:
    return import_extra("obstore", f"reading {url}", '"headrace[cloud]"')


class Listing:
    """The keys below a folder. After a failure, it goes on from where it was."""

    def __init__(self, buckets: Buckets, folder: str, *, deep: bool) -> None:
        self._buckets, self._folder, self._deep = buckets, folder, deep
        self._pages: Iterator[Any] | None = None
        self._offset: str | None = None
        self._seen: set[str] = set()
        self.done = False
        self.folders: list[str] = []  # directly in it, once a listing that is not deep is done

    def next_page(self) -> Page:
        try:
            page = self._from_obstore()
        except OddKeyError as odd:
            if self._folder.endswith(f"/{odd.key}"):  # not a key in the folder, but its own name
                raise
            # obstore fails the whole page that has such a key, and can't be told to pass it.
            names, self.folders = list_with_pyarrow(
                self._folder,
                self._buckets.profile_for(self._folder),
                deep=self._deep,
                reason=str(odd),
            )
            page, self.done = [(name, None) for name in names], True
        page = [entry for entry in page if entry[0] not in self._seen]
        self._seen.update(name for name, _ in page)
        return page

    def _from_obstore(self) -> Page:
        with self._buckets.asking(self._folder) as (store, prefix):
            if self._deep:
                pages, self._pages = self._pages, None  # one that has failed is not used again
                pages = pages or store.list(prefix, offset=self._offset, chunk_size=_LISTED_AT_ONCE)
                metas: list[Any] = next(pages, [])
                self._pages, self.done = pages, not metas
            else:
                found = store.list_with_delimiter(prefix)
                self.folders = [path[len(prefix) :].strip("/") for path in found["common_prefixes"]]
                metas, self.done = found["objects"], True
        plain = (meta["path"] for meta in reversed(metas) if _PLAIN_KEY.fullmatch(meta["path"]))
        self._offset = next(plain, self._offset)
        return [(meta["path"][len(prefix) :].lstrip("/"), _described(meta)) for meta in metas]


def range_options(span: Span | None) -> dict[str, Any] | None:
    return {"range": (span[0], sum(span))} if span else None


def reply_of(result: Any, data: Buffer) -> Reply:
    return _described(result.meta, data, result.attributes.get("Content-Encoding", ""))


def _streamed(result: Any) -> bytes:
    """As much of the body as comes before the connection drops."""
    chunks = []
    try:
        for chunk in result.stream(min_chunk_size=0):
            chunks.append(chunk)
            check_cancelled()
    except obstore_for("a bucket").exceptions.BaseError:
        if not chunks:
            raise
    return b"".join(chunks)


def _described(meta: Mapping[str, Any], data: Buffer = b"", encoding: str = "") -> Reply:
    return Reply(data, meta["size"], meta["e_tag"] or str(meta["last_modified"]), encoding)
