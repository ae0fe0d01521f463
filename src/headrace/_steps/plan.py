"""Checks a list of steps, and fuses those between `Map`s into one native program."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from . import Decode, Map, Normalize, RandomErasing, SanitizeBoundingBoxes, Step, Views
from .base import Fill
from .buckets import Buckets, find_buckets
from .clips import Clip
from .colour import Grayscale
from .detection import RandomIoUCrop
from .fused import FusedSteps, View, all_steps
from .values import check_values
from .variants import AsPillow

NO_BOXES = (
    'SanitizeBoundingBoxes needs one field of boxes, named as in Decode(boxes="boxes") or a '
    "tv_tensor"
)


@dataclass(frozen=True)
class Plan:
    early: tuple[FusedSteps | Map, ...]  # all but the last run of fused steps
    final: FusedSteps | None  # this writes the batch; a plain reader has none
    ragged: bool = False
    handed: tuple[str, ...] | None = None  # the fields that the user gets, if not all

    @property
    def views(self) -> list[View]:
        return self.final.views if self.final else []

    @property
    def annotations(self) -> tuple[str, ...]:
        """The fields that move with the image."""
        return self.final.decode._fields if self.final else ()

    @property
    def further_images(self) -> Sequence[str]:
        return self.final.decode.images if self.final else ()

    @cached_property
    def fused(self) -> list[FusedSteps]:
        return [stage for stage in (*self.early, self.final) if isinstance(stage, FusedSteps)]

    @cached_property
    def maps(self) -> list[list[tuple[int, Map]]]:
        """The numbered Maps before each of `fused`. Without fused steps, one group has them all."""
        groups: list[list[tuple[int, Map]]] = [[]]
        numbers = count()
        for stage in self.early:
            if isinstance(stage, Map):
                groups[-1].append((next(numbers), stage))
            else:
                groups.append([])
        return groups

    @cached_property
    def buckets(self) -> Buckets | None:
        return find_buckets([step for fused in self.fused for step in fused.steps])

    @cached_property
    def clip(self) -> Clip | None:
        first = self.fused[0].steps[:1] if self.fused else ()
        return next((step for step in first if isinstance(step, Clip)), None)

    @property
    def shows_stored(self) -> bool:
        """Whether the user's code gets the images as they are stored."""
        return bool(self.maps[0]) or not self.final

    def only_copies(self, program: int) -> bool:
        """Whether the program only puts what a last `Map` has made into the batch."""
        final = self.final
        return bool(final and self.fused[program] is final and not (final.decodes or final.steps))

    def hands_over(self, field: str) -> bool:
        return self.handed is None or field in self.handed

    def image_names(self) -> list[str]:
        return list(dict.fromkeys(view.name for view in self.views)) or ["image"]

    def describe(self) -> Iterator[str]:
        stages = (*self.early, self.final) if self.final else self.early
        for stage in stages:
            if isinstance(stage, Map):
                yield f"Python, with the GIL: {stage._description}"
            elif stage.decodes or stage.steps:
                decoding = [_line(stage.decode, ", of the needed region only")] * stage.decodes
                if self.clip and stage.decodes:
                    yield "PyAV decodes a compressed video, from the keyframe before each clip"
                yield "\n  ".join(["one fused native pass:", *decoding, *_described(stage)])
        if self.annotations:
            yield f"with the same geometry: {', '.join(self.annotations)}"
        if not self.final:
            yield "no decoding: images come as a list, as stored; transformed tensors are stacked"


def _line(step: Step, remark: str = "") -> str:
    names = dict.fromkeys(name for held in all_steps([step]) for name in held._stands_for)
    return f"{step!r}{remark}" + f", for {', '.join(names)}" * bool(names)


def _described(fused: FusedSteps) -> Iterator[str]:
    yield from map(_line, fused.views[0].shared)
    owns = [(view.name, view.own) for view in fused.views if view.own]
    for name, own in dict.fromkeys(owns):
        yield "\n    ".join([f"{owns.count((name, own))} x {name!r}:", *map(_line, own)])


