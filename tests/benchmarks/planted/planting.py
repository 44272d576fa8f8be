"""Planting a bug in a copy of a domain."""

import importlib
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
FEATURES = HERE.parents[2] / "features"
_HOMES = ("test_races", "test_simulation", "searches", "machine")


class Bug(NamedTuple):
    name: str
    # That of an example, or of a domain in this folder.
    package: str
    race: str
    # Each as (text, replacement). The text stands exactly once in the package's modules.
    edits: tuple[tuple[str, str], ...] = ()


def listed_in(package):
    """The bugs of a domain in this folder."""
    bugs = importlib.import_module(f"{__package__}.{package}_bugs").BUGS
    return [Bug(f"{name} ({kind})", package, race, edits) for name, kind, race, edits in bugs]


@contextmanager
def copy_with(bug, folder):
    """Gives a function that finds a race, `simulation` or `Machine` by its name, in an edited copy of the package."""
    original = FEATURES / bug.package if (FEATURES / bug.package).exists() else HERE / bug.package
    copy = shutil.copytree(original, folder / "planted", ignore=shutil.ignore_patterns("__pycache__"))
    for text, replacement in bug.edits:
        [module] = [path for path in copy.glob("*.py") for _ in range(path.read_text().count(text))]
        module.write_text(module.read_text().replace(text, replacement))

    def find(name):
        homes = [home for home in _HOMES if (copy / f"{home}.py").exists()]
        modules = (importlib.import_module(f"planted.{home}") for home in homes)
        return next((getattr(module, name) for module in modules if hasattr(module, name)), None)

    sys.path.insert(0, str(folder))
    try:
        yield find
    finally:
        sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.partition(".")[0] == "planted"]:
            del sys.modules[name]


@contextmanager
def planted(bug, folder):
    """Gives the function that builds the bug's race."""
    with copy_with(bug, folder) as find:
        yield find(bug.race)
