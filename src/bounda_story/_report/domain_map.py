"""Where the boxes and lines of the command → event → handler map go."""

from statistics import fmean
from typing import NamedTuple

from bounda_story._report.coverage import Coverage, Outcome

_ROW, _BOX_HEIGHT, _TOP, _GUTTER, _GROUP_GAP = 32, 24, 34, 110, 30
_CHARACTER_WIDTH, _PADDING, _LONGEST_NAME = 7.3, 30, 40


class Box(NamedTuple):
    id: int
    name: str
    label: str
    kind: str
    missed: bool
    x: float
    y: float
    width: float
    height: int = _BOX_HEIGHT


class Line(NamedTuple):
    start: int
    end: int
    path: str
    label: str
    missed: bool


class Map(NamedTuple):
    width: float
    height: float
    headings: list[tuple[str, float, float]]
    boxes: list[Box]
    lines: list[Line]


_Key = tuple[int, str, str]


def _ends(outcome: Outcome) -> tuple[_Key, _Key]:
    """Each as (column, name, owner). A rejection or "nothing" leads nowhere, so each command has its own."""
    if not outcome.aggregate:
        return (1, outcome.message, ""), (2, outcome.subject, "")
    return (0, outcome.subject, ""), (1, outcome.message, "" if outcome.kind == "event" else outcome.subject)


def draw(coverage: Coverage) -> Map:
    missed = set(coverage.missed)
    # How a handler's retries end leads to no box.
    outcomes = [outcome for outcome in coverage.outcomes if outcome.kind != "retry"]
    ys, groups = _rows(outcomes)
    kinds: dict[_Key, str] = {}
    reached: set[_Key] = set()
    for outcome in outcomes:
        start, end = _ends(outcome)
        kinds.setdefault(start, "command" if outcome.aggregate else "event")
        kinds[end] = outcome.kind
        if outcome.label not in missed:
            reached.update((start, end))
    longest = [max((len(name) for c, name, _ in ys if c == column), default=0) for column in range(3)]
    widths = [max(150, min(count, _LONGEST_NAME) * _CHARACTER_WIDTH + _PADDING) for count in longest]
    xs = [1, 1 + widths[0] + _GUTTER, 1 + widths[0] + widths[1] + 2.5 * _GUTTER]
    boxes = {
        key: Box(n, key[1], _fit(key[1]), kinds[key], key not in reached, xs[key[0]], y, widths[key[0]])
        for n, (key, y) in enumerate(ys.items())
    }
    lines = [_line(boxes[_ends(o)[0]], boxes[_ends(o)[1]], o.label, o.label in missed) for o in outcomes]
    headings = [*zip(("Commands", "Outcomes", "Handlers"), xs, [14.0] * 3, strict=True)]
    headings += [(_fit(aggregate), xs[0], y) for aggregate, y in groups]
    return Map(xs[2] + widths[2] + 2, max(ys.values(), default=0) + _ROW, headings, list(boxes.values()), lines)


def _rows(outcomes: list[Outcome]) -> tuple[dict[_Key, float], list[tuple[str, float]]]:
    """Outcomes go down in the order declared; each handler then sits as near to its events as there is room."""
    ys: dict[_Key, float] = {}
    groups: list[tuple[str, float]] = []
    y, y_of_last_command = float(_TOP - _GROUP_GAP), 0.0
    for outcome in outcomes:
        start, end = _ends(outcome)
        if outcome.aggregate:
            if not groups or groups[-1][0] != outcome.aggregate:
                y = max(y, y_of_last_command + _ROW) + _GROUP_GAP
                groups.append((outcome.aggregate, y - 8))
            if start not in ys:
                y = ys[start] = y_of_last_command = max(y, y_of_last_command + _ROW)
        if (middle := end if outcome.aggregate else start) not in ys:
            ys[middle], y = y, y + _ROW
    sources: dict[_Key, list[float]] = {}
    for start, end in (_ends(outcome) for outcome in outcomes if not outcome.aggregate):
        sources.setdefault(end, []).append(ys[start])
    y = _TOP
    for handler in sorted(sources, key=lambda key: fmean(sources[key])):
        ys[handler] = max(y, round(fmean(sources[handler])))
        y = ys[handler] + _ROW
    return ys, groups


def _fit(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _line(start: Box, end: Box, label: str, missed: bool) -> Line:
    x1, y1, x2, y2 = start.x + start.width, start.y + _BOX_HEIGHT / 2, end.x, end.y + _BOX_HEIGHT / 2
    middle = (x1 + x2) / 2
    return Line(start.id, end.id, f"M{x1:g} {y1:g}C{middle:g} {y1:g} {middle:g} {y2:g} {x2:g} {y2:g}", label, missed)
