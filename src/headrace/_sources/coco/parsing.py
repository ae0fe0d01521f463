"""Reads an annotation file into a `Table`, or takes that from the cache."""

import json
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import stamp_of
from ..._io.url import Location, size_of
from ..base import Indices
from ..field import quoted
from ..parallel import unreadable
from .annotations import Annotations, Row, whole_number
from .categories import mirrored_keypoints, named_categories
from .table import VERSION, Arrays, Table, Texts

_CACHED_FROM_BYTES = 1 << 20
_NAME_KEYS = ("file_name", "coco_url", "filename", "path")
_NUMBERS_AT_ONCE = 1 << 16


def open_table(path: Location, with_masks: bool) -> Table:
    try:
        if size_of(path) < _CACHED_FROM_BYTES:
            return _read(path, with_masks)
        name = cache.name_for("coco", VERSION, stamp_of(path), with_masks)
        return Table.from_bytes(cache.shared(name, lambda: _read(path, with_masks).to_bytes()))
    except OSError as error:
        raise unreadable(error) from None


def _read(path: Location, with_masks: bool) -> Table:
    annotations = Annotations(with_masks)
    try:
        content = json.loads(_text(path), object_hook=annotations.take)
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{path} is not JSON: {error}") from None
    try:
        return _tabulated(content, annotations)
    except SourceError as error:
        raise SourceError(f"{path}: {error}") from None


def _text(path: Location) -> str:
    """The parser would decode bytes too, but hold on to them while it works."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))


def _tabulated(content: Any, annotations: Annotations) -> Table:
    if not (isinstance(content, dict) and "images" in content):
        raise SourceError(f'it must be an object with "images", but {_described(content)}')
    images, categories = _objects(content, "images"), _objects(content, "categories")
    rows = _rows(content, annotations)
    arrays, numbers = _images(images)
    owners = _owners(annotations.image_ids, rows, numbers)
    for name, listed in ("instances", annotations.instances), ("captioned", annotations.captions):
        arrays |= _by_image(name, np.fromiter(listed, np.int64), owners, len(numbers))
    arrays |= _values(annotations)
    return Table(
        arrays,
        found=sorted(annotations.found),
        has_annotations=bool(len(rows)),
        categories=named_categories(categories),
        mirrored=mirrored_keypoints(categories, int(arrays["keypoint_count"])),
        faults={
            field: list({int(owners[row]): own[row] for row in reversed(own)}.items())
            for field, own in annotations.faults.items()
        },
    )


def _described(content: Any) -> str:
    if isinstance(content, dict):
        return f"it has only {quoted(content)}"
    if isinstance(content, list) and content and isinstance(content[0], Row):
        return "it is a list of results: put them in a copy of the data set's file, as annotations"
    return "it is a list" if isinstance(content, list) else "it is not"


def _objects(content: dict[str, Any], key: str) -> list[dict[str, Any]]:
    listed = content.get(key) or []
    if not isinstance(listed, list):
        raise SourceError(f'its "{key}" must be a list')
    for number, entry in enumerate(listed):
        if not isinstance(entry, dict):
            wanted = "a file_name" if key == "images" else "a name"
            raise SourceError(f"{key}[{number}] must be an object with an id and {wanted}")
    return listed


def _rows(content: dict[str, Any], annotations: Annotations) -> Indices:
    """The rows of "annotations". Objects elsewhere in the file may have looked like them."""
    listed = content.get("annotations") or []
    if not isinstance(listed, list):
        raise SourceError('its "annotations" must be a list')
    if annotations.image_ids and "annotations" not in content:
        raise SourceError(f'its annotations must be in "annotations", not one of {quoted(content)}')
    for number, entry in enumerate(listed):
        if type(entry) is Row:
            continue
        if not (isinstance(entry, dict) and "image_id" in entry):
            raise SourceError(f"annotations[{number}] must be an object with an image_id")
        if "segments_info" in entry:
            raise SourceError(
                "it is panoptic, and its segments are in PNG files: read those with "
                "Folder(images, masks=...), or pass a file of instances"
            )
        listed[number] = annotations.add(entry)
    return np.fromiter(listed, np.int64, len(listed))


def _key(given: object) -> str:
    """Files mix 7, 7.0 and "7" for one id."""
    return str(int(given) if isinstance(given, float) and given.is_integer() else given).strip()


def _images(images: list[dict[str, Any]]) -> tuple[Arrays, dict[str, int]]:
    """The arrays with a row for each image, and the row of each id."""
    numbers: dict[str, int] = {}
    names: list[str] = []
    ids, sizes = [], array("i")
    for position, image in enumerate(images):
        name = next(filter(None, map(image.get, _NAME_KEYS)), None)
        if not isinstance(name, str) or type(image.get("id")) not in (int, float, str):
            raise SourceError(f"images[{position}] must have an id and a file_name: {image!r:.200}")
        if not image.get("file_name") and image.get("coco_url"):  # as in LVIS
            name = "/" + "/".join(name.split("/")[-2:])
        if (number := numbers.setdefault(key := _key(image["id"]), len(names))) < len(names):
            if names[number] != name:
                raise SourceError(
                    f"{names[number]!r} and {name!r} both have the id {key}, so their annotations "
                    "can't be told apart"
                )
            continue
        try:
            sizes.extend(max(whole_number(image.get(side) or 0), 0) for side in ("height", "width"))
        except (TypeError, ValueError, OverflowError):
            raise SourceError(
                f"images[{position}] has the width {image.get('width')!r} and the height "
                f"{image.get('height')!r}, which must be whole numbers of pixels"
            ) from None
        names.append(name)
        ids.append(int(key) if type(image["id"]) is float and key.isdecimal() else image["id"])
    if not names:
        raise SourceError("it lists no images")
    arrays = {"sizes": np.reshape(sizes, (-1, 2)), **Texts.of(names).as_arrays("names")}
    if all(type(own) is int and abs(own) < 2**63 for own in ids):
        return arrays | {"image_id": np.array(ids, np.int64)}, numbers
    return arrays | Texts.of(map(str, ids)).as_arrays("image_id"), numbers


def _owners(image_ids: list[Any], rows: Indices, numbers: dict[str, int]) -> Indices:
    """Each annotation's image, or -1. Subsets are often made by shortening only "images"."""
    keys = map(str if {*map(type, image_ids)} == {int} else _key, image_ids)
    owners = np.full(len(image_ids), -1)
    owners[rows] = np.array([numbers.get(key, -1) for key in keys], np.int64)[rows]
    if len(rows) and owners.max() < 0:
        raise SourceError(
            f"no annotation belongs to any of its images: the first has the image_id "
            f"{image_ids[rows[0]]!r}, and the first image the id {next(iter(numbers))}"
        )
    return owners


