"""What is known of one shard: its count before it is read, and its offsets after a scan."""

from dataclasses import dataclass
from typing import NamedTuple

from ..._errors import SourceError
from ..._io.data_file import DataFile
from ..._io.url import Location
from ..base import Indices

SEEK_PARTS = 8  # an index has the offsets that cut a shard into this many parts


class Count(NamedTuple):
    """How many samples another file says that a shard has."""

    samples: int
    origin: str  # that file, for messages
    size: int | None = None  # the shard's bytes; only an index has this and the next
    seek_points: str = ""  # "offset+size" of each part's first sample; one text saves memory

    def check_size(self, file: DataFile) -> None:
        if self.size is not None and file.size != self.size:
            raise SourceError(
                f"{self.origin} says that {file} has {self.size:,} bytes, but it has "
                f"{file.size:,}: if the shard is whole, run headrace index again"
            )

    def contradicted(self, path: Location, found: str) -> SourceError:
        remedy = "correct or remove that count" if self.size is None else "run headrace index again"
        return SourceError(
            f"{self.origin} says that {path} has {self.samples:,} samples, but {found}: if the "
            f"shard is whole, {remedy}"
        )


@dataclass(frozen=True)
class Shard:
    file: DataFile
    compressed: bool
    ends: Indices  # the offset after each sample, once unpacked
    repeats: int  # how many more samples were written, each under the key of the one before

    @property
    def path(self) -> Location:
        return self.file.path

    def start(self, sample: int) -> int:
        """Samples that were lost to repeated keys count as empty ones at the end."""
        sample = min(sample, len(self.ends))
        return int(self.ends[sample - 1]) if sample else 0

    @property
    def unpacked_size(self) -> int:
        return self.start(len(self.ends))

    def seek_points(self) -> str:
        if self.compressed or not len(self.ends):
            return ""
        firsts = (len(self.ends) * part // SEEK_PARTS for part in range(1, SEEK_PARTS))
        return " ".join(f"{self.start(n)}+{self.start(n + 1) - self.start(n)}" for n in firsts)
