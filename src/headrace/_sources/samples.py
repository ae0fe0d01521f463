"""Any Python sequence of samples as a source."""

import copy
import os
from collections.abc import Iterable
from typing import Any

from .. import _checks as checks
from .base import Column, Indices, Sample
from .fingerprint import Part
from .items import to_sample
from .sequence_identity import is_hugging_face, sequence_identity
from .source import (
    BuiltinSource,
    Columnar,
    Identified,
    Source,
    checked_column,
    checked_identity,
    column_of_samples,
    name_of,
)
from .thread_safety import detached, is_known_safe, lock_names, taking_turns, with_detached_fields


class Samples(BuiltinSource):
    """Anything with `len()` and indexing, as a source. The loader wraps a sequence in this itself.

    Args:
        image: the key or position of the image in each item, if that is not plain to see.
        thread_safe: True lets several threads fetch items at once, as they do by default from a
            list or a Hugging Face `Dataset`. Otherwise they take turns, and all of them decode.
    """

    def __init__(
        self, sequence: Any, *, image: str | int | None = None, thread_safe: bool | None = None
    ) -> None:
        if not (image is None or isinstance(image, str) or type(image) is int):
            raise TypeError(f"image must be a key or a position, not {image!r}")
        if isinstance(sequence, str | bytes | os.PathLike):
            raise TypeError(f"source must not be a path: pass Folder({os.fspath(sequence)!r})")
        if isinstance(sequence, type):
            raise TypeError(f"source must not be a class: pass {sequence.__name__}(...)")
        if not (hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")):
            raise TypeError(
                f"source must be a Folder or a sequence of samples, not {type(sequence).__name__}; "
                "for samples without a length, give the loader a Stream"
            )
        self._sequence, self._image, self._thread_safe = sequence, image, thread_safe
        self._is_known_safe = is_known_safe(sequence)
        is_safe = self._is_known_safe if thread_safe is None else thread_safe
        self._locks = [] if checks.flag("thread_safe", is_safe) else lock_names(sequence)
        # Only a user's `Source` has optional methods. Elsewhere, those names could mean anything.
        is_own = isinstance(sequence, Source) and not isinstance(sequence, BuiltinSource)
        self._own_source = sequence if is_own else None
        if isinstance(self._own_source, Identified):
            checked_identity(self._own_source)  # now, and not only at the first checkpoint
        names = _class_names(sequence)
        self._classes = {"label": list(names)} if isinstance(names, Iterable) else {}

    def __len__(self) -> int:
        return len(self._sequence)

    def __repr__(self) -> str:
        return f"<{type(self._sequence).__name__}: {len(self)} samples>"

    def sample_name(self, index: int) -> str:
        return name_of(self._own_source, index)

    def read_column(self, name: str, indices: Indices) -> Column:
        if isinstance(source := self._own_source, Columnar):
            return checked_column(source, name, indices)
        return column_of_samples(self, self._sample, name, indices)

    def _sample(self, index: int) -> Sample:
        if self._locks:
            with taking_turns(self._locks):
                return dict(detached(to_sample(self._sequence[index], self._image)))
        sample = to_sample(self._sequence[index], self._image)
        return sample if self._is_known_safe else with_detached_fields(sample, {})

    def identity(self) -> Iterable[Part]:
        if isinstance(self._own_source, Identified):
            return checked_identity(self._own_source)
        return sequence_identity(self._sequence, self._image)


def _class_names(sequence: Any) -> object:
    if is_hugging_face(sequence):
        return getattr(sequence.features.get("label"), "names", None)
    return getattr(sequence, "classes", None)


def private_copy(sample: Sample, *, but_image: bool = False) -> Sample:
    def copied(name: str, value: object) -> object:
        if but_image and name == "image":
            return value
        return value.tobytes() if isinstance(value, memoryview) else copy.deepcopy(value)

    return {name: copied(name, value) for name, value in sample.items()}


def to_source(source: object) -> BuiltinSource:
    return source if isinstance(source, BuiltinSource) else Samples(source)
