"""The outcomes that a domain declares, and those that a step had, under the labels that coverage gives them."""

from collections.abc import Iterator
from typing import NamedTuple

from bounda_core._model.values.excerpts import printable
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.facts import Decided, Handled, SetAside
from bounda_story._story.step import Note, Step
from bounda_story._story.steps.stored import upcasts_of

NOTHING = "nothing"
PARKED = "parked"
RETRIED = "retried"


class Outcome(NamedTuple):
    """A way for a command to end, an event that a subscriber or an upcaster takes, or a way for retries to end."""

    subject: str
    message: str
    # "event", "rejection" or "nothing" for a command, "retry" for a retry rule, "upcaster", or the subscriber's kind.
    kind: str
    aggregate: str = ""

    @property
    def label(self) -> str:
        return label(self.subject, "->" if self.aggregate or self.kind == "retry" else "<-", self.message)


def label(subject: str, arrow: str, message: str) -> str:
    return printable(f"{subject} {arrow} {message}")


def declared(wiring: Wiring) -> list[Outcome]:
    found = []
    for command, decider in wiring.deciders.items():
        endings = [(cls.__name__, "event") for cls in decider.events]
        endings += [(cls.__name__, "rejection") for cls in decider.rejections]
        endings += [(NOTHING, NOTHING)] * decider.may_be_none
        found += [Outcome(command.__name__, *ending, printable(decider.aggregate.name)) for ending in endings]
    found += [Outcome(printable(s.name), event.__name__, s.kind) for s in wiring.subscriptions for event in s.events]
    for handler in wiring.subscriptions:
        ends = () if handler.retry is None else (PARKED, RETRIED)[: handler.retry.attempts]
        found += [Outcome(printable(handler.name), end, "retry") for end in ends]
    for cls in wiring.evolvers:
        found += [Outcome(*ends, "upcaster") for ends in upcasts_of(wiring, cls)]
    return list(dict.fromkeys(found))


def had_in(step: Step) -> Iterator[tuple[str, str, str]]:
    """Each as the arguments of `label`. Of a `given`, only the upcasters count."""
    if step.kind == "given":
        for note in step.facts:
            if type(note) is Note:
                yield from ((upcaster, "<-", read) for upcaster, read in note.upcasts)
        return
    for fact in step.facts:
        if type(fact) is Handled:
            yield fact.by.handler.name, "<-", type(fact.by.recorded.event).__name__
            if fact.by.failures:
                yield fact.by.handler.name, "->", RETRIED
        elif type(fact) is SetAside and fact.setback.status == "parked":
            yield fact.by.handler.name, "->", PARKED
        elif type(fact) is Decided and not fact.repeated:
            endings = [r.event for r in fact.records] if fact.rejection is None else [fact.rejection]
            for ending in [type(message).__name__ for message in endings] or [NOTHING]:
                yield type(fact.command).__name__, "->", ending
