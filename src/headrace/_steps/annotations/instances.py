"""Drops from every field the instances whose boxes `SanitizeBoundingBoxes` has dropped."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple

from ... import _native
from ..._sources.base import Sample
from .boxes import label_fields
from .nested import Path, found_at, typed_kind

# Data sets' usual names for what they say of each box, beside its label.
_USUAL_FIELDS = (
    *("area", "areas", "iscrowd", "is_crowd", "difficult", "truncated", "occluded"),
    *("score", "scores"),
)


class Kept(NamedTuple):
    before: int  # how many boxes there were
    numbers: list[int]

    def check(self, count: int | None, things: str) -> None:
        if count != self.before:
            found = f"{count} {things}" if count is not None else f"no list of {things}"
            raise _native.SampleFailure(f"it has {found} for {self.before} boxes")

    def of(self, values: Any, things: str) -> Any:
        """What is left of an array, a tensor or a list that has an entry for each box."""
        self.check(_length(values), things)
        if len(self.numbers) == self.before:
            return values
        if isinstance(values, list | tuple):
            return [values[n] for n in self.numbers]
        return values[self.numbers]


def _length(values: Any) -> int | None:
    is_listed = isinstance(values, Sized) and not isinstance(values, str | bytes | dict)
    return len(values) if is_listed and getattr(values, "ndim", 1) > 0 else None


def per_instance(getters: Iterable[Any], sample: Sample, boxes: Path, count: int) -> Iterator[Path]:
    """The plain values that go with the boxes. They lie beside them, in the sample or in a dict."""
    place = boxes[:-1] if isinstance(found_at(sample, boxes[:-1]), dict) else ()
    within = found_at(sample, place)
    for getter in getters:
        names = list(label_fields(getter, within, sample))
        if getter == "default":
            names += [name for name in _USUAL_FIELDS if _length(within.get(name)) == count]
        for name in names:
            path, value = ((*place, name), within[name]) if name in within else ((name,), None)
            if not typed_kind(value):
                yield path
