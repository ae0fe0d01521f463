"""Finds the files that `paths` stands for."""

import contextlib
import fnmatch
import glob
import os
import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias, cast

from .._errors import SourceError
from .._io import cache
from .._io.stores.address import is_url, is_web, redacted, split_query
from .._io.stores.client import CannotListError, Client
from .._io.url import Location, Url, locate, names_in
from .base import spread_out
from .field import quoted
from .parallel import for_each
from .shard_names import check_one_split, one_save

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

WILDCARD = re.compile(r"[*?\[]")

MANY_FILES = 256  # too many to make a request for each, where there is another way

_DELTA_LOG = "_delta_log"
_CHECKED_URLS = 16
_MOST_NAMES = 1_000_000  # from one pattern of braces
_PARTITION = re.compile(r"[^.=][^=]*=.*")  # a folder of a Hive layout, such as "year=2024"
_BRACES = re.compile(r"\{(?:(\d+)\.\.(\d+)|([^{}]*,[^{}]*))\}")


def find_files(
    paths: Paths,
    client: Client,
    kind: str,
    is_data: Callable[[str], object],
    is_companion: Callable[[str], object] = lambda name: False,
    checks: bool = True,
) -> list[Location]:
    """Expands `paths`, sorted: a folder to its data files, a pattern to all but companion files.

    A folder includes its partition folders, named `key=value`. With `checks`, a folder or a pattern
    must hold exactly one complete saved data set. A file that is named directly is always taken.
    """
    lone = isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
    given: list[Any] = [paths] if lone else list(cast(Iterable[Any], paths))
    if isinstance(paths, set) or not given:
        raise ValueError(f"paths must be a path or a list of at least one, not {paths!r}")
    for entry in given:
        if not isinstance(entry, str | os.PathLike) or not os.fspath(entry):
            raise TypeError(f"paths must be a file, folder, pattern or a list, not {entry!r}")

    def find(entry: str) -> Sequence[Location]:
        path = locate("paths", entry, client)
        if entry in trusted or path.is_file():
            return [path]
        files, is_folder = _objects(path) if isinstance(path, Url) else _local_files(path)
        names = ((file, file.name.lower()) for file in files)
        found = [
            file
            for file, name in names
            if (is_data(name) or not is_folder) and not name.startswith(".")
            if not is_companion(name)
        ]
        if checks:
            if is_folder:
                check_one_split(path, found)
                _check_no_delta_table(path, found)
            found = one_save(found, "*" if is_folder else path.name)
        if found:
            return found
        if is_folder:
            raise _no_data(path, kind, files)
        with contextlib.suppress(OSError):
            if isinstance(path, Url) and is_data(path.name.lower()) and not path.size():
                return [path]  # an empty object, which is no folder's marker after all
        raise SourceError(f"no such file, and none matches it as a pattern: {path}")

    entries = [name for entry in given for name in _expanded(os.fsdecode(entry))]
    trusted = _trusted_urls(entries, client)
    return list(chain.from_iterable(for_each(find, entries)))


def _trusted_urls(entries: Sequence[str], client: Client) -> set[str]:
    """Saves a request for each of many names in one remote folder.

    A bucket's folder is listed, which tells the client of all its files. On a web server, only a
    few are looked for, and this returns the others: one that is missing fails when it is read.
    """
    folders: dict[str, list[str]] = defaultdict(list)
    for entry in filter(is_url, entries):
        folders[posixpath.dirname(split_query(entry)[0])].append(entry)
    trusted: set[str] = set()
    for folder, own in folders.items():
        if len(own) > MANY_FILES and is_web(folder):
            trusted |= set(own).difference(spread_out(own, _CHECKED_URLS))
        elif len(own) > MANY_FILES:
            with contextlib.suppress(CannotListError):
                deque(client.names_below(folder, deep=False, for_shards=True), maxlen=0)
    return trusted


def _check_no_delta_table(folder: Location, files: Sequence[Location]) -> None:
    """Refuses a Delta table with history: only its log says which of its files are current."""
    if files and files[0].name.endswith(".parquet") and _DELTA_LOG in folder_names(folder):
        versions = [name for name in names_in(folder / _DELTA_LOG) if name.endswith(".json")]
        if versions != [f"{0:020}.json"]:
            raise SourceError(
                f"{folder} is a Delta table, and may hold rows that were since changed or deleted: "
                "pass its present files as a list, such as deltalake.DeltaTable(...).file_uris()"
            )


def _no_data(folder: Location, kind: str, files: Sequence[Location]) -> SourceError:
    inner = folder_names(folder)
    remedies = [f"pick one of its folders: {quoted(inner)}"] * bool(inner)
    if shown := [file.name for file in files if not file.name.startswith(".")]:
        remedies.append(f"name files such as {shown[0]} with a pattern, if they are the data")
    return SourceError(f"no {kind} files in {folder}: {'; or '.join(remedies) or 'it is empty'}")


