"""Any Python sequence of samples as a source."""

import contextlib
import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .. import _checks as checks
from .._errors import SampleError
from .base import Column, Indices, Sample, Source, no_such_field
from .columns import MisfitError, holds, stacked
from .fingerprint import Part
from .sequence_identity import sequence_identity
from .thread_safety import detached, is_known_safe, lock_names, taking_turns


class Samples(Source):
    """Anything with `len()` and indexing, as a source. The loader wraps a sequence in this itself.

    Items are fetched on one thread at a time, and decoded on all. `thread_safe=True` lets several
    threads fetch at once, as they do by default from a list, a plain `ImageFolder` or a Hugging
    Face `Dataset`.
    """

    def __init__(self, sequence: Any, *, thread_safe: bool | None = None) -> None:
        if isinstance(sequence, str | bytes | os.PathLike):
            raise TypeError(f"source must not be a path: pass Folder({os.fspath(sequence)!r})")
        if not (hasattr(sequence, "__len__") and hasattr(sequence, "__getitem__")):
            raise TypeError(
                f"source must be a Folder or a sequence of samples, not {type(sequence).__name__}; "
                "for samples without a length, give the loader a Stream"
            )
        self._sequence = sequence
        if thread_safe is None:
            thread_safe = is_known_safe(sequence)
        self._locks = [] if checks.flag("thread_safe", thread_safe) else lock_names(sequence)
        names = getattr(sequence, "classes", None)
        self._classes = {"label": list(names)} if isinstance(names, Iterable) else {}

    def __len__(self) -> int:
        return len(self._sequence)

    def __repr__(self) -> str:
        return f"<{type(self._sequence).__name__}: {len(self)} samples>"

    def _column(self, name: str, indices: Indices) -> Column:
        """A sequence gives only whole samples, so this costs as much as reading them."""
        values, names = [], dict[str, None]()
        for index in indices.tolist():
            fields = self._sample(index)
            del fields["image"]
            names |= dict.fromkeys(fields)
            values.append(fields.get(name))
        if values and name not in names:
            raise no_such_field(name, list(names))
        try:
            return stacked(name, values) if values else []
        except MisfitError as misfit:
            index = int(indices[misfit.slot])
            raise SampleError(f"{self._name(index)}: {misfit}", index) from None

    def _sample(self, index: int) -> Sample:
        if not self._locks:
            return to_sample(self._sequence[index])
        with taking_turns(self._locks):
            return detached(to_sample(self._sequence[index]))

    def _identity(self) -> Iterable[Part]:
        return sequence_identity(self._sequence)


def to_sample(item: object) -> Sample:
    if isinstance(item, tuple | list) and len(item) == 2:
        sample = {"image": item[0], "label": item[1]}
    elif isinstance(item, Mapping) and "image" in item:
        sample = dict(item)
    else:
        found = f"a dict of {list(item)}" if isinstance(item, Mapping) else type(item).__name__
        raise TypeError(f'a sample must be a dict with an "image", or (image, label), not {found}')
    if hasattr(sample.get("label"), "__array__"):
        sample["label"] = _as_int64(sample["label"])
    return sample


def _as_int64(label: Any) -> Any:
    """Losses take no other integers. A label of more dimensions is a mask, and keeps its type."""
    with contextlib.suppress(TypeError):  # NumPy lacks some of torch's types
        array = np.asarray(label) if getattr(label, "ndim", 2) < 2 else None
        if array is not None and array.dtype.kind in "iu" and array.dtype != np.int64:
            return array.astype(np.int64)[()] if holds(np.dtype(np.int64), array) else label
    return label


def private_copy(sample: Sample, *, but_image: bool = False) -> Sample:
    def copied(name: str, value: object) -> object:
        if but_image and name == "image":
            return value
        return value.tobytes() if isinstance(value, memoryview) else copy.deepcopy(value)

    return {name: copied(name, value) for name, value in sample.items()}


def to_source(source: object) -> Source:
    return source if isinstance(source, Source) else Samples(source)
