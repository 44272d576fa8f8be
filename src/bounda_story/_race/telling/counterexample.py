"""A failing run as a story that the user can paste."""

from bounda_core._model.values.times import iso
from bounda_story._race.failure import Broken
from bounda_story._race.moves import Computed, Told
from bounda_story._race.telling.queues import QueueLookUp
from bounda_story._race.telling.source import Source
from bounda_story._story.story import Story


def as_story(broken: Broken, source: Source) -> str:
    plan = broken.run.plan
    opening = f"with {source.of(Story)}({source.of(plan.domain)}, strict=False, freeze=False, chaos=False) as story:"
    lines = [f"{source.of(plan.given)}(story)"] if plan.given else []
    source.generated.update(broken.generated)
    for told in broken.run.told:
        lines += _step(source, told)
    ending = [line for told in _ending(broken) for line in _step(source, told)]
    if broken.at_rest:
        # The mended domain may have more to do before it is at rest, and is not at rest if it parks a delivery.
        to_rest = [line for told in broken.run.coming_to_rest() for line in _step(source, told)]
        lines += to_rest or ending or ["story.release()"] * _is_held(broken)
        unless_parked = "story.app.failures() or " * bool(plan.may_park)
        lines.append(f"assert {unless_parked}{source.of(broken.check)}(story.app) is not False")
    else:
        if broken.check:
            lines.append(f"assert {source.of(broken.check)}(story.app) is not False")
        lines += ending
    advice = [f"# {source.stand_ins.advice()}"] if source.stand_ins and source.stand_ins.places else []
    return "\n".join([*advice, *source.preamble(), opening, *(f"    {line}" for line in lines)]) + "\n"


def _step(source: Source, told: Told) -> list[str]:
    step, args, kwargs, _ = told
    if not step:
        return list(args)
    arguments = [_argument(source, iso(arg) if step == "clock" else arg) for arg in args]
    arguments += [f"{name}={_argument(source, value)}" for name, value in kwargs.items()]
    return [*source.look_ups(), f"story.{step}({', '.join(arguments)})"]


def _is_held(broken: Broken) -> bool:
    """After its steps. A release that failed has not ended the hold, but on the mended domain it will."""
    run = broken.run
    return run.runner.stage.held and all(told.step != "release" for told in run.told[-1:])


def _ending(broken: Broken) -> list[Told]:
    """The run stopped at its failure. On the mended domain it gets further, and must leave nothing unclaimed."""
    run = broken.run
    if not (run.moves and (run.has_faults or run.plan.may_park)):
        return []
    excuse = Told("excuse", tuple(run.may_be_parked()), {})
    release = [Told("release", (), {"retries": True}), excuse]
    ending = [] if broken.check else [excuse]
    if _is_held(broken):
        return [*ending, *release]
    if run.moves[-1].verb != "release" and (run.runner.stage.harness.failures() or run.coming_to_rest()):
        return [*ending, Told("hold", (), {}), *release]
    return ending


def _argument(source: Source, value: object) -> str:
    if isinstance(value, QueueLookUp):
        return value.written(source)
    # The value itself might be another in each run, as a generated id is.
    return f"{source.of(value.function)}(story.app)" if isinstance(value, Computed) else source.of(value)
