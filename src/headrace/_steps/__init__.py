"""The steps. Names, arguments and distributions are those of `torchvision.transforms.v2`."""

# Only what other modules import from here. The public list is `headrace/__init__.pyi`.
from .base import Step as Step
from .colour import Normalize as Normalize
from .colour import RandomErasing as RandomErasing
from .cropping import RandomCrop as RandomCrop
from .cropping import RandomHorizontalFlip as RandomHorizontalFlip
from .cropping import RandomResizedCrop as RandomResizedCrop
from .cropping import Resize as Resize
from .cropping import SanitizeBoundingBoxes as SanitizeBoundingBoxes
from .policies import Views as Views
from .stages import Decode as Decode
from .stages import Map as Map
from .stages import PillowDecode as PillowDecode
