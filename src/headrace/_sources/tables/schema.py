"""Decides which column is the image, and what the others become."""

import os
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from PIL import Image

from ..._errors import SourceError
from ..._io.stores.client import Client
from ..._io.url import is_url
from ..arrow_joining import is_text
from ..columns import MisfitError
from ..field import Field, all_fields, quoted
from ..small_columns import SmallColumns
from ..stored import Rows, is_image
from ..videos import VIDEO_KEYS, has_video_extension, is_video, usual_videos
from .blobs import Blobs, InPlace, Packed, Part, without_bytes
from .links import links_in, root_of
from .list_cells import lists_paths, path_lists
from .table import Table


class Tables:
    """The files of one source."""

    def __init__(self, tables: Sequence[Table], client: Client) -> None:
        self._tables, self._client = tables, client
        self._first = tables[0].columns

    def images(self, given: str | None, taken: Sequence[object]) -> tuple[str, Blobs]:
        """The image column's name and values. `taken` has the columns requested as fields."""
        blobs = self._tables[0].blobs
        lists = [name for name, parts in blobs.items() if any(part.has_lists for part in parts)]
        binary = [name for name in blobs if name not in lists]
        arrays = self._first.arrays
        text = [name for name in self._first.names if name in arrays and is_text(arrays[name].type)]
        listed = [name for name in arrays if lists_paths(arrays[name])]
        if given is None:
            found = ["image"] if "image" in lists else self._candidates(binary, text, taken)
            found = _with_lists(found, [name for name in lists if name not in taken], text)
            found = found or [name for name in listed if name in ("image", "images")]
            found = found or self._video_paths([name for name in text if name not in taken])
        else:
            found = [given] if given in (*blobs, *text, *listed) else []
        if len(found) == 1:
            parts = [part for table in self._tables for part in _image_parts(table, found[0])]
            _check_alike(found[0], parts)
            return found[0], Blobs(found[0], parts, self._client, is_image=True)
        path, names = self._first.path, quoted(self._first.names)
        if given is not None:
            raise SourceError(
                f"{path}: image={given!r} is no column of images' bytes or paths; it has {names}"
            )
        if choices := found or binary + lists + text:
            raise SourceError(
                f"{path}: can't tell which column has the images' bytes or paths: pass image=, "
                f"as one of {quoted(choices)}"
            )
        raise SourceError(f"{path}: no column holds images' bytes or paths; it has {names}")

    def _candidates(self, binary: list[str], text: list[str], taken: Sequence[object]) -> list[str]:
        if "image" in binary or ("image" in text and self._starts_with_local_file("image")):
            return ["image"]
        found = [name for name in binary if name not in taken]
        if len(found) > 1:
            first = {name: self._first_bytes(name) for name in found}
            return (
                [name for name in found if is_image(first[name])]
                or usual_videos([name for name in found if is_video(first[name])])
                or [name for name in found if name in VIDEO_KEYS and not first[name]]
                or found
            )
        if found or "image" in text:
            return found or ["image"]
        return [name for name in text if name not in taken and self._starts_with_image_name(name)]

    def _video_paths(self, text: list[str]) -> list[str]:
        first = {name: self._first_text(name) for name in text}
        named = [name for name in text if has_video_extension(first[name].partition("?")[0])]
        return usual_videos(named) or [
            name
            for name in text
            if name in VIDEO_KEYS and (is_url(first[name]) or self._starts_with_local_file(name))
        ]

    def _first_text(self, key: str) -> str:
        first = self._first.arrays[key].drop_null()[:1].cast(pa.large_string())
        return os.fsdecode(b"".join(first.cast(pa.large_binary()).to_pylist()))

    def _starts_with_local_file(self, key: str) -> bool:
        name = self._first_text(key)
        return not is_url(name) and os.path.isfile(root_of(self._first.path, [name]) / name)

    def _starts_with_image_name(self, key: str) -> bool:
        extension = os.path.splitext(self._first_text(key).partition("?")[0])[1]
        return extension.lower() in Image.registered_extensions()

    def _first_bytes(self, key: str) -> bytes:
        blobs = Blobs(key, self._tables[0].blobs[key], self._client, is_image=False)
        try:
            return blobs[np.arange(1)][0] or b""
        except MisfitError:
            return b""

    def fields(
        self, wanted: dict[str, Field] | None, image: str, place: Callable[[int], str]
    ) -> tuple[dict[str, Rows], dict[str, list[str]]]:
        """Each field's values, and its classes. `place` names a row."""
        small = SmallColumns([table.columns for table in self._tables], place)
        keys = [key for key in small.stored_keys() if key != image]
        is_asked = wanted is not None
        if wanted is None:
            wanted = all_fields(keys, self._first.path)
        columns: dict[str, Rows] = {}
        classes = {}
        for name, field in wanted.items():
            key = str(field.key)
            if any(key in table.blobs for table in self._tables):
                may_lack = not is_asked or field.default is not None
                parts = [part for t in self._tables for part in _field_parts(t, key, may_lack)]
                _check_alike(key, parts)
                columns[name] = Blobs(
                    key, parts, self._client, is_image=False, default=field.default
                )
            else:
                columns[name], classes[name] = small.field(name, field, is_asked=is_asked)
        return columns, classes


def _with_lists(found: list[str], lists: list[str], text: list[str]) -> list[str]:
    """Columns of lists come last, except that "images" goes before text that looks like paths."""
    if "images" in lists and all(name in text and name != "image" for name in found):
        return ["images"]
    return found or lists


def _check_alike(key: str, parts: list[Part]) -> None:
    lists = [part for part in parts if part.has_lists]
    for part in parts if lists else ():
        if not part.has_lists and (isinstance(part, Packed) or part.links or part.ranges.any()):
            raise SourceError(
                f"{part.file}: {key!r} has one value in each row, but lists in {lists[0].file}: "
                "open them as two sources, and join those with Concat"
            )


def _image_parts(table: Table, key: str) -> list[Part]:
    paths = table.columns.arrays.get(key)
    if paths is not None and is_text(paths.type):
        return [InPlace(table.file, without_bytes(len(paths)), links_in(table.file.path, paths))]
    return _field_parts(table, key, may_lack=False)


def _field_parts(table: Table, key: str, may_lack: bool) -> list[Part]:
    if key in table.blobs:
        return table.blobs[key]
    stored = table.columns.arrays.get(key)
    if stored is not None and lists_paths(stored):
        return [InPlace(table.file, without_bytes(len(stored)), None, path_lists(stored))]
    if key in table.columns.names:  # a column of only nulls often has no type
        may_lack = stored is not None and stored.null_count == len(stored)
    if not may_lack:
        raise SourceError(f"{table.file}: no bytes in a column {key!r}, as other files have")
    return [InPlace(table.file, without_bytes(table.columns.rows), None)]
