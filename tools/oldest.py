"""Makes an environment with the oldest versions that pyproject.toml allows, and without pandas.

All else, such as Headrace itself and the tests' tools, comes from the environment that runs this.
"""

import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path


def oldest(requirement: str) -> str:
    """Any patch of the oldest minor version, since some have no x.y.0, as Pillow 11.2."""
    name, version = requirement.split(">=")
    return f"{name}=={version}" + (".0.*", ".*", "")[version.count(".")]


def project_of(entry: Path) -> str:
    """The same for a package and its metadata, which may name plugins that an old one lacks."""
    return entry.name.partition("-")[0].lower()


def main(folder: Path) -> None:
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["cloud"], *extras["tiff"]]
    venv.create(folder, clear=True, with_pip=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *map(oldest, declared)], check=True)
    [packages] = folder.glob("lib/python*/site-packages")
    left_out = {"pandas", *map(project_of, packages.iterdir())}
    (others := folder.resolve() / "others").mkdir()
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if project_of(entry) not in left_out:
            (others / entry.name).symlink_to(entry)
    (packages / "others.pth").write_text(f"import site; site.addsitedir({str(others)!r})\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
