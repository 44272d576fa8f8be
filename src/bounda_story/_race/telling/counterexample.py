"""A failing run as a story that the user can paste."""

from bounda_core._model.values.times import iso
from bounda_story._race.failure import Broken
from bounda_story._race.moves import Computed
from bounda_story._race.telling.source import Source
from bounda_story._story.story import Story


def as_story(broken: Broken, source: Source) -> str:
    plan = broken.run.plan
    opening = f"with {source.of(Story)}({source.of(plan.domain)}, strict=False, freeze=False, chaos=False) as story:"
    lines = [f"{source.of(plan.given)}(story)"] if plan.given else []
    for step, args, kwargs in broken.run.told:
        arguments = [_argument(source, iso(arg) if step == "clock" else arg) for arg in args]
        arguments += [f"{name}={source.of(value)}" for name, value in kwargs.items()]
        lines.append(f"story.{step}({', '.join(arguments)})")
    if broken.check:
        lines.append(f"assert {source.of(broken.check)}(story.app) is not False")
    advice = [f"# {source.stand_ins.advice()}"] if source.stand_ins and source.stand_ins.places else []
    return "\n".join([*advice, *source.preamble(), opening, *(f"    {line}" for line in lines)]) + "\n"


def _argument(source: Source, value: object) -> str:
    # The value itself might be another in each run, as a generated id is.
    return f"{source.of(value.function)}(story.app)" if isinstance(value, Computed) else source.of(value)
