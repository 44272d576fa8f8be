"""Outcome coverage: what a domain declares, against what its passing stories showed."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping

from bounda_core._model.wiring.wiring import Wiring
from bounda_story._story.outcomes import Outcome, declared, had_in, label
from bounda_story._story.runner import Runner


def shown(story: Runner) -> Iterator[str]:
    """The labels of what a story showed. Only what it had to check counts."""
    if story.problem is None and story.stage.ledger.strict:
        for step in story.steps():
            yield from (label(*outcome) for outcome in had_in(step))


def key_of(wiring: Wiring) -> str:
    """Equal declarations are one domain, whichever process or test built them."""
    return hashlib.sha256(ascii((wiring.name, declared(wiring))).encode()).hexdigest()


def percent_text(percent: float) -> str:
    """Rounded down, so that only the whole is 100%."""
    return f"{math.floor(round(percent * 10, 6)) / 10:g}%"


class Coverage:
    def __init__(self, name: str, outcomes: Iterable[Outcome], covered: list[str], missed: list[str]) -> None:
        self.name = name
        # Of one domain, as `key_of` gives it.
        self.key = ""
        self.outcomes = list(outcomes)
        self.covered = covered
        self.missed = missed
        # The ids of the tests that showed each covered outcome of one domain.
        self.shown_by: dict[str, list[str]] = {}
        self.total = len(covered) + len(missed)
        self.percent = 100 * len(covered) / self.total if self.total else 100.0

    @classmethod
    def of_domain(
        cls, name: str, outcomes: Iterable[Outcome], seen: Mapping[str, list[str]], key: str = ""
    ) -> "Coverage":
        labels = {outcome: outcome.label for outcome in outcomes}
        covered = [text for text in labels.values() if text in seen]
        domain = cls(name, labels, covered, [text for text in labels.values() if text not in seen])
        domain.key = key
        domain.shown_by = {text: seen[text] for text in covered}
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
