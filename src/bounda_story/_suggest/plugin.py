"""Suggestions as a part of a pytest run: when they are looked for, from which tests, and what is reported."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import pytest

from bounda_core._model.values.excerpts import error_text, printable
from bounda_core._model.wiring.wiring import Wiring
from bounda_story._mutate.encore import Encore
from bounda_story._pytest.scopes import RunScope
from bounda_story._report.coverage import Coverage, key_of
from bounda_story._report.reporter import RESULTS, SUGGESTIONS
from bounda_story._report.suggestions import CrashFacts, Recipe, SuggestionFacts, Suggestions, Unfound
from bounda_story._story.outcomes import Outcome
from bounda_story._story.words.display import line
from bounda_story._suggest.repertoire import Repertoire
from bounda_story._suggest.reruns import Start, Visitor
from bounda_story._suggest.search import MOST_SECONDS, Found, Search


def register_suggestions(config: pytest.Config, run: RunScope) -> None:
    """Call it after the reporter is registered, so that the session finishes here first."""
    if encore := Encore.of(config, run):
        config.pluginmanager.register(Suggester(config, run, encore), "bounda-suggester")


@dataclass
class _Domain:
    coverage: Coverage
    repertoire: Repertoire = field(default_factory=Repertoire)
    starts: list[Start] = field(default_factory=list)
    search: Search | None = None


class Suggester:
    """Under xdist too, every rerun happens in this process, so the result is the same."""

    def __init__(self, config: pytest.Config, run: RunScope, encore: Encore) -> None:
        self._config = config
        self._run = run
        self._encore = encore
        self._notes: list[str] = []

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._config.stash[SUGGESTIONS] = self._suggestions(session)

    def _suggestions(self, session: pytest.Session) -> Suggestions:
        if obstacle := self._encore.obstacle(session):
            return Suggestions(skipped=f"nothing was searched, because {obstacle}")
        domains = {it.key: _Domain(it) for it in self._config.stash[RESULTS].domains() if it.missed}
        if not domains:
            return Suggestions(skipped="none is needed, because the stories show every outcome")
        visitor = Visitor(session)
        try:
            # The memory store is the quickest, and the only one whose idempotency keys are the same in each run.
            with self._encore.rerunning(visitor, self._run.options._replace(store="memory")):
                self._survey(session, visitor, domains)
                for domain in domains.values():
                    self._search(visitor, domain)
        except (KeyboardInterrupt, pytest.exit.Exception):
            self._notes.append("The search was interrupted, so this is only what it had found by then.")
        except Exception as error:
            # Advice must not fail a green run. The cause may be a `repr` or an `==` of the user's, given a new value.
            self._notes.append(line(f"The search stopped early, at {error_text(error).splitlines()[0]}"))
        searched = list(domains.values())
        return Suggestions(
            [facts for domain in searched for facts in _found(domain)],
            [facts for domain in searched for facts in _crashes(domain)],
            [facts for domain in searched for facts in _unfound(domain)],
            self._notes,
        )

    def _survey(self, session: pytest.Session, visitor: Visitor, domains: dict[str, _Domain]) -> None:
        tests = self._encore.tests(session)
        keys: WeakKeyDictionary[Wiring, str] = WeakKeyDictionary()
        unrepeatable = []
        for done, (item, id) in enumerate(tests.items()):
            self._encore.show(f"reading stories: {done} of {len(tests)}")
            stories = visitor.survey(item, id)
            if stories is None:
                unrepeatable.append(id)
            for scene, starts in stories or ():
                wiring = scene.harness.wiring
                if wiring not in keys:
                    keys[wiring] = key_of(wiring)
                if domain := domains.get(keys[wiring]):
                    domain.repertoire.learn(scene)
                    domain.starts += starts
        reason = "does not pass when it is rerun by itself, with a proxy for each service that it provides"
        self._notes += self._encore.left_out(session, "a search", {reason: unrepeatable})

    def _search(self, visitor: Visitor, domain: _Domain) -> None:
        coverage = domain.coverage
        wanted = [outcome.label for outcome in _missed(coverage) if outcome.kind != "upcaster"]
        domain.search = search = Search(visitor, domain.repertoire, wanted)
        search.run(domain.starts, lambda done: self._encore.show(f"searching {coverage.name}: {done} paths"))
        if search.findings.ran_out_of_time:
            self._notes.append(
                f"The search of {coverage.name} ended after {MOST_SECONDS} s and {search.findings.reruns:,} paths, "
                "because its tests are slow to rerun."
            )


def _missed(coverage: Coverage) -> list[Outcome]:
    return [outcome for outcome in coverage.outcomes if outcome.label not in coverage.shown_by]


def _recipe(domain: _Domain, found: Found) -> Recipe:
    start = found.path.start
    return Recipe(
        domain=domain.coverage.name,
        test=start.test.id,
        story=start.story if start.test.stories > 1 else 0,
        is_scenario=start.test.is_a_scenario,
        keep=start.cut.keep,
        last_kept=found.last_kept,
        steps="\n".join(map(printable, found.source.split("\n"))),
    )


def _found(domain: _Domain) -> Iterator[SuggestionFacts]:
    suggestions = domain.search.findings.suggestions if domain.search else {}
    for outcome in domain.coverage.missed:
        if outcome in suggestions:
            yield SuggestionFacts(outcome=outcome, **_recipe(domain, suggestions[outcome]))


def _crashes(domain: _Domain) -> Iterator[CrashFacts]:
    for text, found in domain.search.findings.crashes.values() if domain.search else ():
        yield CrashFacts(error=line(text), **_recipe(domain, found))


def _unfound(domain: _Domain) -> Iterator[Unfound]:
    suggestions = domain.search.findings.suggestions if domain.search else {}
    shown = {*suggestions, *domain.coverage.covered}
    decided = {outcome.subject for outcome in domain.coverage.outcomes if outcome.label in shown}
    for outcome in _missed(domain.coverage):
        if outcome.label in suggestions:
            continue
        hint = ""
        if outcome.kind == "upcaster":
            hint = "give a Stored event of that version"
        elif outcome.aggregate and outcome.subject not in decided and not domain.repertoire.sends(outcome.subject):
            hint = f"no story sends {outcome.subject}"
        yield Unfound(domain=domain.coverage.name, outcome=outcome.label, hint=hint)
