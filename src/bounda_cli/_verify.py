"""`verify`: trying this checkout on the store, and telling what was found."""

import sys
from contextlib import redirect_stdout
from typing import Any

from bounda_cli._loading import IN_MEMORY, visiting
from bounda_cli._mistakes import Mistake, place_of
from bounda_cli._terminal import counted, progress, say, say_json
from bounda_core._operator import Findings, Operator, Problem, taking_as_it_is


def verify(name: str | None, as_json: bool, reveal: bool) -> bool:
    """Whether all is well."""
    findings = Findings(reveal, progress)
    with visiting(name, taking_as_it_is()) as app:
        operator = Operator(app)
        if operator.in_memory:
            raise Mistake(f"{IN_MEMORY} There is nothing to verify.")
        try:
            # What a handler prints must not end up in the JSON.
            with redirect_stdout(sys.stderr):
                operator.verify(findings)
        except SystemExit as error:
            # Its status may be 0, which would pass for a verdict.
            raise Mistake(f"A handler called sys.exit{place_of(error)}, so the store is not verified.") from None
        if as_json:
            say_json(_as_json(operator.wiring.name, findings))
        else:
            _show(operator.wiring.name, findings)
    return not findings.problems


def _as_json(domain: str, findings: Findings) -> dict[str, Any]:
    return {
        "ok": not findings.problems,
        "domain": domain,
        "checked": {f"{unit.replace(' ', '_')}s": count for unit, count in findings.checked.items()},
        "problems": [
            {
                "kind": problem.kind,
                "title": problem.title,
                "count": problem.count,
                "examples": [example._asdict() for example in problem.examples],
            }
            for problem in findings.problems
        ],
        "unlisted": findings.unlisted,
        "notes": findings.notes,
    }


def _show(domain: str, findings: Findings) -> None:
    problems = findings.problems
    verdict = counted(len(problems), "problem") if problems else "no problems"
    say(f"{domain}: {'more than ' if findings.unlisted else ''}{verdict}", "")
    for problem in problems:
        _show_problem(problem)
    if findings.unlisted:
        say(f"Not listed: {counted(findings.unlisted, 'failure')} with other causes.", "")
    *most, last = [counted(count, unit) for unit, count in findings.checked.items()]
    say(*findings.notes, f"Checked {', '.join(most)} and {last}. The store is unchanged.")


def _show_problem(problem: Problem) -> None:
    say(problem.title if problem.kind == "refused" else f"{problem.title}: {counted(problem.count, problem.unit)}")
    before = None
    for where, detail, raised_at in problem.examples:
        told = f"{detail} (at {raised_at})" if raised_at else detail
        say(f"  {where}: {'the same' if told == before else told}")
        before = told
    if problem.count > len(problem.examples):
        say(f"  and {problem.count - len(problem.examples)} more")
    say("")
