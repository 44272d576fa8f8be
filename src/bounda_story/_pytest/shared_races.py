"""The races that belong to no one test: those of a module, a class, or a fixture that outlives tests."""

from collections import Counter
from inspect import CO_OPTIMIZED
from pathlib import Path
from types import FrameType
from weakref import WeakKeyDictionary

from bounda_story._scope import Scope, SharedRace, Unfinished, scopes


class SharedRaces:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: WeakKeyDictionary[Unfinished, SharedRace] = WeakKeyDictionary()
        self._on_line: Counter[SharedRace] = Counter()
        self.built: set[SharedRace] = set()
        # Each race that ran, with the scope that first ran it.
        self.ran: dict[SharedRace, Scope] = {}

    def add(self, race: Unfinished, domain: str, maker: FrameType, kind: str, fixture: str = "") -> None:
        frame = _outermost(maker)
        file = Path(frame.f_code.co_filename)
        file = file.relative_to(self._root) if file.is_relative_to(self._root) else file
        first = SharedRace(file.as_posix(), frame.f_lineno, domain, fixture, 0, kind)
        self._names[race] = name = first._replace(number=self._on_line[first])
        self._on_line[first] += 1
        self.built.add(name)

    def begin_setup(self, fixture: str) -> None:
        """Number a fixture's races afresh, because how often it is set up depends on the order of the tests."""
        for first in [first for first in self._on_line if first.fixture == fixture]:
            del self._on_line[first]

    def started(self, race: Unfinished) -> None:
        if race in self._names:
            self.ran.setdefault(self._names[race], scopes[-1])

    def forget_runs_in(self, scope: Scope) -> None:
        self.ran = {name: runner for name, runner in self.ran.items() if runner is not scope}


def is_built_by_an_import(maker: FrameType) -> bool:
    frame = _outermost(maker)
    # Code under exec or doctest is outside any function too, but it is not the text of a module.
    is_in_a_module = frame.f_globals.get("__file__") == frame.f_code.co_filename
    return is_in_a_module and not _is_a_function(frame) and frame.f_globals.get("__name__") != "__main__"


def _outermost(frame: FrameType) -> FrameType:
    """The body of the module or class, or else the function that pytest called, which led to this frame."""
    while _is_a_function(frame) and frame.f_back and not _is_pytests(frame.f_back):
        frame = frame.f_back
    return frame


def _is_a_function(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & CO_OPTIMIZED)


def _is_pytests(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in ("_pytest", "pluggy")
