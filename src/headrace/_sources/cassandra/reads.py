"""Reads on their way through the pool, and what has become of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Answer = Callable[[Sequence[Any], Sequence[Any]], None]  # takes tickets, and samples or errors


class Statement(NamedTuple):
    """Selects one row by its key. The first column stands as the image."""

    keyspace: str
    text: str
    types: bytes  # of its columns, end to end: see Note [Column types]


@dataclass(frozen=True, slots=True, eq=False)
class Request:
    """What a group of reads have in common."""

    statement: Statement
    answer: Answer
    no_image: Callable[[Any, bool], Exception]  # takes a ticket, and whether its row exists
    deadline: float
    attempt: int = 1


# A read is its request, a ticket by which the caller knows it, and its key.
Entry = tuple[Request, Any, bytes]


@dataclass
class Outcomes:
    """What one round of the pool has found."""

    answered: dict[Answer, tuple[list[Any], list[Any]]] = field(default_factory=dict)
    again: list[tuple[list[Entry], str]] = field(default_factory=list)  # and why

    def group(self, request: Request) -> tuple[list[Any], list[Any]]:
        """The tickets and the answers that go to the request's caller."""
        return self.answered.setdefault(request.answer, ([], []))

    def fail(self, entries: Iterable[Entry], error: Callable[[], Exception]) -> None:
        """Each read gets an error of its own, since raising one changes it."""
        for request, ticket, _ in entries:
            tickets, answers = self.group(request)
            tickets.append(ticket)
            answers.append(error())


def by_request(entries: Iterable[Entry]) -> dict[Request, list[Entry]]:
    groups: dict[Request, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry[0], []).append(entry)
    return groups
