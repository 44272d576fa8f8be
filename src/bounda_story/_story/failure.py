"""How a story says that it failed."""

from collections.abc import Iterable
from types import TracebackType

from bounda_core import DefinitionError, NotIdle, NotProvided, Rejection, StoreError
from bounda_story._story.step import Step

_MOST_DETAILS = 20
_RAISED_ON_PURPOSE = (
    AssertionError,
    DefinitionError,
    NotIdle,
    NotProvided,
    Rejection,
    StoreError,
    TypeError,
    ValueError,
)


class StoryFailure(AssertionError):
    """A story did not go as written. The message says how, and shows the timeline."""

    __module__ = "bounda_story"


class Problem(Exception):
    """What a check found. The story adds the step's number and the timeline to make a StoryFailure."""

    def __init__(
        self,
        headline: str,
        details: Iterable[str] = (),
        hints: Iterable[str] = (),
        *,
        blame: Step | None = None,
        cause: BaseException | None = None,
        index: int = 0,
    ) -> None:
        self.headline = headline
        self.details = [*capped(list(details), _MOST_DETAILS), *(f"hint: {hint}" for hint in hints)]
        # An earlier step that led to this, the domain's exception, and which of the step's arguments is at fault.
        self.blame = blame
        self.cause = cause
        self.index = index


def capped(lines: list[str], most: int) -> list[str]:
    """The first lines and the last few, with a count of those in between."""
    if len(lines) <= most + 1:
        return lines
    tail = most // 4
    return [*lines[: most - tail], f"... {len(lines) - most} more", *lines[-tail:]]


def without_our_frames(error: BaseException) -> BaseException:
    """The error, with only the user's code in its traceback. What may be a bug of ours keeps all of its frames."""
    # A race plays a failing run again while it handles the first failure.
    link = error
    while link.__context__ is not None and not isinstance(link.__context__, Problem):
        link = link.__context__
    link.__context__ = None
    entries = []
    entry = error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    if entries and _is_ours(entries[-1]) and not isinstance(error, _RAISED_ON_PURPOSE):
        return error
    kept = None
    for entry in reversed(entries):
        if not _is_ours(entry):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(kept)


def _is_ours(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).startswith(("bounda_core.", "bounda_story."))
