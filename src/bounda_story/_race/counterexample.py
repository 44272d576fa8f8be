"""A failing run as a story that the user can paste."""

from bounda_core._model.times import iso
from bounda_story._race.failure import Broken
from bounda_story._race.source import Source
from bounda_story._story.story import Story


def as_story(broken: Broken, source: Source) -> str:
    run = broken.run
    plan, fired = run.plan, iter(run.fired)
    opening = f"with {source.of(Story)}({source.of(plan.domain)}, strict=False, freeze=False, chaos=False) as story:"
    lines = [f"{source.of(plan.given)}(story)"] if plan.given else []
    if run.holds:
        lines.append("story.hold()")
    for verb, what in run.moves:
        match verb:
            case "send":
                attempt = plan.attempts[what]
                context = f", context={source.of(dict(attempt.context))}" if attempt.context else ""
                lines.append(f"story.when({source.of(attempt.ref)}, {source.of(attempt.command)}{context})")
            case "deliver" | "crash":
                lines.append(f"story.deliver({what!r}{', crash=True' if verb == 'crash' else ''})")
            case "fire":
                timer = next(fired)
                lines.append(f"story.fire({source.of(timer.ref)}, {timer.command_id!r})")
            case "clock":
                lines.append(f"story.clock({iso(what)!r})")
            case "release":
                lines.append("story.release()")
    if broken.check:
        lines.append(f"assert {source.of(broken.check)}(story.app) is not False")
    return "\n".join([*source.preamble(), opening, *(f"    {line}" for line in lines)]) + "\n"
