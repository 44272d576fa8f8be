"""A mutant in the domain's words, and the step that would kill it."""

from collections.abc import Mapping
from datetime import timedelta

from bounda_core._model.timer import Timer
from bounda_core._model.values.excerpts import shorten
from bounda_core._model.values.times import iso
from bounda_core._testing.facts import Decided
from bounda_story._mutate.mutant import Mutant, Sighting
from bounda_story._story.outside.calls import holds
from bounda_story._story.step import Step
from bounda_story._story.words.display import keywords, show

_LONGEST_VALUE = 60
_LONGEST_STEP = 100
_VERBS = {"decide": "record", "send": "send", "schedule": "arm", "call": "call"}


def describe(mutant: Mutant, seen: Sighting) -> str:
    subject = mutant.subject
    verb = _VERBS.get(mutant.act)
    secrets = seen.step.secrets.texts()
    if mutant.kind == "ignore":
        what = f"ignore {subject}"
    elif mutant.act == "unschedule":
        what = f"leave the timer {show(seen.value)} armed"
    elif mutant.kind == "drop":
        what = f"fail to {verb} {subject}"
    elif mutant.kind == "double":
        what = f"{verb} {subject} twice"
    elif mutant.kind == "field" and (seen.change is None or secrets.are_in(show(seen.change[0]))):
        what = f"{verb} {subject} with another {mutant.field}"
    elif mutant.kind == "field":
        before, after = (shorten(show(value), _LONGEST_VALUE) for value in seen.change)
        what = f"{verb} {subject} with {mutant.field}={after} in place of {before}"
    else:
        what = f"arm {subject} {'a minute' if seen.change == timedelta(minutes=1) else show(seen.change)} {mutant.kind}"
    return f"{mutant.site.name} could {secrets.mask(what)}"


def ease(mutant: Mutant, sightings: Mapping[Mutant, Sighting]) -> bool:
    """Whether this story needs but a small change to kill the mutant, so that it is the one to give advice for."""
    seen = sightings[mutant]
    if mutant.act == "evolve":
        return any(name not in seen.result for name in seen.value)
    return _firing(seen) is not None if mutant.kind in ("early", "late") else seen.checked


def advise(mutant: Mutant, seen: Sighting, others: Mapping[Mutant, Sighting], story: str, scenario: bool) -> str:
    """`others` is all that this story reached. A `scenario` is in a feature file, and takes sentences."""
    step = shorten(f"{seen.step.kind} {seen.step.text}".strip(), _LONGEST_STEP)
    advice = seen.step.secrets.mask(_advice(mutant, seen, others, scenario))
    return f"In {story}, {advice}. Step {seen.step.number} is: {step}"


def _advice(mutant: Mutant, seen: Sighting, others: Mapping[Mutant, Sighting], scenario: bool) -> str:
    if mutant.act == "react":
        # Whatever notices that one of its calls is gone notices that all of them are.
        calls = [
            (other, sighting)
            for other, sighting in others.items()
            if other.site == mutant.site and other.kind in ("drop", "double") and sighting.step is seen.step
        ]
        if not calls:
            return (
                f"it makes no call at step {seen.step.number}. Go on to an event that shows what it noted there, "
                f"or write a story in which it acts on {mutant.subject}"
            )
        mutant = calls[0][0]._replace(kind="drop")
        seen = calls[0][1]
    return _remedy(mutant, seen, scenario)


