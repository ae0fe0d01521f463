"""What the text of a cell or a heading says about images."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias

from ..._io.url import is_url
from ..folder import EXTENSIONS, has_extension

# A function that returns those of the given cells that resolve to a file below the root.
Existing: TypeAlias = Callable[[Iterable[str]], set[str]]

EXTENSION = rf"(?i:\.(?:{'|'.join(extension[1:] for extension in EXTENSIONS)}))"
IMAGE_HEADING = re.compile(
    r"(image|img|photo|picture|file)s?([ _.-]?(file|name|path|uri|url|id)){0,2}|path|name|id|fname",
    re.IGNORECASE,
)
URL_HEADING = re.compile(r"(\w+[ _.-])?(url|uri|link)", re.IGNORECASE)

_FILE_HEADING = re.compile(
    r"(image|img|photo|foto|picture|pic|bild|datei|file|path|name|url|stem|key|(?<![a-z])id)s?$",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(
    r"(?:mask|label|annotat|segment)(?!l?ed)|trimap|ground.?truth"
    r"|(?<![a-z])(?:gt|seg|ann|target|depth)",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"\w\.[a-z][a-z0-9]{2,3}$", re.IGNORECASE)


def names_image(cell: str) -> bool:
    """Whether the cell has an image extension, which in a URL may come before a query."""
    return has_extension(cell) or (is_url(cell) and has_extension(re.split("[?#]", cell)[0]))


def may_name_file(cell: str) -> bool:
    """Whether the cell looks like a file name or a URL, even with a mistyped extension."""
    return names_image(cell) or is_url(cell) or bool(_FILE_NAME.search(cell))


def may_head_files(heading: str) -> bool:
    return bool(IMAGE_HEADING.fullmatch(heading) or _FILE_HEADING.search(heading))


def annotation_words(text: str) -> int:
    """Counts the words in a heading or a path that suggest annotations, such as "mask"."""
    return len(_ANNOTATION.findall(text))


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def find_spelling(root: Path, name: str) -> str | None:
    """The name as the disk has it: with other separators or accents, or without a first slash."""
    slashed = name.replace("\\", "/")
    forms = (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    spellings = dict.fromkeys([name, slashed, *forms, slashed.lstrip("/")])
    return next((each for each in spellings if os.path.isfile(root / each)), None)
