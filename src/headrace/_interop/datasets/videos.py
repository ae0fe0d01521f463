"""A Hugging Face `Dataset` with a column of the type `Video`, whose decoder is left unused."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module

from ..._errors import SourceError
from ..._sources.base import Sample
from ..._sources.fingerprint import Part
from ..._sources.samples import Samples
from ..._sources.sequence_identity import column_identity
from ..._sources.videos import usual_videos
from .hugging_face import image_column
from .image_lists import with_features
from .rows import video_columns


class VideoRows(Samples):
    """The data set's rows, with each video as its bytes or its local path."""

    note = "through its own __getitem__, with the GIL, but its videos as stored"

    def __init__(self, source: Samples, column: str) -> None:
        dataset = source._sequence
        videos = video_columns(dataset)
        features = {key: replace(dataset.features[key], decode=False) for key in videos}
        plain = with_features(dataset, features)
        super().__init__(plain, image=column, thread_safe=source._thread_safe)
        # NumPy's format would drop the zeros at the end of a file's bytes.
        self._column, self._cells = column, plain.with_format(None).select_columns(column)

    def _sample(self, index: int) -> Sample:
        sample = super()._sample(index)
        cell = sample["image"]
        if self._sequence.format["type"] is not None:
            cell = self._cells[index][self._column]
        if cell and cell["bytes"] is None and "://" in (cell["path"] or ""):
            # It lies in an archive or on a server, where only that library finds it.
            with import_module("datasets.utils.file_utils").xopen(cell["path"], "rb") as file:
                cell = file.read()
        return sample | {"image": cell}

    def sample_name(self, index: int) -> str:
        rows = self._sequence._indices
        row = index if rows is None else rows.column(0)[index].as_py()
        cell = self._sequence.data.column(self._column)[row]
        path = cell["path"].as_py() if cell.is_valid else None
        return f"row {index} of the Dataset" + (f" ({path})" if path else "")

    def identity(self) -> Iterator[Part]:
        return column_identity(self._sequence, self._column)


def with_videos(source: Samples) -> VideoRows | None:
    """None unless its samples are videos. A function from `set_transform` expects decoders."""
    dataset, form = source._sequence, source._sequence.format
    videos = [key for key in video_columns(dataset) if key in form["columns"]]
    if not videos or form["type"] not in (None, "torch", "numpy", "jax", "tensorflow"):
        return None
    given = image_column(dataset) if source._image is None else source._image
    found = usual_videos(videos) if given is None else [key for key in videos if key == given]
    if not found:
        return None
    if len(found) > 1:
        raise SourceError(
            f"{source!r} has the videos {found}: pick one, as in "
            f"Samples(dataset, image={found[0]!r})"
        )
    if (stream := dataset.features[found[0]].stream_index) is not None:
        raise SourceError(
            f"{source!r} asks for stream {stream} of each video, and the loader decodes only the "
            f"main one: if that will do, pass dataset.cast_column({found[0]!r}, Video())"
        )
    return VideoRows(source, found[0])
