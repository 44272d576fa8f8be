"""Mutation as a part of a pytest run: when it happens, which tests it takes, and what it reports."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from bounda_story._mutate.advice import advise, describe, ease
from bounda_story._mutate.campaign import Campaign, Fate
from bounda_story._mutate.encore import Encore
from bounda_story._mutate.mutant import Mutant
from bounda_story._mutate.private import Unsupported
from bounda_story._mutate.reruns import Rerunner
from bounda_story._pytest.scopes import RunScope
from bounda_story._report.mutants import MutantFacts, Mutation
from bounda_story._report.recorder import is_drawn
from bounda_story._report.reporter import MUTATION
from bounda_story._story.words.display import line


def register_mutation(config: pytest.Config, run: RunScope) -> None:
    """Call it after the reporter is registered, so that the session finishes here first."""
    if encore := Encore.of(config, run):
        config.pluginmanager.register(Mutator(config, run, encore), "bounda-mutator")


class Mutator:
    """Under xdist too, every rerun happens in this process, so the result is the same."""

    def __init__(self, config: pytest.Config, run: RunScope, encore: Encore) -> None:
        self._config = config
        self._run = run
        self._encore = encore
        # As people type them: with a reason after a "#", and with any spacing.
        lines = (" ".join(text.partition("#")[0].split()) for text in config.getini("bounda_mutate_ignore"))
        self._ignored = [text for text in lines if text]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._config.stash[MUTATION] = self._mutation(session)

    def _mutation(self, session: pytest.Session) -> Mutation:
        if obstacle := self._encore.obstacle(session):
            return Mutation(skipped=f"nothing was mutated, because {obstacle}")
        rerunner = Rerunner(session)
        try:
            with self._encore.rerunning(rerunner, self._run.options):
                return self._mutate(Campaign(rerunner), session)
        except (KeyboardInterrupt, pytest.exit.Exception):
            session.exitstatus = pytest.ExitCode.INTERRUPTED
            return Mutation(skipped="it was interrupted, so there is no result")
        except Unsupported as error:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR
            return Mutation(skipped=f"pytest {pytest.__version__} cannot rerun tests for it: {error}")

    def _mutate(self, campaign: Campaign, session: pytest.Session) -> Mutation:
        tests = self._encore.tests(session)
        show = self._encore.show
        campaign.survey(list(tests), lambda done: show(f"finding mutants: {done} of {len(tests)} stories"))
        mutants = sorted(campaign.reached)
        judged: dict[Mutant, MutantFacts] = {}
        for done, mutant in enumerate(mutants):
            survived = sum(fact["outcome"] == "survived" for fact in judged.values())
            show(f"mutants: {done} of {len(mutants)}, {survived} survived")
            ignored = any(_matches(mutant, pattern) for pattern in self._ignored)
            fate = None if ignored else campaign.fate_of(mutant)
            if not (fate and fate.is_harmless):
                judged[mutant] = self._facts(campaign, mutant, fate, tests)
        _tell_apart(mutants, judged)
        facts = list(judged.values())
        notes = [*self._notes(mutants, campaign, session)]
        return Mutation(facts, "" if facts else "nothing was mutated, because no story reached a mutant", notes)

    def _facts(
        self, campaign: Campaign, mutant: Mutant, fate: Fate | None, ids: Mapping[pytest.Item, str]
    ) -> MutantFacts:
        witnesses = campaign.reached[mutant]
        best = (fate and fate.killer) or max(witnesses, key=lambda witness: ease(mutant, witness.sightings))
        seen = best.sightings[mutant]
        if fate and fate.unnoticed:
            best, seen = fate.unnoticed
        item = best.item
        # A Hypothesis test had other examples in the plain run, so a number would name another story.
        story = seen.story if best.plain.stories > 1 and not is_drawn(item) else 0
        advice = ""
        if fate and not fate.killer:
            name = f"story {story} of {item.nodeid}" if story else item.nodeid
            advice = advise(mutant, seen, best.sightings, name, item.path.suffix.lower() == ".feature")
            if fate.refused:
                advice = f"It was kept from calling {fate.refused}, which no story calls. {advice}"
        others = [witness for witness in witnesses if witness is not best]
        return MutantFacts(
            domain=line(seen.domain),
            handler=line(mutant.site.name),
            kind=mutant.kind,
            text=line(describe(mutant, seen)),
            outcome="ignored" if fate is None else "killed" if fate.killer else "survived",
            file=line(_relative(mutant.site.file, self._config.rootpath)),
            line=mutant.site.line,
            stories=[ids[witness.item] for witness in [best, *others]],
            story=story,
            advice=line(advice),
        )

    def _notes(self, mutants: Sequence[Mutant], campaign: Campaign, session: pytest.Session) -> Iterator[str]:
        for pattern in self._ignored:
            if not any(_matches(mutant, pattern) for mutant in mutants):
                hint = "" if " " in pattern else f" It is matched against 'handler kind', so try '{pattern} *'."
                yield line(f"The line {pattern!r} of bounda_mutate_ignore matches no mutant.{hint}")
        left_out = {
            "does not pass when it is rerun by itself": [item.nodeid for item in campaign.unrepeatable],
            "needs the very object that it provides, and mutation gives handlers a proxy": [
                item.nodeid for item in campaign.unwatchable
            ],
        }
        yield from self._encore.left_out(session, "a mutant", left_out)


def _matches(mutant: Mutant, pattern: str) -> bool:
    names = [f"{mutant.site.name} {mutant.kind}"]
    if pattern.count(" ") > 1:
        names.append(f"{names[0]} {mutant.subject}")
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def _tell_apart(mutants: Sequence[Mutant], judged: Mapping[Mutant, MutantFacts]) -> None:
    """A handler that makes one call in two places has two mutants that would read alike."""
    counts = Counter(mutant._replace(line=0) for mutant in mutants)
    for mutant, fact in judged.items():
        if counts[mutant._replace(line=0)] > 1:
            fact["text"] += f" on line {mutant.line}"


def _relative(file: str, root: Path) -> str:
    path = Path(os.path.abspath(file))
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else file
