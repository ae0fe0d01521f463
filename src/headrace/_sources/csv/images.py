"""Turns a manifest's names and ids into files."""

import contextlib
import itertools
import os
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ... import _native
from ..._errors import SourceError
from ..._io.stores.address import SCHEMES
from ..._io.stores.client import CannotListError
from ..._io.url import Location, Url, is_url
from ..arrow_columns import first_true, text_and_bounds
from ..base import Indices
from ..folder import EXTENSIONS
from ..parallel import for_each
from ..videos import VIDEO_EXTENSIONS, has_video_extension
from ..web_names import resolved_on_web
from .cells import spread
from .names import Naming, extension_pattern, find_spelling

_IMAGE_AT_END = f"{extension_pattern(EXTENSIONS)}$"
_VIDEO_AT_END = f"{extension_pattern(VIDEO_EXTENSIONS)}$"
_URL = f"^(?:{'|'.join(SCHEMES)})"
_SAMPLED = 100


def has_urls(cells: pa.ChunkedArray) -> bool:
    return _has_byte(cells, b":") and bool(pc.any(pc.match_substring_regex(cells, _URL)).as_py())


def _has_byte(cells: pa.ChunkedArray, byte: bytes) -> bool:
    """A fast scan of the raw buffers. It may also find the byte in a row that was dropped."""
    return any(byte in chunk.buffers()[2].to_pybytes() for chunk in cells.chunks if len(chunk))


def _without_zeros(ids: pa.Array) -> pa.Array:
    """Spreadsheets turn 000123 into 123."""
    return pc.replace_substring_regex(ids, r"(^|/)0+(\d+)$", r"\1\2")


def _replaced(cells: pa.ChunkedArray, rows: Indices, values: pa.Array) -> pa.ChunkedArray:
    """`cells` with `values` in the given `rows`, which must be in ascending order."""
    chosen = np.zeros(len(cells), bool)
    chosen[rows] = True
    joined = cells.cast(values.type).combine_chunks()
    return pa.chunked_array([pc.replace_with_mask(joined, chosen, values)])


def _as_bytes(cells: pa.ChunkedArray) -> pa.Array:
    return cells.cast(pa.large_binary()).combine_chunks()


