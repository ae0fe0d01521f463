"""The `headrace` command."""

import typer
from rich.console import Console

from .._errors import Error
from .bench import bench
from .demo import demo
from .ingest import ingest

app = typer.Typer(
    help="A fast, exact and reproducible image loader for training loops.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(bench)
app.command()(ingest)


def main() -> None:
    try:
        app()
    except (Error, OSError) as error:
        console = Console(stderr=True, soft_wrap=True)
        console.print(f"error: {error}", style="red", markup=False, highlight=False)
        raise SystemExit(1) from None
