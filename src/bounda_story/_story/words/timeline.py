"""How the steps of a story read."""

from collections.abc import Sequence

from bounda_story._story.failure import capped
from bounda_story._story.step import Step
from bounda_story._story.words.display import line
from bounda_story._story.words.effects import describe

_MOST_EFFECTS = 16
_FIRST_STEPS = 10
_LAST_STEPS = 50


def effects(step: Step) -> list[str]:
    return [line(step.secrets.mask(text)) for text in capped(describe(step.facts, step.kind, step.at), _MOST_EFFECTS)]


def render(steps: Sequence[Step], blame: Step | None = None) -> str:
    """The timeline. A long one keeps its start, its end and the step to blame."""
    width = len(str(max((step.number for step in steps), default=0)))
    kinds = max([6, *(len(step.kind) for step in steps)])
    lines = []
    skipped = 0
    for index, step in enumerate(steps):
        if _FIRST_STEPS <= index < len(steps) - _LAST_STEPS and step is not blame and step.outcome == "passed":
            skipped += 1
            continue
        if skipped:
            lines.append(f"  ... {skipped} more steps")
            skipped = 0
        mark = "✓" if step.outcome == "passed" else "✗"
        lines.append(f"  {mark} {step.number or '':>{width}} {step.kind:<{kinds}} {step.text}".rstrip())
        lines += [f"{'':{width + kinds + 8}}→ {effect}" for effect in effects(step)]
    return "\n".join(lines)
