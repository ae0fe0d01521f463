"""Lists the images or videos below a folder or a prefix, in torchvision's order."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import _native
from .._errors import SourceError
from .._io.url import Location, Url
from .paths import folder_names
from .videos import VIDEO_EXTENSIONS

_NOT_DATA = ("__MACOSX", "lost+found")


class Listing(NamedTuple):
    files: _native.Files
    tops: list[str]  # the top-level folder of each run of files; the root's own run comes first
    counts: list[int]


def list_images(
    root: Location,
    extensions: list[str],
    rare: Sequence[str] = (),
    fallbacks: Sequence[Sequence[str]] = (),
) -> Listing:
    """The `rare` extensions are listed too, but no message names them.

    Without any such file, the first group of extensions in `fallbacks` that has files is listed.
    """
    having = _lister(root)
    listing, other = having([*extensions, *rare])
    for group in fallbacks if other else ():
        if not len(listing.files):
            listing, _ = having(list(group))
    if not len(listing.files):
        tried = [*extensions, *chain.from_iterable(fallbacks)]
        videos = [extension in VIDEO_EXTENSIONS for extension in tried]
        lack = f"no images in {root}" + ", and no videos" * any(videos)
        lack = f"no videos in {root}" if all(videos) else lack
        hint = f"; to read files such as {other}, pass extensions=" if other else ""
        raise SourceError(f"{lack}: no name ends in {' '.join(tried)}{hint}")
    return listing


def list_files(root: Location, extensions: list[str]) -> _native.Files:
    """Any files with these extensions, of which there may be none."""
    return _lister(root)(extensions)[0].files


def top_folders(root: Location) -> list[str]:
    """The top-level folders, in label order. Nothing below them is listed."""
    return [name for name in folder_names(root) if name not in _NOT_DATA]


def _lister(root: Location) -> Callable[[list[str]], tuple[Listing, str]]:
    """A function that lists the files with some extensions. A store is asked only once."""
    if isinstance(root, Url):
        return partial(_objects, root, list(root.client.names_below(root.text, deep=True)))
    return partial(_files, root)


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


def _objects(root: Url, objects: list[str], extensions: list[str]) -> tuple[Listing, str]:
    found, other, suffixes = [], "", tuple(filter(None, extensions))
    for name in objects:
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
