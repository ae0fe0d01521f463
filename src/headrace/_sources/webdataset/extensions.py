"""Tells from the members' extensions which is the image, and which fields there are."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from operator import index
from typing import Any, NamedTuple

from ..._errors import SourceError
from ..field import Field, all_fields, check_few_optional, quoted
from ..folder import EXTENSIONS
from ..videos import VIDEO_EXTENSIONS

_Held = list[tuple[list[str], int]]  # per layout: its image extensions and its sample count

FORMATS = [extension[1:] for extension in EXTENSIONS]
VIDEO_FORMATS = [extension[1:] for extension in VIDEO_EXTENSIONS]
_DOTS = (
    "a sample's key ends at the first dot of its name, so if that dot is part of the name, "
    "rename the members to have no other dot than the extension's"
)


class Layout(NamedTuple):
    """A set of member extensions, and how many samples have exactly that set."""

    extensions: tuple[str, ...]
    samples: int
    scattered: int  # how many of them have a key that recurs elsewhere in their shard


def merged(layouts: Iterable[Layout]) -> list[Layout]:
    samples: Counter[tuple[str, ...]] = Counter()
    scattered: Counter[tuple[str, ...]] = Counter()
    for layout in layouts:
        samples[layout.extensions] += layout.samples
        scattered[layout.extensions] += layout.scattered
    return [
        Layout(extensions, count, scattered[extensions]) for extensions, count in samples.items()
    ]


def checked_layouts(stored: Iterable[Any]) -> list[Layout]:
    """From JSON. Raises `TypeError` or `ValueError` for another form."""
    return merged(
        Layout(tuple(os.fsdecode(os.fsencode(e)) for e in own), index(samples), index(scattered))
        for own, samples, scattered in stored
    )


def all_extensions(layouts: Iterable[Layout]) -> list[str]:
    return sorted({extension for layout in layouts for extension in layout.extensions})


def last_part(extension: str) -> str:
    return extension.rpartition(".")[2]


def _role(extension: str) -> str:
    """What comes before the format, as "left." does in "left.jpg"."""
    return extension.removesuffix(last_part(extension))


def given_image(given: str, layouts: Sequence[Layout], place: str) -> list[str]:
    extensions, found = [e.strip(" .").lower() for e in given.split(";")], all_extensions(layouts)
    if not set(extensions).isdisjoint(found):
        return extensions
    if dotted := [other for other in found for own in extensions if other.endswith(f".{own}")]:
        raise _dots_first(dotted, place)
    raise SourceError(
        f"{place}: no sample has a member {given!r}: pass image=, as one of {quoted(found)}"
    )


def _dots_first(extensions: Sequence[str], place: str) -> SourceError:
    return SourceError(
        f"{place}: the images' names have a further dot, as in those that end in "
        f"'.{extensions[0]}': {_DOTS}. Otherwise pass image=, as one of {quoted(extensions)}"
    )


def find_image(layouts: Sequence[Layout], taken: Collection[str], place: str) -> list[str]:
    """The extensions that a sample's image may have, the likeliest first."""
    free = set(all_extensions(layouts)).difference(taken)
    has_images = any(last_part(extension) in FORMATS for extension in free)
    if not has_images and "npy" in free:
        return ["npy"]
    known = FORMATS if has_images else VIDEO_FORMATS
    held = [
        ([e for e in extensions if last_part(e) in known and e not in taken], samples)
        for extensions, samples, _ in layouts
    ]
    if (role := _image_role(held)) is None:
        raise _no_image(layouts, held, place)
    # Shards often mix formats. But a format that usually accompanies another is a field (a mask).
    alone: Counter[str] = Counter()
    beside: Counter[str] = Counter()
    for images, samples in held:
        own = [extension for extension in images if _role(extension) == role]
        (alone if len(own) == 1 else beside).update(dict.fromkeys(own, samples))
    formats = [role + name for name in known if role + name not in taken]
    first, *others = sorted(formats, key=lambda extension: -alone[extension])
    others = [extension for extension in others if beside[extension] < max(alone[extension], 1)]
    return [first, *others]


def _image_role(held: _Held) -> str | None:
    sole: Counter[str] = Counter()  # samples with exactly one image, by its role
    plain: Counter[int] = Counter()  # samples with images, by how many of those have no role
    for images, samples in held:
        if len(images) == 1:
            sole[_role(images[0])] += samples
        if images:
            plain[min(sum(not _role(extension) for extension in images), 2)] += samples
    # One sample with nothing but "jpg" shows that "mask.png" is the optional one of the two.
    if sole[""] > plain[2] and 2 * plain[0] <= plain.total():
        return ""
    return next((role for role, samples in sole.items() if 2 * samples > plain.total()), None)


def _no_image(layouts: Sequence[Layout], held: _Held, place: str) -> SourceError:
    images: Counter[str] = Counter()
    for extensions, samples in held:
        images.update(dict.fromkeys(extensions, samples))
    total = sum(samples for extensions, samples in held if extensions)
    if not images:
        return SourceError(
            f"{place}: can't tell which member is the image: pass image=, as one of "
            f"{quoted(all_extensions(layouts))}"
        )
    if not (usual := sorted(extension for extension, count in images.items() if 2 * count > total)):
        if any(map(_role, images)):
            return SourceError(
                f"{place}: the images' extensions differ from sample to sample, as "
                f"{quoted(list(images)[:3])} do: {_DOTS}"
            )
        usual = sorted(images)
    # Real roles such as "left." are few and recur. This many must be parts of the names.
    if all(map(_role, usual)) and len(images) > total:
        return _dots_first(usual, place)
    return SourceError(
        f"{place}: can't tell which member is the image: pass image=, as one of {quoted(usual)}"
        + f". Also, {_DOTS}" * all(map(_role, usual))
    )


def default_fields(
    layouts: Sequence[Layout], image: Collection[str], place: str
) -> tuple[dict[str, Field], set[str]]:
    """A field for every member but the image, and the extensions that some samples lack.

    Layouts without an image are not samples and are ignored, unless part of a scattered sample.
    """
    images = set(image)
    own = [one for one in layouts if one.scattered or not images.isdisjoint(one.extensions)]
    counts = Counter(
        extension for layout in own for extension in layout.extensions if extension not in images
    )
    optional = {extension for extension, count in counts.items() if count < len(own)}
    check_few_optional(optional, place, f". Also, {_DOTS}" * any(map(_role, optional)))
    fields = all_fields(sorted(counts), place)
    named = {"label" if n == "cls" and "label" not in fields else n: f for n, f in fields.items()}
    return named, optional
