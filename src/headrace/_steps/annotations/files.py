"""The files of masks and further images, which the engine decodes if it can."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

from ... import _native
from ..._io.url import Location, Url
from ..._sources.members import Members
from ..decoding.decode import as_encoded
from ..decoding.forms import unwrapped


@dataclass(frozen=True, slots=True)
class EncodedFile:
    """Its bytes, its place, or both."""

    data: bytes | None
    path: Location | None = None

    def give_to(self, field: _native.Field) -> None:
        if self.data is None:
            field.set_path(os.fsencode(self.path or ""))
        else:
            field.set_bytes(self.data)

    @contextlib.contextmanager
    def opened(self) -> Iterator[bytes]:
        """Gives the bytes. Errors within the context name the file."""
        try:
            yield self.path.read_bytes() if self.data is None and self.path else self.data or b""
        except (OSError, _native.SampleFailure) as error:
            if self.path is None:
                raise
            cause = getattr(error, "strerror", error)
            raise _native.SampleFailure(f"{self.path}: {cause}") from None


def find_file(stored: object, members: Members, index: int) -> EncodedFile | None:
    """None if the value of a sample's field is neither a file's name nor its bytes."""
    if isinstance(stored := unwrapped(stored), str | os.PathLike):
        if not (name := os.fspath(stored)) or "\0" in name:
            raise _native.SampleFailure("it names no file")
        file = EncodedFile(None, members.file(index, name))
        if not isinstance(file.path, Url):
            return file
        with file.opened() as data:
            return EncodedFile(data, file.path)
    if isinstance(stored, bytes):
        return EncodedFile(stored)
    encoded = as_encoded(stored)
    return None if encoded is None else EncodedFile(encoded.tobytes())
