"""Tells from its files' names what kind of source a path is."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from .._errors import Error, SourceError
from .._io.stores.address import split_query
from .._io.stores.client import Client
from .._io.url import Location
from .._sources.folder import has_extension
from .._sources.paths import find_files
from .._sources.tables.source import Arrow, Parquet
from .._sources.tfrecord.source import TFRecord
from .._sources.videos import has_video_extension
from .._sources.webdataset.source import WebDataset

KindName = Literal[
    "folder", "csv", "coco", "tfrecord", "webdataset", "arrow", "parquet", "clips", "cassandra"
]

# Tar files come first, since their metadata often lies beside them as Parquet.
_SHARDED: dict[KindName, Any] = {
    "webdataset": WebDataset,
    "arrow": Arrow,
    "parquet": Parquet,
    "tfrecord": TFRecord,
}


def kind_of(path: str) -> KindName:
    """Guesses the kind. For a bad path, it picks the source with the most helpful error."""
    if path.startswith("cassandra://"):
        return "cassandra"
    name = split_query(path)[0]
    if name.lower().endswith((".csv", ".tsv", ".txt", ".lst", ".list")):
        return "csv"
    if name.lower().endswith(".json"):
        return "coco"
    try:
        files = find_files(path, Client(), "", lambda name: True, checks=False)
    except SourceError:
        files = []
    loose = next(filter(_is_sample, (name for *_, names in os.walk(path) for name in names)), None)
    if not (found := _first_shard(files)) and not loose:
        found = _first_shard([*sorted(Path(path).glob("*/*")), Path(name)])
    if found is None:
        if files and not os.path.isdir(path) and "://" not in path:
            if _is_sample(files[0].name):
                raise Error(f"{path} names samples, not a data set: name their folder")
            raise Error(f"can't tell what kind of data {path} is: name a folder, or pass --kind")
        return "folder"
    kind, shard = found
    if loose:
        noun = "images" if has_extension(loose) else "videos"
        raise Error(f"{path} has both {noun} and {shard.name}: pass --kind folder or --kind {kind}")
    if kind == "arrow" and shard in files:
        from .._sources.clips.videos import holds_videos  # PyArrow is slow to import

        return "clips" if holds_videos(shard) else kind
    return kind


def _is_sample(name: str) -> bool:
    return has_extension(name) or has_video_extension(name)


def _first_shard(files: Sequence[Location]) -> tuple[KindName, Location] | None:
    others = [file for file in files if not _is_sample(file.name)]
    found = (
        (kind, file)
        for kind, source in _SHARDED.items()
        for file in others
        if source._is_data(file.name.lower())
    )
    return next(found, None)