def make_plan(steps: Iterable[Step], ragged: bool = False) -> Plan:
    stages: list[FusedSteps | Map] = []
    decode: Decode | None = None
    run: list[Step] = []
    kinds: set[type[Step]] = set()  # of the steps so far that need pixels

    def close(decode: Decode) -> FusedSteps:
        earlier_runs = [stage for stage in stages if isinstance(stage, FusedSteps)]
        random_steps = sum(
            step._is_random for fused in earlier_runs for step in all_steps(fused.steps)
        )
        fused = FusedSteps(decode, not earlier_runs, tuple(run), random_steps)
        run.clear()
        _check(fused)
        return fused

    for step in steps:
        if isinstance(step, Map) and not step.decode:
            if decode:
                raise ValueError("Map(decode=False) must come before the steps that need pixels")
            stages.append(step)
            continue
        if isinstance(step, Clip) and kinds - {Decode}:
            raise ValueError(f"{step!r} picks the frames: have one such step, and put it first")
        if isinstance(step, Decode):
            if kinds - {Clip}:
                raise ValueError("Decode must come once, before the steps that need pixels")
            decode = step
        kinds.add(next(kind for kind in (Clip, Decode, Step) if isinstance(step, kind)))
        decode = decode or Decode()
        if isinstance(step, Map):
            if any(isinstance(earlier, Views) for earlier in run):
                raise ValueError("Map takes one image: put it before Views")
            before = stages[-1] if stages and not run else None
            if isinstance(before, Map) and before.decode and (before._is_direct or step._is_direct):
                stages.append(step)
                continue
            fused = close(decode)
            if fused.views[0].dtype == "bfloat16":
                raise ValueError("NumPy has no bfloat16: put Map before that Normalize")
            stages += [fused, step]
        elif not isinstance(step, Decode):
            run.append(step)
    return Plan(tuple(stages), close(decode) if decode else None, ragged)


def _check(fused: FusedSteps) -> None:
    decode = fused.decode
    if splits := sum(isinstance(step, Views) for step in fused.steps):
        if splits > 1:
            raise ValueError("Views must come once: give it all the views")
        if decode._fields:
            raise ValueError(
                f"Views makes only images, and {decode._fields[0]!r} would stay put: leave it out "
                "of Decode, or of the source's fields="
            )
        if any(isinstance(step, RandomIoUCrop) for v in fused.views for step in all_steps(v.steps)):
            raise ValueError("Views makes only images: it can't go with RandomIoUCrop's boxes")
    for view in fused.views:
        check_values(view.steps, decode)
        check_order(view.steps)
    if len(decode.boxes) > 1:
        check_boxes(fused)
    for view in fused.views:
        if fused.decodes:
            _check_channels(view.steps, decode._channels, f"for mode {decode.mode or 'RGB'!r}")
    fused.compile()  # finds a step that has no rule


def check_boxes(fused: FusedSteps) -> None:
    """For samples that have no boxes but those that `Decode` names."""
    sanitizes = any(isinstance(step, SanitizeBoundingBoxes) for step in all_steps(fused.steps))
    if sanitizes and len(fused.decode.boxes) != 1:
        raise ValueError(f"{NO_BOXES}, not {list(fused.decode.boxes)}")


def check_order(steps: Iterable[Step]) -> None:
    normalized = erased = False
    for step in all_steps(steps):
        if normalized and not step._takes_floats:
            raise ValueError(
                f"{step!r} can't follow Normalize: have one Normalize, and put it last"
            )
        if isinstance(step, RandomErasing):
            erased = normalized
        elif erased and not (step._branches or isinstance(step, SanitizeBoundingBoxes)):
            raise ValueError(f"put {step!r} before the RandomErasing that follows Normalize")
        normalized |= isinstance(step, Normalize)


def _check_channels(steps: Iterable[Step], channels: int, why: str) -> tuple[int, str]:
    """Returns the channels after `steps`, or 0 if only a sample can tell, and the reason."""
    for step in steps:
        _check_counts(step, channels, why)
        ends = [_check_channels(branch, channels, why) for branch in step._branches]
        if isinstance(step, Grayscale):
            channels, why = step.num_output_channels, f"after {step!r}"
        elif isinstance(step, AsPillow):
            [(channels, why)] = ends
        elif any(end != channels for end, _ in ends):
            channels = 0
    return channels, why


def _check_counts(step: Step, channels: int, why: str) -> None:
    for name in ("mean", "std", "fill", "value"):
        given = getattr(step, name, ())
        given = given.image if isinstance(given, Fill) else given
        if channels and isinstance(given, tuple) and len(given) not in (0, 1, channels):
            counts = f"1 or {channels} values" if channels > 1 else "1 value"
            raise ValueError(
                f"{type(step).__name__}'s {name} must have {counts} {why}, not {given}"
            )
