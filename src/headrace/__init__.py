"""Headrace feeds images to training loops: a source, a list of steps, a loader.

The names here are the whole public interface. Each is imported when it is first used.
"""

from importlib import import_module as _import_module

__version__ = "0.1.0"

_NAMES = {
    "_decode": "decode",
    "_errors": "Error SampleError SourceError",
    "_ingest": "ingest",
    "_loader": "Loader",
    "_order": "BlockShuffle Repeated Weighted",
    "_ray.options": "RayWorkers",
    "_sources.cassandra.source": "Cassandra",
    "_sources.clips.source": "ArrowClips",
    "_sources.csv.source": "CSV",
    "_sources.field": "Field",
    "_sources.folder": "Folder",
    "_sources.samples": "Samples",
    "_sources.stream": "Stream",
    "_sources.tables.source": "Arrow Parquet",
    "_sources.tfrecord.source": "TFRecord",
    "_sources.views": "Concat Subset",
    "_sources.webdataset.source": "WebDataset",
    "_stats": "Stats",
    "_steps": (
        "CenterCrop ColorJitter Decode GaussianBlur Map Normalize Pad RandAugment RandomAffine "
        "RandomApply RandomChoice RandomCrop RandomErasing RandomGrayscale RandomHorizontalFlip "
        "RandomResize RandomResizedCrop RandomRotation RandomSolarize RandomVerticalFlip Resize "
        "SanitizeBoundingBoxes TrivialAugmentWide Views"
    ),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
    globals()[name] = found = getattr(_import_module(f"headrace.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
