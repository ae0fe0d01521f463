"""Makes `torch.stack` fast within a `collate_fn`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from .. import _native

_LEAST_BYTES = 4 << 20


class RecyclingStack(TorchFunctionMode):
    """On this thread, has NumPy make a large stack, in memory that is used again.

    torch takes new memory in small pages, and faulting those in costs more than decoding does. It
    also copies on all cores, whose threads then spin while ours need them.
    """

    def __init__(self, buffers: _native.Buffers) -> None:
        super().__init__()
        self._buffers = buffers

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        options = kwargs or {}
        if func is torch.stack and args and options.get("out") is None:
            dimension = args[1] if len(args) > 1 else options.get("dim", 0)
            if dimension == 0 and _are_alike(images := args[0]):
                arrays = [image.numpy() for image in images]
                memory = self._buffers.take(len(arrays) * arrays[0].nbytes)
                out = memory.view(arrays[0].dtype).reshape(len(arrays), *arrays[0].shape)
                return torch.from_numpy(np.stack(arrays, out=out))
        return func(*args, **options)


def _are_alike(tensors: Any) -> bool:
    if not isinstance(tensors, list | tuple) or not tensors:
        return False
    first = tensors[0]
    return (
        all(type(own) is torch.Tensor and own.layout is torch.strided for own in tensors)
        and first.dtype in (torch.uint8, torch.float32)
        and len(tensors) * first.nbytes >= _LEAST_BYTES
        and all(
            own.is_cpu
            and own.is_contiguous()
            and not (own.requires_grad or own.is_neg())
            and (own.dtype, own.shape) == (first.dtype, first.shape)
            for own in tensors
        )
    )
