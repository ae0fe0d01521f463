"""Compares a small batch from the GPU with the CPU's, before the first real one."""

import functools
import io

import numpy as np
from PIL import Image

from .._delivery.backend import Backend
from .._delivery.cuda.target import Target
from .._errors import Error
from .._sources.base import Sample
from .._sources.members import members_of
from .._sources.samples import to_source
from .._sources.source import BuiltinSource
from .._steps import Normalize, RandomCrop, RandomHorizontalFlip, RandomResizedCrop, Resize, Step
from .._steps.plan import Plan, make_plan
from .base import Recipe
from .local import LocalExecutor


@functools.cache  # exceptions are not cached, so a failed check runs again
def check_gpu(target: Target, dtype: str, layout: str) -> None:
    # Between them, the samples reach every kernel and each way of filtering.
    steps: list[Step] = [
        RandomResizedCrop(36),
        Resize((8, 40), "bicubic"),
        RandomCrop((8, 40), padding=2),
        RandomHorizontalFlip(),
    ]
    plan = make_plan([*steps, Normalize(dtype=dtype)] if dtype != "uint8" else steps)
    source = to_source(_samples() * 3)
    if _images(source, plan, layout, target) != _images(source, plan, layout, None):
        raise Error(
            f"a trial batch from {target} differs from the CPU's, so that GPU is not used. Please "
            f"report this with the versions of its driver and {target.framework}; meanwhile, pass "
            + ('decoder="cpu"' if target.decodes else 'device="cpu"')
        )


def _samples() -> list[Sample]:
    noise = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    image = Image.fromarray(noise).resize((165, 123))

    def encoded(mode: str, subsampling: int) -> bytes:
        file = io.BytesIO()
        image.convert(mode).save(file, "JPEG", quality=95, subsampling=subsampling)
        return file.getvalue()

    images = [noise, encoded("L", 0), *(encoded("RGB", n) for n in range(3))]
    return [{"image": image} for image in images]


def _images(source: BuiltinSource, plan: Plan, layout: str, target: Target | None) -> bytes | None:
    """The batch's image bytes, or None if any fell back to the CPU, which would hide a fault."""
    gpu = target.open(plan, layout) if target else None
    executor = LocalExecutor(Recipe(source, plan, 0, layout), gpu or Backend(plan, layout), 1, 0)
    pipeline, count = executor.pipeline, len(source)
    try:
        job = pipeline.submit(members_of(source), 0, np.arange(count), np.arange(count))
        for error in pipeline.check(job).values():
            raise error
        batch = pipeline.collector.collect(job)
        if not gpu:
            return bytes(batch["image"].tobytes())
        return None if gpu.on_cpu else gpu.stream.read_back(gpu.stream.hand_over(batch)["image"])
    finally:
        executor.close()
