"""Tells a video by its name or its first bytes. A source takes one only where it finds no image."""

from .. import _native
from .base import T

SIGNATURE_BYTES = _native.VIDEO_SIGNATURE_BYTES  # how much of a file tells whether it is a video
VIDEO_EXTENSIONS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".3gp")
# A folder lists these too, so that each is an error, and none is left out without a word.
UNREAD_VIDEO_EXTENSIONS = (".flv", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".wmv", ".ogv")
VIDEO_KEYS = ("video", "video/encoded", "video_bytes", "video_path", "video_file", "clip")


def has_video_extension(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def usual_videos(keys: list[T]) -> list[T]:
    """Of the keys that hold videos, those of a usual name, or else all."""
    return [key for key in keys if str(key).lower() in VIDEO_KEYS] or keys


def not_a_video(head: bytes) -> Exception:
    return _native.SampleFailure(
        f"it is not a video in MP4, MOV, Matroska, WebM or AVI: it starts with "
        f"{head[:SIGNATURE_BYTES]!r}. If it is in another container, "
        "`ffmpeg -i FILE -c copy FILE.mkv` moves it without loss"
    )


def is_video(data: bytes | bytearray | memoryview) -> bool:
    """Whether a file starts as MP4, MOV, Matroska, WebM or AVI does."""
    return bool(_native.video_container(bytes(data[:SIGNATURE_BYTES])))
