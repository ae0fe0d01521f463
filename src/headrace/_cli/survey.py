"""Decodes a whole source, and counts what it finds."""

import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._errors import SourceError
from .._loader import Loader
from .._machine import usable_cores
from .._sources.base import Sample
from .._sources.items import is_image_list
from .._sources.members import members_of
from .._sources.npy import is_npy
from .._sources.rare_images import TIFF_STARTS
from .._sources.source import BuiltinSource
from .._sources.videos import not_a_video
from .._steps.annotations.nested import walk
from .._steps.annotations.undeclared import undeclared
from .._steps.clips import UniformClip
from .._steps.cropping import CenterCrop
from .._steps.decoding.decode import as_encoded, whole_image
from .._steps.decoding.forms import as_video, loaded
from .._steps.decoding.metadata import JPEG_START, PNG_SIGNATURE
from .._steps.decoding.pillow import open_image
from .._steps.decoding.video import Video
from .._steps.stages import Decode, Map
from .videos import LongFilesByPath, has_videos, videos_beside

_BATCH_SIZE = 64
# Pillow may refuse a file of these formats for its metadata, so it isn't asked.
_SIGNATURES = {"JPEG": (JPEG_START,), "PNG": (PNG_SIGNATURE,), "TIFF": TIFF_STARTS}


class _Found(NamedTuple):
    """A video that decodes."""

    codec: str
    frames: int
    seconds: float


def _inspect(
    label_field: str, decode: Decode, of_videos: bool, sample: Sample, rng: object
) -> Sample:
    """Replaces a sample by facts about it. Its image stays only if masks or boxes need it."""
    reasons: list[str] = []
    if decode.boxes and label_field not in sample:  # the boxes' classes have no names
        label_field = "labels"
    annotations, label = decode._fields, sample.get(label_field, "")
    formats: list[str | None] = []
    sizes, videos, is_list = [], [], is_image_list(sample["image"])
    for number, stored in enumerate(sample["image"] if is_list else [sample["image"]]):
        try:
            if of_videos and (data := as_video(stored)):
                with Video(data, decode) as video:
                    video.check()
                    formats.append(video.container)
                    sizes.append(video.size)
                    codec = f"{video.codec} {video.pixel_format}"
                    videos.append(_Found(codec, video.frame_count, video.seconds))
                continue
            stored = loaded(stored)
            # No loader takes both videos and still images.
            if of_videos and isinstance(stored, bytes) and not is_npy(stored):
                raise not_a_video(stored)
            image = whole_image(stored, decode, lambda reason, seconds: reasons.append(reason))
        except _native.SampleFailure as failure:
            raise _native.SampleFailure(f"its image {number}: " * is_list + str(failure)) from None
        encoded = as_encoded(stored)
        formats.append("raw frames" if encoded is None else _format(bytes(encoded)))
        sizes.append(image.shape[-3:-1])
    is_class = isinstance(label, str | int | np.integer | np.bool_ | None)
    classes = [label] * is_class
    if label_field == "labels" and isinstance(label, np.ndarray) and label.dtype.kind == "i":
        classes = label.ravel().tolist()  # one for each instance
    return {
        "image": b"",
        "found images": {"formats": formats, "sizes": [size[::-1] for size in sizes]},
        "found videos": {"all": videos},
        "found slow": next(iter(reasons), ""),
        "found class": list(map(str, classes)),
        "found unnamed": list(undeclared(walk(sample), decode, *sizes[:1])),
    } | {name: sample[name] for name in ("image", *annotations) if annotations}


def _format(data: bytes) -> str | None:
    for name, start in _SIGNATURES.items():
        if data.startswith(start):
            return name
    return "NPY" if is_npy(data) else open_image(data).format