def _by_image(name: str, rows: Indices, owners: Indices, count: int) -> Arrays:
    rows = rows[owners[rows] >= 0]
    bounds = np.cumsum(np.bincount(owners[rows] + 1, minlength=count + 1))
    return {name: rows[np.argsort(owners[rows], kind="stable")], f"{name}_bounds": bounds}


def _values(annotations: Annotations) -> Arrays:
    """The arrays with a row for each annotation."""

    def bounds(ends: "array[int]") -> NDArray[Any]:
        return np.concatenate([[0], ends]).astype(np.int64)

    def sparse(name: str, texts: dict[int, str]) -> Arrays:
        rows = np.fromiter(texts, np.int64)
        return {f"{name}_rows": rows, **Texts.of(texts.values()).as_arrays(name)}

    stored, area = np.reshape(annotations.boxes, (-1, 4)), np.asarray(annotations.area)
    keypoint_bounds = bounds(annotations.keypoint_ends)
    with np.errstate(all="ignore"):
        # A box that was dragged to the left or upwards has a negative width or height.
        corners = stored[:, :2], stored[:, :2] + stored[:, 2:]
        boxes = np.hstack([np.minimum(*corners), np.maximum(*corners)]).astype(np.float32)
        area = np.where(np.isnan(area), np.abs(stored[:, 2] * stored[:, 3]), area).astype("f4")
    return {
        "boxes": boxes,
        "area": area,
        "labels": np.asarray(annotations.labels),
        "iscrowd": np.asarray(annotations.iscrowd),
        "keypoints": np.asarray(annotations.keypoints),
        "keypoints_bounds": keypoint_bounds,
        "keypoint_count": np.array(np.diff(keypoint_bounds).max(initial=0) // 3),
        "polygons_bounds": bounds(annotations.polygon_ends),
        "coordinates": _compact(np.asarray(annotations.coordinates)),
        "coordinates_bounds": bounds(annotations.coordinate_ends),
        **sparse("captions", annotations.captions),
        **sparse("codes", annotations.codes),
    }


def _compact(coordinates: NDArray[np.float64]) -> NDArray[Any]:
    """Hundredths as integers, if that loses nothing. COCO's own take two bytes each."""
    low, high = coordinates.min(initial=0), coordinates.max(initial=0)
    if not -1e7 < low <= high < 1e7:
        return coordinates
    compact = np.empty(len(coordinates), "uint16" if low >= 0 and high < 655 else "int32")
    for start in range(0, len(coordinates), _NUMBERS_AT_ONCE):
        part = slice(start, start + _NUMBERS_AT_ONCE)
        compact[part] = np.rint(coordinates[part] * 100)
        if not np.array_equal(compact[part] / 100, coordinates[part]):
            return coordinates
    return compact
