import os
from pathlib import Path
from typing import Literal

from ... import _checks as checks
from ... import _native
from ..._errors import SampleError, SourceError
from ..._io.stores.address import redacted, split_query
from ..._io.url import Location, is_url, locate
from ..field import Fields, checked_fields
from ..paths import name_below
from ..stored import StoredSource
from ..videos import has_video_extension
from .names import find_spelling

_NO_NAME = "the image's name is empty"


class CSV(StoredSource):
    """The images or videos that a manifest or a list file names, with its other columns as fields.

    Args:
        root: the folder that the names start from; by default the manifest's own.
        image: the column of file names or ids, by name or by number from 0; by default it is found.
        fields: names of other columns, or `{name: Field(...)}`; by default all.
        separator, decimal, header: found from the file, unless it is ambiguous. A separator of " "
            means a list file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        root: str | os.PathLike[str] | None = None,
        image: str | int | None = None,
        fields: Fields = None,
        encoding: str = "utf-8-sig",
        separator: str | None = None,
        decimal: Literal[".", ","] | None = None,
        header: bool | None = None,
    ) -> None:
        from .manifest import Manifest  # PyArrow is slow to import

        self._path = locate("path", path, self._client)
        self._root = self._path.parent if root is None else locate("root", root, self._client)
        if not (image is None or type(image) in (str, int)):
            raise TypeError(f"image must be a column's name or number, not {image!r}")
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(
                f"encoding must be like 'utf-8' or 'cp1252', not {encoding!r}"
            ) from None
        if root is not None and isinstance(self._root, Path) and not self._root.is_dir():
            raise SourceError(f"root is not a folder: {self._root}")
        manifest = Manifest(
            self._path,
            self._root,
            image=image,
            fields=checked_fields(fields),
            encoding=encoding,
            separator=separator and checks.choice("separator", separator, tuple(",;\t| :")),
            decimal=decimal and checks.choice("decimal", decimal, (".", ",")),
            header=None if header is None else checks.flag("header", header),
        )
        self._lines, self._nameless = manifest.lines, manifest.nameless
        self._files, self._columns, self._classes = manifest.read()
        self._read_remotely(manifest.is_remote(self._files))

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        of_videos = has_video_extension(split_query(os.fsdecode(self._files.path(0)))[0])
        return f"<CSV {str(self._path)!r}: {len(self)} {'videos' if of_videos else 'images'}>"

    def sample_name(self, index: int) -> str:
        file = _NO_NAME if index in self._nameless else os.fsdecode(self._files.path(index))
        return f"{self._path}, line {self._lines[index]}: {redacted(file)}"

    def _fetch(self, index: int) -> _native.StoredSample:
        if index in self._nameless:  # a web server would answer with the folder's page
            raise SampleError(self.sample_name(index), index)
        return super()._fetch(index)

    def _takes_one_request(self, index: int) -> bool:
        return index not in self._nameless

    def _key(self, index: int) -> str:
        return name_below(self._root, self._files.path(index))

    def _file(self, index: int, name: str) -> Location:
        if is_url(name):
            return super()._file(index, name)
        may_differ = "\\" in name or name.startswith("/") or not name.isascii()
        if may_differ and isinstance(self._root, Path):
            return self._root / (find_spelling(self._root, name) or name.replace("\\", "/"))
        return self._root / name.replace("\\", "/")

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._files
