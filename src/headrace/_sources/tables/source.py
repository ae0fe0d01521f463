from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io.data_file import Container
from ..._io.sequential import Pace
from ..._io.url import Location, Url, is_url
from ..base import Column, Indices, ShardSample, find_part, part_of
from ..field import Fields, checked_fields
from ..fingerprint import Part
from ..items import ImageList
from ..parallel import for_each
from ..partitions import is_companion
from ..paths import MANY_FILES, Paths, described, find_files
from ..stored import StoredSource

if TYPE_CHECKING:  # PyArrow is slow to import
    from .footers import CountedFiles
    from .rows import TableRows
    from .table import Request, Table

_COPIES = 4  # of a row group while PyArrow reads it: stored, unpacked, as a dictionary, as rows
_FEW_FILES = 4  # of remote ones: reading their small columns takes no longer than their footers


class _TableSource(StoredSource):
    _whole: "TableRows | None" = None  # once all the files have been read

    def __init__(self, paths: Paths, *, image: str | None = None, fields: Fields = None) -> None:
        from .table import Request

        if not isinstance(image, str | None):
            raise TypeError(f"image must be a column's name, not {image!r}")
        wanted = checked_fields(fields)
        keys = [field.key for field in (wanted or {}).values()]
        if not all(isinstance(key, str) for key in keys):
            raise ValueError(f"fields takes columns by name, not {keys}")
        files = find_files(paths, self._client, type(self).__name__, self._is_data, is_companion)
        self._wanted = Request(wanted, image)
        self._counted = self._count(files)
        rows = self._counted.first if self._counted else self._read_all(files)
        self._paths = self._counted.paths if self._counted else [file.path for file in rows.files]
        self._starts = (self._counted or rows).starts
        self._place = described(self._paths)
        self._classes, self._has_features = rows.classes, bool(rows.extras)
        self._image, self._has_image_lists = rows.image, rows.images.has_lists
        self._list_fields = [name for name, own in rows.extras.items() if own.has_lists]
        self._remote_columns = rows.remote_columns

    @staticmethod
    @abstractmethod
    def _is_data(name: str) -> bool: ...

    @staticmethod
    @abstractmethod
    def _read(path: Location, request: "Request") -> "Table": ...

    def _count(self, files: Sequence[Location]) -> "CountedFiles | None":
        """The files, if they can be left unread for now."""
        return None

    def _rows_of(self, files: Sequence[Location], image: str | None = None) -> "TableRows":
        from .rows import TableRows

        request = self._wanted
        opened = for_each(lambda path: self._read(path, request), files)
        if not (read := [table for table in opened if table.columns.rows]):
            raise SourceError(f"{described(files)}: no rows")
        return TableRows(read, self._client, image or request.image, request.fields)

    def _read_all(self, files: Sequence[Location]) -> "TableRows":
        whole = self._rows_of(files)
        if self._counted:
            for number, rows in enumerate(np.diff(whole.starts).tolist()):
                self._counted.check_rows(number, rows)
        self._data_files, self._columns, self._whole = whole.files, whole.columns, whole
        self._read_remotely(whole.remote_columns > 0)
        return whole

    @property
    def _all_rows(self) -> "TableRows":
        return self._whole or self._read_all(self._paths)

    def _find_offsets(self) -> None:
        self._all_rows  # noqa: B018 (it reads them)

    def _find(self, index: int) -> "tuple[TableRows, int]":
        if self._whole or not self._counted:
            return self._all_rows, index
        number, row = find_part(self._starts, index)
        return self._counted.file(number), row

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._place}: {len(self)} rows>"

    def identity(self) -> Iterator[Part]:
        self._find_offsets()
        return super().identity()

    def sample_name(self, index: int) -> str:
        rows, row = self._find(index)
        return rows.name(row)

    def _file(self, index: int, name: str) -> Location:
        from .links import root_of

        if is_url(name):
            return super()._file(index, name)
        return root_of(self._paths[find_part(self._starts, index)[0]], [name]) / name

    def _fetch(self, index: int) -> _native.StoredSample:
        rows, row = self._find(index)
        return rows.images.fetch(row)

    def _images(self, index: int, data: Any) -> Any:
        if not self._has_image_lists:
            return data
        rows, row = self._find(index)
        cells = rows.images.cells(row, data) or ()  # a null row has no images
        return ImageList(self._listed_image(index, *entry) for entry in enumerate(cells))

    def _listed_image(self, index: int, number: int, cell: Any) -> Any:
        """Its bytes, or None if it is null."""
        if not isinstance(cell, dict):
            return cell
        if cell.get("bytes") or not cell.get("path"):
            return cell.get("bytes")
        file = self._file(index, cell["path"])
        try:
            return file.read_bytes()
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise _native.SampleFailure(f"its image {number} ({file}): {cause}") from None

    def _takes_one_request(self, index: int) -> bool:
        return not self._has_features

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return (self._whole or self._counted or self._all_rows).fields(indices, features)

    def read_column(self, name: str, indices: Indices) -> Column:
        for file in self._all_rows.files:
            file.check()
        return super().read_column(name, indices)

    def _container(self, index: int) -> Container | None:
        return self._all_rows.images.container(index)

    def _read_shard(self, number: int, wanted: range, pace: Pace) -> Iterator[list[ShardSample]]:
        rows, start = self._find(int(self._starts[number]))
        return rows.read(range(start + wanted.start, start + wanted.stop), pace)

    def _requests_for_a_sample(self) -> int:
        return self._remote_columns

    def _stream_bytes(self) -> int:
        """Goes by the first file alone, so that the default order is the same whichever other
        files have been read."""
        rows = self._find(0)[0]
        parts = rows.images.parts[: int(rows.images.starts.searchsorted(self._starts[1]))]
        return _COPIES * max(part.unpacked_bytes for part in parts)

    def _unpacked_bytes(self) -> Indices:
        """Nothing yet if the files have not been read."""
        parts = self._whole.images.parts if self._whole else ()
        return np.array([part.unpacked_bytes for part in parts], np.int64)

    def _blocks(self, indices: Indices) -> Indices:
        return part_of(self._all_rows.images.starts, indices)

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._all_rows.images.sample_index


