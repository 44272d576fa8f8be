"""The report for a CI job page or a pull request."""

import html
import re
from collections.abc import Iterator

from bounda_core._model.values.excerpts import shorten
from bounda_story._report.facts import Entry
from bounda_story._report.model import Report, tally, verdict
from bounda_story._report.mutants import Mutation
from bounda_story._report.suggestions import Recipe, Suggestions, what_to_keep
from bounda_story._report.timeline import MOST_ROWS, timeline_lines
from bounda_story._report.words import words
from bounda_story._story.failure import capped

# GitHub refuses a job summary over 1 MiB.
_MOST_FAILURES = 20
_MOST_SUGGESTIONS = 30
_MOST_ROWS = 200
_LONGEST_BLOCK = 12_000
_LONGEST_LINE = 600

# An underscore inside a word is never emphasis. The last three stop links, mentions and emoji from forming.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|(?<!:):(?=\w+:(?!:))")


def _text(text: str) -> str:
    return _MARKUP.sub(lambda match: f"\\{match[0]}", words(text).replace("&", "&amp;").replace("<", "&lt;"))


def _block(lines: list[str]) -> str:
    """Nothing inside a pre element is read as Markdown, so there is no fence for a value to close."""
    text = html.escape(shorten("\n".join(lines), _LONGEST_BLOCK), quote=False)
    return "<pre>\n" + text.replace("`", "&#96;").replace("|", "&#124;") + "\n</pre>\n"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows[:_MOST_ROWS]]]
    rest = f"\n... and {len(rows) - _MOST_ROWS} more.\n" if len(rows) > _MOST_ROWS else ""
    return "\n".join(lines) + "\n" + rest


def render(report: Report) -> str:
    return "\n".join(_parts(report))


def _parts(report: Report) -> Iterator[str]:
    coverage = report.coverage.summary if report.domains else "no story ran"
    yield "# Stories\n"
    yield f"**The run {report.outcome}.**\n"
    yield from (f"{_text(reason)}\n" for reason in report.reasons)
    searches = {name: them for name, them in report.searches.items() if them or name == "Races"}
    tallies = [tally(report.stories), *map(tally, searches.values())]
    yield _table(["Stories", *searches, "Outcome coverage"], [[*tallies, coverage]])
    if failures := report.failures:
        yield "## Failures\n"
        for entry in failures[:_MOST_FAILURES]:
            yield from _failure(entry)
        if len(failures) > _MOST_FAILURES:
            yield f"... and {len(failures) - _MOST_FAILURES} more.\n"
    if report.domains:
        yield "## Outcome coverage\n"
    for domain in report.domains:
        yield f"Domain {_text(domain.name)}: {domain.summary}.{' No passing story shows:' * bool(domain.missed)}\n"
        if domain.missed:
            yield _table(["Missed outcome"], [[_text(label)] for label in capped(domain.missed, _MOST_ROWS - 1)])
    if report.suggestions is not None:
        yield from _suggestions(report.suggestions)
    if report.mutation is not None:
        yield from _mutation(report.mutation)
    if races := report.searches["Races"]:
        yield "## Races\n"
        rows = [[_text(race["title"]), race["outcome"], _text(verdict(race))] for race in races]
        yield _table(["Race", "Outcome", "Verdict"], rows)
    if simulations := report.searches["Simulations"]:
        yield "## Simulations\n"
        rows = [
            [_text(it["title"]), it["outcome"], _text(verdict(it)), _text(", ".join(it["missed"]))]
            for it in simulations
        ]
        yield _table(["Simulation", "Outcome", "Verdict", "No run had"], rows)
    if report.stories:
        yield "## Stories by file\n"
        yield _table(["File", "Stories"], [[_text(file), tally(told)] for file, told in report.by_file().items()])


def _suggestions(suggestions: Suggestions) -> Iterator[str]:
    yield "## Suggestions\n"
    yield f"Suggestions: {_text(suggestions.summary)}.\n"
    recipes: list[tuple[str, Recipe]] = [(f"A crash: {crash['error']}", crash) for crash in suggestions.crashes]
    recipes += [(", ".join(outcomes), recipe) for outcomes, recipe in suggestions.advice]
    for heading, recipe in recipes[:_MOST_SUGGESTIONS]:
        yield f"### {_text(heading)}\n"
        yield f"Copy {_text(recipe['test'])}. {_text(what_to_keep(recipe))}\n"
        yield _block(recipe["steps"].splitlines())
    if len(recipes) > _MOST_SUGGESTIONS:
        yield f"... and {len(recipes) - _MOST_SUGGESTIONS} more.\n"
    if suggestions.unfound:
        yield _table(["Nothing was found for"], [[_text(text)] for text in suggestions.unfound_lines])
    yield from (f"{_text(note)}\n" for note in suggestions.notes)


def _mutation(mutation: Mutation) -> Iterator[str]:
    yield "## Mutation\n"
    yield f"Mutation: {_text(mutation.summary)}.{' These survived:' * bool(mutation.survivors)}\n"
    if mutation.survivors:
        rows = [
            [_text(cell) for cell in (f"{m['file']}:{m['line']}", m["text"], m["advice"])] for m in mutation.survivors
        ]
        yield _table(["Where", "No story would notice", "What would"], rows)
    yield from (f"{_text(note)}\n" for note in mutation.notes)


def _failure(entry: Entry) -> Iterator[str]:
    yield f"### {_text(entry['title'])}\n"
    yield f"At {_text(entry['where'])}" + f", in {_text(entry['id'])}" * (entry["phase"] != "collect") + "\n"
    yield _block(entry["message"])
    if lines := _timeline(entry):
        yield _block(lines)
    if source := entry.get("story"):
        yield _block(str(source).splitlines())


def _timeline(entry: Entry) -> list[str]:
    """As much as fits a block, whose own cut through the middle could take the step to blame."""
    for most, with_effects in ((MOST_ROWS, True), (40, True), (8, True), (40, False), (0, False)):
        lines = [shorten(text, _LONGEST_LINE) for text, _ in timeline_lines(entry, with_effects, most)]
        if len("\n".join(lines)) <= _LONGEST_BLOCK:
            break
    return lines
