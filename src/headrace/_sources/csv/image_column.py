"""Works out which column of a manifest names the images."""

import os
import re

import pyarrow as pa

from ..._io.url import is_url
from ..folder import EXTENSIONS, has_extension
from ..videos import has_video_extension
from .cells import spread
from .images import ImageRoot
from .names import (
    IMAGE_HEADING,
    IMAGE_OR_VIDEO_HEADING,
    URL_HEADING,
    Naming,
    annotation_words,
    may_head_files,
)

INDEX_HEADING = re.compile(r"(Unnamed: \d+(\.\d+)*)?")  # pandas' index, also once read back

_VAGUE = ("id", "name")  # headings that may be about anything
_JPEG = (".jpg", ".jpeg")
_SAMPLED = 50  # rows, from all over the file


class ImageColumn:
    def __init__(
        self, columns: list[pa.ChunkedArray], header: list[str] | None, root: ImageRoot
    ) -> None:
        self._header, self._root = header, root
        self._headings = header or [""] * len(columns)
        self._cells: list[list[str]] = [spread(cells, _SAMPLED).to_pylist() for cells in columns]
        self._all = list(range(len(columns)))
        self._naming, self._heading = root.naming, IMAGE_HEADING
        self._left_out: set[str] = set()  # the ids of videos, if other ids are those of images

    def candidates(self) -> list[int]:
        """The columns that may name the images. More than one means that it is ambiguous."""
        self._choose_images_or_videos()
        named = [sum(map(self._naming.names_image, cells)) for cells in self._cells]
        files = [n for n in self._all if 2 * named[n] >= len(self._cells[n])]
        files = files or [n for n in self._all if named[n]]
        urls = [n for n in self._all if 2 * sum(map(is_url, self._cells[n])) >= len(self._cells[n])]
        return self._of_files(files, urls) if files else self._of_ids(urls)

    def is_mask(self, column: int, image: int) -> bool:
        """Whether `column` names the masks of the images in column `image`."""
        names_files = 2 * sum(map(self._naming.names_image, self._cells[column])) > len(
            self._cells[column]
        )
        return names_files and self._without_masks([image, column]) == [image]

    def _choose_images_or_videos(self) -> None:
        """Videos count only if no column has images, whether by name, by id or by URL."""
        names_image = self._naming.names_image
        named = [n for n in self._all if any(map(names_image, self._cells[n]))]
        others = [n for n in self._all if n not in named and self._headings[n].lower() != "label"]
        if named and not self._root.of_videos:
            return
        if named and not self._header:
            others = [n for n in others if n == 0]
        ids = [cell for n in others for cell in self._cells[n] if cell and "://" not in cell]
        found = self._root.look_up(pa.chunked_array([ids], pa.string())).to_pylist() if ids else []
        files = {cell: os.fsdecode(file) for cell, file in zip(ids, found, strict=True) if file}
        of_videos = {cell for cell, file in files.items() if has_video_extension(file)}
        has_images = any(map(has_extension, files.values()))
        if has_images or (named and self._are_origins(named, others)):
            self._naming, self._left_out = Naming(EXTENSIONS, self._root.existing), of_videos
        elif named or of_videos:
            self._heading = IMAGE_OR_VIDEO_HEADING

    def _are_origins(self, videos: list[int], others: list[int]) -> bool:
        """Whether the videos only say where the images at some URLs were taken from."""
        urls = [n for n in others if any(map(is_url, self._cells[n]))]
        if not urls or self._headed(urls):
            return bool(urls)
        are_urls = any(is_url(cell) for n in videos for cell in self._cells[n])
        return not are_urls and not self._existing(videos)

    def _headed(self, columns: list[int], heading: re.Pattern[str] | None = None) -> list[int]:
        return [n for n in columns if (heading or self._heading).fullmatch(self._headings[n])]

    def _existing(self, columns: list[int]) -> list[int]:
        found = self._root.existing(cell for n in columns for cell in self._cells[n])
        found -= self._left_out
        return [n for n in columns if found.intersection(self._cells[n])]

    def _of_files(self, files: list[int], urls: list[int]) -> list[int]:
        """The candidates if some columns have image extensions. Those may all be masks."""
        if headed := self._headed(files):
            # If the named files don't exist, the names may only be download targets for the URLs.
            absent = urls and not set(headed) & set(urls) and not self._existing(headed)
            return headed + [n for n in urls if absent and n in files]
        others = [n for n in self._all if n not in files]
        rivals = [n for n in self._headed(others) if self._headings[n].lower() not in _VAGUE]
        if self._header and all(annotation_words(self._headings[n]) for n in files):
            ids = self._existing(self._headed(others)) or rivals
            unknown = [n for n in others if self._headings[n].lower() != "label"]
            return ids or [n for n in urls if n in others] + self._existing(unknown) or files
        if self._header and not any(may_head_files(self._headings[n]) for n in files):
            files += [n for n in rivals if n in urls or self._names_others(n, files)]
        elif not self._header and all(map(self._are_pngs, files)):
            files += [n for n in urls if n < files[0]]
            if 0 in others and annotation_words(self._cells[files[0]][0]):
                files += [n for n in self._existing([0]) if self._names_others(n, files)]
        return self._without_masks(sorted(files))

    def _names_others(self, column: int, files: list[int]) -> bool:
        """Whether the ids in `column` resolve to files that the columns `files` don't name."""
        found = self._root.look_up(pa.chunked_array([self._cells[column]])).drop_null().to_pylist()
        named = {cell.encode() for n in files for cell in self._cells[n]}
        return not named.issuperset(found)

    def _without_masks(self, columns: list[int]) -> list[int]:
        """Drops mask columns, recognized by heading, by path, or as PNGs that follow JPEGs."""
        if len(columns) == 1:
            return columns
        columns = [n for n in columns if not annotation_words(self._headings[n])] or columns
        rows = [
            row
            for row in zip(*(self._cells[n] for n in columns), strict=True)
            if all(self._naming.names_image(cell) or is_url(cell) for cell in row)
        ]
        paths = [[cell.partition("?")[0].lower() for cell in row] for row in rows]
        words = list(map(_mask_words, paths))
        plainest = {index for row in words for index, count in enumerate(row) if count == min(row)}
        if len(plainest) == 1:
            return [columns[plainest.pop()]]
        are_photos = all(row[0].endswith(_JPEG) for row in paths)
        are_pngs = all(path.endswith(".png") for row in paths for path in row[1:])
        if paths and not self._header and are_photos and are_pngs:
            return columns[:1]
        return columns

    def _of_ids(self, urls: list[int]) -> list[int]:
        index = self._headed(self._all, INDEX_HEADING) if self._header else []
        others = [n for n in self._all if self._headings[n].lower() != "label" and n not in index]
        found = self._existing([n for n in others if n not in urls])
        if headed := self._headed(found):
            return headed
        words = [n for n in found if not self._are_numbers(n)]
        words += [n for n in self._existing(index) if not self._counts_rows(n)]
        if urls and not words:
            urls = self._headed(urls) or self._headed(urls, URL_HEADING) or urls
            ids = [n for n in found if n < urls[0] and not self._repeats(n)]
            return ids + self._without_masks(urls)
        if not self._header and found[:1] == [0]:
            return [0]
        if words:
            return words
        if not found:
            found = self._headed(others) or self._existing(index) or others or self._all
            return found if self._header else [0]
        # If the files are numbered, small integer labels also look like ids of existing files.
        rivals = self._headed(others) + self._existing(index)
        if any(map(self._repeats, found)):
            rivals += [n for n in others if not self._repeats(n) and not self._is_float(n)]
        return list(dict.fromkeys(found + rivals))

    def _are_pngs(self, column: int) -> bool:
        return any(cell.partition("?")[0].lower().endswith(".png") for cell in self._cells[column])

    def _are_numbers(self, column: int) -> bool:
        cells = self._cells[column]
        return 2 * sum(cell.removeprefix("-").isdecimal() for cell in cells) > len(cells)

    def _counts_rows(self, column: int) -> bool:
        return all(re.fullmatch(r"0|[1-9]\d*", cell) for cell in self._cells[column])

    def _is_float(self, column: int) -> bool:
        return any("." in cell for cell in self._cells[column])

    def _repeats(self, column: int) -> bool:
        return len(set(self._cells[column])) < len(self._cells[column])


def _mask_words(paths: list[str]) -> list[int]:
    """Counts mask words per path. A JPEG beside a lossless file gets 0, even in `with_mask/`."""
    all_jpeg = all(path.endswith(_JPEG) for path in paths)
    return [annotation_words(path) * (all_jpeg or not path.endswith(_JPEG)) for path in paths]
