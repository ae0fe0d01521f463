"""Makes an environment with the oldest versions that pyproject.toml allows, and without pandas.

All else, such as Headrace itself and the tests' tools, comes from the environment that runs this.
"""

import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path


def main(folder: Path) -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["cloud"]]
    venv.create(folder, clear=True, with_pip=True)
    pins = [requirement.replace(">=", "==") for requirement in declared]
    subprocess.run([folder / "bin/pip", "install", "--quiet", *pins], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "others.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
        "import sys; sys.modules['pandas'] = None\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
