"""Takes the metadata out of a file, for when Pillow refuses good pixels because of it."""

import struct
import zlib
from collections.abc import Iterator

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_PIXELS = (b"IHDR", b"PLTE", b"IDAT")
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_ORIENTATION_TEXTS = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0", b"exif\0")
_END = b"\0\0\0\0IEND" + zlib.crc32(b"IEND").to_bytes(4)
_FRAMING_BYTES = 12  # a length and a type before the content, and a checksum after it

JPEG_START = b"\xff\xd8"
_SCAN, _JFIF, _JFIF_BYTES = 0xDA, 0xE0, 16
# APP2 to APP13. APP1 may hold the orientation, and Adobe's APP14 holds the colour space.
_OTHER_APPLICATIONS = range(0xE2, 0xEE)


def with_less_metadata(data: bytes) -> Iterator[bytes]:
    """Yields copies of a PNG or JPEG file with less and less metadata, to try in turn."""
    if data.startswith(PNG_SIGNATURE):
        yield from _smaller_pngs(data)
    elif data.startswith(JPEG_START) and (smaller := _smaller_jpeg(data)) != data:
        yield smaller


def _smaller_jpeg(jpeg: bytes) -> bytes:
    kept, start = [JPEG_START], len(JPEG_START)
    while (head := jpeg[start : start + 4]).startswith(b"\xff") and head[1:2] >= b"\xc0":
        if len(head) < 4 or head[1] in (_SCAN, 0xFF):
            break
        length = int.from_bytes(head[2:])
        is_short_jfif = head[1] == _JFIF and length < _JFIF_BYTES  # which libjpeg ignores too
        if not (head[1] in _OTHER_APPLICATIONS or is_short_jfif):
            kept.append(jpeg[start : start + 2 + length])
        start += 2 + length
    return b"".join([*kept, jpeg[start:]])


def _smaller_pngs(png: bytes) -> Iterator[bytes]:
    """Yields the PNG with only its orientation and transparency chunks, then with fewer still."""
    chunks = list(_chunks(png))
    size = len(png)
    for wanted in ((b"tRNS", b"eXIf", *_TEXTS), (b"tRNS", b"eXIf"), (b"eXIf",)):
        kept = [chunk for chunk in chunks if _is_kept(chunk, wanted)]
        # After a chunk that is cut off, the end's bytes would be taken for pixels.
        is_whole = all(len(c) == int.from_bytes(c[:4]) + _FRAMING_BYTES for c in kept[-1:])
        smaller = b"".join([PNG_SIGNATURE, *kept, _END * is_whole])
        if len(smaller) != size:
            size = len(smaller)
            yield smaller


def _chunks(png: bytes) -> Iterator[memoryview]:
    """Yields the chunks before IEND. The last one may be cut off."""
    data, start = memoryview(png), len(PNG_SIGNATURE)
    while start + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        if kind == b"IEND":
            return
        yield data[start : start + length + _FRAMING_BYTES]
        start += length + _FRAMING_BYTES


def _is_kept(chunk: memoryview, wanted: tuple[bytes, ...]) -> bool:
    kind = bytes(chunk[4:8])
    if kind in _PIXELS:
        return True
    if kind not in wanted or zlib.crc32(chunk[4:-4]).to_bytes(4) != chunk[-4:]:
        return False
    return kind not in _TEXTS or bytes(chunk[8:40]).startswith(_ORIENTATION_TEXTS)
