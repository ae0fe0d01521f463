"""The stored form of a loader's cursor, and the check that it is for this loader."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _checks as checks
from .._sources.source import BuiltinSource
from .order import Ordering
from .progress import Cursor

_VERSION = 2
_FIRST_KEYS = ("seed", "source_length", *Cursor._fields)
_KEYS = {1: _FIRST_KEYS, 2: (*_FIRST_KEYS, "source_fingerprint", "order_fingerprint")}
_ELSE = 'To start that epoch afresh instead, call set_epoch(state["epoch"])'


class Origin(NamedTuple):
    """The seed, source and order that a cursor's position refers to."""

    seed: int
    source: BuiltinSource
    ordering: Ordering


def make_state(cursor: Cursor, origin: Origin) -> dict[str, int]:
    return {
        "version": _VERSION,
        "seed": origin.seed,
        "source_length": len(origin.source),
        "source_fingerprint": origin.source._fingerprint,
        "order_fingerprint": origin.ordering.fingerprint(*cursor),
        **cursor._asdict(),
    }


def read_state(state: Mapping[str, Any], origin: Origin) -> Cursor:
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a dict from state_dict(), not {type(state).__name__}")
    version = _plain("version", state.get("version", _VERSION))
    if version not in _KEYS:
        raise ValueError(
            f"the state has format version {version!r}, but this release of Headrace reads "
            f"versions up to {_VERSION}: upgrade it"
        )
    if missing := [name for name in ("version", *_KEYS[version]) if name not in state]:
        raise ValueError(f"the state lacks {missing}: it must come from state_dict()")
    stored = {name: _plain(name, state[name]) for name in _KEYS[version]}
    cursor = Cursor(*(checks.integer(f"the state's {n}", stored[n], 0) for n in Cursor._fields))
    own = make_state(cursor, origin)
    differing = [name for name in stored if stored[name] != own[name]]
    if not differing:
        return cursor
    if (name := differing[0]) == "source_fingerprint":
        raise ValueError(
            f"the state is from a source with other samples than {origin.source!r}, or with its "
            f"files in another sequence. {_ELSE}"
        )
    if name == "order_fingerprint":
        raise ValueError(
            "the state is from a loader with another order: give this one the same shuffle= and "
            f"order=. {_ELSE}"
        )
    raise ValueError(
        f"the state is from a loader whose {name.replace('_', ' ')} is {stored[name]!r}, but this "
        f"one's is {own[name]}"
    )


def _plain(name: str, value: object) -> Any:
    """Unwraps a number, which checkpoint libraries may hand back as an array or a tensor."""
    return checks.values(name, value, (1,))[0]