class ImageRoot:
    """Resolves image names against the root folder. Ids without an extension, and names that the
    disk may spell differently, need a folder listing. Other names don't."""

    def __init__(self, path: Location, *, of_videos: bool) -> None:
        self._root, self.of_videos = path, of_videos
        self._extensions = EXTENSIONS + VIDEO_EXTENSIONS * of_videos
        self._prefix = os.fsencode(os.path.join(path, ""))
        self._listings: dict[bytes, pa.Array] = {}

    @property
    def naming(self) -> Naming:
        return Naming(self._extensions, self.existing)

    def _has_extension(self, name: str) -> bool:
        return name.lower().endswith(self._extensions)

    def find_ids(self, cells: pa.ChunkedArray) -> Indices:
        """The rows that have neither an image's extension nor a URL."""
        first: str = cells[0].as_py()
        if self._is_id_of_image(first):
            return np.flatnonzero(~pc.match_substring_regex(cells, _URL).to_numpy())
        usual = first[first.rfind(".") :] if self._has_extension(first) else EXTENSIONS[0]
        # On several threads, because the other columns wait for this.
        ends = for_each(lambda chunk: pc.ends_with(chunk, usual), cells.chunks)
        is_usual = pa.chunked_array(ends)
        if pc.all(is_usual).as_py():
            return np.arange(0)
        rows = np.flatnonzero(~is_usual.to_numpy())
        others = cells.filter(pc.invert(is_usual))
        pattern = f"{self.naming.extension_pattern}$|{_URL}"
        is_name = pc.match_substring_regex(others, pattern).to_numpy()
        return rows[np.flatnonzero(~is_name)]

    def _is_id_of_image(self, name: str) -> bool:
        """Whether a video's name stands for a frame of it, as "a.mp4" may for "a.mp4.jpg"."""
        if not has_video_extension(name) or "://" in name or not isinstance(self._root, Path):
            return False
        if find_spelling(self._root, name):
            return False
        return bool(self.look_up(pa.chunked_array([[name]]))[0].is_valid)

    def existing(self, cells: Iterable[str]) -> set[str]:
        """The cells that resolve to an existing file. URLs are never looked up."""
        names = [cell for cell in set(cells) if cell and "://" not in cell]
        found = set()
        if isinstance(self._root, Path):
            whole = filter(self._has_extension, names)
            found = {name for name in whole if find_spelling(self._root, name)}
            names = list(itertools.filterfalse(self._has_extension, names))
        if names:
            files = self.look_up(pa.chunked_array([names], pa.string()))
            found.update(itertools.compress(names, np.asarray(files.is_valid())))
        return found

    def look_up(self, ids: pa.ChunkedArray, place: Callable[[int], str] | None = None) -> pa.Array:
        """Each id's file, or null. With `place`, an id that fits two files is an error."""
        return self._look_up(_as_bytes(self._spelled(ids)), place)

    def files(self, cells: pa.ChunkedArray, rows: Indices, found: pa.Array) -> _native.Files:
        """Every row's file. `found` has the file of each id in `rows`, or null if it has none."""
        if len(rows) < len(cells):
            cells = self._spelled(cells)
        if len(rows):
            cells = _replaced(cells, rows, pc.coalesce(found, _as_bytes(cells.take(rows))))
        cells = resolved_on_web(cells, self._root)
        chunks = list(map(text_and_bounds, filter(len, cells.chunks)))
        return _native.named_files(self._prefix, chunks)

    def _spelled(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """The names as they are spelled on disk. URLs stay as they are."""
        if _has_byte(cells, b"\\"):
            cells = self._with_slashes(cells)
        if isinstance(self._root, Path):
            cells = self._with_disk_accents(self._below_root(cells, self._root))
        return cells

    def _with_slashes(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Backslashes are Windows' separators, unless a file really has them in its name."""
        kept = pc.match_substring_regex(cells, _URL)
        paths = cells.filter(pc.and_not(pc.match_substring(cells, "\\"), kept))
        if not len(paths):
            return cells
        nested = _as_bytes(paths.filter(pc.match_substring(paths, "/")))
        files = pa.concat_arrays([self._listing(b""), self._files_beside(nested)])
        if len(literal := files.filter(pc.match_substring(files, "\\"))):
            kept = pc.or_(kept, pc.is_in(cells.cast(pa.large_binary()), literal))
        return pc.if_else(kept, cells, pc.replace_substring(cells, "\\", "/"))

    def _below_root(self, cells: pa.ChunkedArray, root: Path) -> pa.ChunkedArray:
        """Some lists, such as DeepLab's for VOC, start each name below the root with a slash."""
        some = spread(cells, _SAMPLED).to_pylist()
        for top in {name.split("/")[1] for name in some if name.startswith("/")}:
            if not os.path.lexists(f"/{top}") and os.path.isdir(root / top):
                below = pc.starts_with(cells, f"/{top}/")
                cells = pc.if_else(below, pc.utf8_ltrim(cells, "/"), cells)
        return cells

    def _with_disk_accents(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Matches the disk's Unicode form: composed accents (NFC), or macOS's decomposed (NFD)."""
        texts = (text_and_bounds(chunk)[0] for chunk in cells.chunks if len(chunk))
        if all(text.max(initial=0) < 128 for text in texts):
            return cells
        rows = np.flatnonzero(~pc.string_is_ascii(cells).to_numpy())
        names = cells.take(rows).to_pylist()
        rows = rows[[_has_two_forms(name) and not is_url(name) for name in names]]
        rows = rows[~self._are_files(cells.take(rows))]
        missing = cells.take(rows).to_pylist()
        for form in ("NFC", "NFD") if missing else ():
            names = [unicodedata.normalize(form, name) for name in missing]
            others = pa.chunked_array([names], cells.type)
            found, replaced = self._are_files(others), np.zeros(len(cells), bool)
            replaced[rows[found]] = True
            cells = pc.replace_with_mask(cells, replaced, others.filter(found).combine_chunks())
        return cells

    def _are_files(self, cells: pa.ChunkedArray) -> NDArray[np.bool_]:
        return np.asarray(self._look_up(_as_bytes(cells), None).is_valid())

    def _names_in(self, folder: bytes) -> list[bytes]:
        path = os.path.join(self._prefix, folder)
        if isinstance(self._root, Url):
            with contextlib.suppress(CannotListError):  # a web server, or a cell that is no name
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

    def _files_beside(self, names: pa.Array) -> pa.Array:
        folders = pc.replace_substring_regex(names, "[^/]+$", "").unique().to_pylist()
        return pa.concat_arrays([names[:0], *map(self._listing, folders)])

    def _look_up(self, ids: pa.Array, place: Callable[[int], str] | None) -> pa.Array:
        files = self._files_beside(ids)
        found = files.take(pc.index_in(ids, files))
        for ending, loosely in itertools.product((_IMAGE_AT_END, _VIDEO_AT_END), (False, True)):
            if not found.null_count:
                break
            images = files.filter(pc.match_substring_regex(files, ending))
            if loosely:  # if 007 is in the manifest too, then 7 is another image
                images = images.filter(pc.invert(pc.is_in(images, found)))
            stems = pc.replace_substring_regex(images, ending, "")
            wanted, keys = map(_without_zeros, (ids, stems)) if loosely else (ids, stems)
            first = images.take(pc.index_in(wanted, keys))
            last = images[::-1].take(pc.index_in(wanted, keys[::-1]))
            twice = first_true(pc.and_(found.is_null(), pc.not_equal(first, last)))
            if place and twice >= 0:
                both = sorted(repr(os.fsdecode(f[twice].as_py())) for f in (first, last))
                names = " and ".join(both)
                raise SourceError(f"{place(twice)}: the id fits both {names}: write the whole name")
            found = pc.coalesce(found, first)
        return found


def _has_two_forms(name: str) -> bool:
    return not (unicodedata.is_normalized("NFC", name) and unicodedata.is_normalized("NFD", name))