def _remedy(mutant: Mutant, seen: Sighting, scenario: bool) -> str:
    after = f"after step {seen.step.number}"
    if mutant.act == "evolve":
        lasting = {name: value for name, value in seen.value.items() if name not in seen.result}
        fields = f" of {keywords(lasting or seen.value)}" if seen.value else ""
        check = f"add a `{'has state' if scenario else 'state'}` check{fields}"
        if seen.value and not lasting:
            return (
                f"a later event of step {seen.step.number} changes {', '.join(seen.value)} again. "
                f"End a step with the first {mutant.subject}, and {check} after it"
            )
        return f"{check} {after}"
    if mutant.act == "project":
        return f"check {mutant.site.name} with {'`the query ... returns`' if scenario else 'a `query`'} {after}"
    if mutant.act == "unschedule":
        step = "`has nothing scheduled`" if scenario else "a `scheduled`"
        return f"add {step} for {seen.ref} {after}, to show that the timer is gone"
    if mutant.act == "schedule":
        timer = f"{show(seen.value)} at {iso(seen.result)}"
        step = "`has ... scheduled for`" if scenario else "a `scheduled`"
        fired = _firing(seen)
        if fired and fired[0] is seen.step:
            return (
                f"the timer is armed and fires within step {seen.step.number}. Stop the clock before it is due, "
                f"and add {step} there, with {timer}"
            )
        step = f"{step} {after}, with {timer}"
        if mutant.kind in ("early", "late") and fired and fired[1].records:
            return f"add {'`at` to the `records`' if scenario else '`at=` to the `then`'}, or {step}"
        return f"add {step}"
    if mutant.act == "call" and not seen.result:
        service = mutant.subject.rpartition(".")[0]
        stub = f"say that {service} `is stubbed`" if scenario else f"`stub` {service} in place of `provide`"
        given = "" if seen.checked or not seen.strict else ", which must then be a `when`"
        return f"{stub}, and add {_check(mutant, scenario)} for {_call(mutant, seen, scenario)} {after}{given}"
    if mutant.act == "send" and not seen.result:
        return f"{show(seen.value)} records nothing at step {seen.step.number}. Write a story in which it does"
    check = _check(mutant, scenario)
    shown = (
        _call(mutant, seen, scenario) if mutant.act == "call" else show(seen.result[0] if seen.result else seen.value)
    )
    if not seen.strict:
        return f"which is not strict, add {check} for {shown} {after}"
    if not seen.checked:
        return f"step {seen.step.number} is a `given`, which checks nothing. Make it a `when`, with {check} for {shown}"
    if mutant.act == "send":
        ignore = f"add `{mutant.site.name} {mutant.kind} {mutant.subject}` to bounda_mutate_ignore"
        step = f"at step {seen.step.number}"
        return f"no check of what {mutant.subject} records {step} depends on that. Add one, or {ignore}"
    wildcard = "`(any)`" if scenario else "`ANY`"
    field = mutant.field or "each argument"
    return f"write the value of {field} in the {check.removeprefix('a ')} {after}, not {wildcard}"


def _firing(seen: Sighting) -> tuple[Step, Decided] | None:
    """Where the story went on to fire the timer that it armed here."""
    timer = seen.ref, seen.result, type(seen.value)
    for step in seen.steps[max(seen.step.number - 1, 0) :]:
        for fact in (fact for fact in step.facts if isinstance(fact, Decided)):
            if isinstance(fact.by, Timer) and (str(fact.ref), fact.by.at, type(fact.command)) == timer:
                return step, fact
    return None


def _check(mutant: Mutant, scenario: bool) -> str:
    if mutant.act == "call":
        return "`receives a call of`" if scenario else "a `called`"
    return "`records`" if scenario else "a `then`"


def _call(mutant: Mutant, seen: Sighting, scenario: bool) -> str:
    # What a `*args` took has no keyword, and so neither has what comes before it.
    count = max((number for number, name in enumerate(seen.value, 1) if name.endswith("]")), default=0)
    wildcard = "(any)" if scenario else "ANY"
    arguments = []
    for index, (name, value) in enumerate(seen.value.items()):
        # A key differs from one store to another, so a story that spelled it out would fail.
        if holds(value, seen.keys):
            arguments.append(wildcard if index < count else f"{name}={wildcard}")
        else:
            arguments.append(show(value) if index < count else keywords({name: value}))
    return f"{mutant.subject.rpartition('.')[2]}({', '.join(arguments)})"
