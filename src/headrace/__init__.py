"""Headrace feeds images to training loops: a source, a list of steps, a loader.

The names here are the whole public interface.
"""

from ._decode import decode
from ._errors import Error, SampleError, SourceError
from ._ingest import ingest
from ._loader import Loader
from ._order import Repeated, Weighted
from ._sources.cassandra.source import Cassandra
from ._sources.clips.source import ArrowClips
from ._sources.csv.source import CSV
from ._sources.field import Field
from ._sources.folder import Folder
from ._sources.stream import Stream
from ._sources.tfrecord.source import TFRecord
from ._sources.views import Concat, Subset
from ._stats import Stats
from ._steps import (
    CenterCrop,
    Decode,
    Map,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomVerticalFlip,
    Resize,
)

__version__ = "0.1.0"

__all__ = [
    "CSV",
    "ArrowClips",
    "Cassandra",
    "CenterCrop",
    "Concat",
    "Decode",
    "Error",
    "Field",
    "Folder",
    "Loader",
    "Map",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Repeated",
    "Resize",
    "SampleError",
    "SourceError",
    "Stats",
    "Stream",
    "Subset",
    "TFRecord",
    "Weighted",
    "decode",
    "ingest",
]
