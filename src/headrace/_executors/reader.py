"""Says where the engine finds a source's samples, and fetches those that it can't read itself."""

import contextlib
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat

import numpy as np

from .. import _native
from .._io.window import Read, Served, Window
from .._sources.base import Column, Indices, Sample, part_of
from .._sources.columns import MisfitError
from .._sources.members import Members, members_of
from .._sources.source import BuiltinSource
from .._sources.stored import StoredSource


class Reader:
    """Each member of a `Concat` is read in its own way: from a disk, a server, or Python.

    With `is_buffered`, requests bring their samples along, and only the fields are left to it.
    """

    def __init__(self, source: BuiltinSource, *, is_buffered: bool = False) -> None:
        self.members = members = members_of(source)
        for stored in () if is_buffered else members.stored.values():
            stored._find_offsets()
        self._served = {
            number: member
            for number, member in enumerate(members.sources)
            if not is_buffered and isinstance(member, Served) and member._read_ahead_bytes
        }
        ahead = [member._read_ahead_bytes for member in self._served.values()]
        self.window = Window(max(ahead)) if ahead else None
        self._on_disk = {n: own for n, own in members.stored.items() if n not in self._served}
        self.reads_disk = bool(self._on_disk) and not is_buffered
        self._is_buffered = is_buffered
        # Whether some fields lie beside the images, and so are known only once those are read.
        self.has_features = any(member._has_features for member in members.stored.values())

    @cached_property
    def _joined(self) -> tuple[_native.SampleIndex, Indices]:
        """One sample index for all members on disk, and each member's offset into it."""
        shifts, total = np.full(len(self.members.sources), -(2**62)), 0
        for number, member in self._on_disk.items():
            shifts[number], total = total - self.members.starts[number], total + len(member)
        return _native.join_indexes([own._sample_index for own in self._on_disk.values()]), shifts

    def locate(self, indices: Indices) -> tuple[_native.SampleIndex | None, Indices]:
        """A sample index, and the samples' rows in it. Python fetches those with negative rows."""
        if not self._on_disk:
            return None, indices
        numbers = self.members.numbers(indices)
        if len(self.members.sources) == 1:
            return self._on_disk[0]._sample_index, numbers
        joined, shifts = self._joined
        if len(self._on_disk) == len(shifts):
            return joined, numbers
        return joined, numbers + shifts[part_of(self.members.starts, numbers)]

    def request(self, indices: Indices, *, urgent: bool) -> dict[int, Read]:
        """Requests the samples that lie on servers. Each read must be fetched or dropped."""
        if not self.window:
            return {}
        reads: dict[int, Read] = {}
        for member, slots, own in (parts := self.members.split(indices)):
            if member in self._served:
                made = map(Read, repeat(self._served[member]), own.tolist())
                reads.update(zip(slots.tolist(), made, strict=True))
        if len(parts) > 1:
            reads = dict(sorted(reads.items()))
        self.window.add(list(reads.values()), urgent=urgent)
        return reads

    def drop(self, reads: Iterable[Read]) -> None:
        if self.window:
            self.window.drop(reads)

    def fetch(
        self, members: Members, index: int, read: Read | None
    ) -> Sample | _native.StoredSample:
        """Fetches one sample. `members` differs from `self.members` only for a stream's chunk."""
        if read and self.window:
            answer: Sample | _native.StoredSample = self.window.take(read)
            return answer
        source, own = members.find(index)
        return source._fetch(own) if isinstance(source, StoredSource) else source._sample(own)

    def stored_slots(self, slots: Indices, indices: Indices) -> Indices:
        """The slots whose samples come from stored sources, so that `fields` covers them."""
        if self.members.all_stored or not self.members.stored:
            return slots if self.members.stored else slots[:0]
        members = part_of(self.members.starts, self.members.numbers(indices)).tolist()
        return slots[[member in self.members.stored for member in members]]

    def fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        """The fields of stored samples, without their images. It may raise `MisfitError`."""
        members = self.members
        if len(members.stored) == 1:
            [(number, member)] = members.stored.items()
            numbers = members.numbers(indices)
            return member._fields(numbers - members.starts[number] if number else numbers, features)
        if (merged := self._merged) is not None:
            return {name: column[indices] for name, column in merged.items()}
        return self._joined_fields(indices, features)

    @cached_property
    def _merged(self) -> dict[str, Column] | None:
        """All members' columns, joined once so that more members don't slow each batch."""
        members = self.members
        are_fixed = all(member._has_fixed_fields for member in members.stored.values())
        if self._is_buffered or self.has_features or not are_fixed:
            return None
        if members.all_stored and None not in members.types.values():
            with contextlib.suppress(MisfitError):
                merged = self._joined_fields(np.arange(len(members)), _native.Features())
                if all(isinstance(column, np.ndarray) for column in merged.values()):
                    return merged
        return None

    def _joined_fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        parts, found = self.members.split(indices), []
        for member, slots, own in parts:
            try:
                own_features = features.take(slots) if len(features) else features
                found.append(self.members.stored[member]._fields(own, own_features))
            except MisfitError as misfit:
                raise MisfitError(int(slots[misfit.slot]), str(misfit)) from None
        all_slots = [slots for _, slots, _ in parts]
        return {
            name: self.members.join(name, [fields[name] for fields in found], all_slots)
            for name in self.members.types
        }
