"""The register that an inspector asks for: every lot and shipment, and what each was made from."""

from attrs import frozen

from bounda_core import Projection, Recorded, Rows

from .lots import BlendStarted, LotMade
from .shipments import ShipmentPlanned


@frozen
class Entry:
    kind: str
    id: str
    sources: tuple[str, ...] = ()


Register = Projection("Register", row=Entry, indexes=["kind"])


@Register.on
def enter(rows: Rows[Entry], event: BlendStarted | LotMade | ShipmentPlanned, recorded: Recorded) -> None:
    id = recorded.source.id
    if isinstance(event, ShipmentPlanned):
        rows[f"shipment {id}"] = Entry("shipment", id, (event.lot,))
    elif isinstance(event, BlendStarted):
        rows[f"lot {id}"] = Entry("lot", id, tuple(part.lot for part in event.parts))
    elif f"lot {id}" not in rows:
        rows[f"lot {id}"] = Entry("lot", id)


@Register.query
def sources(rows: Rows[Entry], kind: str) -> dict[str, tuple[str, ...]]:
    return {entry.id: entry.sources for entry in rows.where(kind=kind).values()}
