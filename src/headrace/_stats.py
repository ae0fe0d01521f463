"""Where a loader's time goes."""

from collections.abc import Mapping
from dataclasses import dataclass

_ON_CORES = ("parse", "walk", "inflate", "decode", "transform", "pack")
STAGES = ("read", "unpack", *_ON_CORES, "video", "pillow", "python")

# Below this share of waiting, a faster loader would gain next to nothing.
_KEEPING_UP = 0.05
_MOSTLY = 0.7


@dataclass(frozen=True)
class Stats:
    """A loader's work so far. Printed, it names the bottleneck and what to change."""

    images: int  # handed over
    bytes: int  # encoded, as read
    seconds: float  # spent in loops over the loader, their bodies included
    waited_seconds: float  # of those, spent waiting for a batch
    stage_seconds: Mapping[str, float]  # summed over all threads
    storage_seconds: float  # that decoding threads spent waiting for files or a server
    pillow: Mapping[str, int]  # how many images went through Pillow, for each reason
    threads: int
    simd: str
    io: str  # what reads ahead: "io_uring", "pread", "requests" to a server, or ""
    read_ahead: int  # samples that it read; the decoding threads read the others themselves
    decoder: str
    on_cpu: Mapping[str, int]  # how many images decoder="cuda" left to the CPU, for each reason
    gpu_seconds: float  # of those waited, spent waiting for the GPU
    serial_seconds: float = 0.0  # spent fetching from a sequence that takes one thread at a time
    clips: int = 0  # made from compressed video
    video_frames: int = 0  # given to the video decoder for those, the frames before them included

    @property
    def images_per_second(self) -> float:
        return self.images / self.seconds if self.seconds else 0.0

    @property
    def bytes_per_second(self) -> float:
        return self.bytes / self.seconds if self.seconds else 0.0

    @property
    def bottleneck(self) -> str:
        """What limits the speed, or "" before the first batch.

        One of "consumer", "storage", "unpack", "video", "pillow", "python", "sequence", "gpu" and
        "cores".
        """
        if not self.images:
            return ""
        if self.waited_seconds < _KEEPING_UP * self.seconds:
            return "consumer"
        if 2 * self.gpu_seconds > self.waited_seconds:
            return "gpu"
        if self.threads > 1 and self.serial_seconds > _MOSTLY * self.seconds:
            return "sequence"
        stages = self.stage_seconds
        # Reads overlap, so storage is judged by how long it held up the decoding threads.
        shares = {
            "cores": sum(stages[name] for name in _ON_CORES),
            "storage": self.storage_seconds,
            "unpack": stages["unpack"],
            "video": stages["video"],
            "pillow": stages["pillow"],
            "python": stages["python"],
        }
        return max(shares, key=shares.__getitem__)

    def __str__(self) -> str:
        if not self.images:
            return "No batch has been handed over yet."
        total = sum(self.stage_seconds.values()) or 1.0
        unit, each = ("clips", "a clip") if self.clips else ("images", "an image")
        lines = [
            f"{self.images:,} {unit} in {self.seconds:.2f} s: {as_rate(self.images_per_second)} "
            f"{unit}/s, {self.bytes_per_second / 1e6:,.1f} MB/s "
            f"(threads={self.threads}, {self.simd})",
            f"The loop waited for batches {self.waited_seconds / self.seconds:.0%} of the time.",
        ]
        lines += [
            f"  {name:<10}{seconds / self.images * 1e6:>9,.1f} us {each} {seconds / total:>5.0%}"
            for name, seconds in self.stage_seconds.items()
            if seconds
        ]
        if self.io:
            lines.append(f"Read ahead with {self.io}: {self.read_ahead:,} samples.")
        if self.clips:
            frames = self.video_frames / self.clips
            lines.append(f"Given to the video decoder: {frames:,.1f} frames for each clip.")
        if self.pillow or not self.clips:
            lines.append(f"Through Pillow: {_listed(self.pillow)}.")
        if self.decoder == "cuda":
            lines.append(f"Left to the CPU by the GPU's decoder: {_listed(self.on_cpu)}.")
        remote = self.bottleneck == "storage" and self.io == "requests"
        advice = _ADVICE["server" if remote else self.bottleneck]
        return "\n".join([*lines, f"Bottleneck: {advice}"])


def as_rate(per_second: float) -> str:
    """With a decimal if it is low, as that of clips often is."""
    return f"{per_second:,.{int(per_second < 100)}f}"


def _listed(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in reasons.items()) or "none"


_ADVICE = {
    "consumer": "your own loop. The loader keeps up, so there is nothing to change here.",
    "storage": "storage. Raise queue_depth= and prefetch= so that more reads run ahead, or use a "
    "faster disk.",
    "server": "the server, the network or the driver, which uses one core. If the server is far, "
    "raise the source's read_ahead_bytes=.",
    "unpack": "unpacking compressed files. That ends after the first epoch if they fit the cache; "
    "otherwise raise HEADRACE_CACHE_GB, or store them uncompressed.",
    "video": "decoding video, which starts at the keyframe before each clip. Store the videos "
    "smaller or with more keyframes, pass RandomClip(keyframes=True) if clips may start on "
    "keyframes only, or give the loader more cores.",
    "pillow": "images that go through Pillow. Saving them as JPEG or PNG (masks as PNG) "
    "puts them on the fast path; otherwise give the loader more cores.",
    "python": "Python code in Map or in the source, which holds the GIL. Use built-in steps and "
    "sources, or libraries that release it.",
    "sequence": "fetching from your data set, which is done on one thread at a time. If several "
    "may fetch at once, pass Samples(dataset, thread_safe=True). Otherwise have it return files' "
    "bytes, and leave decoding and transforms to the steps.",
    "gpu": "the GPU, or the bus to it. If the training step keeps it busy, there is nothing to "
    "change here; otherwise raise prefetch=.",
    "cores": "decoding. Give the process more cores and raise threads=, or store smaller images.",
}
