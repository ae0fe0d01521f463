"""Copies a function, with its transforms replaced by ones whose calls we answer.

See Note [Functions that call a transform] in lazy_image.py. The user's objects stay as they are.
"""

import copy
import dis
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from PIL import Image

from .transforms import translate_processor, translate_start
from .transforms.transformers import uses_torch

# Gets a transform, an image, and a function that truly transforms one. Returns the call's result.
Answer = Callable[[Any, Any, Callable[[Any], Any]], Any]

_MOST_DEPTH = 4  # functions and objects between the outermost function and a transform
_STORES = frozenset(("STORE_GLOBAL", "DELETE_GLOBAL"))


class _Interceptor:
    """Passes for a transform in all but its call."""

    def __init__(self, transform: Any, answer: Answer) -> None:
        self.__dict__.update(__wrapped__=transform, _answer=answer)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.__wrapped__, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)


class _Transform(_Interceptor):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and not options:
            return self._answer(self.__wrapped__, arguments[0], self.__wrapped__)
        return self.__wrapped__(*arguments, **options)


class _Processor(_Interceptor):
    """A Hugging Face image processor, which takes one image or a list."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        processor, named = self.__wrapped__, dict(options)
        given = [*arguments, *([named.pop("images")] if "images" in named else [])]
        images = given[0] if len(given) == 1 and type(given[0]) in (list, tuple) else given
        is_plain = len(given) == 1 and images and all(isinstance(i, Image.Image) for i in images)
        if not (is_plain and named in ({}, {"return_tensors": None}, {"return_tensors": "pt"})):
            return processor(*arguments, **options)

        def make(image: object) -> Any:
            return processor(image, return_tensors="pt")["pixel_values"][0]

        torch, values = sys.modules["torch"], [self._answer(processor, i, make) for i in images]
        if torch.is_tensor(values[0]) and named.get("return_tensors"):
            values = torch.stack(values)
        elif torch.is_tensor(values[0]) and not uses_torch(processor):
            values = [value.numpy() for value in values]
        features = sys.modules["transformers.image_processing_base"].BatchFeature
        return features({"pixel_values": values})


class _Globals(dict[str, Any]):
    """Some replaced names, in front of a module's own, which may still change."""

    def __init__(self, replaced: dict[str, Any], module: dict[str, Any]) -> None:
        # Imports and warnings read these without `__missing__`.
        super().__init__({name: v for name, v in module.items() if name[:2] == "__"} | replaced)
        self._module = module

    def __missing__(self, name: str) -> Any:
        return self._module[name]


def intercepted(value: Any, answer: Answer) -> Any:
    """A copy that intercepts its transforms, or `value` itself if none is found."""
    return _with_replaced(value, lambda kind, transform: kind(transform, answer), _MOST_DEPTH)


def transform_count(value: Any) -> int:
    """How many different transforms it would intercept."""
    found: dict[int, Any] = {}
    _with_replaced(value, lambda kind, own: found.setdefault(id(own), own), _MOST_DEPTH)
    return len(found)


def _with_replaced(value: Any, replace: Callable[[Any, Any], Any], depth: int) -> Any:
    if not callable(value) or isinstance(value, type):
        return value
    # A processor of both text and images passes those on to a processor of its own.
    if translate_processor(value) is not None and not hasattr(value, "image_processor"):
        return replace(_Processor, value)
    if translate_start(value).steps:
        return replace(_Transform, value)
    if not depth:
        return value
    inner = partial(_with_replaced, replace=replace, depth=depth - 1)
    if type(value) is FunctionType:
        return _function(value, inner)
    if type(value) is partial:
        parts = dict(enumerate((value.func, *value.args)))
        given, named = _replaced(parts.items(), inner), _replaced(value.keywords.items(), inner)
        if not (given or named):
            return value
        first, *others = (parts | given).values()
        return partial(first, *others, **value.keywords | named)
    method = value if type(value) is MethodType else value.__call__
    if type(method) is MethodType and type(method.__func__) is FunctionType:
        function = _function(method.__func__, inner)
        owner = _owner(method.__self__, function.__code__, inner)
        if value is method and (function is not method.__func__ or owner is not method.__self__):
            return MethodType(function, owner)
        if owner is not method.__self__:  # a function may also use the object's other methods
            return owner
    return value


def _replaced(pairs: Any, inner: Callable[[Any], Any]) -> dict[Any, Any]:
    return {key: new for key, old in pairs if (new := inner(old)) is not old}


def _codes(code: CodeType) -> Iterator[CodeType]:
    """With those of its lambdas and comprehensions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def operations(code: CodeType) -> Iterator[tuple[str, Any]]:
    """The name and the argument of each instruction."""
    return ((op.opname, op.argval) for own in _codes(code) for op in dis.get_instructions(own))


def _function(function: FunctionType, inner: Callable[[Any], Any]) -> FunctionType:
    code, module = function.__code__, function.__globals__
    names = {name for own in _codes(code) for name in own.co_names} & module.keys()
    cells = dict(enumerate(function.__closure__ or ()))
    defaults = dict(enumerate(function.__defaults__ or ()))
    named = function.__kwdefaults__ or {}
    new_globals = _replaced(((name, module[name]) for name in names), inner)
    new_cells = _replaced(((n, _contents(cell)) for n, cell in cells.items()), inner)
    new_defaults, new_named = _replaced(defaults.items(), inner), _replaced(named.items(), inner)
    if not (new_globals or new_cells or new_defaults or new_named):
        return function
    # What it stores there would be lost with the copy.
    lost = {("STORE_DEREF", code.co_freevars[n]) for n in new_cells}
    if any(name in _STORES or (name, str(target)) in lost for name, target in operations(code)):
        return function
    made = FunctionType(
        code,
        _Globals(new_globals, module),
        function.__name__,
        tuple((defaults | new_defaults).values()),
        tuple((cells | {n: CellType(value) for n, value in new_cells.items()}).values()),
    )
    made.__kwdefaults__, made.__dict__ = named | new_named, function.__dict__
    return made


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # its variable has no value yet
        return None


def _owner(owner: Any, code: CodeType, inner: Callable[[Any], Any]) -> Any:
    """A copy of a method's object, if the method only reads its attributes."""
    held = getattr(owner, "__dict__", {})
    # A processor of both text and images looks that attribute up by a computed name.
    names = {"image_processor", *(name for own in _codes(code) for name in own.co_names)}
    new = _replaced(((name, held[name]) for name in names & held.keys()), inner)
    if not new or isinstance(owner, type) or any(n == "STORE_ATTR" for n, _ in operations(code)):
        return owner
    made = copy.copy(owner)
    made.__dict__.update(new)
    return made
