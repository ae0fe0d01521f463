"""Lets TorchCodec use the FFmpeg in PyAV's wheel, so that comparisons need no system package.

The wheel has a hash in each library's name, and TorchCodec asks for the plain names.
"""

import os
import re
from importlib.util import find_spec
from pathlib import Path


def environment(folder: Path) -> dict[str, str]:
    """Links the libraries into `folder`, and gives the environment for a process to find them."""
    spec = find_spec("av")
    assert spec, "PyAV is not installed"
    assert spec.origin
    bundled = Path(spec.origin).resolve().parents[1] / "av.libs"
    folder.mkdir(parents=True, exist_ok=True)
    for library in bundled.glob("*"):
        if parts := re.match(r"(lib(?:av|sw)\w+)-\w+\.so\.(\d+)", library.name):
            link = folder / f"{parts[1]}.so.{parts[2]}"
            link.unlink(missing_ok=True)
            link.symlink_to(library)
    paths = str(folder.resolve()), str(bundled), os.environ.get("LD_LIBRARY_PATH")
    return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, paths))}
