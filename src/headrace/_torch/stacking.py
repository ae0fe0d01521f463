"""Makes `torch.stack` fast within a `collate_fn`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_LEAST_BYTES = 4 << 20  # from which NumPy asks for huge pages


class StackInHugePages(TorchFunctionMode):
    """On this thread, has NumPy allocate a large stack.

    torch takes new memory in small pages, and faulting those in costs more than decoding does.
    """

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
                size = len(images) * images[0].nbytes
                memory = torch.from_numpy(np.empty(size, np.uint8)).untyped_storage()
                out = images[0].new_empty(0).set_(memory, 0, (len(images), *images[0].shape))
                options = options | {"out": out}
        return func(*args, **options)


def _are_alike(tensors: Any) -> bool:
    if not isinstance(tensors, list | tuple) or not tensors:
        return False
    first = tensors[0]
    return (
        all(type(own) is torch.Tensor and own.layout is torch.strided for own in tensors)
        and len(tensors) * first.nbytes >= _LEAST_BYTES
        and all(
            own.is_cpu
            and own.is_contiguous()
            and not own.requires_grad
            and (own.dtype, own.shape) == (first.dtype, first.shape)
            for own in tensors
        )
    )
