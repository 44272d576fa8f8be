"""The read model: what the web site shows of each seat."""

from collections.abc import Mapping, MutableMapping
from typing import Literal

from attrs import evolve, frozen

from bounda_core import Projection, Recorded

from .messages import HoldExpired, HoldReleased, SeatHeld, SeatListed, SeatOffered, TicketIssued, TicketReturned


@frozen
class Spot:
    cents: int
    status: Literal["free", "held", "sold"]


SeatMap = Projection("SeatMap", row=Spot)
Change = SeatHeld | SeatOffered | TicketIssued | HoldExpired | HoldReleased | TicketReturned
STATUS_AFTER = {SeatHeld: "held", SeatOffered: "held", TicketIssued: "sold"}


@SeatMap.on
def add(rows: MutableMapping[str, Spot], event: SeatListed, recorded: Recorded) -> None:
    rows[recorded.source.id] = Spot(event.cents, "free")


@SeatMap.on
def change(rows: MutableMapping[str, Spot], event: Change, recorded: Recorded) -> None:
    id = recorded.source.id
    rows[id] = evolve(rows[id], status=STATUS_AFTER.get(type(event), "free"))


@SeatMap.query
def spot(rows: Mapping[str, Spot], id: str) -> Spot | None:
    return rows.get(id)


@SeatMap.query
def free_seats(rows: Mapping[str, Spot]) -> list[str]:
    return [id for id, row in rows.items() if row.status == "free"]
