"""Turns an image's stored values into the 8-bit channels that `Decode` asks for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..stages import Decode

Array = NDArray[Any]

LARGEST_12_BITS = 4095
BANDS_A_PIXEL = 4  # max_pixels allows for so many
KEEPING_VALUES = 'Decode(dtype="float32") keeps the values'
KEEPING_BANDS = 'Decode(dtype="float32", mode="unchanged") keeps any number of channels'
_STRIDE = 16  # checking every 16th row and column shows that most images have several colours


def scaled(values: Array, decode: Decode, bits: int | None = None) -> Array:
    """Scales the values to 8 bits. `bits` is their bit depth, if the file states it."""
    if values.dtype == np.uint8 and not decode._scales_levels:
        return values
    if decode.range:
        if values.dtype.kind == "u" and values.itemsize <= 2:
            return np.asarray(levels_for(8 * values.itemsize, *decode.range)[values])
        return _stretched(values, *decode.range)
    # Sensors of 10 or 12 bits, depth maps and scans are stored in 16 bits without being scaled.
    if bits is None or (bits > 12 and values.max() <= LARGEST_12_BITS and values.any()):
        finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        span = f" from {finite.min():g} to {finite.max():g}" if finite.size else ""
        kind = "16-bit" if bits else values.dtype.name
        raise _native.SampleFailure(
            f"it has {kind} values{span}, and doesn't say which are black and white: "
            f"pass them as Decode(range=(low, high)). {KEEPING_VALUES}"
        )
    return np.asarray(values.clip(0) >> bits - 8, np.uint8)


def levels_for(bits: int, low: float, high: float) -> Array:
    """The level that a range gives each value of so many bits."""
    return _stretched(np.arange(1 << bits), low, high)


def _stretched(values: Array, low: float, high: float) -> Array:
    levels = (values.astype(np.float64).clip(low, high) - low) * (255 / (high - low))
    return np.asarray(np.nan_to_num(levels, copy=False).round(), np.uint8)


def check_alpha_can_go(pixels: Array, decode: Decode) -> None:
    """Refuses to drop alpha if it holds the whole picture, as in many one-colour icons."""
    if pixels.shape[-1] % 2 or decode._keeps_alpha or decode.background is not None:
        return
    colours, alpha = pixels[..., :-1], pixels[..., -1]
    for some in (colours[::_STRIDE, ::_STRIDE], colours):
        if np.any(some != colours[0, 0]):
            return
    if np.ptp(alpha):
        raise _native.SampleFailure(
            "it has one colour, and its picture is all in the alpha channel: pass what lies "
            'under it, as in Decode(background=255), or mode="RGBA" to keep alpha'
        )


def with_channels(pixels: Array, decode: Decode) -> Array:
    """Blends in the background or makes RGBA. Native code drops alpha and converts grey or RGB."""
    has_alpha = pixels.shape[-1] % 2 == 0
    if has_alpha and decode.background is not None:
        alpha = pixels[..., -1:].astype(np.uint16)
        mixed = pixels[..., :-1] * alpha + np.array(decode.background, np.uint16) * (255 - alpha)
        return np.asarray((mixed + 127) // 255, np.uint8)
    if decode.mode == "RGBA" and pixels.shape[-1] != 4:
        rgba = np.full((*pixels.shape[:-1], 4), 255, np.uint8)
        rgba[..., :3] = pixels[..., :-1] if has_alpha else pixels
        if has_alpha:
            rgba[..., 3] = pixels[..., -1]
        return rgba
    return pixels
