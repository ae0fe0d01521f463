"""What the text of a cell or a heading says about images."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ..._io.url import is_url
from ..folder import EXTENSIONS
from ..videos import VIDEO_EXTENSIONS

IMAGE_HEADING = re.compile(
    r"(image|img|photo|picture|file)s?([ _.-]?(file|name|path|uri|url|id)){0,2}|path|name|id|fname",
    re.IGNORECASE,
)
IMAGE_OR_VIDEO_HEADING = re.compile(
    rf"{IMAGE_HEADING.pattern}|videos?|(video|clip)s?([ _.-]?(file|name|path|uri|url|id)){{1,2}}",
    re.IGNORECASE,
)
URL_HEADING = re.compile(r"(\w+[ _.-])?(url|uri|link)", re.IGNORECASE)

_HEAD_BYTES, _HEAD_LINES = 1 << 18, 100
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


@dataclass(frozen=True)
class Naming:
    """Which cells of one manifest name an image. In a manifest of videos, a video counts as one."""

    extensions: tuple[str, ...]
    # Returns those of the given cells that resolve to a file below the root.
    existing: Callable[[Iterable[str]], set[str]]

    @property
    def extension_pattern(self) -> str:
        return extension_pattern(self.extensions)

    def names_image(self, cell: str) -> bool:
        """Whether the cell has such an extension, which in a URL may come before a query."""
        return cell.lower().endswith(self.extensions) or (
            is_url(cell) and re.split("[?#]", cell)[0].lower().endswith(self.extensions)
        )

    def may_name_file(self, cell: str) -> bool:
        """Whether the cell looks like a file name or a URL, even with a mistyped extension."""
        return self.names_image(cell) or is_url(cell) or bool(_FILE_NAME.search(cell))


def extension_pattern(extensions: Iterable[str]) -> str:
    return rf"(?i:\.(?:{'|'.join(extension[1:] for extension in extensions)}))"


def lists_videos(data: bytes) -> bool:
    """Whether a manifest's first lines name videos, and hardly any images.

    A manifest of images may mention videos too: in a column of their origins, or in a title.
    """
    head = data[:_HEAD_BYTES].decode(errors="ignore").splitlines()
    lines = [line for line in head if line.strip() and not line.startswith("#")][:_HEAD_LINES]

    def count(extensions: Iterable[str]) -> int:
        name_end = re.compile(rf"{extension_pattern(extensions)}(?![\w./\\-])")
        return sum(bool(name_end.search(line)) for line in lines)

    videos = count(VIDEO_EXTENSIONS)
    return 4 * videos >= len(lines) and videos > 2 * count(EXTENSIONS)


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