def survey(source: BuiltinSource, decode: Decode, advance: Callable[[int], None]) -> dict[str, Any]:
    """The report of `headrace check`, ready for JSON."""
    of_videos = has_videos(source)
    inspect = Map(partial(_inspect, source._label, decode, of_videos), decode=False)
    whole = Map(lambda sample, _: sample)  # without it, a mask is decoded only down to the crop
    clip = [UniformClip(1)] if of_videos else []
    steps = [inspect, decode, *clip, whole, CenterCrop(1)] if decode._fields else [inspect]
    formats, labels, sizes = Counter[str](), Counter[str](), Counter[tuple[int, int]]()
    slow, unnamed, videos = defaultdict(list), set[str](), list[_Found]()
    members = members_of(source)
    loader = Loader(
        LongFilesByPath(source) if of_videos else source,
        steps,
        batch_size=usable_cores() if of_videos else _BATCH_SIZE,  # a video may take minutes
        on_error="skip",
        shard=(0, 1),
    )
    with loader, _without_skip_warnings():
        for batch in loader:
            for slot in np.flatnonzero(batch["_valid"]).tolist():
                formats.update(batch["found images"][slot]["formats"])
                labels.update(batch["found class"][slot])
                sizes.update(batch["found images"][slot]["sizes"])
                videos += batch["found videos"][slot]["all"]
                unnamed.update(batch["found unnamed"][slot])
                if reason := batch["found slow"][slot]:
                    slow[reason].append(members.name(int(batch["_index"][slot])))
            advance(len(batch["_index"]))
    return {
        "source": repr(source),
        "samples": len(source),
        "damaged": [{"index": error.index, "error": str(error)} for error in loader.errors],
        "unnamed": sorted(unnamed),
        "formats": dict(formats.most_common()),
        "sizes": _spread(sizes),
        "classes": _by_class(labels, source.classes),
        "slow": dict(slow),
        "videos_left_out": {} if of_videos else dict(videos_beside(source)),
    } | ({"videos": _summary(videos)} if videos else {})


@contextlib.contextmanager
def _without_skip_warnings() -> Iterator[None]:
    """The report lists the skipped samples anyway."""

    def is_no_skip(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith("skipped ")

    (log := logging.getLogger("headrace")).addFilter(is_no_skip)
    try:
        yield
    finally:
        log.removeFilter(is_no_skip)


def _spread(sizes: Counter[tuple[int, int]]) -> dict[str, dict[str, int]]:
    if not sizes:
        raise SourceError("no readable sample has an image: their lists are all empty")
    ordered = sorted(sizes, key=lambda size: size[0] * size[1])
    reached = np.cumsum([sizes[size] for size in ordered])
    picks = {
        "smallest": ordered[0],
        "median": ordered[np.searchsorted(reached, reached[-1] / 2)],
        "largest": ordered[-1],
        "commonest": sizes.most_common(1)[0][0],
    }
    return {
        name: {"width": size[0], "height": size[1], "samples": sizes[size]}
        for name, size in picks.items()
    }


def _summary(videos: list[_Found]) -> dict[str, Any]:
    ordered = sorted(videos, key=lambda video: video.frames)
    picks = {"shortest": ordered[0], "median": ordered[len(ordered) // 2], "longest": ordered[-1]}
    return {
        "codecs": dict(Counter(video.codec for video in videos).most_common()),
        "lengths": {name: {"frames": v.frames, "seconds": v.seconds} for name, v in picks.items()},
        "frames": sum(video.frames for video in videos),
        "seconds": sum(video.seconds for video in videos),
    }


def _by_class(labels: Counter[str], classes: list[str] | dict[int, str]) -> dict[str, int]:
    """Samples or boxes in each class, largest first, including classes with none to read."""
    pairs = classes.items() if isinstance(classes, dict) else enumerate(classes)
    names = {str(label): name for label, name in pairs if name}
    counts = Counter(dict.fromkeys(names.values(), 0))
    for label, count in labels.items():
        counts[names.get(label, label)] += count
    del counts[""]
    return dict(counts.most_common())
