"""One step of a story, and what the story itself adds to its facts."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from bounda_core._testing.facts import Delivery, Fact
from bounda_story._story.secrets import Secrets
from bounda_story._story.words.display import keywords, line


class Note(NamedTuple):
    by: Delivery | None
    text: Callable[[], str]
    # For coverage: each upcaster that a `Stored` went through, with what it read.
    upcasts: Sequence[tuple[str, str]] = ()


def spell_call(method: str, arguments: Mapping[str, Any]) -> str:
    return f"{method}({keywords(arguments)})"


class Step:
    """Hooks may read `kind`, `text` and `outcome` ("passed" or "failed"). The rest may change in any release."""

    __slots__ = ("_arguments", "_describe", "at", "facts", "kind", "number", "origin", "outcome", "secrets")

    def __init__(
        self,
        number: int,
        kind: str,
        describe: Callable[..., str],
        arguments: tuple[Any, ...],
        at: datetime,
        secrets: Secrets,
    ) -> None:
        self.kind = kind
        self.outcome = "passed"
        # From 1. The story's last checks, and a race's, have 0.
        self.number = number
        # Text is only made when somebody reads it, which in a passing story is nobody.
        self._describe = describe
        self._arguments = arguments
        self.at = at
        self.facts: list[Fact | Note] = []
        self.origin: tuple[FrameType, int, int] | None = None
        # Those of the whole story.
        self.secrets = secrets
        secrets.watch(arguments, self.facts)

    @property
    def text(self) -> str:
        return line(self.secrets.mask(self._describe(*self._arguments)))

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self._arguments

    def reword(self, *arguments: Any) -> None:
        """Its text is to have these in place of the arguments that it was given."""
        self._arguments = arguments

    def traceback(self) -> TracebackType | None:
        """Shows the user's line for a step that is long over."""
        return self.origin and TracebackType(None, *self.origin)

    def __repr__(self) -> str:
        return f"<Step {self.number} {self.kind} {self.text} ({self.outcome})>"


def name(step: Step | None) -> str:
    if step is None:
        return "a call on story.app"
    return f"step {step.number}" if step.number else "the final release" if step.text else "the final drain"
