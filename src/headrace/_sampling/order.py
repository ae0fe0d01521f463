"""Which sample stands at each position of an epoch."""

import logging
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import _checks as checks
from .. import _native
from .._io import cache
from .._sources.base import Indices, checked_indices
from .._sources.fingerprint import fingerprint
from .._sources.members import members_of
from .._sources.samples import to_source
from .._sources.source import BuiltinSource, InShards
from .shard_shuffle import ShardShuffle

# In quotes, because NumPy imports its generators when they are first named.
OrderFunction = Callable[[int, "np.random.Generator"], Any]

_log = logging.getLogger("headrace")

_SHUFFLE_STREAM = 0


class Weighted:
    """An order that draws each sample with a chance in proportion to its weight.

    It draws `num_samples` an epoch, by default as many as there are weights.
    """

    def __init__(
        self, weights: ArrayLike, num_samples: int | None = None, replacement: bool = True
    ) -> None:
        self._weights = np.asarray(weights, np.float64).copy()
        if self._weights.ndim != 1:
            raise ValueError(f"weights must be one number a sample, not of {self._weights.shape}")
        for index in np.flatnonzero(~np.isfinite(self._weights) | (self._weights < 0)):
            found = self._weights[index]
            raise ValueError(f"weights must be finite and 0 or more, but number {index} is {found}")
        if not self._weights.any():
            raise ValueError("weights must not all be zero")
        self._weights /= self._weights.max()  # so that their sum can't overflow
        self._replacement = checks.flag("replacement", replacement)
        most = checks.LARGEST_INT if replacement else int(np.count_nonzero(self._weights))
        wanted = len(self._weights) if num_samples is None else num_samples
        self._count = checks.integer("num_samples", wanted, 1, most)

    def __repr__(self) -> str:
        return f"Weighted({len(self._weights)} weights, {self._count}, {self._replacement})"

    def __call__(self, epoch: int, rng: "np.random.Generator") -> Indices:
        if self._replacement:
            ends = np.cumsum(self._weights)
            return np.searchsorted(ends / ends[-1], rng.random(self._count), "right")
        # A race: each sample arrives after an exponential wait whose rate is its weight.
        runners = np.flatnonzero(self._weights)
        waits = -np.log1p(-rng.random(len(runners))) / self._weights[runners]
        return runners[np.argsort(waits, kind="stable")[: self._count]]


class BlockShuffle:
    """An order for compressed data that is larger than the cache.

    It shuffles the source's blocks (row groups, or gzipped files), and then the samples within each
    `gigabytes` of them. So an epoch unpacks each block once, if the cache holds twice that much.
    """

    def __init__(self, source: Any, gigabytes: float = 12) -> None:
        self._bytes = checks.real("gigabytes", gigabytes) * 1e9
        if self._bytes <= 0:
            raise ValueError(f"gigabytes must be positive, not {gigabytes!r}")
        members = members_of(to_source(source))
        members.find_offsets()
        used, self._blocks = np.unique(members.blocks(), return_inverse=True)
        self._sizes = members.unpacked_bytes()[used]

    def __repr__(self) -> str:
        return f"BlockShuffle({len(self._sizes)} blocks, gigabytes={self._bytes / 1e9:g})"

    def __call__(self, epoch: int, rng: "np.random.Generator") -> Indices:
        block_order = rng.permutation(len(self._sizes))
        # Stretches of equal size, so that the last is not just a few blocks.
        total = max(self._sizes.sum(), 1)
        count = int(min(np.ceil(total / self._bytes), len(block_order)))
        stretch_of = np.empty_like(block_order)
        stretch_of[block_order] = (
            (np.cumsum(self._sizes[block_order]) - self._sizes[block_order] / 2) * count // total
        )
        stretches = stretch_of[self._blocks]
        # Samples that need no unpacking cost the cache nothing, so they may join any stretch.
        free = self._sizes[self._blocks] == 0
        stretches[free] = rng.integers(count, size=np.count_nonzero(free))
        shuffled = rng.permutation(len(stretches))
        return shuffled[np.argsort(stretches[shuffled], kind="stable")]


@dataclass(frozen=True)
class Repeated:
    """An order that gives each shuffled index `times` times in a row, each augmented anew.

    It is cut to `num_samples`, by default the source's length.
    """

    times: int = 3
    _: KW_ONLY
    num_samples: int | None = None

    def __post_init__(self) -> None:
        checks.integer("times", self.times, 1)
        if self.num_samples is not None:
            checks.integer("num_samples", self.num_samples, 1)


Order = OrderFunction | Repeated | ShardShuffle | None


class EpochOrder(NamedTuple):
    length: int
    at: Callable[[Indices], Indices]  # from positions to a new array of indices


