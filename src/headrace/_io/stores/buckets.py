"""Single requests to S3 and Google Cloud Storage, through obstore."""

import contextlib
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from datetime import timedelta
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..._checks import import_extra
from ..._errors import SourceError
from ..._process import ForkGuard, PerProcess
from ..retry import TransientError, check_cancelled
from .address import server_of
from .arrow_listing import list_with_pyarrow, skips_signature
from .reply import CONNECT_SECONDS, SILENT_SECONDS, RefusedError, Reply, Span, error_for
from .web import Web

if TYPE_CHECKING:
    from .event_loop import EventLoop

Page = list[tuple[str, Reply | None]]  # names, with their descriptions where those are known

# A plain http:// comes only from the user, as an endpoint in the environment.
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
_STATUS = re.compile(r"status code: (\d{3})")
_EXPLANATION = re.compile(r"<(?:Code|Message)>([^<]*)")  # the rest may repeat a session's token
_WRONG_REGION = re.compile(
    r"incorrectly configured region|PermanentRedirect|IllegalLocationConstraint|the region \S+ is"
)
_WRONG_LOGIN = re.compile(
    r"<Code>(?:ExpiredToken|InvalidToken|TokenRefreshRequired|InvalidAccessKeyId"
    r"|SignatureDoesNotMatch|RequestTimeTooSkewed)<"
)
_UNUSABLE_REPLY = re.compile(r"Header missing|non-partial response|InvalidCertificate")
_ASKING_THE_MACHINE = re.compile(r"/latest/(?:api|meta-data)/|/computeMetadata/")

fork_guard = ForkGuard("an object store")
# The outcome of `start_read`, kept for the `read` of the same range that follows in its context.
_arrived: ContextVar[dict[tuple[str, Span | None], Reply | Exception]] = ContextVar("arrived")


@PerProcess
def _event_loop() -> "EventLoop":
    from .event_loop import EventLoop  # asyncio is slow to import

    return EventLoop()


class _OddKeyError(RefusedError):
    """obstore takes no key with an empty segment or a control character."""

    def __init__(self, key: str) -> None:
        super().__init__(
            f"the key {key!r} has an empty part, a dot as a part or a control character: rename it"
        )
        self.key = key


class _NoLengthError(Exception):
    """obstore takes no chunked reply, such as a proxy in front of a store may give."""


class Buckets:
    """Its methods raise `RefusedError`, `TransientError` or, for wrong settings, `SourceError`."""

    def __init__(self) -> None:
        self._stores: dict[tuple[str, bool], Any] = {}
        self._streams_until = 0.0

    def read(self, url: str, span: Span | None, most_bytes: float) -> Reply:
        with contextlib.suppress(_NoLengthError):
            if isinstance(arrived := _arrived.get({}).pop((url, span), None), Exception):
                raise arrived
            if arrived:
                return arrived
            with self.asking(url) as (store, key):
                result = store.get(key, options=_range(span))
                reply = _opened(result, span, most_bytes)
                return reply._replace(data=_streamed(result) if span else bytes(result.bytes()))
        return self._web.read(self._presigned(url), span, most_bytes)

    def read_large(self, url: str, span: Span) -> Reply:
        """As `read`, at the least cost. See Note [Resuming]."""
        if monotonic() > self._streams_until:
            try:
                with self.asking(url, resumes=True) as (store, key):
                    result = store.get(key, options=_range(span))
                    return _described(result.meta)._replace(data=memoryview(result.bytes()))
            except (TransientError, _NoLengthError):
                self._streams_until = monotonic() + _STREAMING_SECONDS
        return self.read(url, span, span[1])

    def start_read(
        self, url: str, span: Span | None, most_bytes: float, then: Callable[[Reply | None], None]
    ) -> None:
        """Makes one attempt without a thread of its own. `then` gets None if that has failed."""
        fork_guard.start()

        async def attempt() -> None:
            outcome: Reply | Exception
            try:
                check_cancelled()
                with self.asking(url) as (store, key):
                    result = await store.get_async(key, options=_range(span))
                    reply = _opened(result, span, most_bytes)
                    data: Any = memoryview(await result.bytes_async())  # which is not copied
                    outcome = reply._replace(data=bytes(data) if reply.encoding else data)
            except Exception as error:
                outcome = error
            _arrived.set({(url, span): outcome})
            then(outcome if isinstance(outcome, Reply) else None)

        _event_loop().run_soon(attempt)

    def describe(self, url: str) -> Reply:
        with contextlib.suppress(_NoLengthError), self.asking(url) as (store, key):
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
            return str(_obstore(url).sign(store, "GET", key, timedelta(minutes=10)))

    @contextlib.contextmanager
    def asking(self, url: str, *, resumes: bool = False) -> Iterator[tuple[Any, str]]:
        """Gives the store, and the key within it."""
        obstore = _obstore(url)
        fork_guard.start()
        root = server_of(url)
        key = url[len(root) + 1 :]
        if "//" not in key and ("./" in key or key.endswith(".")):
            key = posixpath.normpath(key)  # from a manifest's relative name
        if (root, resumes) not in self._stores:
            try:
                self._stores[root, resumes] = obstore.store.from_url(
                    root,
                    client_options=_CLIENT_OPTIONS,
                    retry_config=_FEW_RETRIES if resumes else _NO_RETRIES,
                )
            except (obstore.exceptions.BaseError, ValueError) as error:
                raise SourceError(f"can't read {url}: {_summary(error)}") from None
        try:
            yield self._stores[root, resumes], key
        except FileNotFoundError:
            raise error_for(404) from None
        except (obstore.exceptions.BaseError, ValueError) as error:
            raise _translated(url, error) from None


