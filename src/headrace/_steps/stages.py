"""`Decode` and `Map`, the steps that begin and end a native program."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from .. import _checks as checks
from .base import Step, checked_dtype

MAX_PIXELS = 250_000_000
BOX_FORMATS = tuple(
    scale + form for scale in ("", "relative_") for form in ("xyxy", "xywh", "cxcywh")
)

_CHOICES = {
    "mode": ("unchanged", "RGBA", "RGB", "L"),
    "box_format": BOX_FORMATS,
    "annotations": ("stored", "upright"),
}

Sample = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Decode(Step):
    """Turns bytes into pixels. The first step that needs pixels implies it.

    Args:
        mode: "RGB", "L" (grey), "RGBA", or "unchanged" for the image's own channels. None is RGB,
            but refuses an array, or any image as float32, that would lose a channel.
        exif: applies the stored orientation.
        images: more fields of images, which get all the steps, with the same random values.
        masks, boxes, keypoints: the fields that move with the image.
        box_format: "xyxy", "xywh" or "cxcywh" in pixels, or each as "relative_..." from 0 to 1.
            None is "xyxy", but refuses boxes from 0 to 1. Batches have "xyxy".
        annotations: whether masks and boxes were drawn on an EXIF-rotated photo as it is "stored"
            or "upright". It is needed where a mask's size doesn't tell.
        background: a level or a colour to put under transparent pixels.
        range: the stored values (low, high) that become 0 and 255, or 0 and 1 as float32.
        dtype: "float32" keeps the stored values, and with "unchanged" any number of channels.
        draft: lets a JPEG that is then shrunk a lot be decoded at a half, a quarter or an eighth.
        max_pixels: a larger image is refused from its header.
    """

    mode: Literal["RGB", "L", "RGBA", "unchanged"] | None = None
    exif: bool = True
    images: Sequence[str] = ()
    masks: Sequence[str] = ()
    boxes: Sequence[str] = ()
    keypoints: Sequence[str] = ()
    box_format: str | None = None
    annotations: Literal["stored", "upright"] | None = None
    background: int | Sequence[int] | None = None
    range: Sequence[float] | None = None
    dtype: Any = "uint8"
    draft: bool = False
    max_pixels: int = MAX_PIXELS

    _nests = False

    def __post_init__(self) -> None:
        for kind in ("images", "masks", "boxes", "keypoints"):
            self._settle(**{kind: field_names(kind, getattr(self, kind))})
        if len({"image", *self._fields}) <= len(self._fields):
            raise ValueError(f'Decode must not name a field twice, or "image": {self._fields}')
        for name, valid in _CHOICES.items():
            if getattr(self, name) is not None:
                checks.choice(name, getattr(self, name), valid)
        self._settle(
            dtype=checked_dtype(self.dtype, ("uint8", "float32")),
            exif=checks.flag("exif", self.exif),
            draft=checks.flag("draft", self.draft),
            background=None if self.background is None else _checked_colour(self.background),
            range=None if self.range is None else _checked_range(self.range),
            max_pixels=checks.integer("max_pixels", self.max_pixels, 1),
        )
        if self.background is not None and self._keeps_alpha:
            raise ValueError(f"background= removes the alpha that mode={self.mode!r} would keep")
        if self.background is not None and self._as_floats:
            raise ValueError(
                'background= is only for 8-bit colour: with dtype="float32", pass mode="RGB" to '
                'drop alpha, or mode="RGBA" to keep it'
            )
        if self.annotations == "upright" and not self.exif:
            raise ValueError('annotations="upright" needs the upright image: leave out exif=False')

    @property
    def _fields(self) -> tuple[str, ...]:
        """Those that follow the image."""
        return (*self.images, *self.masks, *self.boxes, *self.keypoints)

    @property
    def _channels(self) -> int:
        """The number of channels that `mode` gives, or 0 to keep the image's own."""
        return 0 if self.mode == "unchanged" else len(self.mode or "RGB")

    @property
    def _as_floats(self) -> bool:
        return bool(self.dtype == "float32")

    @property
    def _keeps_alpha(self) -> bool:
        return self.mode in ("RGBA", "unchanged")

    @property
    def _scales_levels(self) -> bool:
        """Whether `range` is for 8-bit images too.

        One such as (0, 4095) or (0, 1) can only be meant for the deeper images beside them.
        """
        low, high = self.range or (0, 255)
        return not self._as_floats and low >= 0 and 1 < high <= 255 and high - low < 255


def _pillows_limit() -> int:
    """Programs lift Pillow's limit to read larger images. It refuses those of twice as many."""
    limit = Image.MAX_IMAGE_PIXELS
    return 2**62 if limit is None else max(MAX_PIXELS, int(min(2 * limit, 2**62)))


@dataclass(frozen=True, kw_only=True)
class PillowDecode(Decode):
    """Gives the pixels of `Image.open(file).convert(mode)`, as other libraries' data sets do.

    So it clips deep grey, drops alpha and takes a TIFF's first page, where `Decode` would scale or
    refuse. `exif` adds `ImageOps.exif_transpose`. The mode "unchanged" converts nothing, and takes
    only images that Pillow opens as "L" or "RGB".
    """

    mode: Literal["RGB", "L", "unchanged"] = "RGB"
    exif: bool = False
    max_pixels: int = field(default_factory=_pillows_limit)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("mode", self.mode, ("RGB", "L", "unchanged"))
        if self.background is not None or self.range is not None:
            raise ValueError("Pillow's conversion takes no background or range")

    def __repr__(self) -> str:
        return f"Decode(mode={self.mode!r}, exif={self.exif}) as Pillow's convert() does it"


def _checked_colour(given: object) -> tuple[int, ...]:
    return checks.integers("background", given, (1, 3), 0, 255)


def _checked_range(given: object) -> tuple[float, float]:
    low, high = checks.reals("range", given, (2,))
    if low >= high:
        raise ValueError(f"range must be (low, high) with low below high, not {given!r}")
    return low, high


def field_names(name: str, given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(one, str) for one in names):
        raise TypeError(f"{name} must be a field's name or a list of names, not {given!r}")
    return tuple(map(str, names))


@dataclass(frozen=True)
class Map(Step):
    """Calls `fn(sample, rng)`, which returns the sample, from several threads.

    The image is an (H, W, C) array, or with `decode=False` as stored. `rng` is seeded for this
    sample and epoch.
    """

    fn: Callable[[Sample, "np.random.Generator"], Sample]
    _: KW_ONLY
    decode: bool = True

    _nests = False
    # Whether it shares the image with a Map beside it without a native pass, which takes no floats.
    _is_direct = False

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"fn must be a function of (sample, rng), not {self.fn!r}")
        self._settle(decode=checks.flag("decode", self.decode))

    @property
    def _description(self) -> str:
        return f"Map({getattr(self.fn, '__qualname__', None) or repr(self.fn)})"


class Finished(NamedTuple):
    """What another library's transform has made. It skips all later steps, and is stacked."""

    array: Any
    has_channels: bool  # they come last, and the loader's layout moves them
