"""Prints docs/reference.md, from the public signatures and docstrings."""

import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any

import typer.main

import headrace as hr
from headrace._cli.main import app
from headrace._steps import Step

SECTIONS: dict[str, Callable[[Any], bool]] = {
    "Loading": lambda item: item in (hr.Loader, hr.Stats, hr.RayWorkers),
    "Sources": lambda item: item in (hr.Stream, hr.Field) or derives(item, hr.Source),
    "Steps": lambda item: derives(item, Step),
    "Orders": lambda item: item in (hr.Weighted, hr.Repeated, hr.BlockShuffle),
    "Errors": lambda item: derives(item, Exception),
    "Functions": inspect.isfunction,
}


def derives(item: Any, base: type) -> bool:
    return inspect.isclass(item) and issubclass(item, base)


def signature(name: str, item: Any) -> str:
    """Without annotations."""
    if derives(item, Exception) and "__init__" not in vars(item):
        return name
    own = inspect.signature(item).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in own if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def members(kind: Any) -> dict[str, Any]:
    """Each public method's signature or attribute's name, and the thing itself."""
    inherited = dir(Exception) if derives(kind, Exception) else ()
    return {
        signature(name, member) if inspect.isfunction(member) else name: member
        for name, member in inspect.getmembers(kind)
        if inspect.isclass(kind) and not name.startswith("_") and name not in inherited
        if name not in getattr(kind, "__dataclass_fields__", ())
    }


def commands() -> dict[str, Any]:
    group: Any = typer.main.get_command(app)
    return dict(group.commands)


def flags(parameter: Any) -> str:
    names = " ".join([*parameter.opts, *parameter.secondary_opts])
    return names if names.startswith("-") else names.upper()


def surface() -> Iterator[str]:
    """A line for each thing that users' programs may lean on."""
    for name in hr.__all__:
        yield signature(name, item := getattr(hr, name))
        yield from (f"{name}.{member}" for member in members(item))
    for name, command in commands().items():
        yield from (f"headrace {name} {flags(p)} = {p.default}" for p in command.params)


def entry(name: str, item: Any) -> Iterator[str]:
    call = textwrap.fill(signature(name, item), 96, subsequent_indent="    ")
    yield f"### {name}\n\n```text\n{call}\n```\n"
    text, _, arguments = inspect.cleandoc(item.__doc__).partition("\n\nArgs:\n")
    yield text + "\n"
    for line in textwrap.dedent(arguments).replace("\n    ", " ").splitlines():
        yield "- `{}`: {}".format(*line.split(": ", 1))
    common = () if item is hr.Source else members(hr.Concat)
    own = {m: member for m, member in members(item).items() if m not in common}
    for title, member in own.items():
        if isinstance(member, property) or inspect.isfunction(member):
            yield f"- **`.{title}`** {' '.join((member.__doc__ or '').split())}".rstrip()
    if arguments or own:
        yield ""


def page() -> Iterator[str]:
    yield "# Reference\n"
    yield "Every public name and option. `make reference` writes this page from the code.\n"
    for title, belongs in SECTIONS.items():
        yield f"## {title}\n"
        if title == "Sources":
            yield "All but `Stream` have `len()`, indexing, and the members of `Source`.\n"
        for name in filter(lambda name: belongs(getattr(hr, name)), hr.__all__):
            yield from entry(name, getattr(hr, name))
    yield "## headrace.torch\n"
    yield "### DataLoader\n"
    yield "`from headrace.torch import DataLoader` has the arguments of `torch.utils.data`'s, and"
    yield "**`.explain()`**, which prints and returns how its next loop will run. See"
    yield "[Change one import](dataloader.md).\n"
    yield "## Commands"
    for name, command in commands().items():
        yield f"\n### headrace {name}\n\n{command.help}\n"
        for p in command.params:
            default = "" if p.default in (None, False, True) else f" By default {p.default}."
            yield f"- `{flags(p)}` {p.help}{default}"


if __name__ == "__main__":
    print("\n".join(page()))
