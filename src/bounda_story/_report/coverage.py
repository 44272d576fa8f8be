"""Outcome coverage: what a domain declares, against what its passing stories showed."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from bounda_core._model.values.excerpts import printable
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._testing.facts import Decided, Handled, SetAside
from bounda_story._story.runner import Runner
from bounda_story._story.step import Note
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
        return _label(self.subject, "->" if self.aggregate or self.kind == "retry" else "<-", self.message)


def _label(subject: str, arrow: str, message: str) -> str:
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


def shown(story: Runner) -> Iterator[str]:
    """The labels of what a story showed. Only what it had to check counts."""
    if story.problem is not None or not story.stage.ledger.strict:
        return
    for step in story.steps():
        for note in step.facts if step.kind == "given" else ():
            if type(note) is Note:
                yield from (_label(upcaster, "<-", read) for upcaster, read in note.upcasts)
        for fact in step.facts if step.kind != "given" else ():
            if type(fact) is Handled:
                yield _label(fact.by.handler.name, "<-", type(fact.by.recorded.event).__name__)
                if fact.by.failures:
                    yield _label(fact.by.handler.name, "->", RETRIED)
            elif type(fact) is SetAside and fact.setback.status == "parked":
                yield _label(fact.by.handler.name, "->", PARKED)
            elif type(fact) is Decided and not fact.repeated:
                endings = [r.event for r in fact.records] if fact.rejection is None else [fact.rejection]
                for ending in [type(message).__name__ for message in endings] or [NOTHING]:
                    yield _label(type(fact.command).__name__, "->", ending)


def percent_text(percent: float) -> str:
    """Rounded down, so that only the whole is 100%."""
    return f"{math.floor(round(percent * 10, 6)) / 10:g}%"


class Coverage:
    def __init__(self, name: str, outcomes: Iterable[Outcome], covered: list[str], missed: list[str]) -> None:
        self.name = name
        self.outcomes = list(outcomes)
        self.covered = covered
        self.missed = missed
        # The ids of the tests that showed each covered outcome of one domain.
        self.shown_by: dict[str, list[str]] = {}
        self.total = len(covered) + len(missed)
        self.percent = 100 * len(covered) / self.total if self.total else 100.0

    @classmethod
    def of_domain(cls, name: str, outcomes: Iterable[Outcome], seen: Mapping[str, list[str]]) -> "Coverage":
        labels = {outcome: outcome.label for outcome in outcomes}
        covered = [label for label in labels.values() if label in seen]
        domain = cls(name, labels, covered, [label for label in labels.values() if label not in seen])
        domain.shown_by = {label: seen[label] for label in covered}
        return domain

    @classmethod
    def of_all(cls, domains: list["Coverage"]) -> "Coverage":
        whole = cls("", (), [x for d in domains for x in d.covered], [x for d in domains for x in d.missed])
        if not domains:
            whole.percent = 0.0
        return whole

    @property
    def percent_text(self) -> str:
        return percent_text(self.percent)

    @property
    def summary(self) -> str:
        return f"{self.percent_text} ({len(self.covered)} of {self.total} outcomes)"
