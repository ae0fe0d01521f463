"""Gives a Hugging Face `Dataset`'s items, with images of our choice in place of its own."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from ..._names import class_name


def is_image_feature(feature: object) -> bool:
    return class_name(feature) == "datasets.features.image.Image"


def video_columns(dataset: Any) -> list[str]:
    video = "datasets.features.video.Video"
    return [name for name, kind in dataset.features.items() if class_name(kind) == video]


def is_image_list_feature(feature: Any) -> bool:
    """Before version 4, `datasets` also has a plain list of one feature for this."""
    if isinstance(feature, list):
        return len(feature) == 1 and is_image_feature(feature[0])
    return is_image_feature(getattr(feature, "feature", None))


def decoded_columns(dataset: Any) -> list[str]:
    """The columns whose cells its format gives as Pillow images."""
    return [
        name
        for name, kind in dataset.features.items()
        if is_image_feature(kind) and kind.decode
        if name in dataset.format["columns"]
    ]


class HuggingFaceRows:
    """For a data set without a format, or with a function from `set_transform`."""

    def __init__(self, dataset: Any, column: str) -> None:
        self._column, self._names, self._format = column, dataset.column_names, dataset.format
        self.function = self._format["format_kwargs"].get("transform")
        plain = copy.copy(dataset)
        plain.reset_format()
        self._images, self._others = plain.select_columns(column), plain.remove_columns(column)

    def image(self, index: int) -> Any:
        """As the data set decodes it."""
        return self._images[index][self._column]

    def items(
        self, function: Callable[[Any], Any] | None, indices: Sequence[int], images: list[Any]
    ) -> list[dict[str, Any]]:
        others = self._others[list(indices)] if len(self._names) > 1 else {}
        columns = {name: others.get(name, images) for name in self._names}
        given = {name: own for name, own in columns.items() if name in self._format["columns"]}
        left_out = {name: own for name, own in columns.items() if name not in given}
        made = function(given) if function else given
        if self._format["output_all_columns"]:
            made.update(left_out)
        count = len(made[next(iter(made))])
        return [{name: column[row] for name, column in made.items()} for row in range(count)]
