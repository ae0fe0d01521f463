"""Other libraries' transforms after `Decode(dtype="float32")`. They must all become steps."""

from typing import Any

from ..._steps.values import only_for_8_bits
from .objects import described, kind, leaves

# On floats, the libraries refuse these, or clip the values to lie from 0 to 1.
_FOR_8_BITS = {
    *("ColorJitter", "Grayscale", "RandomGrayscale", "RandomPhotometricDistort", "JPEG"),
    *("RandomSolarize", "RandomPosterize", "RandomEqualize", "RandomAutocontrast", "RandomInvert"),
    *("RandomAdjustSharpness", "RandAugment", "AutoAugment", "TrivialAugmentWide", "AugMix"),
    *("AugMixAugment", "color_jitter", "gray_scale", "ToPILImage"),
}


def no_float_step(transform: Any) -> ValueError:
    """The error for a transform that would have to run as Python."""
    for library, name in map(kind, leaves([transform])):
        if library and name in _FOR_8_BITS:
            return only_for_8_bits(f"{library}'s {name}")
    return ValueError(
        f'no step does what {described(transform)} would do after Decode(dtype="float32"): use '
        "Headrace's own, or call it in a Map, whose image is an (H, W, C) array"
    )
