"""Lists the images below a folder or a prefix, in torchvision's order."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import _native
from .._errors import SourceError
from .._io.url import Location, Url
from .paths import folder_names

_NOT_DATA = ("__MACOSX", "lost+found")


class Listing(NamedTuple):
    files: _native.Files
    tops: list[str]  # the top-level folder of each run of files; the root's own run comes first
    counts: list[int]


def list_images(
    root: Location, extensions: list[str], rare: Sequence[str] = (), *, or_npy: bool = False
) -> Listing:
    """The `rare` extensions are listed too, but no message names them.

    With `or_npy`, .npy files count if there are no others. Beside those, they hold labels or
    embeddings.
    """
    wanted = [*extensions, *rare]
    listing, other = _objects(root, wanted) if isinstance(root, Url) else _files(root, wanted)
    if or_npy and other and not len(listing.files):
        listing, _ = _objects(root, [".npy"]) if isinstance(root, Url) else _files(root, [".npy"])
    if not len(listing.files):
        hint = f"; to read files such as {other}, pass extensions=" if other else ""
        raise SourceError(f"no images in {root}: no name ends in {' '.join(extensions)}{hint}")
    return listing


def list_files(root: Location, extensions: list[str]) -> _native.Files:
    """Any files with these extensions, of which there may be none."""
    return (_objects(root, extensions) if isinstance(root, Url) else _files(root, extensions))[0][0]


def top_folders(root: Location) -> list[str]:
    """The top-level folders, in label order. Nothing below them is listed."""
    return [name for name in folder_names(root) if name not in _NOT_DATA]


def _files(root: Path, extensions: list[str]) -> tuple[Listing, str]:
    """Returns the listing and, like `_objects`, one non-image file for error messages."""
    try:
        root.stat()
        files, other = _native.list_folder(
            os.fsencode(os.path.join(root, "")),
            [os.fsencode(extension) for extension in extensions],
        )
    except OSError as error:
        raise SourceError(f"can't list the folder {error.filename}: {error.strerror}") from None
    prefix = len(files.folders()[0])
    tops = [os.fsdecode(path[prefix:].partition(b"/")[0]) for path in files.folders()]
    return Listing(files, tops, files.counts()), os.fsdecode(other)


def _objects(root: Url, extensions: list[str]) -> tuple[Listing, str]:
    found, other, suffixes = [], "", tuple(filter(None, extensions))
    for name in root.client.names_below(root.text, deep=True):
        *folders, base = parts = name.split("/")
        if not any(part.startswith(".") or part in _NOT_DATA for part in parts):
            if base.lower().endswith(suffixes) or ("." not in base and "" in extensions):
                found.append(("".join(folders[:1]), "/".join(folders), name))
            else:
                other = name
    found.sort()
    names = [name.encode() for _, _, name in found]
    chunk = np.frombuffer(b"".join(names), np.uint8), np.cumsum([0, *map(len, names)])
    counts = {"": 0} | Counter(top for top, _, _ in found)
    files = _native.named_files(f"{root}/".encode(), [chunk])
    return Listing(files, list(counts), list(counts.values())), other
