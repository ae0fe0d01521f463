"""The `headrace` command."""

import typer
from rich.console import Console

from .._errors import Error
from .bench.command import bench
from .check import check
from .decoding import with_hint
from .demo import demo
from .index import index
from .info import info
from .ingest.command import ingest
from .preview import preview
from .terminal import printable

app = typer.Typer(
    help="A fast, exact and reproducible image loader for training loops.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo, check, preview, bench, index, ingest, info):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (Error, ValueError, OSError, ImportError, MemoryError) as error:
        console = Console(stderr=True, soft_wrap=True)
        console.print(
            printable(with_hint(f"error: {error}")), style="red", markup=False, highlight=False
        )
        raise SystemExit(1) from None
