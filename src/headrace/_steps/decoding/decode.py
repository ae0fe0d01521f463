"""Brings one image, in any of its forms, to a native program."""

import functools
import os
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import _checks as checks
from ... import _native
from ..._errors import SampleError
from ..._machine import instruction_set
from ..._sources.npy import is_npy
from ..._sources.videos import is_video
from ..clips import NEEDS_A_CLIP
from ..cropping import Region
from ..fused import FusedSteps
from ..stages import MAX_PIXELS, Decode, PillowDecode
from .floats import float_input
from .forms import is_transformed, loaded, with_channels_last
from .pillow import converted_pixels, read_pixels
from .pixels import KEEPING_BANDS, KEEPING_VALUES, scaled, with_channels
from .stored_values import npy_values

Array = NDArray[Any]
# Is called with why an image went through Pillow, and how many seconds it took there.
PillowLog = Callable[[str, float], None]


def decode(
    data: bytes | bytearray | memoryview | NDArray[np.uint8],
    *,
    region: Sequence[int] | None = None,
    background: int | Sequence[int] | None = None,
    range: Sequence[float] | None = None,
    max_pixels: int = MAX_PIXELS,
) -> NDArray[np.uint8]:
    """Decodes one image to upright RGB pixels of shape (H, W, 3).

    `region` is (top, left, height, width) in the upright image. The other arguments are `Decode`'s.
    Raises `SampleError`.
    """
    encoded = as_encoded(data)
    if encoded is None:
        raise TypeError(f"data must be an image file's bytes, not {type(data).__name__}")
    steps = []
    if region is not None:
        steps.append(Region(*checks.values("region (top, left, height, width)", region, (4,))))
    decoding = Decode(background=background, range=range, max_pixels=max_pixels)
    fused = FusedSteps(decoding, decodes=True, steps=tuple(steps))
    try:
        return _run(fused, fused.compile(), encoded, lambda *_: None)
    except IndexError as error:
        raise ValueError(f"region {region!r} does not fit: {error}") from None
    except _native.SampleFailure as failure:
        raise SampleError(str(failure)) from None


def whole_image(image: object, decode: Decode, log: PillowLog = lambda *_: None) -> Array:
    """Decodes a whole image with the options in `decode`, and no other steps."""
    return _run(*_plain_decoding(decode), loaded(image), log)


@functools.cache
def _plain_decoding(decode: Decode) -> tuple[FusedSteps, _native.Program]:
    fused = FusedSteps(decode, decodes=True)
    return fused, fused.compile()


def _run(fused: FusedSteps, program: _native.Program, image: object, log: PillowLog) -> Array:
    made = program.run(*native_input(image, fused, log), instruction_set())
    if isinstance(made, str):
        made = program.run(*native_input(image, fused, log, made), instruction_set())
    return as_array(made, fused)


def as_array(made: Any, fused: FusedSteps, channels_first: bool = False) -> Array:
    """What its program made, as (H, W, C) or (T, H, W, C), unless it put the channels first."""
    data, (*frames, height, width, channels) = made
    axes = (channels, height, width) if channels_first else (height, width, channels)
    array: Array = data.view(fused.views[0].stored_dtype).reshape(*frames, *axes)
    return array


def native_input(
    image: object, fused: FusedSteps, log: PillowLog, declined: str | None = None
) -> tuple[Array, int]:
    """A file's bytes, or else pixels and the EXIF orientation that they still need.

    If the native codecs have seen the file already, Pillow decodes it. `declined` is then the
    reason why one of them would not, and is empty if none recognized it.
    """
    decode = fused.decoding
    if (encoded := as_encoded(image)) is not None:
        if declined is None:
            return encoded, 1
        image = image if isinstance(image, bytes) else encoded.tobytes()
        if is_video(image):
            raise _native.SampleFailure(NEEDS_A_CLIP)
    if isinstance(image, bytes) and is_npy(image) and not isinstance(decode, PillowDecode):
        image = npy_values(image, decode.max_pixels)
    if decode._as_floats:
        return float_input(image, fused, log, declined)
    if not isinstance(image, bytes | Image.Image):
        return _array_pixels(image, decode if fused.decodes else None), 1
    start = perf_counter()
    if fused.decodes and isinstance(decode, PillowDecode):
        pixels, orientation, kind = converted_pixels(image, decode)
    else:
        pixels, orientation, kind = read_pixels(image, decode)
    reason = "Pillow image" if declined is None else declined or kind
    log("range=" if decode._scales_levels else reason, perf_counter() - start)
    return pixels, orientation


def as_encoded(image: object) -> NDArray[np.uint8] | None:
    if isinstance(image, bytes | bytearray):
        return np.frombuffer(image, np.uint8)
    if isinstance(image, Image.Image | str | dict | os.PathLike):
        return None
    array = np.asarray(image)
    return np.ascontiguousarray(array) if array.ndim == 1 and array.dtype == np.uint8 else None


def _array_pixels(image: Any, decode: Decode | None) -> Array:
    """Without `decode`, the array is a Map's, and keeps its channels."""
    array = with_channels_last(image) if decode else np.asarray(image)
    if array.ndim == 2:
        array = array[..., None]
    has_shape = array.ndim in (3, 4) and array.shape[-1] <= 4 and array.size
    is_scaled = decode and decode.range and array.dtype.kind in "iuf"
    if decode and array.dtype.kind == "f" and not is_scaled and is_transformed(image):
        raise _native.SampleFailure(
            f"its image is {array.dtype} of shape {tuple(np.shape(image))}, and steps need uint8 "
            "pixels: take ToTensor and Normalize out of the data set, and put them last among the "
            "steps; or give the loader no steps, and it stacks the tensors. For raw values, "
            f"Decode(range=(low, high)) says which become 0 and 255, and {KEEPING_VALUES}"
        )
    if not (has_shape and (array.dtype == np.uint8 or is_scaled)):
        found = f"{array.dtype} of shape {np.shape(image)}" if array.ndim else repr(image)[:80]
        advice = "; convert to floats last, with Normalize" * (array.dtype.kind == "f")
        if array.ndim > 2 and array.shape[-3] <= 4 < array.shape[-1]:
            advice = "; if the channels come first, move them last, as with .permute(1, 2, 0)"
        elif has_shape and decode and array.dtype.kind in "iuf":
            advice = "; Decode(range=(low, high)) says which values become 0 and 255, and "
            advice += KEEPING_VALUES
        elif array.ndim in (3, 4) and array.size and array.dtype.kind in "iuf":
            advice = f"; {KEEPING_BANDS if array.shape[-1] > 4 else KEEPING_VALUES}"
        elif decode and not array.ndim:
            advice = "; Samples(dataset, image=...) says where an item has its image or its path"
        raise _native.SampleFailure(
            "the image must be a file's bytes, a Pillow image, or uint8 pixels of shape (H, W, C) "
            f"or (T, H, W, C) with up to 4 channels, not {found}{advice}"
        )
    if not decode:
        return array
    if array.shape[-1] % 2 == 0 and decode.mode is None and decode.background is None:
        raise _native.SampleFailure(
            f"the image has {array.shape[-1]} channels, and its last would be lost: pass "
            'Decode(mode="unchanged") to keep all, mode="RGB" to drop it, or background= if it '
            "is alpha"
        )
    return with_channels(scaled(array, decode), decode)
