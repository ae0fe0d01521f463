"""What to pass to `Loader` in place of torch's DataLoader's arguments."""

import functools
from collections.abc import Callable
from typing import ParamSpec

P = ParamSpec("P")

_INSTEAD = {
    "dataset": "it is called source",
    "num_workers": "pass threads=, or nothing for all of this rank's cores",
    "sampler": "pass shuffle= or order=; the loader splits the order between ranks itself",
    "batch_sampler": "pass batch_size= with shuffle= or order=",
    "collate_fn": "pass collate=, a function that gets the stacked batch and not a list of samples",
    "drop_last": 'pass last="drop"',
    "pin_memory": 'pass device="cuda" for batches that are on the GPU already',
    "pin_memory_device": 'pass device="cuda" for batches that are on the GPU already',
    "generator": "pass seed=",
    "worker_init_fn": "pass seed=, since there are no worker processes to set up",
    "prefetch_factor": "pass prefetch=, which counts batches in all",
    "persistent_workers": "leave it out, since its threads= last as long as the loader",
    "multiprocessing_context": "leave it out, since it has threads= and no processes",
    "timeout": "leave it out, since it has threads= and no processes to wait for",
    "in_order": "leave it out, since batches always come in the order of shuffle= or order=",
}


def naming_our_arguments(function: Callable[P, None]) -> Callable[P, None]:
    @functools.wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> None:
        if theirs := [f"{name}= ({_INSTEAD[name]})" for name in options if name in _INSTEAD]:
            raise TypeError(
                f"Loader does not take DataLoader's {', '.join(theirs)}. To keep torch's "
                "arguments, use `from headrace.torch import DataLoader`"
            )
        function(*arguments, **options)

    return checked