class Arrow(_TableSource):
    """The rows of Arrow IPC files, such as a folder from Hugging Face's `save_to_disk`.

    Args:
        paths: a file, a folder, a pattern, or a list of these.
        image: the column of images' bytes or paths, or of lists of them; by default it is found.
        fields: names of other columns, or `{name: Field(...)}`; by default all.
    """

    @staticmethod
    def _is_data(name: str) -> bool:
        from ..ipc import EXTENSIONS

        return name.endswith(EXTENSIONS) and not name.startswith("cache-")  # what a map() leaves

    @staticmethod
    def _read(path: Location, request: "Request") -> "Table":
        from .arrow_file import read_arrow

        return read_arrow(path, request)


class Parquet(_TableSource):
    """The rows of Parquet files, such as those of the Hugging Face hub.

    Its arguments are `Arrow`'s. A row group's images are unpacked into the cache when the first of
    them is needed.
    """

    @staticmethod
    def _is_data(name: str) -> bool:
        return name.endswith((".parquet", ".parq", ".pq"))

    @staticmethod
    def _read(path: Location, request: "Request") -> "Table":
        from .parquet_file import read_parquet

        return read_parquet(path, request)

    def _count(self, files: Sequence[Location]) -> "CountedFiles | None":
        from .footers import CountedFiles

        if len(files) <= (_FEW_FILES if isinstance(files[0], Url) else MANY_FILES):
            return None
        return CountedFiles.if_sure(files, self._wanted.fields, self._rows_of_one)

    def _rows_of_one(self, path: Location, image: str | None) -> "TableRows":
        return self._rows_of([path], image)
