"""Tells the data sets whose images can be read as stored. Only exact types count."""

from typing import Any

from ..._names import class_name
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
