"""The package's imports point one way, in the order of the table in docs/architecture.md."""

import ast
import re

from support import PROJECT

PACKAGE = PROJECT / "src/headrace"


def layers():
    page = (PROJECT / "docs/architecture.md").read_text()
    rows = re.findall(r"(?m)^\| (`(?:_|torch).*?) \|", page)
    return {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def imported(path):
    """The top-level modules that a file imports from."""
    folder = path.relative_to(PACKAGE).parent.parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            parts = [*folder[: len(folder) - node.level + 1], *filter(None, [node.module])]
            yield from [parts[0].split(".")[0]] if parts else (a.name for a in node.names)


def test_each_layer_imports_only_from_those_below():
    layer = layers() | {"_native": 99, "__version__": 99}
    for path in PACKAGE.rglob("*.py"):
        if not (own := path.relative_to(PACKAGE).parts[0].removesuffix(".py")).startswith("__"):
            for other in imported(path):
                assert layer[other] >= layer[own], f"{path} imports {other}"
