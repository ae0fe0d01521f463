"""What this process may use of the machine."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from . import _native
from ._errors import Error

_INSTRUCTION_SETS = _native.instruction_sets()


def instruction_set() -> str:
    wanted = os.environ.get("HEADRACE_SIMD", "").strip().lower() or _INSTRUCTION_SETS[-1]
    if wanted not in _INSTRUCTION_SETS:
        raise Error(
            f"HEADRACE_SIMD is {wanted!r}, but this processor runs {', '.join(_INSTRUCTION_SETS)}"
        )
    return wanted


def has_io_uring() -> bool:
    threads = _native.Threads(0, 1, True, False)
    recipe = _native.Recipe([], _native.Prepares.never, 0, False, False)
    engine = _native.Engine(recipe, instruction_set(), threads, 0)
    engine.close()
    return engine.has_ring()


def usable_cores(local_ranks: int = 1, root: Path = Path("/")) -> int:
    """One rank's share of the cores that the affinity masks and control groups allow."""
    own = _allowed_cores(0)
    # A launcher that pins each rank to its own cores has already shared them out.
    launchers = _launchers_cores(own, local_ranks, root) if local_ranks > 1 else own
    shared = min([len(own | launchers), *_quotas(root)])
    return max(min(len(own), shared // local_ranks), 1)


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory in bytes, or less if a control group limits it."""
    limits = [
        int(word)
        for controllers, folder in _control_groups("memory", root)
        for word in _words(folder / ("memory.limit_in_bytes" if controllers else "memory.max"))
        if word.isdigit()
    ]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def _launchers_cores(own: set[int], local_ranks: int, root: Path) -> set[int]:
    """The launcher's cores. Looks past wrapper scripts, which have their rank's cores and no other
    ranks as children."""
    process = os.getppid()
    while (cores := _allowed_cores(process)) == own:
        folder = root / "proc" / str(process)
        children = sum(len(_words(file)) for file in folder.glob("task/*/children"))
        status = _words(folder / "status")
        process = int(status[status.index("PPid:") + 1]) if "PPid:" in status else 0
        # Lightning's launcher is itself one of the ranks.
        if not process or children >= max(local_ranks - 1, 2):
            break
    return cores


def _allowed_cores(process: int) -> set[int]:
    try:
        return os.sched_getaffinity(process)
    except (AttributeError, OSError):
        return set(range(os.cpu_count() or 1))


def _quotas(root: Path) -> list[int]:
    quotas = []
    for controllers, folder in _control_groups("cpu", root):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        words = [word for name in names for word in _words(folder / name)]
        if len(words) == 2 and words[0].isdigit():
            quotas.append(max(math.ceil(int(words[0]) / int(words[1])), 1))
    return quotas


def _control_groups(controller: str, root: Path) -> Iterator[tuple[str, Path]]:
    """Yields (controllers, folder) wherever a limit may be. In cgroup v2, controllers is empty."""
    for line in _words(root / "proc/self/cgroup"):
        _, _, entry = line.partition(":")
        controllers, _, group = entry.partition(":")
        if not controllers or controller in controllers.split(","):
            # Each group above ours may set a limit, and a container sees its own at the top.
            for ancestor in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                yield controllers, root / "sys/fs/cgroup" / controllers / ancestor


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
