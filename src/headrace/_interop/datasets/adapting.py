"""Fits a loader's source and steps to the other libraries' data sets that the source is made of.

A data set is read as stored only where that gives what its own `__getitem__` would have led to.
Otherwise Python fetches its items, as from any sequence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from ..._errors import SourceError
from ..._names import class_name
from ..._sources.base import Sample
from ..._sources.members import Composite, members_of
from ..._sources.samples import Samples, to_source
from ..._sources.source import BuiltinSource
from ..._sources.stream import Stream
from ..._steps import Decode, Map, PillowDecode
from ..._steps.annotations.declared import with_declared_fields
from ..._steps.base import checked_steps
from ..._steps.clips import Clip
from ..._steps.plan import Plan, make_plan
from ..transforms import to_steps, translate_start
from ..transforms.objects import flattened
from .coco import coco_dataset
from .deferring import deferred
from .parts import Part, Parts
from .recognizing import HUGGING_FACE, recognize
from .stored import ImageArray, Stored, UnreadableError, Watched


@dataclass(frozen=True)
class Adapted:
    source: Any
    steps: Sequence[Any]
    notes: Sequence[str] = ()  # for explain()
    watched: Sequence["Watched | _Translated"] = ()
    has_own_transform: bool = False  # at the start of `steps`

    def plan(self, ragged: bool) -> Plan:
        kinds = [] if isinstance(self.source, Stream) else members_of(self.source).kinds
        steps = with_declared_fields(self.steps, list(filter(None, kinds)))
        try:
            return make_plan(to_steps(steps), ragged)
        except ValueError as error:
            if not self.has_own_transform:
                raise
            raise ValueError(
                f"{error}. The data set's own transform comes before the loader's steps: give "
                "them all in one of the two places"
            ) from None

    def check_unchanged(self) -> None:
        for watched in self.watched:
            if watched.has_changed():
                raise SourceError(
                    f"{watched} has changed since the loader was made: make a new loader, and "
                    "give it the old one's state or epoch"
                )


class _Translated:
    """Notices a change within a transform, such as a new size, which its steps would not follow."""

    def __init__(self, chain: Sequence[Any]) -> None:
        self._chain, self._steps = chain, to_steps(chain)

    def __str__(self) -> str:
        return "the data set's transform"

    def has_changed(self) -> bool:
        return to_steps(self._chain) != self._steps


class _Rebuilt(Composite):
    """The samples of `original`, read in another way. Saved states know it as the same source."""

    def __init__(self, original: BuiltinSource, rebuilt: BuiltinSource) -> None:
        self._original, self._members = original, members_of(rebuilt)
        self._classes = rebuilt._classes

    def __repr__(self) -> str:
        return repr(self._original)

    @cached_property
    def _fingerprint(self) -> int:
        return self._original._fingerprint


class _Transformed(Samples):
    """A data set that runs its own transform. A Pillow image's EXIF data is stale after that."""

    def _sample(self, index: int) -> Sample:
        sample = super()._sample(index)
        if isinstance(image := sample["image"], Image.Image) and image.mode in ("L", "RGB"):
            planes = np.moveaxis(np.atleast_3d(np.array(image)), -1, 0)
            sample["image"] = import_module("torch").from_numpy(planes)
        return sample


