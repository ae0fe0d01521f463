"""Tells the data sets whose images can be read as stored. Only exact types count."""

import contextlib
from typing import Any

from ..._sources.source import BuiltinSource
from ..._steps import PillowDecode
from ..names import class_name
from .stored import Stored, UnreadableError
from .vision import vision_dataset

HUGGING_FACE = "datasets.arrow_dataset.Dataset"


def recognize(dataset: Any, column: str | None = None) -> Stored | None:
    """None for a type that is not known. Raises `UnreadableError` for one that is set up oddly."""
    if class_name(dataset) == HUGGING_FACE:
        from .hugging_face import hugging_face_dataset  # PyArrow is slow to import

        stored: Stored | None = hugging_face_dataset(dataset, column)
    else:
        stored = vision_dataset(dataset)
    if stored and not has_own_method(dataset, "__getitem__"):
        raise UnreadableError("its class has been given another __getitem__")
    return stored


def has_own_method(dataset: object, name: str) -> bool:
    """Whether a method is still the library's, as programs sometimes patch a class."""
    method, library = getattr(type(dataset), name), class_name(dataset).partition(".")[0]
    return str(getattr(method, "__module__", "")).startswith(f"{library}.")


def stored_images(dataset: Any, column: str | None = None) -> BuiltinSource | None:
    """A data set's images as stored and in its own order, without its fields and transforms.

    None if only the data set can read them. `column` is for Hugging Face's.
    """
    return found[0] if (found := images_and_decode(dataset, column)) else None


def own_decode(dataset: Any, column: str | None = None) -> PillowDecode:
    """How a data set that has `stored_images` decodes them, before its transform."""
    if not (found := images_and_decode(dataset, column)):
        raise TypeError(f"only a {type(dataset).__name__} itself can read its images")
    return found[1]


def images_and_decode(
    dataset: Any, column: str | None = None
) -> tuple[BuiltinSource, PillowDecode] | None:
    """Both of those, for the cost of one."""
    with contextlib.suppress(UnreadableError):
        if (stored := recognize(dataset, column)) and stored.decode:
            return stored.images, stored.decode
    return None
