"""The options that become a `Decode`."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Annotated, Any, cast

import typer

from .._errors import Error
from .._sources.base import no_such_field
from .._sources.folder import Folder
from .._sources.members import members_of
from .._sources.source import BuiltinSource, Typed
from .._steps.annotations.declared import with_declared_fields
from .._steps.stages import Decode

Masks = Annotated[list[str] | None, typer.Option(help="A field that holds masks.")]
Boxes = Annotated[list[str] | None, typer.Option(help="A field that holds boxes.")]
DecodeOptions = Annotated[
    list[str] | None,
    typer.Option("--decode", "-d", help="An argument of Decode, as in -d range=0,4095."),
]

_HOW = "Here, Decode's arguments are given as in -d range=0,4095 -d boxes=bbox -d box_format=xywh."


def decoding(
    source: BuiltinSource,
    masks: Sequence[str] | None,
    boxes: Sequence[str] | None,
    options: Sequence[str] | None,
) -> Decode:
    """Builds the `Decode`. A `Folder`'s "mask" is implied, since only masks= gives it one."""
    fields = list(source._empty_fields()) if isinstance(source, Typed) else []
    own = ["mask"] if isinstance(source, Folder) and "mask" in fields else []
    if missing := {*(masks or ()), *(boxes or ())}.difference(fields):
        raise Error(f"{no_such_field(min(missing), fields)}. To pick others, pass -o fields=a,b")
    arguments: dict[str, Any] = {"masks": masks or own, "boxes": boxes or ()}
    arguments.update(map(_argument, options or ()))
    try:
        decode = Decode(**arguments)
    except (TypeError, ValueError) as error:
        raise typer.BadParameter(str(error), param_hint="-d") from None
    kinds = list(filter(None, members_of(source).kinds))
    return cast(Decode, with_declared_fields([decode], kinds)[0])


def _argument(option: str) -> tuple[str, Any]:
    name, _, text = option.partition("=")
    names = [field.name for field in dataclasses.fields(Decode)]
    if name not in names or not text:
        raise typer.BadParameter(f"must be name=value, with one of {names}", param_hint="-d")
    try:
        values = json.loads(f"[{text.strip('()[]').lower()}]")
    except ValueError:
        return name, text
    return name, values[0] if len(values) == 1 else values


def with_hint(text: str) -> str:
    """If a message names `Decode`'s arguments, adds how to give them on the command line."""
    return f"{text}\n{_HOW}" if "Decode(" in text else text
