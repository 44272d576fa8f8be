"""Planting a bug in a copy of an example."""

import importlib
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

FEATURES = Path(__file__).parents[3] / "features"


class Bug(NamedTuple):
    name: str
    package: str
    race: str
    # Each as (text, replacement). The text stands exactly once in the package's modules.
    edits: tuple[tuple[str, str], ...] = ()


@contextmanager
def planted(bug, folder):
    """Gives the function that builds the race, from an edited copy of the package."""
    copy = shutil.copytree(FEATURES / bug.package, folder / "planted", ignore=shutil.ignore_patterns("__pycache__"))
    for text, replacement in bug.edits:
        [module] = [path for path in copy.glob("*.py") for _ in range(path.read_text().count(text))]
        module.write_text(module.read_text().replace(text, replacement))
    sys.path.insert(0, str(folder))
    try:
        yield getattr(importlib.import_module("planted.test_races"), bug.race)
    finally:
        sys.path.remove(str(folder))
        for name in [name for name in sys.modules if name.partition(".")[0] == "planted"]:
            del sys.modules[name]
