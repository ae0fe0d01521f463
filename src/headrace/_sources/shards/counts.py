"""Reads the counts that the writers of shards leave beside them."""

import json
import logging
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from ..._io import cache
from ..._io.stores.address import is_web, split_query, unsigned
from ..._io.url import Location, Url
from ..parallel import for_each
from ..paths import MANY_FILES
from .shard import Count

_log = logging.getLogger("headrace")

_MOST_SAMPLES = 2**40  # in one shard, so that no sum of counts overflows
_STATS_THREADS = 64
_SHARD_ENDING = re.compile(r"(?i)\.(?:tar|tgz|tfrec\w*)(?:\.gz)?$")
_TFDS_NAME = re.compile(r"(?P<stem>.*?)(?:\.\w+)?-(?P<number>\d{1,9})-of-(?P<total>\d{1,9})")
_OTHER_FORM = (TypeError, ValueError, LookupError, AttributeError)


def find_counts(files: Sequence[Location]) -> list[Count | None]:
    """Each shard's count, or None if nothing beside it has one."""
    folders: dict[str, list[int]] = defaultdict(list)
    for number, text in enumerate(map(os.fspath, files)):
        if unsigned(text) == text:  # a signature opens only its own object
            folders[posixpath.dirname(split_query(text)[0])].append(number)
    counts: list[Count | None] = [None] * len(files)
    found = for_each(lambda own: _in_folder([files[n] for n in own]), list(folders.values()))
    for numbers, own in zip(folders.values(), found, strict=True):
        for number, count in zip(numbers, own, strict=True):
            counts[number] = count
    return counts


def _in_folder(files: list[Location]) -> list[Count | None]:
    names = [unquote(file.name) if is_web(os.fspath(file)) else file.name for file in files]
    counts: list[Count | None] = [None] * len(files)
    sidecars = [files[0].with_name(name) for name in _LISTS]
    for sidecar, content in zip(sidecars, for_each(_load, sidecars), strict=True):
        try:
            listed = dict(_LISTS[sidecar.name](content, names))
        except _OTHER_FORM:  # other programs write files of these names too
            continue
        origin = str(sidecar)
        counts = [
            own or _count(listed.get(n), origin) for own, n in zip(counts, names, strict=True)
        ]
    lacking = [number for number, count in enumerate(counts) if not count]
    for number, count in zip(lacking, _from_stats([files[n] for n in lacking]), strict=True):
        counts[number] = count
    return counts


def _load(sidecar: Location) -> Any:
    try:
        return json.loads(sidecar.read_bytes())
    except (ValueError, RecursionError) as error:
        _log.warning("%s is no JSON (%s), so it gives no counts", sidecar, error)
    except OSError:  # S3 may call a missing object forbidden
        pass
    return None


def _count(given: object, origin: str) -> Count | None:
    """A count of 0 is not taken: no later read could show it wrong, and a scan costs nothing."""
    text = str(given).removesuffix(".0")
    is_count = re.fullmatch("[0-9]{1,13}", text) and 0 < int(text) < _MOST_SAMPLES
    return Count(int(text), origin) if is_count else None


def _open_clip(content: Any, names: list[str]) -> Iterator[tuple[str, object]]:
    yield from content.items()


def _splits(content: Any) -> list[Any]:
    splits = content["splits"]
    return list(splits.values() if isinstance(splits, dict) else splits)


def _timm(content: Any, names: list[str]) -> Iterator[tuple[str, object]]:
    for split in _splits(content):
        yield from zip(split["filenames"], split["shard_lengths"], strict=True)


def _tfds(content: Any, names: list[str]) -> Iterator[tuple[str, object]]:
    """Its shards are named "<data set>-<split>.tfrecord-00002-of-00016"."""
    lengths = {split["name"]: split.get("shardLengths", ()) for split in _splits(content)}
    for match in filter(None, map(_TFDS_NAME.fullmatch, names)):
        fitting = (name for name in lengths if f"-{match['stem']}".endswith(f"-{name}"))
        own = lengths.get(max(fitting, key=len, default=None), ())
        if int(match["number"]) < int(match["total"]) == len(own):
            yield match.string, own[int(match["number"])]


_LISTS: dict[str, Callable[[Any, list[str]], Iterator[tuple[str, object]]]] = {
    "sizes.json": _open_clip,
    "_info.json": _timm,
    "info.json": _timm,
    "dataset_info.json": _tfds,
}


def _from_stats(files: list[Location]) -> list[Count | None]:
    """img2dataset writes a file for each shard. Its "count" includes the downloads that failed."""
    stats = [file.with_name(_SHARD_ENDING.sub("", file.name) + "_stats.json") for file in files]
    if not any(own.is_file() for own in dict.fromkeys(stats[:1] + stats[-1:])):
        return [None] * len(files)

    def read() -> bytes:
        found = for_each(_successes, stats, _STATS_THREADS)
        return json.dumps(found).encode()

    if len(stats) > MANY_FILES and isinstance(stats[0], Url) and not is_web(stats[0].text):
        # The bucket's listing has given the files' versions, so the ranks can share one reading.
        stamps = for_each(lambda own: isinstance(own, Url) and own.is_file() and own.stamp(), stats)
        found = cache.shared(cache.name_for("counts", stamps), read)
    else:
        found = read()
    return [_count(given, str(own)) for given, own in zip(json.loads(found), stats, strict=True)]


def _successes(stats: Location) -> object:
    content = _load(stats)
    return content.get("successes") if isinstance(content, dict) else None
