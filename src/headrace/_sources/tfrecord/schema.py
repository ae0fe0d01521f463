"""Chooses the image, and each field's form, from what a survey of the records has found."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..._errors import SourceError
from ..field import Field, all_fields, check_few_optional, checked_default, quoted
from ..stored import is_deep_image, is_image
from ..videos import VIDEO_KEYS, is_video, usual_videos
from .features import Feature, stored_key
from .survey import Kind, Seen, Survey

_IMAGE_KEYS = ("image", "image/encoded", "image_raw")
_CLASSIC_LABEL = "image/class/label"
_OBJECT_KEYS = ("image/object/", "objects/")  # these have one value per object
_STORED_TYPES: dict[Kind, np.dtype[Any]] = {
    Kind.ints: np.dtype(np.int64),
    Kind.floats: np.dtype(np.float32),
}


def find_image(
    given: str | None, survey: Survey, examples: Callable[[], dict[str, bytes]], place: str
) -> str:
    """The image's key. `examples` reads one value of each bytes feature, so it is called lazily."""
    features = survey.features()
    binary = [key for key, seen in features.items() if seen.kind == Kind.bytes]
    holders = [key for key in binary if not features[key].is_sequence]
    if not holders:
        raise SourceError(
            f"{place}: no feature holds an image's bytes; the records have {quoted(features)}"
            + f". A feature list, such as {quoted(binary[:1])}, can't be the image" * bool(binary)
        )
    if given is not None:
        found = [given] if given in holders else []
    elif not (found := [key for key in holders if key in _IMAGE_KEYS]):
        stored = examples()
        found = [key for key in holders if is_image(stored.get(key, b""))]
        found = found or [key for key in holders if is_deep_image(stored.get(key, b""))]
        found = found or usual_videos([key for key in holders if is_video(stored.get(key, b""))])
        found = found or [key for key in holders if key in VIDEO_KEYS]
    # Prefer features that most records have. A rare one, such as a mask, is not the image.
    found = [key for key in found if 2 * features[key].records > survey.records] or found
    if len(found) == 1:
        return found[0]
    problem = "can't tell which feature is the image" if given is None else f"no bytes in {given!r}"
    raise SourceError(f"{place}: {problem}: pass image=, as one of {quoted(found or holders)}")


def stored_name(key: object, features: dict[str, Seen]) -> object:
    is_classic = key == "label" and key not in features and _CLASSIC_LABEL in features
    return _CLASSIC_LABEL if is_classic else key


def default_features(image: str, survey: Survey, place: str) -> dict[str, Feature]:
    """Every feature but the image. A missing single value becomes None, unless it is the label."""
    features = survey.features()
    optional = {key for key, seen in features.items() if seen.records < survey.records}
    check_few_optional(optional, place)
    fields = all_fields((key for key in features if key != image), place)
    if _CLASSIC_LABEL in fields:
        fields = {"label": Field(_CLASSIC_LABEL)} | fields
    labels = {field.key for name, field in fields.items() if name == "label"}
    return {
        name: replace(feature, may_be_none=feature.key in optional - labels)
        for name, feature in chosen_features(fields, survey, place).items()
    }


def chosen_features(fields: dict[str, Field], survey: Survey, place: str) -> dict[str, Feature]:
    features, chosen = survey.features(), {}
    for name, wanted in fields.items():
        key = stored_name(wanted.key, features)
        if not isinstance(key, str) or wanted.classes:
            raise ValueError(f"a TFRecord's field has one name as key and no classes: {wanted!r}")
        if key not in features and wanted.default is None:
            raise SourceError(f"{place}: no feature {key!r}; the records have {quoted(features)}")
        chosen[name] = _feature(name, wanted, features.get(key, Seen(key)), place)
    return chosen


