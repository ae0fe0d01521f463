"""Normalizes the uint8 images that workers send."""

import copy
from typing import Any

import numpy as np

from ... import _native
from ..._steps import Decode
from ..._steps.fused import FusedSteps, View
from ..._steps.plan import Plan
from ..base import Batch


class Arrival:
    """Gives the user new arrays, because Ray's are read-only and pin its object store's memory."""

    def __init__(self, plan: Plan, layout: str, instruction_set: str, spare_buffers: int) -> None:
        self._final, self._channels_first, self._instruction_set = (
            plan.final,
            layout == "CHW",
            instruction_set,
        )
        self._names = plan.image_names() if plan.final else []
        self._views = [
            (view, self._normalizer(view), None if plan.ragged else _native.Buffers(spare_buffers))
            for view in plan.views
        ]

    def _normalizer(self, view: View) -> _native.Program | None:
        if view.needs_floats or not view.normalize:
            return None
        return FusedSteps(Decode(max_pixels=2**62), False, (view.normalize,)).compile(
            channels_first=self._channels_first
        )

    def views_of(self, batch: Batch) -> list[Any]:
        named = (batch[name] for name in self._names)
        listed = {view.name for view, _, _ in self._views if view.listed}
        groups = [v if name in listed else [v] for name, v in zip(self._names, named, strict=True)]
        return [images for group in groups for images in group]

    def suits_gpu(self, batch: Batch) -> bool:
        """Whether the images are stacks that the GPU can finish, unlike a Map's floats."""
        return all(
            getattr(images, "dtype", "") == (view.stored_dtype if view.needs_floats else "uint8")
            for images, (view, _, _) in zip(self.views_of(batch), self._views, strict=True)
        )

    def own_fields(self, batch: Batch) -> Batch:
        return {
            n: value if n in self._names else copy.deepcopy(value) for n, value in batch.items()
        }

    def normalized(self, batch: Batch) -> Batch:
        if not self._final:
            return batch
        made = map(self._normalized, self.views_of(batch), self._views)
        return batch | self._final.by_name(made)

    def _normalized(self, levels: Any, way: tuple[View, Any, Any]) -> Any:
        if isinstance(levels, list):
            return [self._normalized(image, way) for image in levels]
        view, program, buffers = way
        if program is None or levels.dtype != np.uint8:  # Python may have made the floats
            return levels.copy()
        frames = levels.reshape(-1, *levels.shape[-3:])
        pixels = np.moveaxis(frames, 1, -1) if self._channels_first else frames
        data = program.run(pixels, 1, self._instruction_set, buffers)[0]
        return data.view(view.stored_dtype).reshape(levels.shape)
