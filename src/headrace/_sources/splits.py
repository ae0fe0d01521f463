"""Recognizes the names of splits, such as "train", "val2017" and "seg_test"."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_WORD = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<val>val(?:id(?:ation)?)?|eval(?:uation)?|dev))(?![a-z])",
    re.I,
)


class Split(NamedTuple):
    """One split's word within a name."""

    kind: str  # "train", "val" or "test", however it is spelled
    word: str
    before: str
    after: str

    @property
    def context(self) -> tuple[str, str]:
        """The letters on both sides. The splits of one data set are named alike."""
        return _letters(self.before), _letters(self.after)


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]", "", text.lower())


def splits_in(name: str) -> list[Split]:
    return [
        Split(str(found.lastgroup), found[0], name[: found.start()], name[found.end() :])
        for found in _WORD.finditer(name)
    ]


def named_alike(names: Iterable[str], *, or_bare: bool = False) -> dict[str, Split]:
    """The names that differ from another only in their split.

    So "bullet_train" and "test_tube" don't count. With `or_bare`, a name that ends in its split
    pairs with any name that starts the same, as "val" does with "train_augmented".
    """
    found = [(name, split) for name in names for split in splits_in(name)]
    exact = {(*split.context, split.kind) for _, split in found}
    starts = {(before, kind) for before, _, kind in exact}

    def has_partner(split: Split) -> bool:
        before, after = split.context
        return any(
            (before, after, kind) in exact
            or (or_bare and ((before, "", kind) in exact if after else (before, kind) in starts))
            for kind in _WORD.groupindex.keys() - {split.kind}
        )

    return {name: split for name, split in found if has_partner(split)}


def training_split(name: str, others: Iterable[str]) -> str | None:
    """The training split in `others` that goes with `name`. None if `name` is itself one."""
    own = splits_in(name)
    if any(split.kind == "train" and split.context == ("", "") for split in own):
        return None
    contexts = [*(split.context for split in own), ("", "")]
    digits = re.findall(r"\d+", name)
    ranked = [
        (contexts.index(split.context), re.findall(r"\d+", other) != digits, len(other), other)
        for other in others
        for split in splits_in(other)
        if split.kind == "train" and split.context in contexts and other != name
    ]
    return min(ranked)[-1] if ranked else None
