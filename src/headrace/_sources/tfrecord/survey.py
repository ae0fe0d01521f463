"""Which features the records have, and in what form. An Example has no schema that says so."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import index
from typing import Any

from ... import _native

Kind = _native.FeatureKind
# A group of records: (name, record count, rows). Each row is one form of one feature: (key, whether
# it is a feature list, kind, number of values capped at 2, records with that form).
Group = tuple[str, int, list[tuple[str, bool, int, int, int]]]

_LIST_PREFIX = "feature_lists/"  # added to a feature list's key if a plain feature has it too


@dataclass
class Seen:
    """One feature in the surveyed records."""

    stored_key: str
    is_sequence: bool = False  # one of a SequenceExample's feature lists
    kinds: Counter[Kind] = field(default_factory=Counter)
    counts: Counter[int] = field(default_factory=Counter)  # 2 stands for several values

    @property
    def records(self) -> int:
        return self.counts.total()

    @property
    def has_both_numbers(self) -> bool:
        """Whether ints and floats mix. Some writers go by Python type, and store 0 as an int."""
        return bool(self.kinds[Kind.ints] and self.kinds[Kind.floats])

    @property
    def kind(self) -> Kind:
        numbers = self.kinds[Kind.ints] + self.kinds[Kind.floats]
        if self.kinds[Kind.bytes] > numbers:
            return Kind.bytes
        return Kind.floats if self.kinds[Kind.floats] else Kind.ints if numbers else Kind.none


def checked_groups(stored: Iterable[Any]) -> list[Group]:
    """From JSON, and merged. Raises `TypeError` or `ValueError` for another form."""

    def row(key: Any, is_sequence: Any, kind: Any, count: Any, alike: Any) -> Any:
        str.encode(key, errors="surrogateescape")
        return key, bool(is_sequence), Kind(kind).value, index(count), index(alike)

    groups = ((name, index(count), [row(*own) for own in rows]) for name, count, rows in stored)
    return Survey(groups).groups()


class Survey:
    def __init__(self, groups: Iterable[Group]) -> None:
        self._records: Counter[str] = Counter()
        self._forms: dict[str, Counter[tuple[str, bool, int, int]]] = {}
        for name, records, rows in groups:
            self._records[name] += records
            forms = self._forms.setdefault(name, Counter())
            for key, is_sequence, kind, count, alike in rows:
                forms[key, is_sequence, kind, count] += alike

    def groups(self) -> list[Group]:
        return [
            (name, self._records[name], [(*form, alike) for form, alike in forms.items()])
            for name, forms in self._forms.items()
        ]

    @property
    def records(self) -> int:
        return self._records.total()

    def with_image(self, image: str) -> "Survey":
        """A record without its image is never delivered, so it must not change a field's form."""
        wanted = (image, False, Kind.bytes.value, 1)
        groups = [group for group in self.groups() if wanted in self._forms[group[0]]]
        return Survey(groups) if groups else self

    def features(self) -> dict[str, Seen]:
        """The features, sorted by the keys that users refer to them by."""
        rows = [row for _, _, own in self.groups() for row in own]
        plain = {key for key, is_sequence, *_ in rows if not is_sequence}
        features: dict[str, Seen] = {}
        for key, is_sequence, kind, count, records in rows:
            name = _LIST_PREFIX * (is_sequence and key in plain) + key
            seen = features.setdefault(name, Seen(key, is_sequence))
            seen.kinds[Kind(kind)] += records
            seen.counts[count] += records
        return dict(sorted(features.items()))
