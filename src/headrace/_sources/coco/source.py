import io
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from ... import _native
from ..._errors import SourceError
from ..._io.stores.address import redacted
from ..._io.url import Url, locate
from ..base import Column, Indices, Sample
from ..columns import MisfitError
from ..field import quoted
from ..kinds import FieldKinds
from ..paths import name_below
from ..stored import Rows, StoredSource
from .categories import classes_by_id
from .columns import Captions, Checked, Keypoints, Masks, Numbers, Size
from .files import find_images
from .parsing import open_table
from .table import Table

FIELDS = ("image_id", "boxes", "labels", "masks", "keypoints", "captions", "iscrowd", "area")

_KEYS = {
    "boxes": "bbox",
    "labels": "category_id",
    "masks": "segmentation",
    "keypoints": "keypoints",
    "captions": "caption",
}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations


class COCO(StoredSource):
    """The images that a COCO annotation file lists, in its order, with their annotations.

    Boxes, masks and keypoints follow the image without a `Decode`. "labels" has the file's
    category ids, which index `.classes`.

    Args:
        images: the folder that the file's names start from.
        annotations: the JSON file of instances, keypoints or captions.
        fields: some of "image_id", "boxes", "labels", "masks", "keypoints", "captions", "iscrowd"
            and "area"; by default those that the file has, except "masks".
    """

    def __init__(
        self,
        images: str | os.PathLike[str],
        annotations: str | os.PathLike[str],
        *,
        fields: Iterable[str] | None = None,
    ) -> None:
        wanted = _checked_fields(fields)
        self._root = locate("images", images, self._client)
        self._path = locate("annotations", annotations, self._client)
        if isinstance(self._root, Path) and not self._root.is_dir():
            raise SourceError(f"images is not a folder: {self._root}")
        table = open_table(self._path, with_masks="masks" in (wanted or ()))
        self._files, has_urls = find_images(self._root, table.texts("names"))
        self._read_remotely(has_urls or isinstance(self._root, Url))
        self._sizes = table.arrays["sizes"]
        self._mirrored = None if table.mirrored is None else tuple(table.mirrored)
        self._classes = {"labels": classes_by_id(table.categories)}
        names = _default_fields(table) if wanted is None else wanted
        self._columns = {name: self._checked_column(table, name) for name in names}

    def _checked_column(self, table: Table, name: str) -> Rows:
        if name == "image_id":
            return table.texts(name) if f"{name}_bounds" in table.arrays else table.arrays[name]
        if name in _KEYS and name not in table.found and table.has_annotations:
            raise SourceError(
                f"{self._path} has no {name!r}, as no annotation has a {_KEYS[name]}: it has "
                f"{quoted(name for name in FIELDS if name in ('image_id', *table.found))}"
            )
        special: dict[str, Rows] = {
            "masks": Masks(table, self._mask_size),
            "keypoints": Keypoints(table),
            "captions": Captions(table),
        }
        column = special.get(name, Numbers(table, name))
        faults = dict(table.faults.get(name, [])) | dict(table.faults.get("all", []))
        faults.pop(-1, None)  # of an image that is not listed
        annotated = np.diff(table.arrays["instances_bounds"] + table.arrays["captioned_bounds"])
        if faults and len(faults) >= np.count_nonzero(annotated):  # then it is the file's form
            raise SourceError(f"{self.sample_name(min(faults))}: {faults[min(faults)]}")
        if name == "boxes" and _are_fractions(table.arrays["boxes"]):
            raise SourceError(f"{self._path}: all boxes lie between 0 and 1, but must be in pixels")
        return Checked(column, faults) if faults else column

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"<COCO {str(self._path)!r}: {len(self)} images>"

    def sample_name(self, index: int) -> str:
        return f"{self._path}: {redacted(os.fsdecode(self._files.path(index)))}"

    def _key(self, index: int) -> str:
        return name_below(self._root, self._files.path(index))

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._files

    def _sample(self, index: int) -> Sample:
        sample = super()._sample(index)
        if "masks" in sample:
            with self._naming(np.array([index])):
                sample["masks"] = np.asarray(sample["masks"])
        return sample

    def read_column(self, name: str, indices: Indices) -> Column:
        column = super().read_column(name, indices)
        for slot in range(len(indices)) if name == "masks" else ():
            with self._naming(indices[slot : slot + 1]):
                column[slot] = np.asarray(column[slot])
        return column

    def _field_kinds(self) -> FieldKinds:
        def own(*names: str) -> tuple[str, ...]:
            return tuple(name for name in names if name in self._columns)

        return FieldKinds(
            boxes=own("boxes"),
            masks=own("masks"),
            keypoints=own("keypoints"),
            per_instance=own("labels", "iscrowd", "area"),
            mirrored=self._mirrored if own("keypoints") else (),
        )

    def _canvas(self, index: int) -> Size | None:
        height, width = self._sizes[index].tolist()
        return (height, width) if height and width else None

    def _mask_size(self, index: int) -> Size:
        """Without a size in the file, the image's own has to be read."""
        if size := self._canvas(index):
            return size
        try:
            image = Image.open(io.BytesIO(self._fetch(index).image()))
            orientation = image.getexif().get(ExifTags.Base.Orientation)
        except Exception as error:  # Pillow's readers raise all kinds
            raise MisfitError(
                0, f"it has no width and height, and can't be read: {error}"
            ) from None
        if orientation in _QUARTER_TURNS and image.height != image.width:
            raise MisfitError(
                0,
                "its EXIF orientation turns it, so its masks need a width and a height in the "
                "annotation file",
            )
        return image.height, image.width


def _checked_fields(fields: Iterable[str] | None) -> list[str] | None:
    if fields is None:
        return None
    if isinstance(fields, str | set | dict) or not isinstance(fields, Iterable):
        raise TypeError(f"fields must be a list of names, not {fields!r}")
    names = list(fields)
    if unknown := [name for name in names if name not in FIELDS]:
        raise ValueError(f"fields may hold {quoted(FIELDS)}, but not {unknown[0]!r}")
    return names


def _are_fractions(boxes: NDArray[np.float32]) -> bool:
    return bool(not (boxes > 1.1).any() and (boxes % 1 > 0).any())


def _default_fields(table: Table) -> list[str]:
    return [name for name in FIELDS if name in ("image_id", *table.found) and name != "masks"]
