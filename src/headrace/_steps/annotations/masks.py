"""Reads a mask's values, and passes them to the engine and back."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import _native
from ..._io.url import Location, Url
from ..._sources.field import cast_exactly
from ..decoding.decode import as_encoded
from ..decoding.pillow import read_values

Array = NDArray[Any]


@dataclass(frozen=True, slots=True)
class EncodedMask:
    """A mask's file: its bytes, its place, or both. The engine decodes it if it can."""

    data: bytes | None
    path: Location | None = None

    def add_to(self, task: _native.Task, name: str) -> None:
        if self.data is None:
            task.add_mask_path(name, os.fsencode(self.path or ""))
        else:
            task.add_mask_bytes(name, self.data)

    def read(self, max_pixels: int) -> Array:
        """Decodes it with Pillow."""
        with _naming_file(self.path):
            data = self.path.read_bytes() if self.data is None and self.path else self.data
            return _one_channel(native_type(read_values(data, max_pixels)))


def find_mask(
    stored: object, locate: Callable[[str], Location], max_pixels: int
) -> EncodedMask | Array:
    """Returns a file, or else (H, W) or (T, H, W) values as uint8, uint16 or int32."""
    if isinstance(stored, str | os.PathLike):
        if not (name := os.fspath(stored)) or "\0" in name:
            raise _native.SampleFailure("it names no file")
        path = locate(name)
        if not isinstance(path, Url):
            return EncodedMask(None, path)
        with _naming_file(path):
            return EncodedMask(path.read_bytes(), path)
    if (encoded := as_encoded(stored)) is not None:
        return EncodedMask(stored if isinstance(stored, bytes) else encoded.tobytes())
    is_image = isinstance(stored, Image.Image)
    return _one_channel(native_type(read_values(stored, max_pixels) if is_image else stored))


@contextlib.contextmanager
def _naming_file(path: Location | None) -> Iterator[None]:
    try:
        yield
    except (OSError, _native.SampleFailure) as error:
        if path is None:
            raise
        raise _native.SampleFailure(f"{path}: {getattr(error, 'strerror', error)}") from None


def native_type(given: object) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "biu" or values.ndim not in (2, 3) or not values.size:
        found = f"{values.dtype} of shape {values.shape}" if values.ndim else repr(given)[:80]
        raise _native.SampleFailure(
            f"it must be an image, its file's name or bytes, or (H, W) integers, not {found}"
        )
    small = values.dtype.kind != "i" and values.itemsize <= 2
    cast, misfit = cast_exactly(values, np.dtype(f"u{values.itemsize}" if small else np.int32))
    if misfit is not None:
        raise _native.SampleFailure(f"its value {values.flat[misfit]} does not fit int32")
    return cast


def _one_channel(values: Array) -> Array:
    """Reduces a mask to one channel. Grey is often saved as three equal ones, or with alpha."""
    if values.ndim == 2 or values.shape[-1] > 4:
        return values[0] if values.shape[:-2] == (1,) else values
    if values.shape[-1] >= 3 and np.any(values[..., 1:3] != values[..., :1]):
        raise _native.SampleFailure(
            "it has colours, not class numbers: save it with a palette or in grey, or turn its "
            "colours into numbers in a Map(decode=False)"
        )
    if values.shape[-1] % 2 == 0 and np.ptp(values[..., -1]):
        raise _native.SampleFailure("its alpha channel varies: save the class numbers alone")
    return values[..., 0]


def as_pixels(mask: Array) -> Array:
    """A value's bytes move as a pixel's channels."""
    return mask[..., None].view(np.uint8)


def add_mask(task: _native.Task, name: str, mask: Array, canvas: Any = None) -> Array:
    """Returns the array that the task borrows."""
    pixels = as_pixels(mask)
    task.add_pixels(name, _native.FieldKind.mask, canvas, pixels)
    return pixels


def as_mask(result: tuple[Array, list[int]]) -> Array:
    data, (*shape, value_bytes) = result
    return data.view({1: np.uint8, 2: np.uint16, 4: np.int32}[value_bytes]).reshape(shape)
