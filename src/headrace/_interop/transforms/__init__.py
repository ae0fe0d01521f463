"""Other libraries' transforms as steps.

`chain.py` walks a chain of transforms, and each library's file has a rule for each class of it.
"""

from .chain import Translation as Translation
from .chain import translate_processor as translate_processor
from .chain import translate_start as translate_start
from .loader_steps import to_steps as to_steps
from .state import Form as Form
