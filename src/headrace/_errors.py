class Error(Exception):
    """The base of Headrace's errors."""

    __module__ = "headrace"


class SourceError(Error):
    """The data set can't be opened or understood."""

    __module__ = "headrace"


class SampleError(Error):
    """One sample can't be read. `index` is its place in the source, or None from `decode()`."""

    __module__ = "headrace"

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message)
        self.index = index
