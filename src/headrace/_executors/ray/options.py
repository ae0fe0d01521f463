"""The loader's `workers` argument."""

from typing import Any

from ... import _checks as checks
from ..._checks import import_extra


class RayWorkers:
    """Has `count` Ray actors read, decode and augment, wherever Ray places them.

    Each reserves `num_cpus`, and decodes with as many threads. `options` go to Ray's
    `Actor.options`, such as `resources` or `label_selector`.
    """

    def __init__(self, count: int, *, num_cpus: int = 1, **options: Any) -> None:
        self._count = checks.integer("count", count, 1, 2**16)
        self._num_cpus = checks.integer("num_cpus", num_cpus, 1, 4096)
        self._options = options
        import_extra("ray", "RayWorkers", '"headrace[ray]"')

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"RayWorkers({self._count}, num_cpus={self._num_cpus}{options})"
