"""Finds the files that the images' names stand for."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io.url import Location, is_url
from ..base import spread_out
from ..csv.names import find_spelling
from ..parallel import for_each
from .table import Texts

_ELSEWHERE = re.compile(r"/|\.\./|[A-Za-z]:/|\w+://")  # how a path on another machine starts
_TRIED = 8  # files of each folder


def find_images(root: Location, names: Texts) -> tuple[_native.Files, bool]:
    """The files, and whether any of them has a URL of its own."""
    text, has_urls = names.data.tobytes(), False
    if b"/" in text or b"\\" in text or not text.isascii():
        given = names[np.arange(len(names.bounds) - 1)]
        found = _below(root, [name if is_url(name) else name.replace("\\", "/") for name in given])
        if isinstance(root, Path):
            found = [n if n.isascii() else find_spelling(root, n) or n for n in found]
        names, has_urls = Texts.of(found), any(map(is_url, found))
    prefix = os.fsencode(os.path.join(root, ""))
    return _native.named_files(prefix, [(names.data, names.bounds)]), has_urls


def _below(root: Location, names: list[str]) -> list[str]:
    """Exports keep folders that are not below the root, as in "/data/upload/1/a.jpg"."""
    parts = [(name[: (end := name.rfind("/") + 1)], name[end:]) for name in names]
    files: defaultdict[str, list[str]] = defaultdict(list)
    for folder, file in parts:
        files[folder].append(file)

    def choose(folder: str) -> str:
        tried = spread_out(files[folder], _TRIED)
        found = (c for c in choices[folder] if any((root / (c + f)).is_file() for f in tried))
        return next(found, _usual(root, folder))

    choices = {folder: own for folder in files if (own := _choices(root, folder)) != [folder]}
    chosen = dict(zip(choices, for_each(choose, list(choices)), strict=True))
    found = [chosen.get(folder, folder) + file for folder, file in parts]
    origins: dict[str, str] = {}
    for name, file in zip(names, found, strict=True) if chosen else ():
        if os.path.normpath(other := origins.setdefault(file, name)) != os.path.normpath(name):
            raise SourceError(
                f"the images {other!r} and {name!r} would both be {root / file}: pass the folder "
                "that their names start from"
            )
    return found


def _choices(root: Location, folder: str) -> list[str]:
    """The ends of a folder's path that may be below the root, longest first.

    A relative path loses only the root's own name, or val/1.jpg could pass for train/1.jpg.
    """
    parts = folder.split("/")
    is_elsewhere = _ELSEWHERE.match(folder)
    starts = [n for n in range(1, len(parts)) if is_elsewhere or parts[n - 1] == root.name]
    ends = [end for n in starts if not _ELSEWHERE.match(end := "/".join(parts[n:]))]
    return ends if is_elsewhere and not folder.startswith("..") else [folder, *ends]


def _usual(root: Location, folder: str) -> str:
    """For a folder of which no file was found below the root."""
    if folder.startswith("/") and not (isinstance(root, Path) and os.path.isdir(folder)):
        return folder.lstrip("/")
    return folder