def _types(name: str, wanted: Field, seen: Seen, place: str) -> tuple[Kind, np.dtype[Any] | None]:
    """The kind that the records must hold, and the field's dtype if it is numeric."""
    kind = seen.kind if seen.kind != Kind.none else _expected_kind(wanted)
    asked = wanted.dtype.base if wanted._is_number else None
    needs_integers = name == "label" if asked is None else asked.kind != "f"
    if kind == Kind.ints and asked is not None and asked.kind == "f":
        kind = Kind.floats  # either kind of number will do
    if kind == Kind.floats and needs_integers and seen.kinds[Kind.ints] > seen.kinds[Kind.floats]:
        kind = Kind.ints  # the few records with floats are the bad ones
    is_text = wanted.dtype is str or wanted.dtype is bytes
    if (
        (kind == Kind.bytes and asked is not None)
        or (kind != Kind.bytes and is_text)
        or (kind == Kind.floats and asked is not None and asked.kind != "f")
    ):
        shown = wanted.dtype.__name__ if is_text else asked
        raise SourceError(
            f"{place}: the feature {seen.stored_key!r} holds {kind.name}, not {shown}"
        )
    if asked is None and kind == Kind.floats and seen.has_both_numbers:
        return kind, np.dtype(np.float64)
    return kind, _STORED_TYPES.get(kind) if asked is None else asked


def _feature(name: str, wanted: Field, seen: Seen, place: str) -> Feature:
    key, (kind, dtype) = seen.stored_key, _types(name, wanted, seen, place)
    shape = wanted.dtype.shape if wanted._is_number else ()
    if seen.is_sequence:
        shape = None if not shape and (wanted.dtype is list or seen.counts[2]) else shape
        default = _default_steps(name, wanted, dtype, shape)
    else:
        shape = None if not shape and _is_list(key, wanted, seen) else shape
        default = _default(name, wanted, dtype, shape)
    as_text = wanted.dtype is str
    return Feature(
        key, kind, shape, dtype, as_text, default, seen.is_sequence, may_round=wanted._is_number
    )


def _expected_kind(wanted: Field) -> Kind:
    if wanted._is_number:
        return Kind.floats if wanted.dtype.base.kind == "f" else Kind.ints
    kind = np.asarray(wanted.default).dtype.kind
    if wanted.dtype is str or wanted.dtype is bytes or kind in "US":
        return Kind.bytes
    return Kind.floats if kind == "f" else Kind.ints


def _is_list(key: str, wanted: Field, seen: Seen) -> bool:
    if wanted.dtype is list or np.ndim(wanted.default):
        return True
    # If one number was requested and most records have one, the others are bad records.
    usual = 2 * seen.counts[1] > seen.records and not key.startswith(_OBJECT_KEYS)
    if wanted._is_number and usual:
        return False
    if seen.counts[2]:
        return True
    if wanted.default is not None or key in ("label", _CLASSIC_LABEL):
        return False
    return key.startswith(_OBJECT_KEYS) or bool(seen.counts[0])


def _default(
    name: str, wanted: Field, dtype: np.dtype[Any] | None, shape: tuple[int, ...] | None
) -> Any:
    if wanted.default is None:
        return None
    if dtype is not None:
        given = np.ravel(wanted.default) if shape is None else wanted.default
        shaped = np.dtype((dtype, given.shape if shape is None else shape))
        return checked_default(name, given, shaped)
    items = list(wanted.default) if isinstance(wanted.default, list | tuple) else [wanted.default]
    if not all(isinstance(item, str | bytes) for item in items):
        raise ValueError(f"the default of {name!r} must be text or bytes, not {wanted.default!r}")
    encoded = [stored_key(item) if isinstance(item, str) else item for item in items]
    texts = [item.decode(errors="surrogateescape") for item in encoded]
    converted = texts if wanted.dtype is str else encoded
    return converted if shape is None else converted[0]


def _default_steps(
    name: str, wanted: Field, dtype: np.dtype[Any] | None, shape: tuple[int, ...] | None
) -> Any:
    """The default of an empty feature list, which is a single time step."""
    if (step := _default(name, wanted, dtype, shape or None)) is None or shape == ():
        return step
    return np.broadcast_to(step, (1, *shape)).copy() if shape else [step]
