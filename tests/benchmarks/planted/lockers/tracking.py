"""What the couriers see."""

from attrs import evolve, frozen

from bounda_core import Projection, Recorded, Rows

from .parcels import BecameOverdue, Closed, Extended, Routed


@frozen
class Tracked:
    station: str
    overdue: bool = False


Tracking = Projection("Tracking", row=Tracked, indexes=[("station", "overdue")])


@Tracking.on
def track(rows: Rows[Tracked], event: Routed | BecameOverdue | Extended | Closed, recorded: Recorded) -> None:
    id = recorded.source.id
    if isinstance(event, Routed):
        rows[id] = Tracked(event.station)
    else:
        rows[id] = evolve(rows[id], overdue=isinstance(event, BecameOverdue))


@Tracking.query
def all_parcels(rows: Rows[Tracked]) -> list[str]:
    return list(rows)


@Tracking.query
def to_take_back(rows: Rows[Tracked], station: str) -> list[str]:
    return list(rows.where(station=station, overdue=True))
