"""The stored form of a loader's cursor, and the check that it is for this loader."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .. import _checks as checks
from .._sources.source import BuiltinSource
from .epochs import Schedule
from .progress import Cursor

_VERSION = 2
_BUCKETS_VERSION = 3  # only a loader with Buckets writes it, so older releases read all others
_KEYS: dict[int, tuple[str, ...]] = {1: ("seed", "source_length", "epoch", "position")}
_KEYS[2] = (*_KEYS[1], "order_fingerprint", "source_fingerprint")
_KEYS[3] = (*_KEYS[2], "stride", "buckets_fingerprint")
_ELSE = 'To start that epoch afresh instead, call set_epoch(state["epoch"])'


class Origin(NamedTuple):
    """The seed, source and order that a cursor's position refers to."""

    seed: int
    source: BuiltinSource
    source_fingerprint: Callable[[], int]
    order_fingerprint: Callable[[int, int], int]  # for an epoch and a position
    buckets_fingerprint: Callable[[Cursor], int] | None = None  # of which sample is in which


def make_state(cursor: Cursor, origin: Origin) -> dict[str, int]:
    version = _BUCKETS_VERSION if origin.buckets_fingerprint else _VERSION
    return {"version": version} | {name: _value(name, cursor, origin) for name in _KEYS[version]}


def _value(name: str, cursor: Cursor, origin: Origin) -> int:
    """One at a time, since the source's fingerprint may take a scan."""
    if name == "source_fingerprint":
        return origin.source_fingerprint()
    if name == "order_fingerprint":
        return origin.order_fingerprint(cursor.epoch, cursor.position)
    if name == "buckets_fingerprint" and origin.buckets_fingerprint:
        return origin.buckets_fingerprint(cursor)
    return int({"seed": origin.seed, "source_length": len(origin.source), **cursor._asdict()}[name])


def read_state(state: Mapping[str, Any], origin: Origin) -> Cursor:
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a dict from state_dict(), not {type(state).__name__}")
    version = _plain("version", state.get("version", _VERSION))
    if version not in _KEYS:
        raise ValueError(
            f"the state has format version {version!r}, but this release of Headrace reads "
            f"versions up to {max(_KEYS)}: upgrade it"
        )
    if (version == _BUCKETS_VERSION) != bool(origin.buckets_fingerprint):
        raise ValueError(
            f"the state has format version {version}, so it is from a loader "
            f"{'with' if version == _BUCKETS_VERSION else 'without'} Buckets, which has another "
            f"order. {_ELSE}"
        )
    if missing := [name for name in ("version", *_KEYS[version]) if name not in state]:
        raise ValueError(f"the state lacks {missing}: it must come from state_dict()")
    stored = {name: _plain(name, state[name]) for name in _KEYS[version]}
    numbers = (checks.integer(f"the state's {n}", stored.get(n, 0), 0) for n in Cursor._fields)
    cursor = Cursor(*numbers)
    name = next((name for name in stored if stored[name] != _value(name, cursor, origin)), None)
    if name is None:
        return cursor
    if name == "source_fingerprint":
        raise ValueError(
            f"the state is from a source with other samples than {origin.source!r}, or with its "
            f"files in another sequence. {_ELSE}"
        )
    if name == "order_fingerprint":
        raise ValueError(
            "the state is from a loader with another order: give this one the same shuffle= and "
            "order=, with the same arguments"
            + ", and Buckets the same sizes" * bool(origin.buckets_fingerprint)
            + f". {_ELSE}"
        )
    if name == "buckets_fingerprint":
        raise ValueError(
            "the state is from a loader with another order, as images of other sizes fell into "
            f"other buckets. {_ELSE}"
        )
    raise ValueError(
        f"the state is from a loader whose {name.replace('_', ' ')} is {stored[name]!r}, but this "
        f"one's is {_value(name, cursor, origin)}"
    )


def check_stride(cursor: Cursor, schedule: Schedule) -> None:
    """For a cursor within an epoch that is cut into training steps by bucket."""
    if cursor.stride != schedule.stride:
        raise ValueError(
            "with Buckets, an epoch resumes only with the same batch_size x world size. The state "
            f"has {cursor.stride}, but this loader has {schedule.batch_size} x "
            f"{schedule.shard.world} = {schedule.stride}. {_ELSE}"
        )


def _plain(name: str, value: object) -> Any:
    """Unwraps a number, which checkpoint libraries may hand back as an array or a tensor."""
    return checks.values(name, value, (1,))[0]
