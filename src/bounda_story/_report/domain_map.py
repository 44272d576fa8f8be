"""A domain's outcomes, grouped by their subjects and laid out as a map of command → event → handler.

The map gives each box a row and a column, and leaves sizes to the browser, so no name is ever cut off.
"""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from bounda_story._report.coverage import Coverage
from bounda_story._story.outcomes import Outcome

COMMANDS = 1
OUTCOMES = 2
HANDLERS = 3


class Node(NamedTuple):
    column: int
    name: str
    # A rejection or "nothing" leads nowhere, so each command has its own. So has each handler its "parked".
    owner: str = ""


class Box(NamedTuple):
    node: Node
    kind: str
    row: int
    # The tests that show any outcome of the node.
    tests: list[str]


class Line(NamedTuple):
    # Indexes of the panel's boxes.
    start: int
    end: int
    label: str
    missed: bool


class Panel(NamedTuple):
    """One aggregate. A handler is in each panel that it listens to, so no line runs the length of a large map."""

    name: str
    boxes: list[Box]
    lines: list[Line]


class Group(NamedTuple):
    """The outcomes of one command or handler."""

    subject: str
    kind: str
    tests: list[str]
    covered: list[Outcome]
    missed: list[Outcome]


def groups(coverage: Coverage) -> list[Group]:
    found: dict[tuple[str, str], Group] = {}
    for outcome in coverage.outcomes:
        new = Group(outcome.subject, "command" if outcome.aggregate else outcome.kind, [], [], [])
        group = found.setdefault((outcome.subject, outcome.aggregate), new)
        tests = coverage.shown_by.get(outcome.label, [])
        group.tests.extend(tests)
        (group.covered if tests else group.missed).append(outcome)
    return list(found.values())


def _ends(outcome: Outcome) -> tuple[Node, Node]:
    if outcome.kind == "retry":
        return Node(HANDLERS, outcome.subject), Node(HANDLERS, outcome.message, outcome.subject)
    if not outcome.aggregate:
        return Node(OUTCOMES, outcome.message), Node(HANDLERS, outcome.subject)
    own = "" if outcome.kind == "event" else outcome.subject
    return Node(COMMANDS, outcome.subject), Node(OUTCOMES, outcome.message, own)


def panels(coverage: Coverage) -> list[Panel]:
    tests: dict[Node, dict[str, None]] = {}
    decided: dict[str, list[Outcome]] = {}
    handled: dict[Node, list[Outcome]] = {}
    retries: list[Outcome] = []
    for outcome in coverage.outcomes:
        start, end = _ends(outcome)
        for node in (start, end):
            tests.setdefault(node, {}).update(dict.fromkeys(coverage.shown_by.get(outcome.label, ())))
        if outcome.aggregate:
            decided.setdefault(outcome.aggregate, []).append(outcome)
        elif outcome.kind == "retry":
            retries.append(outcome)
        else:
            handled.setdefault(start, []).append(outcome)
    parts = []
    others = dict(handled)
    for aggregate, outcomes in decided.items():
        events = dict.fromkeys(_ends(outcome)[1] for outcome in outcomes)
        parts.append((aggregate, [*outcomes, *(outcome for event in events for outcome in handled.get(event, ()))]))
        for event in events:
            others.pop(event, None)
    if others:
        parts.append(("Events that no command records", [outcome for part in others.values() for outcome in part]))
    for _, outcomes in parts:
        handlers = {_ends(outcome)[1] for outcome in outcomes}
        outcomes.extend(outcome for outcome in retries if _ends(outcome)[0] in handlers)
    return [_panel(name, outcomes, coverage, tests) for name, outcomes in parts]


def _panel(name: str, outcomes: list[Outcome], coverage: Coverage, tests: dict[Node, dict[str, None]]) -> Panel:
    kinds: dict[Node, str] = {}
    for outcome in outcomes:
        start, end = _ends(outcome)
        kinds.setdefault(start, "command" if outcome.aggregate else "event")
        kinds[end] = outcome.kind
    rows = _rows(map(_ends, outcomes))
    # In the order of reading, which is the order in which the Tab key visits them.
    nodes = sorted(rows, key=lambda node: (rows[node], node.column))
    indexes = {node: index for index, node in enumerate(nodes)}
    lines = [
        Line(indexes[_ends(o)[0]], indexes[_ends(o)[1]], o.label, o.label not in coverage.shown_by) for o in outcomes
    ]
    return Panel(name, [Box(node, kinds[node], rows[node], list(tests[node])) for node in nodes], lines)


def _rows(pairs: Iterable[tuple[Node, Node]]) -> dict[Node, int]:
    """Outcomes go down in the order declared; each handler then sits as near to its events as there is room."""
    rows: dict[Node, int] = {}
    sources: dict[Node, list[int]] = {}
    # The ways in which a handler's retries end, which hang below it.
    below: dict[Node, list[Node]] = {}
    row = 1
    last_command = 0
    for start, end in pairs:
        if start.column == HANDLERS:
            below.setdefault(start, []).append(end)
            continue
        if start.column == COMMANDS and start not in rows:
            row = rows[start] = last_command = max(row, last_command + 1)
        if (middle := end if start.column == COMMANDS else start) not in rows:
            rows[middle] = row
            row = row + 1
        if end.column == HANDLERS:
            sources.setdefault(end, []).append(rows[start])
    row = 1
    for handler in sorted(sources, key=lambda node: fmean(sources[node])):
        rows[handler] = max(row, int(fmean(sources[handler])))
        row = rows[handler] + 1
        for ending in below.get(handler, ()):
            rows[ending] = row
            row += 1
    return rows
