"""A Pillow image that is not decoded for as long as it is only converted and transformed.

Note [Functions that call a transform]
Hugging Face code applies its transform inside a function, such as
`lambda rows: {"pixel_values": [transform(image.convert("RGB")) for image in rows["image"]]}`.
That function must run, since it may do anything. But it runs on lazy images, and `intercepting.py`
has replaced `transform` in a copy of it. The engine has worked out the transform's result ahead,
and the replacement just hands that over. Whatever else is done to a lazy image turns it into the
real one, so the function's result is right in any case. A trial on a few samples shows which
transform to work out, and whether that saves the decoding.
"""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from PIL import Image

from .._sources.source import Source
from .._steps import Decode

_MODE_IN_HEADER = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_LAZY_NAMES = frozenset(("__class__", "_original", "_converted", "_load", "convert", "mode"))


class Use(NamedTuple):
    """A transform, by its `id`, and the mode of the image that it is called with, if known."""

    transform: int
    mode: str | None


@dataclass
class Original:
    """The image that a data set would give, and what has been made of it already."""

    open: Callable[[], Image.Image]
    read_mode: Callable[[], str | None]  # without decoding; None if that can't be done
    mode: str | None = None  # if the data set converts all its images
    results: dict[Use, list[Callable[[], Any]]] = field(default_factory=dict)
    # For a trial: each transform that it has met, and whether anything else needed its pixels.
    met: list[tuple[Any, str | None]] | None = None
    was_decoded: bool = False


def lazy_original(
    images: Source, index: int, decode: Decode, open_image: Callable[[int], Image.Image]
) -> Original:
    """`images` has the stored files, and `decode` says what `open_image` does with one."""
    mode = None if decode.mode == "unchanged" else decode.mode
    return Original(partial(open_image, index), partial(_read_mode, images, index), mode)


def _read_mode(images: Source, index: int) -> str | None:
    with contextlib.suppress(Exception):  # decoding raises it again, in the data set's words
        header = Image.open(io.BytesIO(images[index]["image"]), formats=_MODE_IN_HEADER)
        # A processor blends in a transparent colour, so such an image is unlike others of its mode.
        return None if "transparency" in header.info else header.mode
    return None


class LazyImage(Image.Image):
    _original: Original
    _converted: str | None

    def __init__(self, original: Original, converted: str | None = None) -> None:
        object.__setattr__(self, "_original", original)
        object.__setattr__(self, "_converted", converted or original.mode)

    def __getattribute__(self, name: str) -> Any:
        if name not in _LAZY_NAMES:
            self._load()
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        self._load()
        setattr(self, name, value)

    def _load(self) -> None:
        """Becomes the real image, with its class."""
        self._original.was_decoded = True
        real = decoded(self)
        object.__setattr__(self, "__dict__", real.__dict__)
        object.__setattr__(self, "__class__", type(real))

    @property
    def mode(self) -> str:
        if not (mode := self._converted or self._original.read_mode()):
            self._load()
            return self.mode
        if mode == "RGB":  # so it matches the images that a function converts because they are not
            object.__setattr__(self, "_converted", mode)
        return mode

    def convert(self, *arguments: Any, **options: Any) -> Image.Image:
        given = (*arguments, *options.values())
        is_plain = len(given) == 1 and options.keys() <= {"mode"} and given[0] in ("RGB", "L")
        if is_plain and self._converted in (None, given[0]):
            return LazyImage(self._original, given[0])
        self._load()
        return self.convert(*arguments, **options)


def decoded(image: LazyImage) -> Image.Image:
    """A real image with the same pixels."""
    real = image._original.open()
    return real if image._converted in (None, real.mode) else real.convert(image._converted)


def ready_result(transform: Any, image: Any, make: Callable[[Any], Any]) -> Any:
    """What the engine has made of an image with this transform, or else what `make` does."""
    if type(image) is not LazyImage:
        return make(image)
    original = image._original
    if original.met is not None:
        original.met.append((transform, image._converted))
        return make(decoded(image))
    # A result serves once, since a second call must draw other random values.
    ready = original.results.get(Use(id(transform), image._converted))
    return ready.pop()() if ready else make(decoded(image))
