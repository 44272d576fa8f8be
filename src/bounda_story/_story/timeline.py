"""The steps of a story, and how they read."""

from collections.abc import Callable, Sequence
from datetime import datetime
from types import FrameType, TracebackType
from typing import Any

from bounda_core._harness import Fact
from bounda_story._story.display import line
from bounda_story._story.effects import describe
from bounda_story._story.failure import capped

_MOST_EFFECTS = 16
_FIRST_STEPS, _LAST_STEPS = 10, 50


class Step:
    """One step of a story. Hooks may read `kind`, `text` and `outcome` ("passed" or "failed")."""

    __slots__ = ("_arguments", "_at", "_describe", "_facts", "_number", "_origin", "kind", "outcome")

    def __init__(
        self, number: int, kind: str, describe: Callable[..., str], arguments: tuple[Any, ...], at: datetime
    ) -> None:
        self.kind = kind
        self.outcome = "passed"
        self._number = number
        # Text is only made when somebody reads it, which in a passing story is nobody.
        self._describe = describe
        self._arguments = arguments
        self._at = at
        self._facts: list[Fact] = []
        self._origin: tuple[FrameType, int, int] | None = None

    @property
    def text(self) -> str:
        return line(self._describe(*self._arguments))

    def __repr__(self) -> str:
        return f"<Step {self._number} {self.kind} {self.text} ({self.outcome})>"


def name(step: Step | None) -> str:
    if step is None:
        return "a call on story.app"
    return f"step {step._number}" if step._number else "the final release"


def traceback_of(step: Step) -> TracebackType | None:
    """A traceback that shows the user's line for a step that is long over."""
    return step._origin and TracebackType(None, *step._origin)


def effects(step: Step) -> list[str]:
    return [line(text) for text in capped(describe(step._facts, step.kind, step._at), _MOST_EFFECTS)]


def render(steps: Sequence[Step], blame: Step | None = None) -> str:
    """The timeline. A long one keeps its start, its end and the step to blame."""
    width = len(str(max((step._number for step in steps), default=0)))
    kinds = max([6, *(len(step.kind) for step in steps)])
    lines, skipped = [], 0
    for index, step in enumerate(steps):
        if _FIRST_STEPS <= index < len(steps) - _LAST_STEPS and step is not blame and step.outcome == "passed":
            skipped += 1
            continue
        if skipped:
            lines.append(f"  ... {skipped} more steps")
            skipped = 0
        mark = "✓" if step.outcome == "passed" else "✗"
        lines.append(f"  {mark} {step._number or '':>{width}} {step.kind:<{kinds}} {step.text}".rstrip())
        lines += [f"{'':{width + kinds + 8}}→ {effect}" for effect in effects(step)]
    return "\n".join(lines)
