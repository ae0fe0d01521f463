"""Other libraries' data sets as sources that the engine reads without Python."""

from .adapting import adapt as adapt
from .recognizing import images_and_decode as images_and_decode
from .recognizing import own_decode as own_decode
from .recognizing import stored_images as stored_images
