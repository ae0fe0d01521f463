"""A labelled picture of a batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from .. import _native
from .._errors import SampleError
from .._sources.items import is_image_list
from .._sources.members import members_of
from .._sources.source import BuiltinSource
from .._steps import Decode, Step
from .._steps.clips import FRAME_INDICES, UniformClip
from .._steps.decoding.decode import whole_image
from .._steps.decoding.forms import as_video, is_transformed
from .._steps.fused import FusedSteps, View
from .overlays import SMALLEST_SIDE, find_overlays, label_name, on_host, overlaid, printable

_SHEET_WIDTH, _GAP, _TITLE_HEIGHT = 1400, 4, 20
_MOST_FRAMES = 8
FRAMES_OF_A_VIDEO = 4  # where no step picks them; uncropped, so many fill a row

Load = Callable[[object, Step], Any]  # what a loader makes of one image, with the channels last


def draw_batch(
    batch: Mapping[str, Any],
    count: int,
    source: BuiltinSource,
    last: FusedSteps | None,
    channels_first: bool,
    load: Load,
) -> Image.Image:
    """Draws `count` samples, each as a strip of its images or frames. `last` made the batch."""
    final = last or FusedSteps(Decode(), decodes=True)
    if not last and isinstance(batch["image"], list) and not is_transformed(batch["image"][0]):
        batch, channels_first = {**batch, "image": _decoded(batch, count, source, load)}, False
    stacks = [
        images
        for name, listed in dict.fromkeys((view.name, view.listed) for view in final.views)
        for images in (batch[name] if listed else [batch[name]])
    ]

    views = [*final.views, *final.views[:1] * len(final.decode.images)]
    stacks += [batch[name] for name in final.decode.images]
    of_images = {*(view.name for view in views), *final.decode.images}

    def strip(slot: int) -> Iterator[Image.Image]:
        fields = {name: column[slot] for name, column in batch.items() if name not in of_images}
        overlays = find_overlays(
            fields, final.decode, source._classes.get("labels", source.classes)
        )
        for number, (view, images) in enumerate(zip(views, stacks, strict=True)):
            if number == len(final.views):  # a further image may have another resolution
                overlays = find_overlays({}, Decode(), ())
            listed = images[slot] if isinstance(images[slot], list) else [images[slot]]
            if getattr(images[slot], "ndim", 0) > 3:  # as floats, a whole clip may be gigabytes
                picked = _spread_over(len(clip := on_host(images[slot])))
                levels = _levels(clip[picked], view, channels_first)
                yield from map(overlaid, levels, repeat(overlays), picked)
                continue
            frames = [f for one in listed for f in _levels(on_host(one), view, channels_first)]
            frames = frames or [np.full((1, SMALLEST_SIDE, 3), 255)]  # an empty list
            for frame in _spread_over(len(frames)):
                yield overlaid(frames[frame], overlays, None)

    slots = range(min(count, len(batch["_index"])))
    return _sheet([(_title(batch, n, source), _side_by_side(list(strip(n)))) for n in slots])


def _spread_over(frame_count: int) -> list[int]:
    return sorted({round(at) for at in np.linspace(0, frame_count - 1, _MOST_FRAMES)})


def _decoded(batch: Mapping[str, Any], count: int, source: BuiltinSource, load: Load) -> list[Any]:
    """Decodes the images of a loader that hands them over as stored."""
    images: list[Any] = []
    for image, index in zip(batch["image"][:count], batch["_index"].tolist(), strict=False):
        try:
            if is_image_list(image):
                images.append([whole_image(one, Decode()) for one in image])
            elif video := as_video(image):
                images.append(_some_frames(video, load))
            else:
                images.append(whole_image(image, Decode()))
        except _native.SampleFailure as failure:
            raise SampleError(f"{members_of(source).name(index)}: {failure}", index) from None
    return images


def _some_frames(video: object, load: Load) -> Any:
    try:
        return load(video, UniformClip(FRAMES_OF_A_VIDEO))
    except SampleError as error:  # which names it as that loader's only sample
        raise _native.SampleFailure(str(error).partition(": ")[2]) from None


def _title(batch: Mapping[str, Any], slot: int, source: BuiltinSource) -> str:
    """A sample's caption: its label, else its first text field, else its name in the source."""
    texts = (v[slot] for v in batch.values() if isinstance(v, list) and isinstance(v[0], str))
    if isinstance(captions := batch.get("captions"), list) and isinstance(captions[slot], list):
        texts = (text for text in captions[slot])
    is_of_boxes = source._label == "labels" and "boxes" in batch
    label = batch[source._label][slot] if source._label in batch and not is_of_boxes else None
    if isinstance(label, str) or getattr(label, "shape", None) in ((), (1,)):
        title = label_name(on_host(label).item(), source.classes)
    else:
        title = next(texts, None) or _name(source, int(batch["_index"][slot]))
    shown = f"{title:.4g}" if isinstance(title, float) else str(title)
    if getattr(batch.get(FRAME_INDICES), "ndim", 0) == 2:
        shown += ", frames {} to {}".format(*on_host(batch[FRAME_INDICES][slot])[[0, -1]])
    return shown if on_host(batch["_valid"][slot]) else f"(stand-in) {shown}"