def adapt(source: Any, steps: object) -> Adapted:
    listed = checked_steps("steps", steps)
    given = [part for step in listed for part in flattened(step)] or list(listed)
    if isinstance(source, Stream):
        return Adapted(source, given)
    parts = Parts(original := to_source(source))
    if any(any(members_of(part.source).kinds) for part in parts.all):
        original = _Rebuilt(original, parts.joined())  # without torch's Subset or ConcatDataset
    sees_items = any(isinstance(step, Map) and not step.decode for step in given)
    # Without steps, batches have the data set's own items.
    if _read_image_lists(parts, None if sees_items or not given else given):
        original = _Rebuilt(original, parts.joined())
    if _read_videos(parts, given, sees_items):
        original = parts.joined()
    if not sees_items and (adapted_rows := _with_deferred_transform(original, parts, given)):
        return adapted_rows
    for part in parts.all:
        _recognize(part)
    if not any(part.stored for part in parts.all):
        return Adapted(original, given, _notes(parts.all))
    own = None if sees_items else _own_steps(parts.all, given)
    if sees_items:
        _leave_to_python(parts.all, "a Map(decode=False) gets its own items")
    adapted = given if sees_items else own or _steps_without_own(parts.all, given)
    if all(part.read is part.source for part in parts.all):
        return Adapted(original, given, _notes(parts.all))
    try:
        rebuilt = _Rebuilt(original, parts.joined())
    except SourceError:
        _leave_to_python(parts.all, "it is joined with a source of other fields")
        return Adapted(original, given, _notes(parts.all))
    stored = [part.stored for part in parts.all if part.stored]
    watched = [*parts.watched, *(attribute for one in stored for attribute in one.watched())]
    chains = {id(one.transform): [one.decode, one.transform] for one in stored if own}
    # Steps that differ from one translation to the next can't show a change.
    translated = [one for one in map(_Translated, chains.values()) if not one.has_changed()]
    return Adapted(rebuilt, adapted, _notes(parts.all), [*watched, *translated], bool(own))


def _read_image_lists(parts: Parts, steps: list[Any] | None) -> bool:
    """Leaves Hugging Face's lists of images for `steps` to decode. Returns whether it has any."""
    decode = next((step for step in steps or () if isinstance(step, Decode)), Decode())
    found = False
    for part in parts.all:
        if type(source := part.source) is Samples and class_name(source._sequence) == HUGGING_FACE:
            from .image_lists import with_lists  # PyArrow is slow to import

            if (rows := with_lists(source, None if steps is None else decode)) is not None:
                part.source = part.read = rows
                part.note, found = rows.note, True
    return found


def _read_videos(parts: Parts, steps: list[Any], sees_items: bool) -> bool:
    """Leaves Hugging Face's videos for `steps` to decode. Returns whether it has any."""
    has_clip = any(isinstance(step, Clip) for step in steps)
    found = False
    for part in parts.all if has_clip or (steps and not sees_items) else ():
        if type(source := part.source) is Samples and class_name(source._sequence) == HUGGING_FACE:
            from .videos import with_videos  # PyArrow is slow to import

            if (rows := with_videos(source)) is not None:
                part.source = part.read = rows
                part.note, found = rows.note, True
    return found


def _with_deferred_transform(
    original: BuiltinSource, parts: Parts, given: list[Any]
) -> Adapted | None:
    """For Hugging Face data sets whose functions all pass each image to the same transform."""
    if any(isinstance(step, Decode) for step in given):
        return None
    found = [rows for part in parts.all if (rows := deferred(part.source)) is not None]
    chains = [[rows.decode, rows.transform] for rows in found]
    if len(chains) < len(parts.all) or any(chain != chains[0] for chain in chains):
        return None
    native = translate_start(found[0].transform)
    if not given and native.steps and native.form == "pillow":
        return None  # without steps, batches list such images as they are
    for part, rows in zip(parts.all, found, strict=True):
        part.read = rows
        part.note = "as stored; its function runs with the GIL, and its transform before the steps"
    rebuilt = _Rebuilt(original, parts.joined())
    return Adapted(rebuilt, [*chains[0], *given], _notes(parts.all), parts.watched, True)


def _recognize(part: Part) -> None:
    if type(source := part.source) is not Samples:
        return
    dataset, image = source._sequence, source._image
    is_table = class_name(dataset) == HUGGING_FACE
    try:
        if is_table:
            _check_format(dataset)
        column = image if isinstance(image, str) else None
        part.stored = recognize(dataset, column) or coco_dataset(dataset)
        if part.stored and source._thread_safe is False:
            raise UnreadableError("it has thread_safe=False")
        if part.stored and not (image is None or (type(image) is str if is_table else image == 0)):
            raise UnreadableError(f"it has image={image!r}")
    except UnreadableError as error:
        _leave_to_python([part], str(error), is_known=True)


def _check_format(dataset: Any) -> None:
    """A Hugging Face data set with a function or a format gives its own results."""
    form = dataset.format
    if form["type"] == "custom":
        raise UnreadableError(
            "its set_transform function does more than pass each image to a transform"
        )
    if form["type"] is not None or list(form["columns"]) != dataset.column_names:
        raise UnreadableError("it has a format")


