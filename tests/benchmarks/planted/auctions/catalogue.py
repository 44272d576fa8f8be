"""The lots that are open for bids, with their prices."""

from collections.abc import Mapping, MutableMapping

from attrs import frozen

from bounda_core import Projection, Recorded

from . import messages as m


@frozen
class Entry:
    price: int


Catalogue = Projection("Catalogue", row=Entry)


@Catalogue.on
def priced(rows: MutableMapping[str, Entry], event: m.LotListed | m.BidAccepted, recorded: Recorded) -> None:
    rows[recorded.source.id] = Entry(event.terms.opening if isinstance(event, m.LotListed) else event.bid.amount)


@Catalogue.on
def closed(
    rows: MutableMapping[str, Entry], event: m.Offered | m.LotUnsold | m.LotWithdrawn, recorded: Recorded
) -> None:
    rows.pop(recorded.source.id, None)


@Catalogue.query
def open_lots(rows: Mapping[str, Entry]) -> dict[str, int]:
    return {lot: entry.price for lot, entry in rows.items()}
