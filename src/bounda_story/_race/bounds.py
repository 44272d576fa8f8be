"""What a green search did not go beyond, in words."""

from datetime import timedelta

from bounda_story._race.marks import BeyondWindow
from bounda_story._race.plan import Plan
from bounda_story._race.tally import Tally


def describe_bounds(plan: Plan, tally: Tally) -> str:
    pauses = _count(plan.pauses, "pause", "pauses") + " after a read" * plan.pauses_after_reads_only
    mishaps = f"{_count(plan.redeliveries, 'crash', 'crashes')}, {_count(len(plan.faults), 'fault', 'faults')}"
    window = f"a window of {spell_duration(plan.within)}" if plan.within else "no window"
    text = f"{_count(len(plan.attempts), 'attempt', 'attempts')}, {window}, and at most {mishaps} and {pauses}"
    beyond = sorted(mark.command for mark in tally.marks if isinstance(mark, BeyondWindow))
    return f"{text}; timers beyond the window: {', '.join(beyond)}" if beyond else text


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def spell_duration(length: timedelta) -> str:
    """In the largest unit that measures it exactly."""
    units = ("days", "hours", "minutes", "seconds", "microseconds")
    unit = next(unit for unit in units if not length % timedelta(**{unit: 1}))
    return _count(length // timedelta(**{unit: 1}), unit.removesuffix("s"), unit)