def _obstore(url: str) -> Any:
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
        except _OddKeyError as odd:
            if self._folder.endswith(f"/{odd.key}"):  # not a key in the folder, but its own name
                raise
            # obstore fails the whole page that has such a key, and can't be told to pass it.
            names, self.folders = list_with_pyarrow(self._folder, deep=self._deep, reason=str(odd))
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


def _range(span: Span | None) -> dict[str, Any] | None:
    return {"range": (span[0], sum(span))} if span else None


def _opened(result: Any, span: Span | None, most_bytes: float) -> Reply:
    """A reply's size, tag and encoding, without its data. Refuses an object that is too large."""
    described = _described(result.meta)
    if not span and described.size > most_bytes:
        raise RefusedError(f"it is larger than the limit of {most_bytes:,} bytes")
    return described._replace(encoding=result.attributes.get("Content-Encoding", ""))


def _streamed(result: Any) -> bytes:
    """As much of the body as comes before the connection drops."""
    chunks = []
    try:
        for chunk in result.stream(min_chunk_size=0):
            chunks.append(chunk)
            check_cancelled()
    except _obstore("a bucket").exceptions.BaseError:
        if not chunks:
            raise
    return b"".join(chunks)


def _described(meta: Mapping[str, Any]) -> Reply:
    return Reply(b"", meta["size"], meta["e_tag"] or str(meta["last_modified"]))


def _summary(error: Exception) -> str:
    return str(error).partition("\n\nDebug source")[0]


def _translated(url: str, error: Exception) -> Exception:
    """Turns obstore's error into ours. Most of its failures differ only in their text."""
    text = _summary(error)
    explanation = ": ".join(_EXPLANATION.findall(text))
    status = _STATUS.search(text)
    cause = error_for(int(status[1]), explanation) if status else None
    if _WRONG_REGION.search(text):
        return SourceError(
            f"can't read {url}: its bucket is in another region: set AWS_REGION to that one"
            + (f" ({explanation})" if explanation else "")
        )
    if _WRONG_LOGIN.search(text):
        return SourceError(f"can't read {url}: {cause}")
    if _ASKING_THE_MACHINE.search(text):
        cloud = "AWS" if url.startswith("s3") else "GOOGLE"
        login = "AWS_ACCESS_KEY_ID and its secret" if cloud == "AWS" else "GOOGLE_SERVICE_ACCOUNT"
        return TransientError(
            f"the machine gives no credentials: set {login}, or for a public bucket "
            f"{cloud}_SKIP_SIGNATURE=true ({cause or text})"
        )
    if "Content-Length Header missing" in text:
        return _NoLengthError()
    if cause:
        return TransientError(str(cause)) if explanation.startswith("RequestTimeout") else cause
    if odd := re.search(r'Path "(.*?)" contained|Error parsing Path "(.*?)"', text, re.DOTALL):
        return _OddKeyError(odd[1] or odd[2])
    if unusable := _UNUSABLE_REPLY.search(str(error)):
        return SourceError(
            f"can't read {url}: {text}" + f" ({unusable[0]})" * (unusable[0] not in text)
        )
    return RefusedError(text) if isinstance(error, ValueError) else TransientError(text)
