"""Finds the image's name, which may itself hold spaces, among the words of a list file's line."""

import re
from collections import Counter
from typing import NamedTuple

from ..._io.url import is_url
from .names import Naming
from .number_text import looks_numeric

LONGEST_ID = 12  # words
QUOTED_SPACE = "\x01"  # stands for a space within quotes, while lines are split

_QUOTED = re.compile(r'(?<!\S)"((?:[^"\\\r\n]|""|\\.)*+)"(?!\S)')
_LINES_TRIED = 20  # each may cost a request to list a folder


class Shape(NamedTuple):
    """How many cells come before and after the name."""

    before: int
    after: int


def without_quotes(text: str) -> str:
    """Makes one word of each quoted cell, as R's write.table and Python's csv write them."""

    def word(match: re.Match[str]) -> str:
        return re.sub(r"(?a)\s", QUOTED_SPACE, re.sub(r'["\\]"', '"', match[1])) or QUOTED_SPACE

    return _QUOTED.sub(word, text) if '"' in text else text


def split_words(line: str, most: int = -1) -> list[str]:
    """Splits at ASCII white space only, as PyArrow does."""
    return [word.decode() for word in line.encode().split(None, most)]


def with_spaces(word: str) -> str:
    return word.replace(QUOTED_SPACE, " ").strip(" ")


def from_the_right(line: str, shape: Shape) -> list[str]:
    *before, rest = split_words(line, shape.before)
    return before + [word.decode() for word in rest.encode().rsplit(None, shape.after)]


def after_the_name(line: str, shape: Shape, name_words: int) -> list[str]:
    """Splits a line whose name has `name_words` words. The last cell takes any extra words."""
    *before, text = split_words(line, shape.before)
    *name, rest = split_words(text, name_words)
    if len(name) < name_words:
        return [*before, text]
    labels = split_words(rest, max(shape.after - 1, 0))
    return [*before, text.removesuffix(rest).rstrip(), *labels]


def name_end(words: list[str], naming: Naming) -> int | None:
    """The number of words up to the first extension, or the end of a URL."""
    for number, word in enumerate(words):
        if naming.names_image(word):
            return number + 1
        if is_url(word):
            later = words[number + 1 :]
            if "?" in word or any(map(is_url, later)) or not any(map(naming.names_image, later)):
                return number + 1
    return None


def split_head(lines: list[str], image: object, naming: Naming) -> tuple[Shape, list[list[str]]]:
    """Splits the first lines into cells. `image` is the user's choice of image column."""
    lines = [without_quotes(line) for line in lines]
    shape = _find_shape([split_words(line) for line in lines], image, naming)
    rows = []
    for line in lines:
        end = name_end(split_words(line)[shape.before :], naming)
        cells = from_the_right(line, shape)
        if end and not (len(cells) > shape.before and existing_name(cells[shape.before], naming)):
            cells = after_the_name(line, shape, end)
        rows.append(list(map(with_spaces, cells)))
    return shape, rows


def existing_name(name: str, naming: Naming) -> bool:
    """Whether a name with an extension in its middle, such as "a.jpg copy.jpg", is a file's."""
    has_two = name.count(".") > 1 and sum(map(naming.names_image, split_words(name))) > 1
    return has_two and bool(naming.existing([with_spaces(name)]))


def _find_shape(lines: list[list[str]], image: object, naming: Naming) -> Shape:
    lines = [words for words in lines if not words[0].startswith("#")] or lines
    lines = [words for words in lines if name_end(words, naming)] or lines
    lines = lines[::-1][:: len(lines) // _LINES_TRIED + 1]
    found = [shape for words in lines if (shape := _shape_on_disk(words, naming))]
    counts = Counter(found or [_likely_shape(words, image, naming) for words in lines])
    return max(counts, key=lambda shape: (counts[shape], shape), default=Shape(0, 0))


def _shape_on_disk(words: list[str], naming: Naming) -> Shape | None:
    """The shape in which the name is the longest run of words that names an existing file."""
    first_end = name_end(words, naming)
    if first_end is None:
        spans = [(0, end) for end in range(min(len(words), LONGEST_ID), 0, -1)]
    elif is_url(words[first_end - 1]) or (
        first_end == 1 and not any(map(naming.names_image, words[1:]))
    ):
        return Shape(first_end - 1, len(words) - first_end)
    else:
        ends = [n + 1 for n, word in enumerate(words) if naming.names_image(word)][::-1]
        spans = [(start, end) for start in range(first_end) for end in ends]
    for start, end in spans:
        if naming.existing([with_spaces(" ".join(words[start:end]))]):
            rest = words[end:]
            one_file = len(rest) > 1 and name_end(rest, naming) == len(rest)
            if one_file and naming.existing([with_spaces(" ".join(rest))]):
                return Shape(start, 1)
            return Shape(start, len(rest))
    return None


def _likely_shape(words: list[str], image: object, naming: Naming) -> Shape:
    if end := name_end(words, naming):
        return Shape(image if isinstance(image, int) and 0 <= image < end else 0, len(words) - end)
    numbers = next((n for n, word in enumerate(words[:0:-1]) if not looks_numeric(word)), 0)
    return Shape(0, numbers or len(words) - 1)
