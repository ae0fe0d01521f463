"""The base of sources whose samples lie in files, for the engine to read."""

import contextlib
import io
import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from PIL import Image

from .. import _native
from .._errors import SampleError
from .._io import cache
from .._io.data_file import Container, DataFile
from .._io.stores.client import Client
from .._io.stores.group_read import Request
from .._io.stores.reply import Buffer
from .._io.stores.waiters import each_in_background
from .._io.url import Location, is_url, location_of
from .._io.window import Answer, Read
from .base import Column, Indices, Sample, no_such_field, rows_of
from .columns import MisfitError
from .fingerprint import Part, names_identity
from .npy import is_npy
from .rare_images import TIFF_STARTS
from .source import BuiltinSource

_READ_AHEAD_BYTES = 256 << 20  # from an object store


class Rows(Protocol):
    """A whole column. It may raise `MisfitError`."""

    def __getitem__(self, rows: Indices, /) -> Column: ...


class StoredSource(BuiltinSource):
    """A source that has a sample index, and gives the fields of a whole batch at once."""

    _columns: Mapping[str, Rows]
    _data_files: Sequence[DataFile] = ()  # of many samples each; none if each image is a file
    _image: Any = None  # what picks the images in those files, such as a column's name
    _has_features = False  # whether `_fields` needs what is read beside the images
    _has_image_lists = False  # whether `_images` has to split a sample's bytes
    _list_fields: Sequence[str] = ()  # those whose values are lists of files, or None for none
    _has_typed_fields = False  # whether they hold `tv_tensors`, which must follow the image
    _has_fixed_fields = True  # whether a sample's fields are the same whenever they are read
    _read_ahead_bytes = 0  # above 0 if the files are on a server

    @abstractmethod
    def sample_name(self, index: int) -> str: ...

    @cached_property
    def _client(self) -> Client:
        return Client()

    @abstractmethod
    def _make_sample_index(self) -> _native.SampleIndex: ...

    @cached_property
    def _sample_index(self) -> _native.SampleIndex:
        return self._make_sample_index()

    def _find_offsets(self) -> None:
        """Does what opening has put off, because only reads at random places need it."""

    def _read_remotely(self, is_remote: bool) -> None:
        """Has Python request remote samples through a `Window`, as the engine reads only files."""
        self._read_ahead_bytes = _READ_AHEAD_BYTES * is_remote

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what refers to this machine's cache."""
        return {
            name: v for name, v in self.__dict__.items() if name not in ("_sample_index", "_copies")
        }

    def _container(self, index: int) -> Container | None:
        """The local file of many samples, or the unpacked copy, that a sample is read from."""
        return None

    def _file(self, index: int, name: str) -> Location:
        return location_of(name, self._client)

    def _rows(self, indices: Indices) -> Indices:
        """Where the samples' fields are in the columns."""
        return indices

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        """The samples' fields without their images, in new arrays and lists."""
        rows = self._rows(indices)
        return {name: column[rows] for name, column in self._columns.items()}

    def _empty_fields(self) -> dict[str, Column]:
        return self._fields(np.arange(0), _native.Features())

    def read_column(self, name: str, indices: Indices) -> Column:
        if name not in self._columns:
            raise no_such_field(name, list(self._empty_fields()))
        with self._naming(indices):
            return self._columns[name][self._rows(indices)]

    @contextlib.contextmanager
    def _naming(self, indices: Indices) -> Iterator[None]:
        """Turns a failure within the block into a `SampleError` that names its sample."""
        try:
            yield
        except (_native.SampleFailure, MisfitError) as failure:
            index = int(indices[getattr(failure, "slot", 0)])
            raise SampleError(f"{self.sample_name(index)}: {failure}", index) from None

    def identity(self) -> Iterator[Part]:
        if not (files := self._data_files):
            yield names_identity([self._sample_index.extent(n)[0] for n in range(len(self))])
            return
        # A lone file may be moved under any name. And names alone would not do, since the files of
        # two data sets are often named alike.
        yield names_identity([os.fsencode(file.path) for file in files]) if len(files) > 1 else b""
        for index in (0, len(self) - 1):
            with contextlib.suppress(SampleError):
                image = self._sample(index)["image"]
                yield b"".join(filter(None, image)) if self._has_image_lists else bytes(image)

    def _sample(self, index: int) -> Sample:
        with self._naming(indices := np.array([index])):
            stored = self._fetch(index)
            (fields,) = rows_of(self._fields(indices, stored.features()), 1)
            return {"image": self._images(index, stored.image())} | fields

    def _images(self, index: int, data: Any) -> Any:
        """A sample's image, or its list of them, given the bytes that the engine has read."""
        return data

    def _fetch(self, index: int) -> _native.StoredSample:
        """Reads a sample on this thread, and rebuilds its copy in the cache if need be."""
        return fetch(self._sample_index, index, self._container(index), self._client)

    def _takes_one_request(self, index: int) -> bool:
        """Whether `_fetch` does no more than read and unpack the sample's extent."""
        return True

    def _request(self, reads: Sequence[Read], answer: Answer) -> None:
        sample_index = self._sample_index

        def fetch_one(read: Read) -> None:
            try:
                stored = self._fetch(read.index)
            except Exception as error:  # the taker raises it
                answer([read], [error])
            else:
                answer([read], [stored])

        def deliver(downloads: list[tuple[Read, Buffer]]) -> None:
            samples: list[_native.StoredSample | Exception] = []
            for read, data in downloads:
                try:
                    samples.append(sample_index.unpack(read.index, data))
                except Exception as error:
                    samples.append(error)
            answer([read for read, _ in downloads], samples)

        requests, others = self._split_reads(reads)
        each_in_background(fetch_one, [(read,) for read in others])
        if requests:
            self._client.request_samples(requests, deliver, fetch_one)

    def _split_reads(self, reads: Sequence[Read]) -> tuple[list[Request], Sequence[Read]]:
        """The requests for samples that lie in a bucket as they are, and the other reads."""
        if cache.keeps_downloads():
            return [], reads
        requests: list[Request] = []
        others, extent = [], self._sample_index.extent
        for read in reads:
            path, span = extent(read.index)
            is_plain = path.startswith((b"s3://", b"gs://")) and (not span or span[1])
            if is_plain and self._takes_one_request(read.index):
                requests.append((read, os.fsdecode(path), span))
            else:
                others.append(read)
        if requests:
            _survey(self._sample_index, self._client)
        return requests, others


def _survey(sample_index: _native.SampleIndex, client: Client) -> None:
    client.survey(len(sample_index), lambda other: os.fsdecode(sample_index.extent(other)[0]))


def fetch(
    sample_index: _native.SampleIndex, number: int, container: Container | None, client: Client
) -> _native.StoredSample:
    """One sample, from the cache, an object store or a file."""
    if container:
        return container.read(lambda descriptor: sample_index.fetch(number, descriptor))
    path, span = sample_index.extent(number)
    if not is_url(url := os.fsdecode(path)):
        return sample_index.fetch(number, None)
    _survey(sample_index, client)
    try:
        data = client.read_sample(url, span)
    except OSError as error:
        raise _native.SampleFailure(error.strerror) from None
    return sample_index.unpack(number, np.frombuffer(data, np.uint8))


def is_deep_image(data: bytes) -> bool:
    """Whether it is of a format that holds images which Pillow doesn't know."""
    return is_npy(data) or data.startswith(TIFF_STARTS)


def is_image(data: bytes) -> bool:
    try:
        Image.open(io.BytesIO(data))
    except Exception as error:  # Pillow's readers raise all kinds
        return isinstance(error, Image.DecompressionBombError)
    return True
