"""The report for tools. Within a version, keys are only ever added."""

import json

from bounda_story._report.coverage import Coverage
from bounda_story._report.model import Report
from bounda_story._report.mutants import MutantFacts

VERSION = 1
_MOST_TESTS_OF_A_MUTANT = 5


def render(report: Report) -> str:
    domains = [{"name": domain.name, **_coverage(domain), "shown_by": domain.shown_by} for domain in report.domains]
    document = {
        "version": VERSION,
        "interrupted": report.interrupted,
        "outcome": report.outcome,
        "exit_status": report.status,
        "reasons": report.reasons,
        "errors": report.errors,
        "stories": report.stories,
        "races": report.races,
        "coverage": {**_coverage(report.coverage), "domains": domains},
    }
    if (mutation := report.mutation) is not None:
        mutants = [_mutant(mutant) for mutant in mutation.mutants]
        document["mutation"] = {"percent": mutation.percent, **mutation._asdict(), "mutants": mutants}
    if (suggestions := report.suggestions) is not None:
        document["suggestions"] = suggestions.found
        document["suggestion_search"] = {name: it for name, it in suggestions._asdict().items() if name != "found"}
    return json.dumps(document, indent=1) + "\n"


def _mutant(mutant: MutantFacts) -> dict[str, object]:
    tests = mutant["stories"]
    return {**mutant, "stories": tests[:_MOST_TESTS_OF_A_MUTANT], "reached": len(tests)}


def _coverage(coverage: Coverage) -> dict[str, object]:
    return {"percent": coverage.percent, "covered": coverage.covered, "missed": coverage.missed}
