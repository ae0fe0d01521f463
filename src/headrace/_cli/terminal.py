"""Results go to standard output, and progress and errors to standard error."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def printable(text: str) -> str:
    """Escapes what can't be printed, such as the bytes of a file name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def show(text: str) -> None:
    print(printable(text))


def progress_bar() -> Progress:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, console=Console(stderr=True))
