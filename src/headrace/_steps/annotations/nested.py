"""Walks the dicts and lists nested in a sample's fields, such as a torchvision target."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from ... import _native
from ..._sources.instances import InstanceMasks

OWN_IMAGES = '. A sample\'s own list of images is its "image", which Decode need not name'

Path = tuple[Any, ...]  # the field's name, then keys and indices


class UndrawnMask(InstanceMasks):
    """Stands for a `tv_tensors.Mask` of uint8, which it becomes when the engine has drawn it."""


def typed_kind(value: object) -> str:
    """The name of its class in `torchvision.tv_tensors`, or "" if it is none of those."""
    module = sys.modules.get("torchvision.tv_tensors")
    if not (module and isinstance(value, module.TVTensor)):
        return "Mask" if type(value) is UndrawnMask else ""
    return next(c.__name__ for c in type(value).__mro__ if c.__module__.startswith("torchvision."))


def walk(holder: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every value, and all within it. A list of plain numbers or text is not entered."""
    for key, value in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
        yield (*path, key), value
        if isinstance(value, list | tuple):
            if value and (isinstance(value[0], dict) or typed_kind(value[0])):
                yield from walk(value, (*path, key))
        elif isinstance(value, dict):
            yield from walk(value, (*path, key))


def found_at(holder: Any, path: Path) -> Any:
    for key in path:
        holder = holder[key]
    return holder


def replaced(holder: Any, path: Path, value: object) -> Any:
    """A copy with a new value at `path`, because `holder` may be the data set's own."""
    if not path:
        return value
    copy: Any = dict(holder) if isinstance(holder, Mapping) else list(holder)
    copy[path[0]] = replaced(holder[path[0]], path[1:], value)
    return tuple(copy) if isinstance(holder, tuple) else copy


def described(path: Path) -> str:
    return repr(path[0]) + "".join(f"[{key!r}]" for key in path[1:])


class naming:  # noqa: N801 (it is used as a function, and a class is quicker to enter)
    """A context in which errors name a sample's field."""

    def __init__(self, sample: Mapping[str, Any], *path: Any) -> None:
        if path[0] not in sample:
            hint = OWN_IMAGES if path[0] == "images" else ""
            raise _native.SampleFailure(f"it has no field {path[0]!r}, only {list(sample)}{hint}")
        self._path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, failure: object, traceback: object) -> None:
        if isinstance(failure, _native.SampleFailure | ValueError):
            raise _native.SampleFailure(f"its {described(self._path)}: {failure}") from None
