"""Turns a manifest's names and ids into files."""

import contextlib
import itertools
import os
import unicodedata
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ... import _native
from ..._cloud.url import Location, Url
from ..._errors import SourceError
from ..arrow_columns import first_true, text_and_bounds
from ..folder import EXTENSIONS, has_extension

_EXTENSION = rf"(?i)\.(?:{'|'.join(extension[1:] for extension in EXTENSIONS)})$"
_SPELLINGS_TRIED = 64


def first_overrun(paths: pa.ChunkedArray) -> int:
    """The first path that has more words after its extension, or -1."""
    if not any(np.any(text <= ord(" ")) for text, _ in map(text_and_bounds, paths.chunks)):
        return -1
    inside = pc.match_substring_regex(paths, _EXTENSION.removesuffix("$") + r"\s[^/]*$")
    return first_true(pc.and_not(inside, pc.match_substring_regex(paths, _EXTENSION)))


def _without_zeros(ids: pa.Array) -> pa.Array:
    """Spreadsheets turn 000123 into 123."""
    return pc.replace_substring_regex(ids, r"(^|/)0+(\d+)$", r"\1\2")


class ImageRoot:
    def __init__(self, path: Location) -> None:
        self._root = path
        self._prefix = os.fsencode(os.path.join(path, ""))
        self._listings: dict[bytes, pa.Array] = {}

    def existing(self, cells: set[str]) -> set[str]:
        """Those that stand for a file."""
        names = list(cells)
        found = self._are_files(self._respelled(pa.chunked_array([names], pa.string())))
        return set(itertools.compress(names, found))

    def files(self, cells: pa.ChunkedArray, place: Callable[[int], str]) -> _native.Files:
        """Lists folders only for ids, and for accents that the disk spells another way."""
        if (row := first_true(pc.equal(pc.binary_length(cells), 0))) >= 0:
            raise SourceError(f"{place(row)}: the image's name is empty")
        first: str = cells[0].as_py()
        usual = first[first.rfind(".") :] if has_extension(first) else EXTENSIONS[0]
        unusual = pc.invert(pc.ends_with(cells, usual))
        if any(b"\\" in chunk.buffers()[2].to_pybytes() for chunk in cells.chunks if len(chunk)):
            cells = self._with_slashes(cells)
        cells = self._respelled(cells)
        if pc.any(unusual).as_py():
            rows = np.flatnonzero(unusual.to_numpy())
            cells = cells.cast(pa.large_binary()).combine_chunks()
            rows = rows[~pc.match_substring_regex(cells.take(rows), _EXTENSION).to_numpy(False)]
            ids, is_id = cells.take(rows), np.zeros(len(cells), bool)
            is_id[rows] = True
            found = pc.coalesce(self._look_up(ids, lambda n: place(int(rows[n]))), ids)
            cells = pa.chunked_array([pc.replace_with_mask(cells, is_id, found)])
        return _native.named_files(
            self._prefix, list(map(text_and_bounds, filter(len, cells.chunks)))
        )

    def _with_slashes(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Backslashes are Windows' separators, unless a file really has them in its name."""
        example = cells[first_true(pc.match_substring(cells, "\\"))].as_py().encode()
        literal = os.path.exists(os.path.join(self._prefix, example))
        return cells if literal else pc.replace_substring(cells, "\\", "/")

    def _respelled(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """An accent is part of its letter or, as macOS writes it, a character of its own."""
        texts = (text_and_bounds(chunk)[0] for chunk in cells.chunks if len(chunk))
        if isinstance(self._root, Url) or all(text.max(initial=0) < 128 for text in texts):
            return cells
        rows = np.flatnonzero(~pc.string_is_ascii(cells).to_numpy())
        some = cells.take(rows[:: len(rows) // _SPELLINGS_TRIED + 1]).to_pylist()
        if all(os.path.exists(os.path.join(self._prefix, name.encode())) for name in some):
            return cells
        rows = rows[~self._are_files(cells.take(rows))]
        missing = cells.take(rows).to_pylist()
        for form in ("NFC", "NFD"):
            names = [unicodedata.normalize(form, name) for name in missing]
            others = pa.chunked_array([names], cells.type)
            found, replaced = self._are_files(others), np.zeros(len(cells), bool)
            replaced[rows[found]] = True
            cells = pc.replace_with_mask(cells, replaced, others.filter(found).combine_chunks())
        return cells

    def _are_files(self, cells: pa.ChunkedArray) -> NDArray[np.bool_]:
        found = self._look_up(cells.cast(pa.large_binary()).combine_chunks(), None)
        return np.asarray(found.is_valid())

    def _names_in(self, folder: bytes) -> list[bytes]:
        path = os.path.join(self._prefix, folder)
        if isinstance(self._root, Url):
            with contextlib.suppress(SourceError):  # a web server, or a cell that is no name
                names = self._root.client.names_below(os.fsdecode(path).rstrip("/"), deep=False)
                return list(map(os.fsencode, names))
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            return [entry.name for entry in entries if not entry.is_dir()]
        return []

    def _listing(self, folder: bytes) -> pa.Array:
        if folder not in self._listings:
            names = [folder + name for name in self._names_in(folder)]
            self._listings[folder] = pa.array(names, pa.large_binary())
        return self._listings[folder]

    def _look_up(self, ids: pa.Array, place: Callable[[int], str] | None) -> pa.Array:
        """Each id's file, or null. With `place`, an id that fits two files is an error."""
        ids = pc.replace_substring(ids, "\\", "/") if place is None else ids
        folders = pc.replace_substring_regex(ids, "[^/]+$", "").unique().to_pylist()
        files = pa.concat_arrays([ids[:0], *map(self._listing, folders)])
        found = files.take(pc.index_in(ids, files))
        images = files.filter(pc.match_substring_regex(files, _EXTENSION))
        stems = pc.replace_substring_regex(images, _EXTENSION, "")
        for loosely in (False, True):
            if not found.null_count:
                break
            wanted, keys = map(_without_zeros, (ids, stems)) if loosely else (ids, stems)
            first = images.take(pc.index_in(wanted, keys))
            last = images[::-1].take(pc.index_in(wanted, keys[::-1]))
            twice = first_true(pc.and_(found.is_null(), pc.not_equal(first, last)))
            if place and twice >= 0:
                names = " and ".join(
                    sorted(repr(os.fsdecode(f[twice].as_py())) for f in (first, last))
                )
                raise SourceError(f"{place(twice)}: the id fits both {names}: write the whole name")
            found = pc.coalesce(found, first)
        return found
