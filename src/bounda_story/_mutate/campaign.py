"""Finding the mutants that the tests reach, and rerunning those tests until each mutant is killed or has survived."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from bounda_story._mutate.mutant import Mutant, Sighting
from bounda_story._mutate.reruns import Limits, Rerun, Rerunner
from bounda_story._mutate.trials import Method, Mutating, Survey, Trial


@dataclass(eq=False)
class Witness:
    """A test that passes when it is rerun, and what it reached."""

    item: pytest.Item
    plain: Rerun
    sightings: dict[Mutant, Sighting]
    # Whether it only passes on session fixtures that no test has used.
    needs_all_fresh: bool


class Fate(NamedTuple):
    killer: Witness | None
    # A method that the mutant would have called, had it been let.
    refused: Method | None = None
    # Of a doubled `send`: where the second one recorded something unnoticed, or that it did so nowhere.
    unnoticed: tuple[Witness, Sighting] | None = None
    is_harmless: bool = False


class Campaign:
    def __init__(self, rerunner: Rerunner) -> None:
        self._rerunner = rerunner
        self.reached: dict[Mutant, list[Witness]] = {}
        self.unrepeatable: list[pytest.Item] = []
        # These pass when they are rerun, but not with proxies for their services.
        self.unwatchable: list[pytest.Item] = []
        self._called: set[Method] = set()
        # The test that last killed a mutant of each handler is the likeliest to kill the next.
        self._killers: dict[Hashable, Witness] = {}

    def survey(self, items: Sequence[pytest.Item], show: Callable[[int], None]) -> None:
        witnesses = []
        for done, item in enumerate(items):
            show(done)
            for fresh in (False, True):
                if (rerun := self._run(item, survey := Survey(), fresh)).outcome == "passed":
                    witnesses.append(Witness(item, rerun, survey.sightings, fresh))
                    self._called |= survey.called
                    break
            else:
                passes = self._run(item, None, all_fresh=True).outcome == "passed"
                (self.unwatchable if passes else self.unrepeatable).append(item)
        for witness in _varied_first(witnesses):
            for mutant in witness.sightings:
                self.reached.setdefault(mutant, []).append(witness)

    def fate_of(self, mutant: Mutant) -> Fate:
        trial = Mutating(mutant, self._called)
        likeliest = self._killers.get(mutant.site)
        unnoticed = None
        for witness in sorted(self.reached[mutant], key=lambda witness: witness is not likeliest):
            if witness.item not in self.unrepeatable and self._kills(witness, trial):
                self._killers[mutant.site] = witness
                return Fate(witness)
            if trial.second_send and not unnoticed:
                unnoticed = witness, trial.second_send
        return Fate(None, trial.refused, unnoticed, is_harmless=trial.has_sent_twice and not unnoticed)

    def _kills(self, witness: Witness, trial: Trial) -> bool:
        """A failure only counts if the test passes straight afterwards without the mutant."""
        item = witness.item
        limits = Limits.beyond(witness.plain)
        while self._run(item, trial, witness.needs_all_fresh, limits).outcome == "failed":
            if self._run(item, Trial(), witness.needs_all_fresh, limits).outcome == "passed":
                return True
            if witness.needs_all_fresh:
                self.unrepeatable.append(item)
                break
            witness.needs_all_fresh = True
        return False

    def _run(self, item: pytest.Item, trial: Trial | None, all_fresh: bool, limits: Limits | None = None) -> Rerun:
        if all_fresh:
            self._rerunner.renew()
        return self._rerunner.run(item, trial, limits)


def _varied_first(witnesses: list[Witness]) -> list[Witness]:
    """One of each sort, the short ones first, before a second of any: stories that are alike tend to miss alike."""
    sorts: Counter[Hashable] = Counter()
    ranks = {}
    for witness in witnesses:
        sort = frozenset(witness.sightings), witness.plain.steps
        sorts[sort] += 1
        ranks[witness] = sorts[sort], witness.plain.steps
    return sorted(witnesses, key=ranks.__getitem__)