def folder_names(folder: Location) -> list[str]:
    """The names of the direct subfolders, sorted, without the hidden ones."""
    if isinstance(folder, Url):
        names = folder.client.folders_in(folder.text)
    else:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.is_dir()]
    return sorted((name for name in names if not name.startswith(".")), key=os.fsencode)


def _expanded(pattern: str) -> list[str]:
    """Expands {000..146} and {a,b} as a shell does, unless a file really has that name."""

    def expand(text: str) -> Iterator[str]:
        if not (braces := _BRACES.search(text)):
            yield text
            return
        first, last, listed = braces.groups()
        width = len(first) if first and first.startswith("0") else 0
        numbers = range(int(first), int(last) + 1) if first else ()
        for choice in listed.split(",") if listed else (f"{n:0{width}}" for n in numbers):
            yield from expand(text[: braces.start()] + choice + text[braces.end() :])

    if os.path.exists(pattern):
        return [pattern]
    names = list(islice(expand(pattern), _MOST_NAMES + 1))
    if not 0 < len(names) <= _MOST_NAMES or re.search(r"\{[^}]*\{", pattern):
        raise ValueError(
            f"the braces in {redacted(pattern)!r} must give from 1 to {_MOST_NAMES:,} names, and "
            "not nest"
        )
    return names


def _local_files(path: Path) -> tuple[Sequence[Location], bool]:
    """The files in a folder or matching a pattern, and whether `path` is a folder."""
    if path.is_dir():
        return sorted(_partitioned_files(path)), True
    matches = map(Path, glob.glob(str(path), recursive=True))
    return sorted(file for file in matches if not file.is_dir()), False


def _partitioned_files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a symlink cycle
        return
    with os.scandir(folder) as listing:
        entries = [(entry.name, entry.is_dir()) for entry in listing]
    for name, is_folder in entries:
        if not is_folder:
            yield folder / name
        elif _PARTITION.fullmatch(name):
            yield from _partitioned_files(folder / name, (*above, real))


def _partitioned_objects(folder: Url) -> tuple[list[Url], bool]:
    """The objects in a folder and its partition folders, and whether the folder exists."""

    def below(partition: str) -> list[str]:
        names = folder.client.names_below(f"{folder}/{partition}", deep=True, for_shards=True)
        return [
            f"{partition}/{name}"
            for name in names
            if all(map(_PARTITION.fullmatch, name.split("/")[:-1]))
        ]

    names = list(folder.client.names_below(folder.text, deep=False, for_shards=True))
    inner = folder_names(folder)
    names += chain.from_iterable(for_each(below, list(filter(_PARTITION.fullmatch, inner))))
    names.sort(key=lambda name: name.split("/"))
    return [folder / name for name in names], bool(names or inner)


def _objects(url: Url) -> tuple[Sequence[Location], bool]:
    wildcard = WILDCARD.search(url.text)
    if is_web(url.text):  # where "?" starts the query, and brackets may hold an address
        wildcard = re.search(r"\*", split_query(url.text)[0])
    if not wildcard:
        objects, is_folder = ([], False) if is_web(url.text) else _partitioned_objects(url)
        if not is_folder:
            url.check_access()
        return objects, is_folder
    folder = Url(url.text[: wildcard.start()], url.client).parent
    pattern = url.text[len(folder.text) + 1 :].split("/")
    deep = len(pattern) > 1 or pattern == ["**"]
    names = url.client.names_below(folder.text, deep=deep, for_shards=True)
    return [folder / name for name in sorted(names) if _matches(name.split("/"), pattern)], False


def _matches(parts: list[str], pattern: list[str]) -> bool:
    """Matches like `glob`: "**" stands for any folders, and wildcards skip hidden names."""
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**" and _matches(parts, pattern[1:] or ["*"]):
        return True
    if parts[0].startswith(".") and not pattern[0].startswith("."):
        return False
    if pattern[0] == "**":
        return _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


@contextlib.contextmanager
def on_disk(file: Location, unpack: Callable[[cache.Write], None] | None = None) -> Iterator[int]:
    """A descriptor of the file, or of a temporary download, or of what `unpack` writes."""
    if isinstance(file, Path) and not unpack:
        with file.open("rb") as opened:
            yield opened.fileno()
        return

    def download(write: cache.Write) -> None:
        with file.open("rb") as opened:
            while piece := opened.read(1 << 20):
                write(piece)

    with (
        cache.heavy_work(),
        cache.temporary_file(str(file), unpack or download, limited=bool(unpack)) as copy,
    ):
        yield copy.fileno()


def name_below(root: Location, file: bytes) -> str:
    """The path relative to `root`, or all of it if it lies elsewhere. Ingest makes ids from it."""
    return os.fsdecode(file).removeprefix(os.path.join(root, ""))


def described(files: Sequence[Location]) -> str:
    return repr(str(files[0])) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
