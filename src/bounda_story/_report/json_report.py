"""The report for tools. Within a version, keys are only ever added."""

import json

from bounda_story._report.coverage import Coverage
from bounda_story._report.model import Report

VERSION = 1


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
        document["mutation"] = {"percent": mutation.percent, **mutation._asdict()}
    return json.dumps(document, indent=1) + "\n"


def _coverage(coverage: Coverage) -> dict[str, object]:
    return {"percent": coverage.percent, "covered": coverage.covered, "missed": coverage.missed}
