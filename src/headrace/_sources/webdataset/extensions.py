"""Tells from the members' endings which is the image, and which fields there are."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..._errors import SourceError
from ..field import Field, all_fields, check_few_optional, quoted
from ..folder import EXTENSIONS

_Held = list[tuple[list[str], int]]  # each layout's images, and its number of samples

_FORMATS = [extension[1:] for extension in EXTENSIONS]
_DOTS = (
    "a sample's key ends at the first dot of its name, so if that dot is part of the name, "
    "rename the members to have no other dot than the extension's"
)


class Layout(NamedTuple):
    """The samples that have the same members."""

    endings: tuple[str, ...]
    samples: int
    scattered: int  # those of them whose key comes again elsewhere in their shard


def merged(layouts: Iterable[Layout]) -> list[Layout]:
    samples: Counter[tuple[str, ...]] = Counter()
    scattered: Counter[tuple[str, ...]] = Counter()
    for layout in layouts:
        samples[layout.endings] += layout.samples
        scattered[layout.endings] += layout.scattered
    return [Layout(endings, count, scattered[endings]) for endings, count in samples.items()]


def all_extensions(layouts: Iterable[Layout]) -> list[str]:
    return sorted({ending for layout in layouts for ending in layout.endings})


def last_part(ending: str) -> str:
    return ending.rpartition(".")[2]


def _role(ending: str) -> str:
    """What comes before the format, as "left." does in "left.jpg"."""
    return ending.removesuffix(last_part(ending))


def given_image(given: str, layouts: Sequence[Layout], place: str) -> list[str]:
    endings, found = [e.strip(" .").lower() for e in given.split(";")], all_extensions(layouts)
    if not set(endings).isdisjoint(found):
        return endings
    if dotted := [other for other in found for ending in endings if other.endswith(f".{ending}")]:
        raise _dots_first(dotted, place)
    raise SourceError(
        f"{place}: no sample has a member {given!r}: pass image=, as one of {quoted(found)}"
    )


def _dots_first(endings: Sequence[str], place: str) -> SourceError:
    return SourceError(
        f"{place}: the images' names have a further dot, as in those that end in "
        f"'.{endings[0]}': {_DOTS}. Otherwise pass image=, as one of {quoted(endings)}"
    )


def find_image(layouts: Sequence[Layout], taken: Collection[str], place: str) -> list[str]:
    """The endings that a sample's image may have, the likeliest first."""
    held = [
        ([e for e in endings if last_part(e) in _FORMATS and e not in taken], samples)
        for endings, samples, _ in layouts
    ]
    if (role := _image_role(held)) is None:
        raise _no_image(layouts, held, place)
    # Shards often mix formats. But one that mostly lies beside another is a field, such as a mask.
    alone: Counter[str] = Counter()
    beside: Counter[str] = Counter()
    for images, samples in held:
        own = [ending for ending in images if _role(ending) == role]
        (alone if len(own) == 1 else beside).update(dict.fromkeys(own, samples))
    formats = [role + name for name in _FORMATS if role + name not in taken]
    first, *others = sorted(formats, key=lambda ending: -alone[ending])
    return [first, *(ending for ending in others if beside[ending] < max(alone[ending], 1))]


def _image_role(held: _Held) -> str | None:
    sole: Counter[str] = Counter()  # the samples with one image, by its role
    plain: Counter[int] = Counter()  # all with any, by how many have no role
    for images, samples in held:
        if len(images) == 1:
            sole[_role(images[0])] += samples
        if images:
            plain[min(sum(not _role(ending) for ending in images), 2)] += samples
    # One sample with nothing but "jpg" shows that "mask.png" is the optional one of the two.
    if sole[""] > plain[2] and 2 * plain[0] <= plain.total():
        return ""
    return next((role for role, samples in sole.items() if 2 * samples > plain.total()), None)


def _no_image(layouts: Sequence[Layout], held: _Held, place: str) -> SourceError:
    images: Counter[str] = Counter()
    for endings, samples in held:
        images.update(dict.fromkeys(endings, samples))
    total = sum(samples for endings, samples in held if endings)
    if not images:
        return SourceError(
            f"{place}: can't tell which member is the image: pass image=, as one of "
            f"{quoted(all_extensions(layouts))}"
        )
    if not (usual := sorted(ending for ending, count in images.items() if 2 * count > total)):
        if any(map(_role, images)):
            return SourceError(
                f"{place}: the images' endings differ from sample to sample, as "
                f"{quoted(list(images)[:3])} do: {_DOTS}"
            )
        usual = sorted(images)
    # Roles such as "left." are few, and come again in sample after sample.
    if all(map(_role, usual)) and len(images) > total:
        return _dots_first(usual, place)
    return SourceError(
        f"{place}: can't tell which member is the image: pass image=, as one of {quoted(usual)}"
        + f". Also, {_DOTS}" * all(map(_role, usual))
    )


def default_fields(
    layouts: Sequence[Layout], image: Collection[str], place: str
) -> tuple[dict[str, Field], set[str]]:
    """All but the image, and the endings that some samples lack.

    What has no image is no sample and has no say, unless it is a piece of a scattered one.
    """
    images = set(image)
    own = [one for one in layouts if one.scattered or not images.isdisjoint(one.endings)]
    counts = Counter(ending for layout in own for ending in layout.endings if ending not in images)
    optional = {ending for ending, count in counts.items() if count < len(own)}
    check_few_optional(optional, place, f". Also, {_DOTS}" * any(map(_role, optional)))
    fields = all_fields(sorted(counts), place)
    named = {"label" if n == "cls" and "label" not in fields else n: f for n, f in fields.items()}
    return named, optional
