"""Keeps a loader ours when a framework builds a new one from its attributes.

Accelerate, and with it Hugging Face's `Trainer`, always builds torch's own class, and has no hook
for another. Ray Train does the same. So the name `DataLoader` in their modules is replaced by one
that builds ours from arguments that came from ours, and torch's from all others. Those arguments
are known by the type of `timeout`, which is passed on and which nobody compares by identity.
"""

import sys
from typing import Any

from torch.utils.data import DataLoader

_MODULES = (
    "accelerate.data_loader",
    "ray.train.torch.train_loop_utils",
    "ray.train.v2.torch.train_loop_utils",
)


class Timeout(float):
    """A loader's `timeout`, with what a rebuilt loader takes over."""

    loader_class: type
    logged: set[str]


class _Choosing(type):
    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is not _Either:  # somebody's subclass
            return super().__call__(*arguments, **options)
        timeout = options.get("timeout")
        kind = timeout.loader_class if isinstance(timeout, Timeout) else DataLoader
        return kind(*arguments, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, DataLoader) if cls is _Either else super().__instancecheck__(value)


class _Either(DataLoader[Any], metaclass=_Choosing):
    pass


def follow_rebuilding() -> None:
    """Takes effect for the frameworks that are imported by now."""
    for name in _MODULES:
        if getattr(module := sys.modules.get(name), "DataLoader", None) is DataLoader:
            vars(module)["DataLoader"] = _Either
