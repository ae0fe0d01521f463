"""Translates a chain of transforms, for as long as steps give the library's result."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple

from ..._steps import Normalize, Step
from ..._steps.colour import Grayscale
from ..._steps.fused import all_steps
from ..._steps.plan import check_order
from ..._steps.policies import RandomApply, RandomChoice
from . import open_clip, timm, torchvision
from .objects import described, flattened, kind
from .state import Change, Form, Rule, State, Unsupported, require, with_floats
from .transformers import is_processor, processor_rule

_RULES: dict[str, dict[str, Rule]] = {
    "torchvision": torchvision.V1_RULES,
    "torchvision v2": torchvision.V2_RULES,
    "timm": timm.RULES,
    "OpenCLIP": open_clip.RULES,
    "torch": {"Identity": lambda _, state: Change([], state)},
}
# A step refuses an argument, or the library's version has other attributes than a rule reads.
_REFUSALS = (Unsupported, ValueError, TypeError, AttributeError, LookupError, ArithmeticError)


class Translation(NamedTuple):
    steps: tuple[Step, ...]  # native, for the longest start of the chain that can be
    rest: tuple[Callable[[Any], Any], ...]  # to be called in turn on their result, in `form`
    form: Form


def translate_start(transform: object, channels: int = 3) -> Translation:
    """For a chain that is given a Pillow image: RGB, or with `channels=1` grey."""
    run = Run(State(channels=channels))
    rest = dropwhile(lambda part: _is_library_call(part) and run.add(part), flattened(transform))
    kept = tuple(rest)
    return Translation(run.finished(), kept, run.state.form)


def _is_library_call(part: object) -> bool:
    """A library can't call our steps, and a processor would give it a dict."""
    return not (isinstance(part, Step) or is_processor(part))


def translate_processor(processor: object) -> tuple[Step, ...] | None:
    """For a Hugging Face processor that is called with default arguments on RGB images."""
    run = Run(State())
    return run.finished() if is_processor(processor) and run.add(processor) else None


class Run:
    """Native steps, and the library's image after them."""

    def __init__(self, state: State, unplaced: Iterable[str] = ()) -> None:
        self.state = state
        self.steps: list[Step] = []
        self.unplaced = list(unplaced)  # the names of the last transforms, if they needed no step

    def add(self, transform: Any) -> bool:
        """Returns False, and adds nothing, if the transform must run as Python."""
        try:
            steps, state = _change(transform, self.state)
            if not is_native(transform):  # the plan refuses those with a clearer error
                late = dropwhile(lambda s: not isinstance(s, Normalize), [*self.steps, *steps])
                check_order(late)
        except _REFUSALS:
            return False
        if not isinstance(transform, Step):
            self.unplaced.append(described(transform))
        self.extend(steps, state, is_own=isinstance(transform, Step))
        return True

    def extend(self, steps: Sequence[Step], state: State, *, is_own: bool = False) -> None:
        self.state = state
        if is_own and not any(isinstance(step, Normalize) for step in steps):
            self.steps += steps
        elif steps:
            self.steps += [noted(step, self.unplaced) for step in steps]
            self.unplaced = []

    def finished(self) -> tuple[Step, ...]:
        """The steps, which now make the values that the library would hold."""
        self.extend(*with_floats(self.state))
        if self.steps and self.unplaced:
            self.steps[-1], self.unplaced = noted(self.steps[-1], self.unplaced), []
        return tuple(self.steps)


def is_native(transform: Any) -> bool:
    return all(isinstance(held, Step) for held in all_steps([transform]))


def noted(step: Step, names: Sequence[str]) -> Step:
    """A copy that knows which transforms it stands for, for `explain()`."""
    if names:
        step = copy(step)
        step._settle(_stands_for=(*step._stands_for, *names))
    return step


def _change(transform: Any, state: State) -> Change:
    if isinstance(transform, Step):
        return _own_step(transform, state)
    # Pillow would multiply the colours by alpha.
    require(state.stored_floats or state.channels in (0, 1, 3))
    library, name = kind(transform)
    match library, name:
        case ("torchvision" | "torchvision v2", "RandomApply"):
            return _applied(transform.transforms, transform.p, state)
        case ("OpenCLIP", "color_jitter" | "gray_scale"):
            return _applied([transform.transf], transform.p, state)
        case ("torchvision" | "torchvision v2", "RandomChoice"):
            choices = [_branch([choice], state) for choice in transform.transforms]
            return Change([RandomChoice(choices, transform.p)], state)
        case ("transformers", _):
            return processor_rule(transform, state)
    return _RULES.get(library, {}).get(name, torchvision.function)(transform, state)


def _own_step(step: Step, state: State) -> Change:
    if isinstance(step, Normalize):
        return Change([step], state._replace(form="tensor", white=None, normalized=True))
    if is_native(step):
        counts = {
            held.num_output_channels for held in all_steps([step]) if isinstance(held, Grayscale)
        }
        counts |= set() if isinstance(step, Grayscale) else {state.channels}
        channels = counts.pop() if len(counts) == 1 else 0
        return Change([step], state._replace(channels=channels))
    if isinstance(step, RandomChoice):
        choices = [_branch(choice, state) for choice in step._branches]
        return Change([replace(step, transforms=choices)], state)
    if isinstance(step, RandomApply):
        return _applied(step.transforms, step.p, state)
    raise Unsupported


def _applied(transforms: Iterable[Any], p: float, state: State) -> Change:
    steps = _branch(transforms, state)
    return Change([RandomApply(steps, p)] if steps else [], state)


def _branch(transforms: Iterable[Any], state: State) -> list[Step]:
    """Steps that may or may not run, and so must leave the library the same kind of image."""
    run = Run(state)
    require(all(run.add(part) for given in transforms for part in flattened(given)))
    require(run.state == state)
    return run.steps
