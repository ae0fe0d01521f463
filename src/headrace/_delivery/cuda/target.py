"""The loader's `device` and `decoder` arguments."""

import ctypes
import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ... import _checks as checks
from ..._checks import import_extra
from ..._errors import Error
from ..._machine import instruction_set
from ..._process import ForkGuard
from ..._steps import Decode
from ..._steps.fused import FusedSteps, View
from ..._steps.plan import Plan
from .stream import Format
from .uploader import KernelUploader, Uploader

_fork_guard = ForkGuard("CUDA")


@dataclass(frozen=True)
class Target:
    framework: str
    index: int | None  # None for the current device
    decodes: bool

    def current_index(self) -> int:
        _fork_guard.start()
        framework = self._framework()
        count = framework.gpu_count()
        if (self.index or 0) >= count:
            raise Error(f'device="{self}", but {self.framework} found {_gpus(count)}')
        return int(framework.current_index() if self.index is None else self.index)

    def open(self, plan: Plan, layout: str) -> Uploader:
        formats = [_format_of(view, layout == "CHW") for view in plan.views]
        objection = _objection_to(plan) if self.decodes else ""
        packs = self.decodes and plan.final is not None and not objection
        if packs and plan.final and not plan.final.decodes:
            objection = "decoded for a Map"
        stream = self._framework().open_stream(self.current_index(), formats, packs)
        return (KernelUploader if packs else Uploader)(stream, plan, layout, objection)

    def describe(self, plan: Plan) -> Iterator[str]:
        if not plan.final:
            yield f"on {self}: the arrays of the other fields"
        elif not self.decodes or _objection_to(plan):
            if plan.ragged or all(view.needs_floats for view in plan.views):
                yield f"on {self}: the finished images, after an upload"
            else:
                yield f"on {self}: only Normalize, after an upload as uint8"
            if self.decodes:
                yield f"  the GPU's decoder is not used: {_objection_to(plan)}"
        elif not plan.final.decodes:
            yield f"on {self}: only the steps after the last Map; the CPU decodes for the Map"
        else:
            yield f"on {self}: that pass, after the CPU has found each JPEG block's start"
            yield "  what Pillow decodes goes there as pixels; stats() counts what the CPU finishes"

    def __str__(self) -> str:
        return "cuda" if self.index is None else f"cuda:{self.index}"

    def _framework(self) -> ModuleType:
        return importlib.import_module(f".with_{self.framework}", __package__)


def find_target(device: object, decoder: str, framework: str) -> Target | None:
    """None for the CPU. It doesn't start CUDA, since a launcher may still set it up, or fork."""
    found = re.fullmatch(r"cpu|cuda(?::(\d+))?", str(device))
    if not found:
        raise ValueError(f"device must be 'cuda', 'cuda:N' or 'cpu', not {device!r}")
    decodes = checks.choice("decoder", decoder, ("cpu", "cuda")) == "cuda"
    if found[0] == "cpu":
        if decodes:
            raise ValueError('decoder="cuda" makes batches on the GPU: pass device="cuda" too')
        return None
    if framework == "numpy":
        raise ValueError(
            f'NumPy has no CUDA arrays: device="{device}" needs output="torch" or "jax"'
        )
    if not _has_gpu(framework):
        raise Error(
            f'device="{device}", but {framework} found no GPU. CUDA needs an NVIDIA GPU, its '
            f"driver, and a build of {framework} for it"
        )
    if decodes:
        import_extra("cuda.bindings.driver", 'decoder="cuda"', '"headrace[cuda]"')
    return Target(framework, int(found[1]) if found[1] else None, decodes)


def _has_gpu(framework: str) -> bool:
    if framework == "torch":
        return bool(importlib.import_module("torch").cuda.device_count())
    # Asking JAX would start it, and jax.distributed.initialize() may still be to come.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _gpus(count: int) -> str:
    return {0: "no GPU", 1: "only 1 GPU"}.get(count, f"only {count} GPUs")


def _objection_to(plan: Plan) -> str:
    """Why the GPU's decoder can't run the plan, or "" if it can."""
    views = plan.views
    if plan.ragged and views:
        return "ragged batch"
    if len(views) > 1:
        return "several views"
    if any(view.from_floats for view in views):
        return 'dtype="float32"'
    return "erasing after Normalize" if any(view.erases_floats for view in views) else ""


def _format_of(view: View, channels_first: bool) -> Format:
    """The CPU's own kernel fills the table, so that every path gives the same bits."""
    if view.from_floats:
        return Format(view.dtype, channels_first, np.zeros((4, 256), view.stored_dtype), False)
    step = view.normalize
    program = FusedSteps(Decode(), False, (step,) if step else ()).compile(channels_first=True)
    channels = max(np.size(step.mean), np.size(step.std)) if step else 1
    levels = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (1, 256, channels))
    made: Any = program.run(levels, 1, instruction_set())
    values = made[0].view(view.stored_dtype)
    return Format(view.dtype, channels_first, np.resize(values, (4, 256)), not view.needs_floats)
