"""What a move did, from the facts of its steps."""

from typing import Any

from bounda_core._testing.facts import Handled, PassedOver
from bounda_story._story.stage import Stage

_WITHOUT_EFFECT = frozenset({Handled, PassedOver})


def facts_since(stage: Stage, first_step: int) -> list[Any]:
    return [fact for step in stage.steps[first_step:] for fact in step.facts]


def has_acted(facts: list[Any]) -> bool:
    """Whether its handlers did anything, besides using a service, that a crash would leave behind."""
    return not _WITHOUT_EFFECT.issuperset(map(type, facts))
