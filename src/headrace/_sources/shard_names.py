"""Checks that the files of a folder or a pattern are one complete save (export) of one split."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from .._errors import SourceError
from .._io.url import Location, names_in
from .field import quoted
from .splits import named_alike, splits_in

T = TypeVar("T")

_NUMBERED = re.compile(
    r"(?P<stem>.*?)(?<!\d)(?P<number>\d{1,9})(?P<of>[-_]of[-_])(?P<count>0*\d{1,6})(?!\d)"
    r"(?P<hash>-[0-9a-f]{8,}(?![0-9a-z]))?(?P<extension>.*)"
)
_OR_A_LIST = "or name the files to read in a list"


class _Shard(NamedTuple):
    """A file named like "train-00002-of-00016"."""

    file: Location
    name: re.Match[str]
    number: int
    total: int

    @property
    def series(self) -> tuple[str, str]:
        """What its name shares with the shards of other saves of the same data."""
        return self.name["stem"], self.name["extension"].removesuffix(".gz")


def _numbered(files: Iterable[Location]) -> list[_Shard]:
    names = ((file, _NUMBERED.fullmatch(file.name)) for file in files)
    return [_Shard(f, name, int(name["number"]), int(name["count"])) for f, name in names if name]


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def one_save(files: list[Location], pattern: str) -> list[Location]:
    """Checks `files`, and drops those that a state.json shows to be stale.

    `pattern` is what their names match, and what the name of a missing file would have matched.
    """
    folders = {file.parent for file in files if file.name.endswith(".arrow")}
    states = {folder: _saved_names(folder / "state.json", pattern) for folder in folders}
    if not any(states.values()):
        _check_numbering(files, pattern)
        return files
    _check_numbering([file for file in files if not states.get(file.parent)], pattern)
    chosen: list[Location] = []
    for own in _grouped(files, lambda file: file.parent):
        folder, present = own[0].parent, {file.name: file for file in own}
        saved = states.get(folder) or list(present)
        if missing := [name for name in saved if name not in present]:
            raise SourceError(
                f"{folder} lacks {len(missing)} of the files that its state.json names, such as "
                f"{missing[0]}: save or copy it again, {_OR_A_LIST}"
            )
        chosen += map(present.__getitem__, saved)
    return chosen


def _saved_names(state: Location, pattern: str) -> list[str]:
    """The files of Hugging Face's last save_to_disk that match `pattern`, which may omit them."""
    # Other programs write files of this name too.
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        names = [entry["filename"] for entry in json.loads(state.read_bytes())["_data_files"]]
        return [name for name in names if fnmatchcase(name, pattern)]
    return []


def check_one_split(folder: Location, files: Sequence[Location]) -> None:
    """Refuses a mix of splits. In partition folders, only the folders' names are checked."""
    _check_partitions(folder, files)
    own = [file for file in files if file.parent == folder]
    shards = _numbered(own)
    stems = {_without_extension(s.name["stem"]).rstrip("-_."): s.name["stem"] for s in shards}
    # Any series next to "train" is a split, and so is each series of Hugging Face Hub tables.
    starts = [split.before for stem in stems for split in splits_in(stem) if not split.after]
    are_splits = any(all(stem.startswith(start) for stem in stems) for start in starts)
    from_hub = all(shard.file.name.endswith((".parquet", ".arrow")) for shard in shards)
    if len(stems) > 1 and "" not in stems and (are_splits or from_hub):
        splits, start = set(stems), stems[min(stems)] + "[0-9]"
    elif alike := named_alike({_without_numbering(file.name) for file in own}, or_bare=True):
        chosen = alike[min(alike)]
        splits = {split.word for split in alike.values()}
        start = re.sub(r"\d+", "*", chosen.before) + chosen.word
    else:
        return
    raise SourceError(
        f"{folder} has the splits {quoted(sorted(splits))}: pick one with a pattern, as in "
        f"{folder}/{start}*, or several with a list of patterns"
    )


