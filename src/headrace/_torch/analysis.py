"""Works out which of a loader's work the engine can do, without changing its batches."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import default_collate

from .._interop.intercepting import intercepted
from .._interop.lazy_image import LazyImage, Use, ready_result
from .._interop.random_state import try_out
from .._interop.transforms import Translation, translate_processor, translate_start
from .._interop.transforms.objects import kind, leaves
from .._steps import PillowDecode, Step, Views
from .._steps.fused import is_random
from .._steps.plan import make_plan
from .parts import NotUnderstoodError, Part, fetches_together, locator, parts_of

TRIAL_SAMPLES = 2
VIEWS = "views"  # their name, where an image is transformed several times
_MOST_PIPELINES = 8  # each has its own threads


class Work(NamedTuple):
    """What the engine makes of each image of a part."""

    decode: PillowDecode
    translations: tuple[Translation, ...]  # one for each time that the image is transformed
    # Set if a function calls the transforms: see Note [Functions that call a transform].
    uses: tuple[Use, ...] = ()
    stored_mode: str | None = None  # if nothing converts the images: the one that this is for

    @property
    def steps(self) -> list[Step]:
        chains = [translation.steps for translation in self.translations]
        return [self.decode, *(chains[0] if len(chains) == 1 else [Views({VIEWS: chains})])]


class Analysis:
    """Raises `NotUnderstoodError`. It holds for the data set and its transform as they are now."""

    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any]) -> None:
        self.dataset, self.own_collate_fn = dataset, collate_fn
        self.collate_fn = collate_fn
        parts = parts_of(dataset)
        if torch.get_default_dtype() != torch.float32:
            raise NotUnderstoodError("the default dtype is not float32. Cast batches in your loop")
        self.locate, self.together = locator(dataset, parts), fetches_together(dataset)
        self.work = {part: self._work(part) for part in parts.values()}
        self.groups: list[list[Part]] = []  # of the parts that share a pipeline
        for part, work in self.work.items():
            if same := [own for own in self.groups if self.work[own[0]].steps == work.steps]:
                same[0].append(part)
            else:
                self.groups.append([part])
        if not 0 < len(self.groups) <= _MOST_PIPELINES:
            raise NotUnderstoodError(
                f"the data sets have {len(self.groups)} different transforms, and it takes from 1 "
                f"to {_MOST_PIPELINES}. Let them share one"
            )
        ragged = not self.is_stacked
        self.plans = [make_plan(self.work[own[0]].steps, ragged) for own in self.groups]

    @property
    def python_transforms(self) -> list[Any]:
        """The first of each chain that has no native step."""
        chains = (own for work in self.work.values() for own in work.translations)
        return [chain.rest[0] for chain in chains if chain.rest]

    @property
    def calls_functions(self) -> bool:
        """Whether any code of the user's runs, apart from the transforms."""
        has_own = any(part.runs_python or work.uses for part, work in self.work.items())
        return has_own or self.collate_fn is not default_collate

    @property
    def is_stacked(self) -> bool:
        """Whether the engine's batch of images is the one that torch would make."""
        return (
            self.collate_fn is default_collate
            and len(self.groups) == 1
            and not self.python_transforms
            and not any(w.uses or w.translations[0].form == "pillow" for w in self.work.values())
        )

    def describe(self) -> Iterator[str]:
        for parts in self.groups:
            work = self.work[parts[0]]
            yield from (f"source: {part.source!r}" for part in parts)
            yield f"native: {work.decode!r}"
            for chain in work.translations:
                yield from (f"native: {step!r}" for step in chain.steps)
                yield from (f"Python: {name_of(transform)}" for transform in chain.rest)

    def _work(self, part: Part) -> Work:
        if type(part) is Part and part.transform is not None:
            channels = 1 if part.decode.mode == "L" else 3
            translation = translate_start(part.transform, channels=channels)
            if translation.steps or not translation.rest:
                return Work(part.decode, (translation,))
        given = part.transform
        if not part.intercept():
            self.collate_fn = intercepted(self.own_collate_fn, ready_result)
            if self.collate_fn is self.own_collate_fn:
                raise NotUnderstoodError(_no_transform(given))
        return self._tried(part)

    def _tried(self, part: Part) -> Work:
        """Runs the user's functions on lazy images, to see which transforms they call."""
        indices = [0] * TRIAL_SAMPLES
        originals = [dataclasses.replace(part.original(index), met=[]) for index in indices]

        def work() -> None:
            items = part.items(indices, [LazyImage(original) for original in originals])
            with contextlib.suppress(Exception):  # it may need a whole batch
                self.collate_fn(items)

        try:
            random_use, stored_mode = try_out(work), part.open(0).mode
        except Exception as error:
            raise NotUnderstoodError(f"a trial on the first sample raised {error!r}") from error
        met = originals[0].met or []
        modes = {mode for _, mode in met}
        if len(modes) != 1 or any(original.was_decoded for original in originals):
            raise NotUnderstoodError(
                'a function does more than convert("RGB") and pass each image by itself to a '
                "transform, or to a processor with no option but return_tensors. Move the rest "
                "into the Compose, after its crop or resize"
            )
        mode: Any = modes.pop()
        if (mode or stored_mode) not in ("RGB", "L"):
            raise NotUnderstoodError(f'the images have the mode {stored_mode}. Add convert("RGB")')
        channels = len(mode or stored_mode)
        translations = tuple(_translated(transform, channels) for transform, _ in met)
        steps = (step for chain in translations for step in chain.steps)
        if random_use.sets and is_random(steps):
            raise NotUnderstoodError(
                "a function seeds or restores a random generator, which native steps would not "
                "follow. To move a mask with its image, use headrace.Loader with Decode(masks=...)"
            )
        decode = dataclasses.replace(part.decode, mode=mode or "unchanged")
        uses = tuple(Use(id(transform), given) for transform, given in met)
        return Work(decode, translations, uses, None if mode else stored_mode)


def _translated(transform: Any, channels: int) -> Translation:
    if (steps := translate_processor(transform)) is None:
        return translate_start(transform, channels=channels)
    if channels != 3:
        raise NotUnderstoodError('the processor gets grey images. Add convert("RGB")')
    return Translation(steps, (), "tensor")


def _no_transform(given: object) -> str:
    rest = () if given is None else translate_start(given).rest
    found = f"{name_of(rest[0])} has no native step" if rest else "it finds no transform"
    return (
        f"{found}. Give the data set a transform that starts with a crop or a resize from "
        "torchvision, timm or OpenCLIP. A function may call such a transform or a Hugging Face "
        "processor, if that is built outside it"
    )


def name_of(transform: object) -> str:
    """Of a transform that only chooses among others, it names the user's own in it."""
    own = next((leaf for leaf in leaves([transform]) if not kind(leaf)[0]), transform)
    return str(getattr(own, "__name__", type(own).__name__))
