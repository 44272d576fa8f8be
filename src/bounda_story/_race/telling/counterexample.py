"""A failing run as a story that the user can paste."""

from bounda_core._model.values.times import iso
from bounda_story._race.failure import Broken
from bounda_story._race.moves import FIRE_THE_FIRST, Computed, Told
from bounda_story._race.telling.source import Source
from bounda_story._story.story import Story


def as_story(broken: Broken, source: Source) -> str:
    plan = broken.run.plan
    opening = f"with {source.of(Story)}({source.of(plan.domain)}, strict=False, freeze=False, chaos=False) as story:"
    lines = [f"{source.of(plan.given)}(story)"] if plan.given else []
    for told in broken.run.told:
        lines += _step(source, told)
    ending = [line for told in _ending(broken) for line in _step(source, told)]
    if broken.at_rest:
        # The mended domain may have more to do before it is at rest, and is not at rest if it parks a delivery.
        lines += ending or ["story.release()"] * all(move.verb != "release" for move in broken.run.moves)
        unless_parked = "story.app.failures() or " * bool(plan.may_park)
        lines.append(f"assert {unless_parked}{source.of(broken.check)}(story.app) is not False")
    else:
        if broken.check:
            lines.append(f"assert {source.of(broken.check)}(story.app) is not False")
        lines += ending
    advice = [f"# {source.stand_ins.advice()}"] if source.stand_ins and source.stand_ins.places else []
    return "\n".join([*advice, *source.preamble(), opening, *(f"    {line}" for line in lines)]) + "\n"


def _step(source: Source, told: Told) -> list[str]:
    if told is FIRE_THE_FIRST:
        return ["first_timer = story.app.timers()[0]", "story.fire(first_timer.ref, first_timer.command_id)"]
    step, args, kwargs = told
    arguments = [_argument(source, iso(arg) if step == "clock" else arg) for arg in args]
    arguments += [f"{name}={source.of(value)}" for name, value in kwargs.items()]
    return [f"story.{step}({', '.join(arguments)})"]


def _ending(broken: Broken) -> list[Told]:
    """The run stopped at its failure. On the mended domain it gets further, and must leave nothing unclaimed."""
    run = broken.run
    if not (run.moves and (run.has_faults or run.plan.may_park)):
        return []
    excuse = Told("excuse", tuple(sorted(run.plan.may_park)), {})
    ending = [] if broken.check else [excuse]
    if run.moves[-1].verb != "release":
        ending += [Told("release", (), {"retries": True}), excuse]
    return ending


def _argument(source: Source, value: object) -> str:
    # The value itself might be another in each run, as a generated id is.
    return f"{source.of(value.function)}(story.app)" if isinstance(value, Computed) else source.of(value)