def _check_partitions(folder: Location, files: Sequence[Location]) -> None:
    values: dict[tuple[int, str], set[str]] = defaultdict(set)
    for parent in {file.parent for file in files} - {folder}:
        for depth, name in enumerate(str(parent)[len(str(folder)) :].strip("/").split("/")):
            key, _, value = name.partition("=")
            values[depth, key].add(value)
    for (depth, key), own in sorted(values.items()):
        alike = named_alike(own, or_bare=True)
        # Under another key, "train" may be one class of many, and "dev" and "test" be servers.
        trains = any(split.kind == "train" for split in alike.values())
        if alike and (key.lower() == "split" or (trains and 2 * len(alike) > len(own))):
            one = f"{'*/' * depth}{key}={min(alike)}{'/**' * bool(depth)}"
            raise SourceError(
                f"{folder} has the splits {quoted(sorted(own))}: pick one, as in {folder}/{one}, "
                f"or read all, with {key!r} as a field, as {folder}/**"
            )


def _without_extension(name: str) -> str:
    return re.sub(r"(?i)\.(?!train|val|test)[a-z]+(?:\.gz)?[-_.\d]*$", "", name)


def _without_numbering(name: str) -> str:
    """The name without its extension, and with one digit replacing the numbers and the hash."""
    numbered = _NUMBERED.fullmatch(name)
    return _without_extension(f"{numbered['stem']}0{numbered['extension']}" if numbered else name)


def _check_numbering(files: Sequence[Location], pattern: str) -> None:
    """Refuses shards of two saves, and gaps that a name which matches `pattern` would fill."""
    for series in _grouped(_numbered(files), lambda shard: shard.series):
        if any(shard.number > shard.total for shard in series):
            continue  # these numbers mean something else
        for shards in _grouped(series, lambda shard: shard.file.parent):
            _check_one_save(shards)
        for save in _grouped(series, lambda shard: shard.total):
            # One save may be spread over folders, or each folder may have its own.
            is_spread = len({shard.number for shard in save}) == len(save)
            in_partitions = all("=" in shard.file.parent.name for shard in save)
            folders = _grouped(save, lambda shard: shard.file.parent)
            for shards in [save] if is_spread or in_partitions else folders:
                _check_whole(shards, pattern)


def _check_one_save(shards: list[_Shard]) -> None:
    folder = shards[0].file.parent
    saves = _grouped(shards, lambda shard: shard.total)
    if len(saves) > 1:
        patterns = [
            "{stem}*{of}{count}".format_map(name.groupdict())
            + "-*" * bool(name["hash"])
            + name["extension"]
            for name in (save[0].name for save in saves)
        ]
        raise SourceError(
            f"{folder} has shards of {len(saves)} saves, such as {saves[0][0].file.name} and "
            f"{saves[1][0].file.name}: delete the stale ones, or pick one save with a pattern: "
            + " or ".join(f"{folder}/{pattern}" for pattern in patterns[:3])
        )
    for first, *others in _grouped(shards, lambda shard: shard.number):
        if others:
            raise SourceError(
                f"{folder} has one shard twice, as {first.file.name} and {others[0].file.name}: "
                f"delete the stale ones, {_OR_A_LIST}"
            )


def _check_whole(shards: list[_Shard], pattern: str) -> None:
    model, numbers = shards[0], {shard.number for shard in shards}
    folder, total = model.file.parent, model.total
    width = min(len(shard.name["number"]) for shard in shards)
    stem, _, of, count, digest, extension = model.name.groups("")

    def name(number: int) -> str:
        unknown = re.sub(r"\w", "?", digest)  # only a wildcard matches it
        return f"{stem}{number:0{width}}{of}{count}{unknown}{extension}"

    known = numbers
    if numbers.isdisjoint((0, total)) and any(fnmatchcase(name(n), pattern) for n in (0, total)):
        # The shards that the pattern passed over may show whether the numbers start at 0 or 1.
        beside = _numbered(folder / other for other in names_in(folder))
        known = {s.number for s in beside if (s.series, s.total) == (model.series, total)}
    first = int(total in known and 0 not in known)
    absent = (n for n in range(first, first + total) if n not in numbers)
    if missing := [n for n in absent if fnmatchcase(name(n), pattern)]:
        is_unclear = missing[0] == 0 and 0 not in known
        either = f" (or {name(total)}, if they count from 1)" * is_unclear
        raise SourceError(
            f"{folder} lacks {len(missing)} of {total} shards, such as {name(missing[0])}{either}: "
            f"finish writing or copying them, {_OR_A_LIST}"
        )
