"""The likely cause of a check that failed."""

from collections.abc import Iterator, Sequence

from bounda_core import Ref
from bounda_core._model.values.equality import same_message
from bounda_core._model.values.times import iso
from bounda_core._testing.facts import Decided
from bounda_core._testing.harness import Harness
from bounda_story._story.ledger.ledger import Ledger
from bounda_story._story.step import Step, name
from bounda_story._story.words.display import show
from bounda_story._story.words.effects import describe_stored

HELD = "the story is held, so nothing reacts and no timer fires until deliver, fire or release"


def why_nothing_happened(harness: Harness, ledger: Ledger, held: bool) -> Iterator[str]:
    if (
        ledger.last_when
        and ledger.last_when.rejection is not None
        and (ledger.rejection_unclaimed or not ledger.strict)
    ):
        yield f"the command of {name(ledger.last_when.step)} was rejected with {show(ledger.last_when.rejection)}"
    yield from map(describe_stored, harness.failures()[:3])
    if held:
        yield HELD


def history_causes_nothing(harness: Harness, ledger: Ledger) -> Iterator[str]:
    cursors = harness.wiring.cursors.values()
    for recorded in reversed(ledger.history):
        cls = type(recorded.event)
        if handlers := [it for cursor in cursors for it in cursor.subscriptions if cls in it.events]:
            yield (
                f"given events arm no timers and cause no reactions: {handlers[0].name} never saw {cls.__name__}. "
                "Give the command that records it instead"
            )
            return


def why_events_are_missing(
    harness: Harness, ledger: Ledger, steps: Sequence[Step], ref: Ref, missing: Sequence[object]
) -> Iterator[str]:
    classes = set(map(type, missing))
    now = harness.clock.now()
    for timer in harness.app.timers(ref):
        if timer.at > now and classes.intersection(harness.wiring.deciders[type(timer.command)].events):
            yield f"the timer {timer.command_id!r} is due later, at {iso(timer.at)}; the clock is at {iso(now)}"
            return
    for other, entries in ledger.unchecked.items():
        if other != ref.key and any(same_message(missing[0], recorded.event) for recorded, _ in entries):
            yield f"{other} recorded {show(missing[0])}"
            return
    unchecked = {recorded.position for recorded, _ in ledger.unchecked.get(ref.key, ())}
    for step in reversed(steps):
        records = [r for fact in step.facts if isinstance(fact, Decided) and fact.ref == ref for r in fact.records]
        if any(r.position not in unchecked and same_message(missing[0], r.event) for r in records):
            how = "what a given causes counts as checked" if step.kind == "given" else "an earlier then checked it"
            yield f"{name(step)} recorded {show(missing[0])}, but {how}"
            return
    yield from history_causes_nothing(harness, ledger)
