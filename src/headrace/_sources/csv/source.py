import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from ... import _checks as checks
from ... import _native
from ..._cloud.url import Location, is_url, locate
from ..._errors import SourceError
from ..field import Fields, checked_fields
from ..paths import name_below
from ..stored import StoredSource


class CSV(StoredSource):
    """The images that a manifest names, with its other columns as fields. List files work too.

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
        self._lines = manifest.lines
        with ThreadPoolExecutor(1) as pool:
            columns = pool.submit(manifest.columns)
            self._files = manifest.files()
        self._read_remotely(is_url(os.fsdecode(self._files.path(0))))
        self._columns, self._classes = columns.result()

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"<CSV {str(self._path)!r}: {len(self)} images>"

    def _name(self, index: int) -> str:
        return f"{self._path}, line {self._lines[index]}: {os.fsdecode(self._files.path(index))}"

    def _key(self, index: int) -> str:
        return name_below(self._root, self._files.path(index))

    def _file(self, index: int, name: str) -> Location:
        """Backslashes are Windows' separators, unless a file really has them in its name."""
        if is_url(name):
            return super()._file(index, name)
        literal = "\\" not in name or os.path.exists(self._root / name)
        return self._root / (name if literal else name.replace("\\", "/"))

    def _make_catalog(self) -> _native.Catalog:
        return self._files
