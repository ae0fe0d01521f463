"""A run of steps without a Map among them, and its native program."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, dropwhile
from typing import Any

import numpy as np

from .. import _native
from . import Decode, Normalize, PillowDecode, RandomErasing, Step, Views
from .base import Fill
from .decoding.pixels import levels_for

_ALPHAS: dict[str | None, _native.Alpha] = {
    "RGBA": _native.Alpha.add,
    "unchanged": _native.Alpha.keep,
}
_NOT_ARGUMENTS = ("transforms", "operations", "labels_getter")  # branches, and Python's business


@dataclass(frozen=True)
class View:
    """One of the images that are made of each sample."""

    name: str
    listed: bool  # the batch has a list of views under that name
    shared: tuple[Step, ...]  # whose random values all views have in common
    own: tuple[Step, ...] = ()
    from_floats: bool = False  # the image is decoded as floats

    @property
    def steps(self) -> tuple[Step, ...]:
        return self.shared + self.own

    @property
    def normalize(self) -> Normalize | None:
        return next((step for step in self.steps if isinstance(step, Normalize)), None)

    @property
    def dtype(self) -> str:
        if self.normalize:
            return str(self.normalize.dtype)
        return "float32" if self.from_floats else "uint8"

    @cached_property
    def stored_dtype(self) -> np.dtype[Any]:
        """NumPy has no bfloat16, so its bits travel as integers."""
        return np.dtype("int16" if self.dtype == "bfloat16" else self.dtype)

    @property
    def erases_floats(self) -> bool:
        late = dropwhile(lambda step: not isinstance(step, Normalize), self.steps)
        return any(isinstance(step, RandomErasing) for step in all_steps(late))

    @property
    def needs_floats(self) -> bool:
        """Whether it can't travel as uint8, to be normalized where it arrives."""
        return self.from_floats or self.erases_floats

    def output(self, channels_first: bool, as_levels: bool) -> _native.OutputFormat:
        if self.from_floats:
            step = self.normalize or Normalize(0, 1)
            mean, std = np.array(np.broadcast_arrays(step.mean, step.std)).tolist()
            return _native.OutputFormat(
                _native.Dtype[self.dtype], channels_first, [], [], mean, std
            )
        if not self.normalize:
            return _native.OutputFormat(_native.Dtype.uint8, channels_first, [], [], [], [])
        mean, std = np.broadcast_arrays(self.normalize.mean, self.normalize.std)
        dtype = _native.Dtype["uint8" if as_levels else self.dtype]
        scale, bias = 1 / (255 * std), -mean / std
        return _native.OutputFormat(dtype, channels_first, scale.tolist(), bias.tolist(), [], [])


@dataclass(frozen=True)
class FusedSteps:
    """Only the first in a plan decodes; later ones take what a Map returns."""

    decode: Decode
    decodes: bool
    steps: tuple[Step, ...] = ()
    first_random_step: int = 0

    @cached_property
    def views(self) -> list[View]:
        for at, step in enumerate(self.steps):
            if isinstance(step, Views):
                before, after = self.steps[:at], self.steps[at + 1 :]
                return [
                    View(name, own is not given, before, own + after, self.decode._as_floats)
                    for name, given in step.views.items()
                    for own in (given if given and isinstance(given[0], tuple) else [given])
                ]
        return [View("image", False, self.steps, (), self.decode._as_floats)]

    @cached_property
    def moves(self) -> bool:
        """Whether its steps may change masks or boxes. Decoding may also rotate them."""
        return any(step._moves for step in all_steps(self.steps))

    def by_name(self, images: Iterable[Any]) -> dict[str, Any]:
        """Arranges one value for each view under the views' names, as in a batch."""
        named: dict[str, Any] = {}
        for view, made in zip(self.views, images, strict=True):
            named[view.name] = [*named.get(view.name, ()), made] if view.listed else made
        return named

    @cached_property
    def decoding(self) -> Decode:
        """`decode`, but without `range` after a Map, whose image has been scaled already."""
        return self.decode if self.decodes else dataclasses.replace(self.decode, range=None)

    def compile(self, *, channels_first: bool = False, as_levels: bool = False) -> _native.Program:
        """With `as_levels` it makes uint8, and leaves the normalizing to others where it can."""
        random_steps, decode = count(self.first_random_step), self.decoding
        shared = _to_native(self.views[0].shared, random_steps)
        views = [
            _native.View(
                shared + _to_native(view.own, random_steps),
                view.output(channels_first, as_levels and not view.needs_floats),
            )
            for view in self.views
        ]
        channels = decode._channels if self.decodes else 0
        options = _native.DecodeOptions(
            exif=decode.exif,
            draft=decode.draft and self.decodes,
            scales_levels=decode._scales_levels,
            declines_alpha=bool(channels) and (decode.mode is None or bool(decode.background)),
            alpha=_ALPHAS.get(decode.mode, _native.Alpha.drop),
            background=np.ravel(decode.background or []).tolist(),
            deep_levels=levels_for(16, *decode.range).tolist()
            if decode.range and not decode._as_floats
            else [],
        )
        if decode._as_floats:
            options.ask_for_floats(*decode.range or (0, 1))
        if self.decodes and isinstance(decode, PillowDecode):
            options.clips_deep_grey, options.only_grey_or_rgb = True, not channels
        # A Map has seen the upright image, so only the source's annotations can be ambiguous.
        drawn_on = _native.Annotations[
            decode.annotations or "unknown" if self.decodes else "stored"
        ]
        further_images = self.views[0].output(channels_first, False)
        return _native.Program(
            channels, decode.max_pixels, options, drawn_on, views, further_images
        )


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    """Each step, followed by those that it may run."""
    for step in steps:
        yield step
        for branch in step._branches if isinstance(step, Step) else ():
            yield from all_steps(branch)


def is_random(steps: Iterable[Step]) -> bool:
    return any(step._is_random for step in all_steps(steps))


def _to_native(steps: Sequence[Step], random_steps: Iterator[int]) -> list[_native.Step]:
    made = []
    for step in steps:
        # A user's subclass runs as the step that it derives from.
        kind = next(c for c in type(step).__mro__ if c.__module__.startswith(f"{__package__}."))
        if not dataclasses.is_dataclass(kind):
            raise TypeError(f"{step!r} is not one of Headrace's steps: use Map(fn) for your code")
        fields = {field.name: getattr(step, field.name) for field in dataclasses.fields(kind)}
        number = next(random_steps) if step._is_random else 0
        branches = [_to_native(branch, random_steps) for branch in step._branches]
        made.append(_native.Step(kind.__name__, dict(_plain_fields(fields)), branches, number))
    return made


def _plain_fields(fields: dict[str, Any]) -> Iterator[tuple[str, str | list[float]]]:
    for name, value in fields.items():
        if isinstance(value, Fill):
            yield from _plain_fields({name: value.image, f"mask_{name}": value.mask})
        elif isinstance(value, str):
            yield name, value
        elif name == "interpolations":
            yield name, " ".join(value)
        elif name not in _NOT_ARGUMENTS:
            yield name, [] if value is None else np.ravel(value).astype(float).tolist()
