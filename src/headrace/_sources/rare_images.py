"""Rare image formats, which need checks before listing since Pillow may lack a plugin for them."""

import os

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .. import _native
from .._errors import SourceError
from .._io.url import Location
from .base import Indices

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's

_HEIF = (".heic", ".heif", ".hif")
_CAMERA_RAW = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf"),
    *(".rw2", ".rwl", ".pef", ".srw", ".x3f", ".3fr", ".iiq", ".raw"),
)
RARE_EXTENSIONS = (
    *_HEIF,
    *(".jxl", ".jxr", ".jpx", ".jpf", ".j2c", ".jpc", ".jls", ".pjpeg", ".pjp", ".jif"),
    *(".dcm", ".dicom", ".exr", ".hdr", ".pfm", ".pam", ".fits", ".dpx", ".svs", ".ndpi"),
    *(".ras", ".xbm", ".xpm"),
    *_CAMERA_RAW,
)
_OTHER_NAMES = {".pjpeg": ".jpg", ".pjp": ".jpg", ".jif": ".jpg"}  # which Pillow doesn't register


def _extension(path: bytes) -> str:
    return os.fsdecode(os.path.splitext(path)[1]).lower()


def _is_readable(extension: str) -> bool:
    return Image.registered_extensions().get(_OTHER_NAMES.get(extension, extension)) in Image.OPEN


def rare_files(files: _native.Files, usual: list[str]) -> tuple[Indices, Indices]:
    """The files without a usual extension, and those of them that have a better copy beside them.

    Cameras and converters leave such pairs, as "1.CR2" with "1.jpg" or with "1.CR2.jpg".
    """
    rare = files.without_extensions([os.fsencode(extension) for extension in usual])
    if not len(rare):
        return rare, rare
    paths = [files.path(n) for n in range(len(files))]
    stems = [os.path.splitext(path)[0] for path in paths]
    extensions = {n: _extension(paths[n]) for n in rare.tolist()}
    readable = set(filter(_is_readable, set(extensions.values())))
    plain = {stem for n, stem in enumerate(stems) if n not in extensions}
    opened = plain | {stems[n] for n, extension in extensions.items() if extension in readable}
    is_copy = [
        not (plain if extension in readable else opened).isdisjoint((stems[n], paths[n]))
        for n, extension in extensions.items()
    ]
    return rare, rare[is_copy]


def check_readable(
    root: Location, files: _native.Files, used: NDArray[np.bool_], rare: Indices
) -> None:
    """Refuses formats that Pillow can't open. `rare` indexes a subset of the `used` files."""
    examples = {_extension(path): path for path in map(files.path, rare[::-1].tolist())}
    if not (lacking := sorted(extension for extension in examples if not _is_readable(extension))):
        return
    present = {_extension(files.path(n)) for n in np.flatnonzero(used).tolist()}
    plugin = ", as pillow_heif.register_heif_opener() does" * any(e in _HEIF for e in lacking)
    others = sorted(present.difference(lacking))
    raise SourceError(
        f"{root} has {' and '.join(lacking)} images, which Pillow can't open: register a Pillow "
        f"plugin for them first{plugin}. "
        + f"To leave them out, pass extensions={others}. "
        * bool(others)
        + f"To get the bytes of files such as {os.fsdecode(examples[lacking[0]])}, pass "
        f"extensions={sorted(present)}"
    )
