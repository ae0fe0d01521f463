"""Decides whether masks and boxes were drawn on a photo as it is stored, or as viewers show it."""

from collections.abc import Iterable

from ... import _native


def drawn_on(
    origin: _native.Origin, given: str | None, sizes: Iterable[tuple[int, ...]]
) -> _native.Origin | None:
    """`sizes` are the masks' (H, W). Returns None if it can't be told."""
    if origin.orientation == 1:
        return origin
    if given:
        return origin.upright() if given == "upright" else origin
    return next(filter(None, (told_by_size(origin, size) for size in sizes)), None)


def told_by_size(origin: _native.Origin, size: tuple[int, ...]) -> _native.Origin | None:
    """A size tells only if the orientation swaps two unequal sides."""
    fitting = [way for way in (origin, origin.upright()) if size_of(way) == size]
    return fitting[0] if len(fitting) == 1 else None


def size_of(origin: _native.Origin) -> tuple[int, ...]:
    return origin.shape[-3:-1]


def ambiguous(origin: _native.Origin) -> _native.SampleFailure:
    return _native.SampleFailure(
        f"the photo has EXIF orientation {origin.orientation}, and this may have been drawn on it "
        'either way: pass Decode(annotations="upright") if it was drawn as viewers show the photo, '
        'or annotations="stored" if on its pixels as they are stored'
    )
