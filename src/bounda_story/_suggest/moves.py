"""What can be added to a story. A move is made again in each rerun, so it holds nothing of the one that found it."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from bounda_core import Retry, Service
from bounda_core._model.wiring.cursors import kind_and_lane
from bounda_story._story.outside.faults import Fault
from bounda_story._suggest.repertoire import Forecast, Repertoire
from bounda_story._suggest.scene import Scene
from bounda_story._suggest.services import Use
from bounda_story._suggest.values import leaves

_MOMENT = timedelta(seconds=1)
# For a rule that reads the clock, in a story with no deadline to go by.
_A_LONG_TIME = timedelta(days=366)
_MOST_DEADLINES = 3


class Send(NamedTuple):
    forecast: Forecast
    # The scene's generated ids when this was forecast. Each stands for the one that has its place in a later rerun.
    generated: Sequence[object]


class Advance(NamedTuple):
    by: timedelta


class Fire(NamedTuple):
    """The pending timer with this index, to whose time the clock moves first."""

    number: int


class Deliver(NamedTuple):
    kind: Any
    lane: str | None


class Inject(NamedTuple):
    fault: Fault
    times: int
    after: int


class Stub(NamedTuple):
    service: Service[Any]
    answers: dict[str, object]


class Hold(NamedTuple):
    pass


class Release(NamedTuple):
    pass


class WaitForRetries(NamedTuple):
    """The clock moves on until no retry is pending."""


Move = Send | Advance | Fire | Deliver | Inject | Stub | Hold | Release | WaitForRetries


class Option(NamedTuple):
    """Moves that only make sense together. Options of one `sort` are likely to do the same."""

    moves: tuple[Move, ...]
    sort: Hashable
    # Between options that are as short, those that a person would sooner write come first.
    oddness: float = 0
    # The name of the command, if it fires a timer ahead of other work.
    fires: str = ""


def options_in(scene: Scene, repertoire: Repertoire) -> Iterator[Option]:
    held = scene.stage.held
    place = scene.outline()
    generated = scene.generated()
    timers = scene.harness.timers()
    for forecast in repertoire.forecasts(scene):
        send = Send(forecast, generated)
        oddness = 0.2 * forecast.changes
        yield Option((send,), (forecast.sort, held), oddness)
        if forecast.records and not held:
            # Then a timer, or another command, can come before the reactions to this one.
            yield Option((Hold(), send), (forecast.sort, "hold"), oddness if timers else oddness + 1)
    for index, (wait, oddness) in enumerate(_waits(scene, repertoire).items()):
        yield Option((Advance(wait),), (place, "advance", index), oddness)
    if held:
        yield Option((Release(),), (place, "release"), 0.5)
        for number, timer in enumerate(scene.harness.app.timers()[:_MOST_DEADLINES]):
            yield Option((Fire(number),), (place, "fire", number), fires=type(timer.command).__name__)
        for cursor in filter(scene.harness.waiting, scene.harness.wiring.cursors):
            yield Option((Deliver(*kind_and_lane(cursor)),), (place, cursor), 0.5)
    elif timers and timers[0].at > scene.harness.clock.now():
        # Then a command can come when the deadline has passed, but before its timer fires.
        yield Option((Hold(), Advance(timers[0].at - scene.harness.clock.now())), (place, "overdue"))


def _waits(scene: Scene, repertoire: Repertoire) -> dict[timedelta, float]:
    """Each with its oddness."""
    now = scene.harness.clock.now()
    deadlines = sorted({time - now for time in scene.harness.deadlines() if time > now})[:_MOST_DEADLINES]
    values = [value for state in scene.states().values() for _, value in leaves(state)]
    times = {value for value in values if isinstance(value, datetime) and value.tzinfo and value > now}
    waits = dict.fromkeys(deadlines, 0.0)
    for wait in deadlines[:1]:
        waits.setdefault(wait - _MOMENT, 0.5)
    for time in sorted(times)[:_MOST_DEADLINES]:
        waits.setdefault(time - now, 0.3)
        waits.setdefault(time - now + _MOMENT, 0.5)
    if not deadlines and not scene.stage.held:
        for wait in [*repertoire.waits.values(), _A_LONG_TIME]:
            waits.setdefault(wait, 0.9)
    return {wait: oddness for wait, oddness in waits.items() if wait > timedelta(0)}


def outages(uses: Sequence[Use], repertoire: Repertoire) -> Iterator[Option]:
    """The faults that could have struck these calls, each of which is to be injected before the move that made them."""
    earlier: Counter[Hashable] = Counter()
    seen = set()
    for use in uses:
        after = earlier[use.service, use.method]
        earlier[use.service, use.method] += 1
        if use in seen:
            continue
        seen.add(use)
        name = use.handler.name, use.service.name, use.method
        for index, fault in enumerate(repertoire.faults.values()):
            if fault.service is use.service and fault.method == use.method:
                yield Option((Inject(fault, 1, after),), (name, "as in a story", index), 0.1)
        rule = use.handler.retry
        if rule and (error := _outage_error(rule)):
            for times in sorted({1, rule.attempts}):
                yield Option((Inject(Fault(use.service, use.method, error), times, after),), (name, times))
        if rule and not isinstance(RuntimeError(), rule.on):
            # A handler may cope with its last outage, and then only an error that its rule does not take parks it.
            yield Option((Inject(Fault(use.service, use.method, RuntimeError()), 1, after),), (name, "other"), 0.5)


def _outage_error(rule: Retry) -> Exception | None:
    """One that the rule tries again after."""
    if isinstance(ConnectionError(), rule.on):
        return ConnectionError()
    for cls in rule.on if isinstance(rule.on, tuple) else (rule.on,):
        for arguments in ((), ("outage",)):
            with suppress(Exception):
                if isinstance(error := cls(*arguments), Exception):
                    return error
    return None
