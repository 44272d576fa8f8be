"""Where a test is written and where it failed, as "file:line". Stories keep no lines for this: a traceback has them."""

from pathlib import Path
from traceback import walk_tb
from types import FrameType

import pytest

from bounda_core._model.values.excerpts import printable
from bounda_story._story.runner import Runner

_MACHINERY = ("bounda_core", "bounda_story", "_pytest", "pluggy")


def of_test(item: pytest.Item) -> str:
    file, index, _ = item.location
    return _place(item, file, None if index is None or index < 0 else index + 1)


def of_failure(item: pytest.Item, error: BaseException | None, story: Runner | None) -> str:
    """The deepest line in the test's own file, or else in the project."""
    frames = list(walk_tb(error.__traceback__ if error else None))
    # A `with` block that ends with something unchecked fails at its first line, which says less than the step's.
    if story and story.problem and (blame := story.problem.blame) and blame.origin and _failed_at_its_end(story):
        frames.append((blame.origin[0], blame.origin[2]))
    places = [(Path(frame.f_code.co_filename), line) for frame, line in frames if _is_users(frame)]
    in_the_test = [place for place in places if place[0] == item.path]
    in_the_project = [place for place in places if place[0].is_relative_to(item.config.rootpath)]
    found = in_the_test or in_the_project
    return _place(item, *found[-1]) if found else of_test(item)


def _failed_at_its_end(story: Runner) -> bool:
    return any(not step.number and step.outcome == "failed" for step in story.steps()[-1:])


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _MACHINERY and "site-packages" not in frame.f_code.co_filename


def _place(item: pytest.Item, file: str | Path, line: int | None) -> str:
    path = Path(file)
    root = item.config.rootpath
    name = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
    return printable(name if line is None else f"{name}:{line}")
