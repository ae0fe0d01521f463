"""One source's connection to object stores, which also notices when an object changes."""

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from .. import _cache
from .._errors import Error, SourceError
from .._extras import import_extra

SCHEMES = ("s3://", "gs://", "http://", "https://")

_RETRIES = {
    "max_retries": 20,
    "retry_timeout": timedelta(seconds=60),
    "backoff": {
        "init_backoff": timedelta(milliseconds=50),
        "max_backoff": timedelta(seconds=4),
        "base": 2,
    },
}
_LISTED_AT_ONCE = 1000

_started_in: set[int] = set()  # the process that has obstore's threads; a fork's child inherits it


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=7).digest())


class Client:
    """A missing object is a `FileNotFoundError`, and any other failure a `SourceError`."""

    def __init__(self) -> None:
        self._stores: dict[str, Any] = {}
        self._versions: dict[int, int] = {}  # as digests, since a folder may have millions
        self._sizes: dict[str, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_stores": {}, "_versions": self._versions.copy(), "_sizes": self._sizes.copy()}

    def read(self, url: str, span: tuple[int, int] | None = None) -> bytes:
        """The whole object, or at most (offset, size) of it."""
        if span and not span[1]:
            return b""
        with self._asking(url) as (store, key):
            result = store.get(key, options={"range": (span[0], sum(span))} if span else None)
            self._note(url, result.meta)
            return bytes(result.bytes())

    def read_sample(self, url: str, span: tuple[int, int] | None = None) -> bytes:
        """As `read`, but through the cache if downloads are kept."""
        if not _cache.keeps_downloads():
            return self.read(url, span)

        def name() -> str:
            return _cache.name_for("download", url, self._versions.get(_digest(url)), span)

        if (data := _cache.load(name())) is None:
            data = self.read(url, span)
            _cache.store(name(), data)  # under the version that has now been seen
        return data

    def describe(self, url: str) -> tuple[int, int]:
        """The object's size and version."""
        if url not in self._sizes:
            with self._asking(url) as (store, key):
                meta = store.head(key)
                self._note(url, meta)
                self._sizes[url] = meta["size"]
        return self._sizes[url], self._versions[_digest(url)]

    def names_below(self, folder: str, *, deep: bool, for_shards: bool = False) -> Iterator[str]:
        """The sizes of shards are kept, which saves asking for each."""
        if folder.startswith("http"):
            raise SourceError(
                f"{folder} can't be listed: name its files, in a list or with {{0..9}}"
            )
        with self._asking(folder) as (store, key):
            if deep:
                pages = store.list(key, chunk_size=_LISTED_AT_ONCE)
            else:
                pages = [store.list_with_delimiter(key)["objects"]]
            for page in pages:
                for meta in page:
                    name = meta["path"][len(key) :].lstrip("/")
                    self._note(url := f"{folder}/{name}", meta)
                    if for_shards:
                        self._sizes[url] = meta["size"]
                    yield name

    def folders_in(self, folder: str) -> list[str]:
        """The names of the folders directly in one."""
        with self._asking(folder) as (store, key):
            prefixes = store.list_with_delimiter(key)["common_prefixes"]
        return [prefix[len(key) :].strip("/") for prefix in prefixes]

    def _note(self, url: str, meta: Mapping[str, Any]) -> None:
        tag = (meta["e_tag"] or str(meta["last_modified"])).removeprefix("W/").strip('"')
        version = _digest(f"{tag} {meta['size']}")
        if self._versions.setdefault(_digest(url), version) != version:
            raise changed(url)

    @contextlib.contextmanager
    def _asking(self, url: str) -> Iterator[tuple[Any, str]]:
        """Gives the store, and the key within it."""
        if _started_in - {os.getpid()}:
            raise Error(
                "object stores can't be used in a process that was forked after using one: start "
                'processes with the "spawn" method'
            )
        obstore = import_extra("obstore", f"reading {url}", '"headrace[cloud]"')
        _started_in.add(os.getpid())
        scheme, _, host, key = [*url.split("/", 3), ""][:4]
        try:
            if (root := f"{scheme}//{host}") not in self._stores:
                self._stores[root] = _open_store(obstore, root)
            yield self._stores[root], unquote(key) if scheme.startswith("http") else key
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
        except (obstore.exceptions.BaseError, ValueError) as error:
            cause = str(error).partition("\n\nDebug source")[0]
            if "416 Range Not Satisfiable" in cause:
                raise changed(url) from None
            raise SourceError(f"can't read {url}: {cause}") from None


def changed(url: str) -> SourceError:
    return SourceError(f"{url} has changed since the source was opened")


def _open_store(obstore: Any, root: str) -> Any:
    # A plain http:// comes only from the user, as a URL or as an endpoint in the environment.
    make = obstore.store.HTTPStore.from_url if root.startswith("http") else obstore.store.from_url
    return make(root, client_options={"allow_http": True}, retry_config=_RETRIES)
