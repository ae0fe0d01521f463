"""YOLO's label files: one for each image, with `class cx cy w h` on each line."""

import contextlib
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import SourceError
from .._io.stores.client import Client
from .._io.url import Location, Url
from .base import Column, Indices
from .columns import MisfitError
from .listing import list_files
from .parallel import for_each

Objects = tuple[NDArray[np.float32], NDArray[np.int64]]

# As labelImg and Label Studio, Darknet and CVAT, and Roboflow call the list of classes.
_CLASS_FILES = ("classes.txt", "obj.names", "_darknet.labels")
_SEPARATORS = re.compile(r"\s*[,;]\s*|\s+")
_SLOW_SECONDS = 0.002  # once a batch's reads have waited this long, the rest are made at once
_THREADS = 64


class LabelFiles:
    """Finds each image's file, but reads it only when its sample is asked for."""

    def __init__(
        self, folder: Location, root: Location, images: _native.Files, client: Client
    ) -> None:
        self._folder, self._client = folder, client
        self._files = list_files(folder, [".txt"])
        numbers = {name[:-4]: n for n, name in enumerate(_names(folder, self._files))}
        names = _names(root, images)
        found = (numbers.get(os.path.splitext(name)[0], numbers.get(name, -1)) for name in names)
        self._numbers = np.fromiter(found, np.int64, len(names))
        if self._numbers.max() < 0:
            wanted = folder / f"{os.path.splitext(names[0])[0]}.txt"
            there = f"files such as {next(iter(numbers))}.txt" if numbers else "no .txt files"
            raise SourceError(
                f"no image in {root} has a label file in {folder}: that of {names[0]} would be "
                f"{wanted}, but there are {there}"
            )
        self.class_count: int | None = None  # if the classes have names

    def find_classes(self) -> list[str]:
        """The names in a list among the label files, or beside their folder."""
        folder = self._folder
        above = [folder.parent, folder.parent.parent][: 1 + (folder.parent.name == "labels")]
        for file in (place / name for place in (folder, *above) for name in _CLASS_FILES):
            with contextlib.suppress(OSError):  # what lies above need not be readable
                if file.is_file():
                    try:
                        text = file.read_bytes().decode("utf-8-sig")
                    except UnicodeDecodeError:
                        raise SourceError(
                            f"{file} is not UTF-8 text: save it so, or pass the names as classes="
                        ) from None
                    return [name.strip() for name in text.strip().splitlines()]
        return []

    def read(self, rows: Indices) -> dict[str, Column]:
        numbers, found = self._numbers[rows].tolist(), []
        texts = self._read_all(numbers)
        for slot, (number, text) in enumerate(zip(numbers, texts, strict=True)):
            try:
                if isinstance(text, Exception):
                    raise ValueError(f": {text}")
                found.append(_objects(text, self.class_count))
            except ValueError as error:
                raise MisfitError(slot, f"{os.fsdecode(self._files.path(number))}{error}") from None
        return {"boxes": [own[0] for own in found], "labels": [own[1] for own in found]}

    def _read_all(self, numbers: list[int]) -> list[bytes | Exception]:
        """Threads would only slow down reads from the page cache."""
        texts: list[bytes | Exception] = []
        start = perf_counter()
        for number in numbers if isinstance(self._folder, Path) else ():
            texts.append(self._read_one(number))
            if perf_counter() - start > _SLOW_SECONDS * (1 + len(texts) / 20):
                break
        rest = numbers[len(texts) :]
        return texts + for_each(self._read_one, rest, _THREADS) if rest else texts

    def _read_one(self, number: int) -> bytes | Exception:
        if number < 0:
            return b""
        path = os.fsdecode(self._files.path(number))
        try:
            if isinstance(self._folder, Url):
                return bytes(self._client.read_sample(path, None))
            with open(path, "rb", buffering=0) as file:
                return file.read()
        except OSError as error:
            return OSError(error.strerror)


@dataclass(frozen=True)
class LabelColumn:
    files: LabelFiles
    name: str

    def __getitem__(self, rows: Indices) -> Column:
        return self.files.read(rows)[self.name]


def _names(folder: Location, files: _native.Files) -> list[str]:
    """With accents in one form, since macOS and others store them differently."""
    prefix = len(os.fsencode(os.path.join(folder, "")))
    joined = b"\0".join([files.path(n)[prefix:] for n in range(len(files))])
    return unicodedata.normalize("NFC", os.fsdecode(joined)).split("\0") if joined else []


def _objects(data: bytes, class_count: int | None) -> Objects:
    """Raises a `ValueError` whose text follows the file's name."""
    try:
        lines = data.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise ValueError(" is not UTF-8 text") from None
    rows = []
    for number, line in enumerate(lines, 1):
        if words := line.split():
            try:
                rows.append(_checked(_numbers(line, words), class_count))
            except ValueError as error:
                raise ValueError(f", line {number}: {line.strip()[:80]!r} {error}") from None
    table = np.array(rows).reshape(-1, 5)
    return table[:, 1:].astype(np.float32), table[:, 0].astype(np.int64)


def _numbers(line: str, words: list[str]) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError:
        pass
    # Between five words, a comma can only be a decimal one or follow a number.
    if len(words) == 5 or len(words := line.strip().rstrip(";").split(";")) == 5:
        words = [word.rstrip(",;").replace(",", ".") for word in words]
    else:
        words = _SEPARATORS.split(line.strip().rstrip(",;"))
    try:
        return list(map(float, words))
    except ValueError:
        raise ValueError("must be five numbers: class cx cy w h") from None


def _checked(numbers: list[float], class_count: int | None) -> list[float]:
    if len(numbers) != 5:
        # The count can't tell a polygon from a box with keypoints, nor where a confidence stands.
        others = ". A confidence, a polygon or keypoints can't be read" * (len(numbers) > 5)
        raise ValueError(f"has {len(numbers)} numbers, but must be class cx cy w h{others}")
    label, x, y, width, height = numbers
    if not (0 <= label < 2**53 and label.is_integer()):
        raise ValueError("must start with a class, which is an integer from 0")
    if class_count and label >= class_count:
        raise ValueError(
            f"has the class {label:.0f}, but only {class_count} classes have names: pass all of "
            "them as classes=, or classes=False"
        )
    # Boxes may reach somewhat beyond the image. Pixels or percentages reach much further.
    if not (-1 < x < 2 and -1 < y < 2 and 0 <= width < 2 and 0 <= height < 2):
        raise ValueError("must have a centre, a width and a height in fractions of the image")
    return numbers
