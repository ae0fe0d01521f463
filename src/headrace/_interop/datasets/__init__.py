"""Other libraries' data sets as sources that the engine reads without Python."""

from .adapting import adapt as adapt
