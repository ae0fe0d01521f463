"""Drops from every field the instances whose boxes `SanitizeBoundingBoxes` has dropped."""

from collections.abc import Collection, Iterable, Iterator, Sized
from typing import Any, NamedTuple

from ... import _native
from ..._errors import SourceError
from ..._sources.base import Sample
from .boxes import label_fields
from .nested import Path, described, found_at, typed_kind

# Data sets' usual names for what they say of each box, beside its label.
_USUAL_FIELDS = (
    *("area", "areas", "iscrowd", "is_crowd", "difficult", "truncated", "occluded"),
    *("score", "scores"),
)
_TELLING_COUNTS = 3  # so many different lengths are no coincidence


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


def _place(sample: Sample, boxes: Path) -> Path:
    return boxes[:-1] if isinstance(found_at(sample, boxes[:-1]), dict) else ()


def per_instance(getters: Iterable[Any], sample: Sample, boxes: Path, count: int) -> Iterator[Path]:
    """The plain values that go with the boxes. They lie beside them, in the sample or in a dict."""
    within = found_at(sample, place := _place(sample, boxes))
    for getter in getters:
        names = list(label_fields(getter, within, sample))
        if getter == "default":
            names += [name for name in _USUAL_FIELDS if _length(within.get(name)) == count]
        for name in names:
            path, value = ((*place, name), within[name]) if name in within else ((name,), None)
            if not typed_kind(value):
                yield path


class Unlisted:
    """Notices a field that has an entry for each box, but that no getter has selected."""

    def __init__(self) -> None:
        # For each field, the numbers of boxes that it has gone with. None once it has differed.
        self._counts: dict[Path, set[int] | None] = {}

    def check(self, sample: Sample, boxes: Path, listed: Collection[Path], kept: Kept) -> None:
        place = _place(sample, boxes)
        for name, value in found_at(sample, place).items():
            if (path := (*place, name)) in listed:
                continue
            counts = self._counts.setdefault(path, set())
            if counts is None or _length(value) != kept.before:
                self._counts[path] = None
                continue
            counts.add(kept.before)
            if len(counts) >= _TELLING_COUNTS and len(kept.numbers) < kept.before:
                raise SourceError(
                    f"{described(path)} has an entry for each box, and SanitizeBoundingBoxes would "
                    "leave it out of line with them: name all such fields, as in "
                    f'labels_getter=("labels", "{name}")'
                )
