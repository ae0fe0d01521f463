"""Turns what `Loader(steps=)` takes into our steps, with Python ones where no others will do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..._steps import Decode, Map, Step, Views
from ..._steps.base import checked_steps
from ..._steps.stages import PillowDecode
from .annotations import Annotations
from .chain import Run, is_native, noted, translate_processor
from .floats import no_float_step
from .objects import TORCHVISION, described, flattened, kind, leaves
from .python import PythonStep, PythonTransforms
from .state import State, with_floats
from .transformers import decode_for, is_processor

# These show that a chain has a Pillow image before them.
_TAKE_PILLOW = (
    "ToTensor",
    "PILToTensor",
    "ToImage",
    "MaybeToTensor",
    "MaybePILToTensor",
    "ToNumpy",
)
# These give the same kind of image as they get, so steps can go on after them.
_KEEP_FORM = {
    *("Resize", "RandomResizedCrop", "RandomResize", "RandomShortestSize", "ScaleJitter"),
    *("RandomIoUCrop", "RandomZoomOut", "ElasticTransform", "CenterCrop", "RandomCrop", "Pad"),
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomRotation", "RandomAffine"),
    *("RandomPerspective", "RandomPhotometricDistort", "RandomChannelPermutation", "ColorJitter"),
    *("JPEG", "GaussianNoise", "GaussianBlur", "RandomErasing", "AugMix", "AugMixAugment"),
    *("RandomResizedCropAndInterpolation", "ResizeKeepRatio", "SanitizeBoundingBoxes"),
}
_WITH_ALPHA = 4


def to_steps(steps: object) -> tuple[Step, ...]:
    """`steps` is another library's transform, or a list of such and of our steps.

    Give it all at once, since what a transform does depends on those before it.
    """
    given = checked_steps("steps", steps)
    if not any(map(_is_foreign, given)):
        return given
    parts = list(checked_steps("steps", [part for one in given for part in flattened(one)]))
    _add_background(parts)
    decode = next((part for part in parts if isinstance(part, Decode)), Decode())
    # With "unchanged" there may be alpha, except as Pillow decodes.
    channels = decode._channels or (0 if isinstance(decode, PillowDecode) else _WITH_ALPHA)
    boxes = len(decode.boxes)
    first = State(channels=channels, has_boxes=boxes == 1, may_have_typed_boxes=not boxes)
    floats = first._replace(form="tensor", stored_floats=True)
    run = Run(floats if decode._as_floats else _first_state(parts, first))
    made: list[Step] = []
    while parts:
        part = parts[0]
        if isinstance(part, Map):
            made += [*run.finished(), parts.pop(0)]
            may_change = part.decode and run.state.channels != _WITH_ALPHA
            run = Run(run.state._replace(channels=0) if may_change else run.state, run.unplaced)
        elif isinstance(part, Views):
            _add_views(run, parts.pop(0))
        elif not (_is_foreign(part) and _follows_floats(run)) and run.add(part):
            del parts[0]
        elif decode._as_floats:
            raise no_float_step(part)
        elif any(isinstance(step, Views) for step in run.steps):
            raise ValueError(f"{described(part)} runs as Python on one image: put it before Views")
        else:
            made += run.finished()
            python, run = _python_step(parts, run.state, decode)
            made.append(PythonStep(python))
    made += run.finished()
    if all(isinstance(step, Map) and not step.decode for step in made):
        made.append(noted(Decode(), run.unplaced))
    return tuple(made)


def _add_background(parts: list[Any]) -> None:
    """A processor that comes first may blend in alpha, which decoding would drop before it."""
    at = next((n for n, part in enumerate(parts) if not isinstance(part, Map) or part.decode), 0)
    later = parts[at:]
    decode = later.pop(0) if later and type(later[0]) is Decode else Decode()
    is_plain = decode.mode is None and decode.background is None and not decode._as_floats
    if not (is_plain and later) or translate_processor(later[0]) is None:
        return
    if white := decode_for(later[0]).background:
        parts[at:] = [replace(decode, background=white), *later]


def _is_foreign(step: Any) -> bool:
    if isinstance(step, Views):
        return any(_is_foreign(held) for view in _each_view(step) for held in view)
    return not is_native(step)


def _follows_floats(run: Run) -> bool:
    """Whether a Map has been given floats, which no native step takes."""
    return run.state.normalized and not run.steps


def _each_view(step: Views) -> list[tuple[Any, ...]]:
    groups = [v if v and isinstance(v[0], tuple) else [v] for v in step.views.values()]
    return [view for group in groups for view in group]


def _first_state(parts: Sequence[Any], pillow: State) -> State:
    """A chain starts with a Pillow image, unless it shows that it was written for tensors."""
    paths = (_each_view(part)[0] if isinstance(part, Views) else [part] for part in parts)
    converts = False  # v2's conversions pass a Pillow image on, so they are no proof
    for part in leaves(held for path in paths for held in path):
        library, name = kind(part)
        if isinstance(part, Step):
            continue
        if not library or name == "Lambda" or (library, name) == ("torchvision v2", "ToPILImage"):
            break
        if name in _TAKE_PILLOW:
            return pillow
        if name in ("ToPILImage", "Normalize"):
            has_floats = name == "Normalize" and not converts
            return pillow._replace(form="tensor", white=1.0 if has_floats else None)
        converts |= name in ("ToDtype", "ConvertImageDtype")
    return pillow._replace(form="tensor") if converts else pillow


def _python_step(parts: list[Any], before: State, decode: Decode) -> tuple[PythonTransforms, Run]:
    """Takes the transforms that run as Python from the start of `parts`."""
    transforms = [parts.pop(0)]
    if own := next((leaf for leaf in leaves(transforms) if isinstance(leaf, Step)), None):
        raise ValueError(
            f"{type(transforms[0]).__name__} holds a transform that runs as Python, so it can't "
            f"also hold {own!r}: use the other library's transform for that too"
        )
    pillow = State(
        channels=0, has_boxes=before.has_boxes, may_have_typed_boxes=before.may_have_typed_boxes
    )
    known = before if _keeps_form(transforms[0]) and not before.has_floats else None
    while parts and not _has_step(parts[0]):
        if Run(known).add(parts[0]) if known else _takes_pillow(parts, pillow):
            break
        transforms.append(parts.pop(0))
        known = known if _keeps_form(transforms[-1]) else None
    later = () if known or any(map(_has_step, parts)) else tuple(parts)
    # Whatever moves pixels in `later` may have to do so in Python too.
    annotations = Annotations.of([*transforms, *later], decode)
    python = PythonTransforms(tuple(transforms), before.form, annotations, later, bool(parts))
    return python, Run(known or (pillow if later else _first_state(parts, pillow)))


def _keeps_form(transform: object) -> bool:
    kinds = map(kind, leaves([transform]))
    return all(library in (*TORCHVISION, "timm") and name in _KEEP_FORM for library, name in kinds)


def _has_step(part: Any) -> bool:
    return any(isinstance(leaf, Step) for leaf in leaves([part]))


def _takes_pillow(parts: Sequence[Any], pillow: State) -> bool:
    """Whether steps can stand for the first of these, up to one that shows what they are given."""
    run = Run(pillow)
    for at, part in enumerate(parts):
        if not run.add(part):
            break
        if kind(part)[1] in _TAKE_PILLOW or is_processor(part):
            # It would gain nothing to leave Python only for the conversion.
            return bool(run.steps) or all(map(run.add, parts[at + 1 : at + 2]))
    return False


def _add_views(run: Run, step: Views) -> None:
    runs = [_view(view, run.state) for view in _each_view(step)]
    # If all views end alike, later transforms can go on from there.
    are_alike = len({own.state for own in runs}) == 1
    for own in [] if are_alike else runs:
        own.extend(*with_floats(own.state))
    made = iter(own.steps for own in runs)
    views = {
        name: [next(made) for _ in given] if given and isinstance(given[0], tuple) else next(made)
        for name, given in step.views.items()
    }
    run.extend([Views(views)], max((own.state for own in runs), key=lambda s: s.normalized))


def _view(transforms: Sequence[Any], state: State) -> Run:
    run = Run(state)
    for part in (part for given in transforms for part in flattened(given)):
        if not run.add(part):
            if state.stored_floats:
                raise no_float_step(part)
            raise ValueError(
                f"Views holds only native steps, and {described(part)} would run as Python there: "
                "put it before Views. For several views of one name, write [[first], [second]]"
            )
    return run
