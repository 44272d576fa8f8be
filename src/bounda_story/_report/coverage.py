"""Outcome coverage: what a domain declares, against what its passing stories showed."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bounda_core._harness import Decided, Handled
from bounda_core._model.wiring import Wiring
from bounda_story._story.display import printable
from bounda_story._story.story import Story

NOTHING = "nothing"


class Outcome(NamedTuple):
    """A way for a command to end, or an event that a subscriber takes."""

    subject: str
    message: str
    # "event", "rejection" or "nothing" for a command, and the kind of subscriber otherwise.
    kind: str
    aggregate: str = ""

    @property
    def label(self) -> str:
        return _label(self.subject, "->" if self.aggregate else "<-", self.message)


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
    return list(dict.fromkeys(found))


def shown(story: Story) -> Iterator[str]:
    """The labels of what a story showed. Only what it had to check counts."""
    if story._problem is not None or not story._stage.ledger.strict:
        return
    for step in story._steps():
        for fact in step._facts if step.kind != "given" else ():
            if type(fact) is Handled:
                yield _label(fact.by.handler.name, "<-", type(fact.by.recorded.event).__name__)
            elif type(fact) is Decided and not fact.repeated:
                endings = [r.event for r in fact.records] if fact.rejection is None else [fact.rejection]
                for ending in [type(message).__name__ for message in endings] or [NOTHING]:
                    yield _label(type(fact.command).__name__, "->", ending)


class Coverage:
    def __init__(self, name: str, outcomes: Iterable[Outcome], covered: list[str], missed: list[str]) -> None:
        self.name = name
        self.outcomes = list(outcomes)
        self.covered, self.missed = covered, missed
        self.total = len(covered) + len(missed)
        self.percent = 100 * len(covered) / self.total if self.total else 100.0

    @classmethod
    def of_domain(cls, name: str, outcomes: Iterable[Outcome], seen: set[str]) -> "Coverage":
        labels = {outcome: outcome.label for outcome in outcomes}
        covered = [label for label in labels.values() if label in seen]
        return cls(name, labels, covered, [label for label in labels.values() if label not in seen])

    @classmethod
    def of_all(cls, domains: list["Coverage"]) -> "Coverage":
        whole = cls("", (), [x for d in domains for x in d.covered], [x for d in domains for x in d.missed])
        if not domains:
            whole.percent = 0.0
        return whole

    @property
    def percent_text(self) -> str:
        """Rounded down, so that only the whole is 100%."""
        return f"{math.floor(round(self.percent * 10, 6)) / 10:g}%"

    @property
    def summary(self) -> str:
        return f"{self.percent_text} ({len(self.covered)} of {self.total} outcomes)"