def _own_steps(parts: list[Part], given: list[Any]) -> list[Any] | None:
    """The steps with the data sets' own transform in front, if they all have the same one."""
    stored = [part.stored for part in parts if part.stored and part.stored.transform is not None]
    if len(stored) < len(parts) or any(isinstance(step, Decode) for step in given):
        return None
    first, *others = [[own.decode, own.transform] for own in stored]
    if any(other != first and to_steps(other) != to_steps(first) for other in others):
        return None
    columns = [own.columns(Decode()) for own in stored]
    if None in columns:
        return None
    for part, own, found in zip(parts, stored, columns, strict=True):
        part.read_as_stored(own, found or {})
        part.note += ", with its own transform before the steps"
    return [*first, *given]


def _steps_without_own(parts: list[Part], given: list[Any]) -> list[Any]:
    """Data sets with a transform run it themselves, and the others are read as stored."""
    decode = next((step for step in given if isinstance(step, Decode)), None)
    transformed = [part for part in parts if part.stored and part.stored.transform is not None]
    cause = "a Decode follows its transform" if decode else "the parts have different transforms"
    _leave_to_python(transformed, cause)
    for part in transformed:
        assert isinstance(part.source, Samples)
        part.read = _Transformed(part.source._sequence, thread_safe=part.source._thread_safe)
    if not given:
        _leave_to_python(parts, "without steps, batches have its own items")
        return given
    if len(transformed) == len(parts) and not decode:
        return [Decode(mode="unchanged"), *given]
    chosen = _read_as_stored(parts, decode or Decode())
    if decode:
        return [chosen if step is decode else step for step in given]
    return given if chosen == Decode() else [chosen, *given]


def _read_as_stored(parts: list[Part], decode: Decode) -> Decode:
    """Returns the loader's one `Decode`. Parts that would need another are left to Python."""
    needs: dict[Part, Decode] = {}
    for part in parts:
        try:
            if stored := part.stored:
                if (columns := stored.columns(decode)) is None:
                    raise UnreadableError("only it can give some of its fields")
                part.read_as_stored(stored, columns)
            if not (stored and isinstance(stored.images, ImageArray)):  # pixels suit any Decode
                needs[part] = _decode_for(stored, decode) if stored else decode
        except UnreadableError as error:
            _leave_to_python([part], str(error))
            needs[part] = decode
    if len(set(needs.values())) == 1:
        return next(iter(needs.values()))
    others = [part for part, need in needs.items() if need != decode]
    _leave_to_python(others, "it decodes in another way than the source that it is joined with")
    return decode


def _decode_for(stored: Stored, decode: Decode) -> Decode:
    """What does to the stored file all that the data set and then `decode` would have done."""
    if (own := stored.decode) is None:
        return decode
    if own.exif:  # the photo was upright before the loader saw it
        has_lists = any(type(c) is list for c in stored.images._empty_fields().values())
        decode = replace(decode, exif=True, annotations="upright" if has_lists else None)
    if own.mode == "unchanged":
        return decode
    if decode._as_floats:  # its conversion to 8 bits would destroy the values that are asked for
        return replace(decode, mode="L") if (decode.mode, own.mode) == (None, "L") else decode
    mode = own.mode if decode.mode == "unchanged" else decode.mode or "RGB"
    if mode not in ("L", own.mode) or decode.background is not None or decode.range is not None:
        raise UnreadableError(f"Decode has to follow its conversion to {own.mode!r}")
    options = {field.name: getattr(decode, field.name) for field in fields(Decode)}
    options["mode"] = mode
    return PillowDecode(**options)


def _leave_to_python(parts: list[Part], cause: str, *, is_known: bool = False) -> None:
    for part in parts:
        if part.stored or is_known:
            part.stored, part.read = None, part.source
            part.note = f"through its own __getitem__, with the GIL, since {cause}"


def _notes(parts: list[Part]) -> list[str]:
    notes = [
        f"read: {part.source!r} {part.note or 'through its own __getitem__, with the GIL'}"
        for part in parts
        if isinstance(part.source, Samples)
    ]
    return notes if len(notes) <= 8 else [*notes[:7], f"read: and {len(notes) - 7} more parts"]
