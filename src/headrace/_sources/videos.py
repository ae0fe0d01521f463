"""Tells a video by its name or its first bytes. A source takes one only where it finds no image."""

from .base import T

VIDEO_EXTENSIONS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
VIDEO_KEYS = ("video", "video/encoded", "video_bytes", "video_path", "video_file", "clip")

_MATROSKA = b"\x1a\x45\xdf\xa3"  # WebM too
_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide")  # old MOV files lack "ftyp"
# Still images in MP4's container: AVIF, HEIF and Canon's raw files.
_IMAGE_BRANDS = (b"avi", b"hei", b"hev", b"mif", b"msf", b"crx")


def has_video_extension(name: str) -> bool:
    return name.lower().endswith(VIDEO_EXTENSIONS)


def usual_videos(keys: list[T]) -> list[T]:
    """Of the keys that hold videos, those of a usual name, or else all."""
    return [key for key in keys if str(key).lower() in VIDEO_KEYS] or keys


def is_video(head: bytes) -> bool:
    """Whether a file starts as MP4, MOV, Matroska, WebM or AVI does. 12 bytes tell."""
    if head[4:8] == b"ftyp":
        return not head[8:12].startswith(_IMAGE_BRANDS)
    is_avi = head[:4] == b"RIFF" and head[8:12] == b"AVI "
    return is_avi or head[:4] == _MATROSKA or head[4:8] in _FIRST_BOXES
