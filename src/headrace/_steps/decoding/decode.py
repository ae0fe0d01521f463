"""Brings one image, in any of its forms, to a native program."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import _checks as checks
from ... import _native
from ..._errors import SampleError
from ..._machine import instruction_set
from ..cropping import Region
from ..fused import FusedSteps
from ..stages import MAX_PIXELS, Decode
from .pillow import read_pixels
from .pixels import scaled, with_channels

T = TypeVar("T")

Array = NDArray[Any]
# Hears why an image went through Pillow, and how many seconds it took there.
PillowLog = Callable[[str, float], None]

_NOT_A_JPEG = "not a JPEG"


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
    program = fused.compile()
    try:
        return run_pass(fused, program, encoded, (0, 0, 0), instruction_set(), lambda *_: None)[0]
    except IndexError as error:
        raise ValueError(f"region {region!r} does not fit: {error}") from None
    except _native.SampleFailure as failure:
        raise SampleError(str(failure)) from None


def whole_image(image: object, decode: Decode, log: PillowLog = lambda *_: None) -> Array:
    """As `decode` leaves it."""
    return run_pass(*_plain_decoding(decode), image, (0, 0, 0), instruction_set(), log)[0]


@functools.cache
def _plain_decoding(decode: Decode) -> tuple[FusedSteps, _native.Program]:
    fused = FusedSteps(decode, decodes=True)
    return fused, fused.compile()


def run_pass(
    fused: FusedSteps,
    program: _native.Program,
    image: object,
    key: tuple[int, int, int],
    level: str,
    log: PillowLog,
) -> tuple[Array, _native.Origin]:
    """Returns a new (H, W, C) or (T, H, W, C) array. `key` is (seed, epoch, position)."""
    data, shape, origin = feed(
        lambda array, orientation: program.run(array, orientation, key, level),
        image,
        fused,
        log,
    )
    return data.view(fused.views[0].dtype).reshape(shape), origin


def feed(
    run: Callable[[Array, int], T],
    image: object,
    fused: FusedSteps,
    log: PillowLog,
    declined: str = "",
) -> T:
    """Calls `run` with encoded bytes or with pixels and their orientation.

    `declined` says why our decoder left these bytes, if it has already seen them.
    """
    # What a Map returns has been through the first pass, and must not be scaled a second time.
    decode = fused.decode if fused.decodes else _unscaled(fused.decode)
    encoded, declined = as_encoded(image), declined or decode._needs_pillow
    if encoded is not None and not declined:
        try:
            return run(encoded, 1)
        except _native.Declined as reason:
            declined = str(reason)
    if encoded is not None:
        image = image if isinstance(image, bytes) else encoded.tobytes()
    if not isinstance(image, bytes | Image.Image):
        return run(_array_pixels(image, decode if fused.decodes else None), 1)
    start = perf_counter()
    pixels, orientation, kind = read_pixels(image, decode)
    log(kind if declined == _NOT_A_JPEG else declined or "Pillow image", perf_counter() - start)
    return run(pixels, orientation)


@functools.cache
def _unscaled(decode: Decode) -> Decode:
    return dataclasses.replace(decode, range=None)


def as_encoded(image: object) -> NDArray[np.uint8] | None:
    if isinstance(image, bytes | bytearray):
        return np.frombuffer(image, np.uint8)
    if isinstance(image, Image.Image | str):
        return None
    array = np.asarray(image)
    return np.ascontiguousarray(array) if array.ndim == 1 and array.dtype == np.uint8 else None


def _array_pixels(image: object, decode: Decode | None) -> Array:
    """Without `decode`, the array is a Map's, and keeps its channels."""
    array = np.asarray(image)
    if array.ndim == 2:
        array = array[..., None]
    has_shape = array.ndim in (3, 4) and array.shape[-1] <= 4 and array.size
    is_scaled = decode and decode.range and array.dtype.kind in "iuf"
    if not (has_shape and (array.dtype == np.uint8 or is_scaled)):
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else repr(image)[:80]
        advice = "; convert to floats last, with Normalize" * (array.dtype.kind == "f")
        if array.ndim > 2 and array.shape[-3] <= 4 < array.shape[-1]:
            advice = "; if the channels come first, move them last, as with .permute(1, 2, 0)"
        elif has_shape and decode and array.dtype.kind in "iuf":
            advice = "; Decode(range=(low, high)) says which values become 0 and 255"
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
