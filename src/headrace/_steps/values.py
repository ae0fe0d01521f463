"""Checks that steps suit the values that `Decode` gives: 8-bit levels, or floats."""

from collections.abc import Iterable

import numpy as np

from . import Decode, Normalize, RandomErasing, Step
from .base import Fill, warn_of_fractions, warn_user
from .detection import GREY, Letterbox
from .fused import all_steps


def check_values(steps: Iterable[Step], decode: Decode) -> None:
    normalized = False
    for step in all_steps(steps):
        if not decode._as_floats:
            _check_levels(step, normalized)
        elif step._only_8_bit:
            raise only_for_8_bits(type(step).__name__)
        elif isinstance(step, Letterbox) and decode.range and step.fill.image == (GREY,):
            raise ValueError(
                f"Letterbox's fill of {GREY} is an 8-bit level, and range= gives floats from 0 to "
                "1: pass such a fill="
            )
        normalized |= isinstance(step, Normalize)


def only_for_8_bits(name: str) -> ValueError:
    return ValueError(
        f'{name} is only for 8-bit colour, and can\'t go with Decode(dtype="float32"): leave it '
        "out, or change the values in a Map"
    )


def _check_levels(step: Step, normalized: bool) -> None:
    if isinstance(fill := getattr(step, "fill", None), Fill):
        warn_of_fractions("fill", list(fill.image))
        if not all(-1 < level < 256 for level in fill.image):  # fractions are cut off
            raise ValueError(
                f"{type(step).__name__}'s fill must be an integer from 0 to 255, not "
                f'{", ".join(map(str, fill.image))}: any other needs Decode(dtype="float32"), or '
                'fill={"mask": ...} if it is for masks'
            )
    if isinstance(step, RandomErasing) and isinstance(step.value, tuple) and not normalized:
        warn_of_fractions("before Normalize, value", step.value)
        if not all(0 <= value <= 255 for value in step.value):
            raise ValueError(
                f"before Normalize, RandomErasing's value must be from 0 to 255, not {step.value}"
            )
    if isinstance(step, Normalize) and np.max(step.mean) > 1 and np.max(step.std) > 1:
        advice = f"divide mean {step.mean} and std {step.std} by 255"
        warn_user(f"Normalize works on the 0-1 scale: {advice}")
