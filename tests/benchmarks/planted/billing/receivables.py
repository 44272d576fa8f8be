"""The invoices that are still to be paid."""

from bounda_core import Projection, Recorded, Rows

from .invoices import Bill, Issued, Paid, Voided, WrittenOff

Receivables = Projection("Receivables", row=Bill, indexes=["customer"])


@Receivables.on
def opened(rows: Rows[Bill], event: Issued, recorded: Recorded) -> None:
    rows[recorded.source.id] = event.bill


@Receivables.on
def closed(rows: Rows[Bill], event: Paid | Voided | WrittenOff, recorded: Recorded) -> None:
    del rows[recorded.source.id]


@Receivables.query
def unpaid(rows: Rows[Bill], customer: str) -> list[str]:
    return list(rows.where(customer=customer))
