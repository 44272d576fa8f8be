"""What a story itself adds to the facts of a step, for the timeline."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from bounda_core._testing.facts import Delivery
from bounda_story._story.display import keywords


class Note(NamedTuple):
    by: Delivery | None
    text: Callable[[], str]
    # For coverage: each upcaster that a `Stored` went through, with what it read.
    upcasts: Sequence[tuple[str, str]] = ()


def spell_call(method: str, arguments: Mapping[str, Any]) -> str:
    return f"{method}({keywords(arguments)})"
