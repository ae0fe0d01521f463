"""Takes the transform out of a `set_transform` function, so that a loader runs it as steps.

The function runs on each row as in Note [Functions that call a transform], in lazy_image.py. But
here its transform returns a placeholder, and the sample gets the image that the transform got.
"""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..._errors import SampleError
from ..._names import class_name
from ..._sources.base import Sample, spread_out
from ..._sources.items import to_sample
from ..._sources.samples import Samples
from ..._sources.thread_safety import detached, taking_turns
from ..intercepting import intercepted, transform_count
from ..lazy_image import LazyImage, decoded, lazy_original
from ..random_state import try_out
from ..transforms import translate_processor
from ..transforms.transformers import converted_by
from .recognizing import HUGGING_FACE, recognize
from .rows import HuggingFaceRows, decoded_columns
from .stored import UnreadableError

_TRIAL_ROWS = 32
_UNLIKE = (
    "the set_transform function treats it otherwise than the rows that were tried: to have that "
    "function do all the work, pass Samples(dataset, thread_safe=False)"
)


@dataclass(frozen=True)
class _Placeholder:
    """Passes for the image of an item, and raises at any use."""

    transform: Any
    image: Any

    ndim = 3

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError("a _Placeholder has no pixels")


def _defer(transform: Any, image: Any, make: Callable[[Any], Any]) -> _Placeholder:
    return _Placeholder(transform, image)


class DeferredRows(Samples):
    """A data set's samples before its transform. It raises if a trial finds no such transform."""

    def __init__(self, whole: Samples) -> None:
        super().__init__(dataset := whole._sequence, image=whole._image)
        self._locks = whole._locks
        [column] = decoded_columns(dataset)
        stored = recognize(dataset, column)
        assert stored
        assert stored.decode
        self._rows, self._images = HuggingFaceRows(dataset, column), stored.images
        self._own_decode = stored.decode
        if try_out(self._try_rows).sets:
            raise UnreadableError("its function seeds a generator, which steps would not follow")
        is_processor = translate_processor(self.transform) is not None
        if self._mode not in ("RGB", "L") and not (self._mode is None and is_processor):
            raise UnreadableError("the transform gets images of any mode")
        self.decode = replace(stored.decode, mode=self._mode or "RGB")

    def _try_rows(self) -> None:
        self._mode = _mode(self._row(0)["image"])
        for index in spread_out(range(len(self)), _TRIAL_ROWS):
            self._sample(index)

    def __getstate__(self) -> dict[str, Any]:
        """A copy finds the transform again, in its own copy of the function."""
        return {name: v for name, v in vars(self).items() if name not in ("_function", "transform")}

    @cached_property
    def _function(self) -> Any:
        return intercepted(self._rows.function, _defer)

    @cached_property
    def transform(self) -> Any:
        return self._row(0)["image"].transform

    def _row(self, index: int) -> Sample:
        original = lazy_original(self._images, index, self._own_decode, self._rows.image)
        [item] = self._rows.items(self._function, [index], [LazyImage(original)])
        return to_sample(item, self._image)

    def _sample(self, index: int) -> Sample:
        with taking_turns(self._locks):
            try:
                fields = self._row(index)
            except (TypeError, AttributeError) as error:
                if _Placeholder.__name__ not in str(error):
                    raise
                raise SampleError(_UNLIKE) from error
            made, fields = fields.pop("image"), detached(fields)
            is_alike = isinstance(made, _Placeholder) and made.transform is self.transform
        if not is_alike or _mode(made) != self._mode or _holds_placeholder(fields):
            raise SampleError(_UNLIKE)
        return {"image": self._given(made.image, index), **fields}

    def _given(self, image: Any, index: int) -> Any:
        """What the transform was given, as a file's bytes if possible."""
        if type(image) is not LazyImage:
            return image
        converts = self._mode is None and getattr(self.transform, "do_convert_rgb", False)
        if converts and image._original.read_mode() != "RGB":
            return converted_by(self.transform, decoded(image))
        return self._images[index]["image"]


def _mode(made: _Placeholder) -> Any:
    """The mode in which the transform gets each image. Without a conversion it may vary."""
    image = made.image
    return image._converted if type(image) is LazyImage else image.mode


def _holds_placeholder(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(_holds_placeholder, value))
    return isinstance(value, _Placeholder)


def deferred(source: Any) -> DeferredRows | None:
    """None unless the source is a data set whose function just passes each image to a transform."""
    if type(source) is not Samples or source._thread_safe is False:
        return None
    if class_name(source._sequence) == HUGGING_FACE and source._sequence.format["type"] == "custom":
        with contextlib.suppress(Exception):  # Python then runs it, and raises any true error
            rows = DeferredRows(source)
            # With a second transform, it might pick that for rows that were not tried.
            if transform_count(rows._rows.function) == 1:
                return rows
    return None
