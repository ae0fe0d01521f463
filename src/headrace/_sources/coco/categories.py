"""The names of a file's categories, and which of their keypoints a mirror exchanges."""

import re
from collections.abc import Sequence
from typing import Any

from ..._errors import SourceError
from .annotations import whole_number

_LARGEST_LISTED = 1_000_000
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+")  # also of "LShoulder"
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def named_categories(categories: list[dict[str, Any]]) -> list[tuple[int, str]]:
    names: dict[int, str] = {}
    for number, category in enumerate(categories):
        try:
            key = whole_number(category.get("id"))
        except (TypeError, ValueError):
            raise SourceError(
                f"categories[{number}] has the id {category.get('id')!r}, but labels are integers"
            ) from None
        name = str(key if category.get("name") is None else category["name"])
        if names.setdefault(key, name) != name:
            raise SourceError(f"the categories {names[key]!r} and {name!r} both have the id {key}")
    return sorted(names.items())


def classes_by_id(categories: Sequence[tuple[int, str]]) -> Any:
    """A list with "" in the gaps. Ids that no list can have as indices make it a dict."""
    names = dict(categories)
    if names and not 0 <= min(names) <= max(names) <= _LARGEST_LISTED:
        return names
    return [names.get(key, "") for key in range(max(names, default=-1) + 1)]


def mirrored_keypoints(categories: list[dict[str, Any]], count: int) -> list[int] | None:
    """For each of `count` keypoints, the one on the other side.

    It is empty if no names have sides, and None if they do, but give no single answer.
    """
    listed = (category.get("keypoints") for category in categories)
    orders = [_mirrored(names) for names in listed if isinstance(names, list) and names]
    longest = max(orders, key=len, default=[])
    agree = all(order == longest[: len(order)] for order in orders)
    if agree and len(longest) == count:
        return longest
    return None if any(order != sorted(order) for order in orders) else []


def _mirrored(names: list[Any]) -> list[int]:
    words = [tuple(word.lower() for word in _WORDS.findall(str(name))) for name in names]
    numbers = {own: number for number, own in enumerate(words)}
    if len(numbers) < len(names):
        return list(range(len(names)))
    others = (tuple(_OTHER_SIDE.get(word, word) for word in own) for own in words)
    return [numbers.get(other, number) for number, other in enumerate(others)]
