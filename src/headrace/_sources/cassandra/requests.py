"""Reads and writes on their way through the pool, and what has become of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# Takes some tickets, and for each a sample, None for a write, or an error.
Answer = Callable[[Sequence[Any], Sequence[Any]], None]
# Takes a read's ticket and whether its row exists, and gives the error.
NoImage = Callable[[Any, bool], Exception]


class Statement(NamedTuple):
    """Reads or writes one row, whose key is its first value. A read's first column is the image."""

    keyspace: str
    text: str
    types: bytes = b""  # of the columns that it reads, end to end: see Note [Column types]
    value_count: int = 1


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """What a group of entries have in common."""

    statement: Statement
    answer: Answer
    no_image: NoImage | None  # None for writes
    deadline: float
    attempt: int = 1


# One row's read or write: its request, the caller's ticket for it, and its `frames.joined` values.
Entry = tuple[Request, Any, bytes]


@dataclass
class Outcomes:
    """What one round of the pool has found."""

    answered: dict[Answer, tuple[list[Any], list[Any]]] = field(default_factory=dict)
    again: list[tuple[list[Entry], str]] = field(default_factory=list)  # and why

    def group(self, request: Request) -> tuple[list[Any], list[Any]]:
        """The tickets and the answers that go to the request's caller."""
        return self.answered.setdefault(request.answer, ([], []))

    def add(self, entry: Entry, answer: Any) -> None:
        tickets, answers = self.group(entry[0])
        tickets.append(entry[1])
        answers.append(answer)

    def fail(self, entries: Iterable[Entry], error: Callable[[], Exception]) -> None:
        """Each entry gets an error of its own, since raising one changes it."""
        for entry in entries:
            self.add(entry, error())


def by_request(entries: Iterable[Entry]) -> dict[Request, list[Entry]]:
    groups: dict[Request, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry[0], []).append(entry)
    return groups
