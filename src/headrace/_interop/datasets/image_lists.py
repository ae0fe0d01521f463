"""A Hugging Face `Dataset` with columns of the type `List(Image())`."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from ..._sources.base import Sample
from ..._sources.items import ImageList, usual_key
from ..._sources.samples import Samples
from ..._steps import Decode
from .rows import is_image_feature, is_image_list_feature


class ImageListRows(Samples):
    """A null in a column of lists of images is a sample without any."""

    further: Sequence[str] = ()  # such columns beside the sample's own
    note = ""  # for explain()

    def _sample(self, index: int) -> Sample:
        sample = super()._sample(index)
        for name in ("image", *self.further):
            images = sample.get(name)  # a format may have stacked them
            sample[name] = ImageList(() if images is None else images)
        return sample

    def sample_name(self, index: int) -> str:
        return f"row {index} of the Dataset"


def with_lists(source: Samples, decode: Decode | None) -> ImageListRows | None:
    """None unless its images are lists. Without `decode`, the data set decodes them itself."""
    dataset, form = source._sequence, source._sequence.format
    column = _list_column(dataset, source._image)
    if column is None or column not in form["columns"] or form["type"] == "custom":
        return None
    named = [key for key in (decode.images if decode else ()) if key != column]
    further = [key for key in named if is_image_list_feature(dataset.features.get(key))]
    # The data set turns each photo upright, also for a Decode that would not.
    may_decode = decode and decode.exif and form["type"] is None
    encoded = [key for key in (column, *further) if may_decode and can_stay_encoded(dataset, key)]
    rows = ImageListRows(
        _undecoded(dataset, encoded), image=column, thread_safe=source._thread_safe
    )
    rows.further = further
    if column in encoded:
        rows.note = "through its own __getitem__, with the GIL, but its images as stored"
    return rows


def _list_column(dataset: Any, given: object) -> str | None:
    """The column with the images, if it holds lists and there can be no doubt."""
    lists = [key for key, feature in dataset.features.items() if is_image_list_feature(feature)]
    if given is not None or "image" in dataset.features:
        return next((key for key in lists if key == (given or "image")), None)
    singles = [key for key, feature in dataset.features.items() if is_image_feature(feature)]
    return None if usual_key(singles) else usual_key(lists)


def _undecoded(dataset: Any, keys: Sequence[str]) -> Any:
    """A data set that gives the files of those columns."""
    changed = {}
    for key in keys:
        image = replace(_image_of(feature := dataset.features[key]), decode=False)
        changed[key] = [image] if type(feature) is list else replace(feature, feature=image)
    return with_features(dataset, changed)


def with_features(dataset: Any, changed: dict[str, Any]) -> Any:
    """A copy that shares the table. Its own `cast_column` would rewrite that."""
    features = dataset.features.copy()
    for key, feature in changed.items():
        features[key] = feature
    plain = copy.copy(dataset)
    plain._info = copy.copy(dataset.info)
    plain._info.features = features
    return plain


def can_stay_encoded(dataset: Any, key: str) -> bool:
    """Whether it is a column of lists of images, whose files we can read and decode as it would."""
    if not is_image_list_feature(feature := dataset.features.get(key)):
        return False
    return _image_of(feature).mode is None and not _has_urls(dataset.data.column(key))


def _image_of(feature: Any) -> Any:
    return feature[0] if type(feature) is list else feature.feature


def _has_urls(column: Any) -> bool:
    """Whether some images lie in an archive or on a server, where only the data set finds them."""
    for cells in (chunk.flatten() for chunk in column.chunks):
        paths = pc.struct_field(cells, "path").filter(pc.struct_field(cells, "bytes").is_null())
        if pc.any(pc.match_substring(paths, "://")).as_py():
            return True
    return False
