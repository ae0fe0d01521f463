"""`headrace index`: scans shards once, for every later run on any machine."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from .._errors import Error, SourceError
from .._io import cache
from .._io.data_file import stamp_of
from .._io.stores.client import Client
from .._io.url import Location, is_url
from .._sources.parallel import for_each, unreadable
from .._sources.shards.counts import find_counts
from .._sources.shards.index import VERSION, Entry, Schema, relative_names, to_text
from .._sources.shards.source import ShardedSource
from .._sources.tfrecord.source import TFRecord
from .._sources.webdataset.source import WebDataset
from .kinds import kind_of
from .opening import Kind
from .terminal import progress_bar, show

_SOURCES: dict[str, type[ShardedSource[Any]]] = {"webdataset": WebDataset, "tfrecord": TFRecord}
_SHOWN = 20

Paths = Annotated[str, typer.Argument(help="The shards: a folder, file, pattern or URL.")]
Target = Annotated[str, typer.Option("--to", help="The index file to write, on a local disk.")]


def index(path: Paths, to: Target, kind: Kind = None) -> None:
    """Count the samples of WebDataset or TFRecord shards, for index=. If stopped, it resumes."""
    if not (source := _SOURCES.get(found := kind or kind_of(path))):
        raise Error(
            f"{path} is taken for {found} data, but only WebDataset and TFRecord shards need an "
            "index. If it has those, pass --kind webdataset or --kind tfrecord"
        )
    if is_url(to):
        raise Error(f"--to must be on a local disk: write the index there, and copy it to {to}")
    if (target := Path(to).expanduser()).is_dir() or not target.parent.is_dir():
        raise Error(f"--to must name a file in a folder that exists, not {to}")
    _check_replaceable(target)
    files = source._find_files(path, Client())
    with _Journal.beside(target, source._kind) as journal:
        entries, schema = _scan_all(source, files, journal)
    draft = target.with_name(f"{target.name}.{os.getpid()}.draft")
    draft.write_text(to_text(source._kind, schema, entries))
    draft.replace(target)
    journal.path.unlink(missing_ok=True)
    for file, entry, count in zip(files, entries, find_counts(files), strict=True):
        if count and count.samples != entry.samples:
            show(f"Note: {file} has {entry.samples:,}, but {count.origin} says {count.samples:,}.")
    total = sum(entry.samples for entry in entries)
    show(f"Wrote {target}: {total:,} {source._noun} in {len(entries):,} files.")
    show(f"Open them with {source._kind}(..., index={to!r}).")


def _check_replaceable(target: Path) -> None:
    with contextlib.suppress(FileNotFoundError), target.open("rb") as file:
        if (start := file.read(64)) and b'"headrace index"' not in start:
            raise Error(f"{target} exists and is no index: name another file with --to")


def _scan_all(
    source: type[ShardedSource[Any]], files: list[Location], journal: "_Journal"
) -> tuple[list[Entry], Schema]:
    failures: dict[str, str] = {}

    def scan(pair: tuple[Location, str]) -> tuple[Entry, Schema] | None:
        file, name = pair
        try:
            key = cache.name_for(stamp_of(file))
            if key not in journal.done:
                shard = source._scan(file, True)
                found = [shard.file.size, len(shard.ends), shard.seek_points()]
                journal.add(key, [found, source._merged(source._schema_of(shard))])
        except (SourceError, OSError) as error:  # the other shards are still worth scanning
            failures[name] = str(unreadable(error) if isinstance(error, OSError) else error)
            return None
        finally:
            progress.advance(bar)
        found, schema = journal.done[key]
        return Entry(name, *found), schema

    with progress_bar() as progress:
        bar = progress.add_task("Scanning shards", total=len(files))
        results = for_each(scan, list(zip(files, relative_names(files), strict=True)))
    if failures:
        causes = "".join(f"\n  {failures[name]}" for name in sorted(failures)[:_SHOWN])
        raise Error(
            f"{len(failures):,} of {len(files):,} files can't be read. Mend them or leave them "
            f"out, and run this again, which scans only what it lacks:{causes}"
        )
    good = [result for result in results if result]
    return [entry for entry, _ in good], source._merged([row for _, own in good for row in own])


class _Journal:
    """A line of JSON for each shard that has been scanned, so that a stopped run loses nothing."""

    def __init__(self, path: Path, file: IO[str], kind: str) -> None:
        self.path, self._file, self._lock = path, file, threading.Lock()
        self._form = f"{kind} {VERSION}"
        self.done: dict[str, Any] = {}
        file.seek(0)
        for line in file:
            with contextlib.suppress(ValueError, TypeError):  # the last line may be cut off
                form, key, found = json.loads(line)
                if form == self._form:
                    self.done[key] = found

    @classmethod
    @contextlib.contextmanager
    def beside(cls, target: Path, kind: str) -> Iterator["_Journal"]:
        with (path := target.with_name(f"{target.name}.partial")).open("a+") as file:
            yield cls(path, file, kind)

    def add(self, key: str, found: Any) -> None:
        with self._lock:
            self.done[key] = found
            self._file.write("\n" + json.dumps([self._form, key, found]))
            self._file.flush()
