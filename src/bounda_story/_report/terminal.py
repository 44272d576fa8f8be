"""The report in the terminal."""

import codecs
import sys
from typing import Any

from bounda_core._model.values.excerpts import printable
from bounda_story._report.facts import Entry, RaceFacts
from bounda_story._report.model import Report, failed, tally, verdict
from bounda_story._report.mutants import Mutation
from bounda_story._report.scenarios import ScenarioFacts
from bounda_story._report.suggestions import Recipe, Suggestions, what_to_keep
from bounda_story._report.timeline import timeline_lines

# Without -v, more than these would bury the failures and the coverage.
_MOST_STORIES_TOLD = 100
_MOST_MISSED_LISTED = 50

_MARKS = {"passed": ("✓", "green"), "failed": ("✗", "red"), "skipped": ("-", "yellow")}
_ASCII = str.maketrans({"✓": "+", "✗": "x", "→": "->"})


def _in_ascii(error: Any) -> tuple[str, int]:
    text = error.object[error.start : error.end].translate(_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("bounda_ascii", _in_ascii)


class Terminal:
    def __init__(self, reporter: Any) -> None:
        self._reporter = reporter
        self._encoding = getattr(sys.stdout, "encoding", None) or "ascii"

    def line(self, text: str = "", **markup: bool) -> None:
        # Left to pytest, a line with one character that the stream lacks is escaped whole, with its colour codes.
        self._reporter.write_line(text.encode(self._encoding, "bounda_ascii").decode(self._encoding), **markup)

    def stories(self, report: Report, verbosity: int) -> None:
        self._reporter.write_sep("=", f"stories: {tally(report.stories)}")
        # The tally would pass for the whole truth. Gates have their say at the end.
        if report.errors or report.interrupted:
            reasons = report._replace(complaints=()).reasons
            self.line(" ".join(reasons), **{"red" if report.outcome == "failed" else "yellow": True})
        tell_all = verbosity > 0 or (verbosity == 0 and len(report.stories) <= _MOST_STORIES_TOLD)
        for file, stories in report.by_file().items():
            self.line(f"{file}: {tally(stories)}", bold=tell_all)
            before = None
            for story in stories if tell_all else failed(stories):
                if tell_all and (scenario := story["scenario"]):
                    self._introduce(scenario, before)
                    before = scenario
                self._heading(story, story["title"])
                if verbosity >= 0:
                    self._body(story, with_effects=verbosity > 0 or story["outcome"] == "failed")
            if tell_all:
                self.line()
        if verbosity == 0 and not tell_all:
            self.line(f"With more than {_MOST_STORIES_TOLD} stories, only -v tells each one.")

    def races(self, report: Report, verbosity: int) -> None:
        for name, races in report.searches.items():
            if races:
                self._reporter.write_sep("=", f"{name.lower()}: {tally(races)}")
            for race in races:
                self._race(race, verbosity)

    def _race(self, race: RaceFacts, verbosity: int) -> None:
        if verbosity >= 0 or race["outcome"] == "failed" or race["seed"] is not None:
            self._heading(race, f"{race['title']}  ({verdict(race)})")
        if verbosity >= 0 and (race["steps"] or race["outcome"] == "failed"):
            self._body(race, with_effects=True)
        elif verbosity > 0 and race["reached"]:
            self.line("      reached: " + ", ".join(f"{name} ({runs})" for name, runs in race["reached"].items()))
        if verbosity >= 0:
            self._list("      ", [f"missed  {label}" for label in race["missed"]], verbosity)

    def seeds(self, report: Report) -> None:
        """A fresh seed is written nowhere else, and a run cannot be repeated without it."""
        simulations = report.searches["Simulations"]
        self._reporter.write_sep("=", f"simulations: {tally(simulations)}")
        for simulation in simulations:
            self._heading(simulation, f"{printable(simulation['id'])}  ({verdict(simulation)})")

    def _list(self, indent: str, lines: list[str], verbosity: int) -> None:
        listed = lines if verbosity > 0 else lines[:_MOST_MISSED_LISTED]
        for text in listed:
            self.line(f"{indent}{text}")
        if len(listed) < len(lines):
            self.line(f"{indent}... and {len(lines) - len(listed)} more, which -v lists")

    def coverage(self, report: Report, verbosity: int) -> None:
        self._reporter.write_sep(
            "=", f"outcome coverage: {report.coverage.summary if report.domains else 'no story ran'}"
        )
        for domain in report.domains:
            self.line(f"{domain.name}: {domain.summary}", **{"yellow" if domain.missed else "green": True})
            self._list("  ", [f"missed  {label}" for label in domain.missed], verbosity)

    def suggestions(self, suggestions: Suggestions, verbosity: int) -> None:
        self._reporter.write_sep("=", f"suggestions: {suggestions.summary}")
        for crash in suggestions.crashes:
            self.line(f"A crash: {crash['error']}", red=True, bold=True)
            self._recipe(crash)
        for outcomes, recipe in suggestions.advice:
            for outcome in outcomes:
                self.line(outcome, bold=True)
            self._recipe(recipe)
        if suggestions.unfound:
            self.line("Nothing was found for:", yellow=True)
            self._list("  ", suggestions.unfound_lines, verbosity)
        for note in suggestions.notes:
            self.line(note, yellow=True)

    def _recipe(self, recipe: Recipe) -> None:
        self.line(f"  Copy {printable(recipe['test'])}")
        self.line(f"  {what_to_keep(recipe)}")
        for text in recipe["steps"].splitlines():
            self.line(f"    {text}")
        self.line()

    def mutation(self, mutation: Mutation, verbosity: int) -> None:
        self._reporter.write_sep("=", f"mutation: {mutation.summary}")
        survivors = mutation.survivors
        listed = survivors if verbosity > 0 else survivors[:_MOST_MISSED_LISTED]
        for mutant in listed:
            self.line(f"{mutant['file']}:{mutant['line']}: survived: {mutant['handler']} {mutant['kind']}", yellow=True)
            self.line(f"  {mutant['text']} and no story would notice.")
            self.line(f"  {mutant['advice']}")
        if len(listed) < len(survivors):
            self.line(f"... and {len(survivors) - len(listed)} more, which -v lists")
        for note in mutation.notes:
            self.line(note, yellow=True)

    def _introduce(self, scenario: ScenarioFacts, before: ScenarioFacts | None) -> None:
        """The feature and the rule, unless they are those of the scenario before."""
        headings = [] if before else [scenario["feature"]]
        if not before or before["rule"] != scenario["rule"]:
            headings.append(scenario["rule"])
        for heading in headings:
            for text in filter(None, [heading["name"], *(f"  {text}" for text in heading["description"] if text)]):
                self.line(f"  {text}")

    def _heading(self, entry: Entry, text: str) -> None:
        mark, colour = _MARKS[entry["outcome"]]
        self.line(f"  {mark} {text}", **{colour: True})

    def _body(self, entry: Entry, with_effects: bool) -> None:
        for text in filter(None, entry["description"]):
            self.line(f"      {text}")
        for text, failing in timeline_lines(entry, with_effects):
            self.line(f"    {text}", red=failing)
        for text in entry["message"]:
            self.line(f"      {text}", red=entry["outcome"] == "failed")
        if entry["outcome"] == "failed":
            self.line(f"      at {entry['where']}")