class Ordering:
    """A loader's `shuffle` and `order`, for a source of `size` samples."""

    def __init__(
        self, size: int, seed: int, shuffle: bool, order: OrderFunction | Repeated | None
    ) -> None:
        if not (order is None or isinstance(order, Repeated) or callable(order)):
            raise TypeError(
                "order must be Weighted(...), Repeated(...), ShardShuffle(...) or a function of "
                f"(epoch, rng) that returns indices, not {type(order).__name__}"
            )
        if isinstance(order, Weighted) and len(order._weights) != size:
            raise ValueError(f"there are {len(order._weights)} weights for {size} samples")
        if isinstance(order, BlockShuffle) and len(order._blocks) != size:
            raise ValueError(
                f"BlockShuffle has a source of {len(order._blocks)} samples, not {size}"
            )
        if isinstance(order, Repeated) and order.num_samples:
            checks.integer("num_samples", order.num_samples, 1, size * order.times)
        self._size, self._seed = size, seed
        self._order = Repeated(1) if shuffle and order is None else order
        self._recent: tuple[int, EpochOrder] | None = None
        self._listed: dict[int, tuple[int, int]] = {}  # each epoch's length and fingerprint

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": None}

    def __getitem__(self, epoch: int) -> EpochOrder:
        if self._recent is None or self._recent[0] != epoch:
            self._recent = epoch, self._make(epoch)
        return self._recent[1]

    @property
    def is_shuffle(self) -> bool:
        """Whether it depends on the seed, and is meant to give each sample its turn."""
        if isinstance(self._order, Weighted):
            return not self._order._replacement
        return isinstance(self._order, Repeated | BlockShuffle)

    @property
    def is_random_throughout(self) -> bool:
        """Whether no part of an epoch is meant to come before another."""
        return isinstance(self._order, Repeated | Weighted)

    def fingerprint(self, epoch: int, position: int) -> int:
        """A hash of what the rest of an epoch depends on, apart from the seed and the source.

        A function is known only by its indices. Those matter only within an epoch, so between
        epochs it may change, as one that follows the model's losses does.
        """
        if not callable(self._order) or not position:
            return self._kind
        if epoch not in self._listed:
            self[epoch]
        length, indices = self._listed[epoch]
        return fingerprint(self._kind, indices) if position < length else self._kind

    @cached_property
    def _kind(self) -> int:
        order = self._order
        if isinstance(order, Repeated):
            return fingerprint("shuffle", order.times, order.num_samples or self._size)
        if isinstance(order, Weighted):
            # Rounded, since weights that are computed on another machine may differ in a last bit.
            weights = order._weights.astype("<f4")
            return fingerprint("weighted", weights, order._count, int(order._replacement))
        if isinstance(order, BlockShuffle):
            return fingerprint("blocks", int(order._bytes))
        return fingerprint("unshuffled" if order is None else "function")

    def _make(self, epoch: int) -> EpochOrder:
        order, size, seed = self._order, self._size, self._seed
        if order is None:
            return EpochOrder(size, np.copy)
        if isinstance(order, Repeated):
            shuffled = partial(_shuffled, order.times, size, seed, epoch)
            return EpochOrder(order.num_samples or size, shuffled)
        chosen = order(epoch, seeded_generator(seed, epoch))
        indices = checked_indices(f"the order's indices for epoch {epoch}", chosen, size)
        if not len(indices):
            raise ValueError(f"the order gave no indices for epoch {epoch}")
        self._listed[epoch] = len(indices), fingerprint(indices)
        return EpochOrder(len(indices), indices.__getitem__)


def _shuffled(times: int, size: int, seed: int, epoch: int, positions: Indices) -> Indices:
    indices = positions // times if times > 1 else positions.copy()
    _native.permute(indices, size, seed, epoch, _SHUFFLE_STREAM)
    return indices


def warn_if_cache_thrashes(source: BuiltinSource, order: object) -> bool:
    """Warns if shuffling would unpack blocks repeatedly, and returns whether it has."""
    members = members_of(source)
    sizes = members.unpacked_bytes()
    if not sizes.any() or sizes.sum() <= (limit := cache.limit()):
        return False
    members.find_offsets()  # so that all the blocks are known
    total = members.unpacked_bytes()[np.unique(members.blocks())].sum()
    if total <= limit or (isinstance(order, BlockShuffle) and 2 * order._bytes <= limit):
        return False
    _log.warning(
        "%r unpacks to %.3g GB, more than the cache holds, so this order will unpack it again and "
        "again: raise HEADRACE_CACHE_GB, or pass order=BlockShuffle(source, gigabytes=%.2g)%s",
        source,
        total / 1e9,
        limit / 4e9,
        " or order=ShardShuffle(source)"
        * all(isinstance(own, InShards) for own in members.sources),
    )
    return True


def seeded_generator(*key: int) -> "np.random.Generator":
    # Each part takes a fixed width, and the length is stated, so that no two keys collide.
    return np.random.default_rng(np.array([len(key), *key], np.uint64).view(np.uint32))
