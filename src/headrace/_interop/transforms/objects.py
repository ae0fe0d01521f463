"""Tells which library's class a transform is, and whether it only holds other transforms."""

import dis
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any

from ..._names import class_name
from ..._steps.policies import RandomApply, RandomChoice

TORCHVISION = ("torchvision", "torchvision v2")

_LIBRARIES = {
    "torchvision.transforms.v2.": "torchvision v2",
    "torchvision.transforms.": "torchvision",
    "timm.data.": "timm",
    "open_clip.transform.": "OpenCLIP",
    "transformers.": "transformers",
    "torch.nn.": "torch",
}
_CLASS_SETTINGS = ("_AUGMENTATION_SPACE", "_transformed_types")
_MODULE = "torch.nn.modules.module"


def kind(transform: object) -> tuple[str, str]:
    """The library and the class. The library is "" for a subclass, or an altered instance."""
    name = class_name(transform)
    library = next((own for start, own in _LIBRARIES.items() if name.startswith(start)), "")
    return library if library and _is_unaltered(transform) else "", type(transform).__name__


def _is_unaltered(transform: object) -> bool:
    own = getattr(transform, "__dict__", {})
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return False
    shadowed = {name: getattr(type(transform), name, None) for name in own}
    return not any(callable(value) or name in _CLASS_SETTINGS for name, value in shadowed.items())


def described(transform: object) -> str:
    library, name = kind(transform)
    if library:
        return f"{'Hugging Face' if library == 'transformers' else library}'s {name}"
    return str(getattr(transform, "__qualname__", type(transform).__qualname__))


def flattened(transform: Any) -> Iterator[Any]:
    """The transforms that calling this one calls in turn. Most are just themselves."""
    if (parts := _parts(transform)) is None:
        yield transform
    for part in parts or ():
        yield from flattened(part)


def leaves(transforms: Iterable[Any]) -> Iterator[Any]:
    """The transforms that these may call, without those that only choose among others."""
    for part in (part for given in transforms for part in flattened(given)):
        library, name = kind(part)
        if isinstance(part, RandomApply | RandomChoice):
            yield from leaves(held for branch in part._branches for held in branch)
        elif library in TORCHVISION and name in ("RandomApply", "RandomChoice", "RandomOrder"):
            yield from leaves(part.transforms)
        else:
            yield part


def _parts(transform: Any) -> list[Any] | None:
    match kind(transform):
        case ("torchvision" | "torchvision v2", "Compose"):
            return list(transform.transforms)
        case ("torch", "Sequential"):
            return list(transform)
        case ("", _):
            return _wrapped(transform)
    return None


def _wrapped(transform: object) -> list[Any] | None:
    """What a class holds whose call does nothing but call that, as torchvision's presets do."""
    call: object = type(transform).__call__
    if getattr(call, "__module__", None) == _MODULE:
        call = getattr(type(transform), "forward", None)
    names = call.__code__.co_names if isinstance(call, FunctionType) else ()
    if len(names) != 1 or _code(call, {names[0]: "transforms"}) != _code(_call_transforms):
        return None
    # A property might give another transform each time.
    own = getattr(transform, "__dict__", {})
    held = (own.get("_modules", {}) | own).get(names[0])
    is_fixed = not hasattr(type(transform), names[0]) and _is_unaltered(transform)
    return [held] if is_fixed and callable(held) else None


def _call_transforms(self: Any, image: Any) -> Any:
    return self.transforms(image)


def _convert_unless_rgb(image: Any) -> Any:
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image


def _return_converted_early(image: Any) -> Any:
    if image.mode != "RGB":
        return image.convert("RGB")
    return image


def _return_rgb_early(image: Any) -> Any:
    if image.mode == "RGB":
        return image
    return image.convert("RGB")


_RGB_CONVERSIONS: tuple[Callable[[Any], Any], ...] = (
    lambda image: image.convert("RGB"),
    lambda image: image.convert(mode="RGB"),
    lambda image: image.convert("RGB") if image.mode != "RGB" else image,
    lambda image: image if image.mode == "RGB" else image.convert("RGB"),
    _convert_unless_rgb,
    _return_converted_early,
    _return_rgb_early,
)


def converts_to_rgb(function: object) -> bool:
    return _code(function) in map(_code, _RGB_CONVERSIONS)


def does_nothing(function: object) -> bool:
    return _code(function) == _code(lambda image: image)


def _code(function: object, renamed: dict[str, str] | None = None) -> list[object] | None:
    """A function's instructions, without what may differ between two that do the same."""
    if not isinstance(function, FunctionType):
        return None
    code = function.__code__
    made: list[object] = [code.co_argcount, code.co_kwonlyargcount, code.co_nlocals]
    for instruction in dis.get_instructions(code):
        value: object = instruction.arg  # for a variable, its number
        if instruction.opcode in dis.hasconst:
            value = code.co_consts[instruction.arg or 0]
        elif instruction.opcode in dis.hasname:
            value = (renamed or {}).get(instruction.argval, instruction.argval)
        made.append((instruction.opname, value))
    return made
