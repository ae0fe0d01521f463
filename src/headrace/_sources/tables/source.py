from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io.data_file import Container
from ..._io.url import Location, is_url
from ..base import Column, Indices, find_part, part_of
from ..field import Fields, checked_fields
from ..partitions import is_companion
from ..paths import Paths, described, find_files, for_each
from ..stored import StoredSource

if TYPE_CHECKING:  # PyArrow is slow to import
    from .table import Request, Table


class _TableSource(StoredSource):
    def __init__(self, paths: Paths, *, image: str | None = None, fields: Fields = None) -> None:
        from .blobs import Blobs
        from .schema import Tables
        from .table import Request

        if not isinstance(image, str | None):
            raise TypeError(f"image must be a column's name, not {image!r}")
        wanted = checked_fields(fields)
        keys = [field.key for field in (wanted or {}).values()]
        if not all(isinstance(key, str) for key in keys):
            raise ValueError(f"fields takes columns by name, not {keys}")
        files = find_files(paths, self._client, type(self).__name__, self._is_data, is_companion)
        request = Request(wanted, image)
        opened = for_each(lambda path: self._read(path, request), files)
        read = [table for table in opened if table.columns.rows]
        if not read:
            raise SourceError(f"{described(files)}: no rows")
        self._place = described([table.file.path for table in read])
        self._data_files = [table.file for table in read]
        self._starts = np.cumsum([0, *(table.columns.rows for table in read)])
        tables = Tables(read, self._client)
        key, self._images = tables.images(image, keys)
        self._columns, self._classes = tables.fields(wanted, key, self._row_name)
        # The other binary columns are read with the images, and come as features.
        self._extras = {name: own for name, own in self._columns.items() if isinstance(own, Blobs)}
        self._images.extras, self._has_features = list(self._extras.values()), bool(self._extras)
        self._read_remotely(any(own.is_remote for own in (self._images, *self._extras.values())))

    @staticmethod
    @abstractmethod
    def _is_data(name: str) -> bool: ...

    @staticmethod
    @abstractmethod
    def _read(path: Location, request: "Request") -> "Table": ...

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._place}: {len(self)} rows>"

    def sample_name(self, index: int) -> str:
        linked = self._images.linked_file(index)
        return self._row_name(index) + (f": {linked}" if linked else "")

    def _row_name(self, index: int) -> str:
        file, row = find_part(self._starts, index)
        return f"{self._data_files[file]}, row {row}"

    def _file(self, index: int, name: str) -> Location:
        from .links import root_of

        if is_url(name):
            return super()._file(index, name)
        return root_of(self._data_files[find_part(self._starts, index)[0]].path, [name]) / name

    def _fetch(self, index: int) -> _native.StoredSample:
        return self._images.fetch(index)

    def _takes_one_request(self, index: int) -> bool:
        return not self._extras

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        extras: dict[str, Column] = {
            name: [value or own.default for value in features.strings(number, False)[0]]
            for number, (name, own) in enumerate(self._extras.items())
        }
        return {n: extras[n] if n in extras else own[indices] for n, own in self._columns.items()}

    def read_column(self, name: str, indices: Indices) -> Column:
        for file in self._data_files:
            file.check()
        return super().read_column(name, indices)

    def _container(self, index: int) -> Container | None:
        return self._images.container(index)

    def _unpacked_bytes(self) -> Indices:
        return np.array([part.unpacked_bytes for part in self._images.parts], np.int64)

    def _blocks(self, indices: Indices) -> Indices:
        return part_of(self._images.starts, indices)

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._images.sample_index


class Arrow(_TableSource):
    """The rows of Arrow IPC files, such as a folder from Hugging Face's `save_to_disk`.

    Args:
        paths: a file, a folder, a pattern, or a list of these.
        image: the column of encoded images or of their paths; by default it is found.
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