def _name(source: BuiltinSource, index: int) -> str:
    """The sample's key, with "#" before a bare number so that it doesn't look like a label."""
    key = members_of(source).key(index)
    return f"#{key}" if key.isdecimal() else key


def _levels(image: NDArray[Any], view: View, channels_first: bool) -> NDArray[Any]:
    """Undoes the layout and normalizing, to give (T, H, W, 3) levels from 0 to 255."""
    frames = image.reshape(-1, *image.shape[-3:]).astype(np.float64)
    frames = np.moveaxis(frames, 1, -1) if channels_first else frames
    if view.normalize:
        frames = (frames * view.normalize.std + view.normalize.mean) * 255
    frames = frames[..., [0, 1, 2] if frames.shape[-1] >= 3 else [0, 0, 0]]
    if view.from_floats or not (view.normalize or image.dtype == np.uint8):
        frames = _stretched(frames, spare_percent=2 if view.from_floats else 0)
    return np.asarray(np.nan_to_num(frames).clip(0, 255))


def _stretched(values: NDArray[Any], spare_percent: float) -> NDArray[Any]:
    """For values of an unknown scale. A few extremes, unless spared, would hide all others."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [spare_percent, 100 - spare_percent]) if known.size else (0, 1)
    return np.asarray((values - low) * 255 / ((high - low) or 1))


def _side_by_side(images: list[Image.Image]) -> Image.Image:
    width = max(sum(image.width + 1 for image in images) - 1, SMALLEST_SIDE)  # for the title
    size = width, max(image.height for image in images)
    joined, left = Image.new("RGB", size, "white"), 0
    for image in images:
        joined.paste(image, (left, 0))
        left += image.width + 1
    return joined


def _sheet(tiles: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """Lays the images out in rows, each with its title below."""
    corners, left, top, right, bottom = [], _GAP, _GAP, 0, 0
    for _, image in tiles:
        if left > _GAP and left + image.width > _SHEET_WIDTH:
            left, top = _GAP, bottom
        corners.append((left, top))
        left += image.width + _GAP
        right, bottom = max(right, left), max(bottom, top + image.height + _TITLE_HEIGHT)
    made, font = Image.new("RGB", (right, bottom), "white"), ImageFont.load_default(13)
    for (title, image), (left, top) in zip(tiles, corners, strict=True):
        made.paste(image, (left, top))
        text = printable(title)
        while len(text) > 3 and font.getlength(text) > image.width:
            text = text[:-4] + "..."
        ImageDraw.Draw(made).text((left, top + image.height + 1), text, "black", font)
    return made
