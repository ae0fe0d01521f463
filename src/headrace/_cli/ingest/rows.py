"""Turns samples into rows."""

import hashlib
import io
import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from PIL import Image

from ..._errors import SampleError, SourceError
from ..._io.stores.address import redacted, split_query
from ..._sources.base import Sample
from ..._sources.field import cast_exactly, quoted
from ..._sources.folder import has_extension
from ..._sources.items import is_image_list
from ..._sources.members import members_of
from ..._sources.source import BuiltinSource
from ..._steps.decoding.decode import as_encoded
from ..._steps.decoding.forms import loaded, with_channels_last

_log = logging.getLogger("headrace")


class Row(NamedTuple):
    index: int  # type: ignore[assignment]
    place: str  # for messages
    id: UUID
    image: bytes
    label: int | bytes | None
    listed: dict[str, Any]  # for each column that a metadata table may have


class RowMaker:
    def __init__(
        self, source: BuiltinSource, label: str | Sequence[str] | None, split: str | None
    ) -> None:
        self._source, self._members, self._split = source, members_of(source), split
        self.classes = list(map(_text, source.classes))
        self.numbers = list(range(len(self.classes)))  # the label stored for each class
        first, fields = _first_fields(source)
        self._labels = _label_fields(fields, label)
        example = self._label(fields, first)
        self.label_type = None if example is None else "int" if type(example) is int else "blob"
        # A manifest may list one file several times, and each time is a sample.
        seen = Counter[str]()
        self._repeats = {}
        for index in range(len(source)):
            key = self._key(index)
            if seen[key]:
                self._repeats[index] = seen[key]
            seen[key] += 1

    def row(self, index: int) -> Row:
        place, key = self._members.name(index), self._key(index)
        try:
            sample = self._source._sample(index)
            image, label = _encoded(loaded(sample["image"])), self._label(sample, index)
            if type(label) is int and not -(2**31) <= label < 2**31:
                raise ValueError(f"its label {label} does not fit Cassandra's int")
            if (type(label) is int) != (self.label_type == "int"):
                raise ValueError("its label is of another type than the first sample's")
        except (SampleError, SourceError):
            raise
        except Exception as error:  # a user's data set may raise anything
            raise SampleError(f"{place}: {error}", index) from error
        name = None
        if type(label) is int and 0 <= label < len(self.classes):
            name, label = self.classes[label], self.numbers[label]
        listed = {
            "label": label if type(label) is int else None,
            "or_label": name,
            "or_split": self._split,
            "filename": _text(key),
        }
        row_id = derive_id(self._split or "", key, self._repeats.get(index, 0), image)
        return Row(index, place, row_id, image, label, listed)

    def _key(self, index: int) -> str:
        """The sample's key without a URL's query, which may be secret and vary between runs."""
        return redacted(self._members.key(index))

    def _label(self, sample: Sample, index: int) -> int | bytes | None:
        values = [sample[name] for name in self._labels]
        if not values:
            return None
        if len(values) == 1 and isinstance(values[0], bytes | Image.Image):
            return _encoded(values[0])
        if len(values) == 1 and isinstance(name := values[0], str) and _names_image(name):
            return self._members.file(index, name).read_bytes()  # a mask
        array = np.asarray(values[0] if len(values) == 1 else values)
        if array.dtype.kind not in "biuf":
            raise ValueError(
                f"only numbers or an image can be a label, unlike {quoted(self._labels)}: pick "
                "others with label=, or read names with Field(classes=True)"
            )
        if array.ndim == 0 and array.dtype.kind != "f":
            return int(array)
        if any(np.asarray(value).dtype == np.float32 for value in values):
            narrow = array.astype(np.float32)
            array = narrow if np.array_equal(narrow, array, equal_nan=True) else array
        np.save(file := io.BytesIO(), array, allow_pickle=False)
        return file.getvalue()


def derive_id(split: str, key: str, repeat: int, image: bytes) -> UUID:
    """A row's id. It is part of the tables' format: with other ids, a rerun duplicates rows."""
    digest = hashlib.sha256(f"{split}\0{key}\0{repeat}\0".encode(errors="surrogateescape"))
    digest.update(image)
    return UUID(bytes=digest.digest()[:16], version=4)


def _names_image(text: str) -> bool:
    return has_extension(split_query(text)[0])


def _first_fields(source: BuiltinSource) -> tuple[int, Sample]:
    cause = ""
    for index in range(len(source)):
        try:
            return index, {name: v for name, v in source._sample(index).items() if name != "image"}
        except SampleError as error:
            cause = cause or f": {error}"
    raise SourceError(f"no sample of {source!r} can be read{cause}")


def _label_fields(fields: Sample, given: str | Sequence[str] | None) -> list[str]:
    if given is not None:
        names = [given] if isinstance(given, str) else list(given)
        for name in set(names) - fields.keys():
            raise SourceError(f"no field {name!r} for label=; the source has {quoted(fields)}")
        return names
    if "label" in fields and len(fields) > 1:
        others = quoted(name for name in fields if name != "label")
        _log.warning("only the image and 'label' are stored, not %s", others)
    return ["label"] if "label" in fields else list(fields)


def _encoded(image: Any) -> bytes:
    """A file's bytes are kept as they are, and pixels become a PNG."""
    if is_image_list(image):
        raise ValueError("only one image fits a row, and it has a list of them")
    if (encoded := as_encoded(image)) is not None:
        return bytes(encoded)
    if not isinstance(image, Image.Image):
        pixels = with_channels_last(image)
        if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3):
            raise ValueError(f"only one uint8 image fits a row, not {pixels.dtype} {pixels.shape}")
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    if image.mode == "I":  # Pillow would clip it to 16 bits
        values, misfit = cast_exactly(np.asarray(image), np.dtype(np.uint16))
        if misfit is not None:
            raise ValueError("its values don't fit a PNG's 16 bits: give its file's bytes instead")
        kept = Image.fromarray(values)
    else:
        kept = image.convert("RGB") if image.mode in ("CMYK", "YCbCr") else image
    kept.save(file := io.BytesIO(), "PNG", exif=image.getexif())
    return file.getvalue()


def _text(name: str) -> str:
    """Escapes the bytes of a file name that are not UTF-8, which Cassandra's text requires."""
    return name.encode(errors="backslashreplace").decode()
