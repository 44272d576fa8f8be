"""Which events a test must be given, so that the projections can follow one instance's history."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from bounda_core import App, Domain, HandlerFailed, ManualClock, Recorded, StoreError
from bounda_core._operator import EventRecord, Operator

# More events of other instances than this would bury the one that the test is about.
_MOST_OTHERS = 200


class Scene(NamedTuple):
    records: list[EventRecord]
    # The projections that fail on these events, each with its error.
    broken: dict[str, str]


def scene_of(operator: Operator, own: list[EventRecord]) -> Scene:
    """Only the instance's own events, unless a projection joins them to those of others."""
    alone = _broken(operator, own)
    if not alone:
        return Scene(own, {})
    others = _related(operator, own)

    def scene(keys: Sequence[str]) -> Scene:
        records = sorted([*own, *(record for key in keys for record in others[key])])
        return Scene(records, _broken(operator, records))

    keys = [*others]
    best = scene(keys)
    for key in reversed(others):
        fewer = [other for other in keys if other != key]
        if (smaller := scene(fewer)).broken.keys() <= best.broken.keys():
            keys = fewer
            best = smaller
    return best if len(best.broken) < len(alone) else Scene(own, alone)


def _related(operator: Operator, own: list[EventRecord]) -> dict[str, list[EventRecord]]:
    """The earlier events of the instances that these lead to, and of those that they lead to in turn, nearest first."""
    found: dict[str, list[EventRecord]] = {}
    seen = {own[0].ref}
    room = _MOST_OTHERS
    unread = [*own]
    for record in unread:
        for key in _leads(operator, record):
            if key not in seen:
                seen.add(key)
                earlier = [*islice(operator.events_of(key, own[-1].position), room + 1)]
                if 0 < len(earlier) <= room and _are_readable(operator, earlier):
                    found[key] = earlier
                    room = room - len(earlier)
                    unread += earlier
    return found


def _leads(operator: Operator, record: EventRecord) -> Iterator[str]:
    """The instance that caused an event, and any whose id may be the event's own or one of its values."""
    if record.origin:
        _, position = record.origin
        yield operator.read(operator.event_at, position).ref
    event = operator.recorded(record).event
    texts = [text for match in re.findall(r"""'([^']+)'|"([^"]+)"|(\d+)""", repr(event)) for text in match if text]
    for id in (record.ref.partition("/")[2], *texts):
        yield from (f"{aggregate}/{id}" for aggregate in operator.wiring.aggregates)


def _are_readable(operator: Operator, records: list[EventRecord]) -> bool:
    try:
        return all(map(operator.recorded, records))
    except StoreError:
        return False


def _broken(operator: Operator, records: list[EventRecord]) -> dict[str, str]:
    app = _replayed(operator, [*map(operator.recorded, records)])
    with suppress(HandlerFailed):
        app.process_until_idle()
    return {failure.handler: failure.error for failure in app.failures()}


def _replayed(operator: Operator, history: Sequence[Recorded]) -> App:
    """An app in memory that has this history. It has no reactions, since those may reach the outside."""
    wiring = operator.wiring
    clock = ManualClock(history[0].at)
    app = App(Domain(wiring.name, aggregates=wiring.aggregates.values(), projections=wiring.projections), clock=clock)
    for recorded in history:
        clock.set(max(clock.now(), recorded.at))
        Operator(app).record_history(recorded.source, recorded.event)
    return app
