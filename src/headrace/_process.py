"""Helpers that keep objects safe across a fork.

A forked child, such as a DataLoader's worker, inherits our objects but none of the threads that
serve them or hold their locks, and it shares its parent's sockets. So it must leave them alone.
"""

import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ._errors import Error

T = TypeVar("T")


class Process:
    """Remembers the process that made it. `inherited` is True in a forked child."""

    def __init__(self) -> None:
        self._id = os.getpid()

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._id


class PerProcess(Generic[T]):
    """Calling it gives a value that each process makes for itself, when it first asks."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._values = make, dict[int, T]()

    def __call__(self) -> T:
        if (process := os.getpid()) not in self._values:
            self._values.setdefault(process, self._make())
        return self._values[process]


class ForkGuard:
    """For a library that can't be used in the child of a process that has started it."""

    def __init__(self, library: str) -> None:
        self._library = library
        self._starter: Process | None = None

    def check(self) -> None:
        if self._starter and self._starter.inherited:
            raise Error(
                f"{self._library} can't be used in a process that was forked after using it: "
                'start processes with the "spawn" method'
            )

    def start(self) -> None:
        self.check()
        self._starter = self._starter or Process()


def finalize(owner: object, clean_up: Callable[..., object], *arguments: Any) -> Any:
    """As `weakref.finalize`, but a forked child doesn't clean up."""
    process = Process()
    return weakref.finalize(owner, lambda: process.inherited or clean_up(*arguments))


def after_fork(in_child: Callable[[], object]) -> None:
    os.register_at_fork(after_in_child=in_child)
