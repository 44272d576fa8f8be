"""The read model."""

from collections import Counter
from collections.abc import Mapping, MutableMapping
from decimal import Decimal

from attrs import evolve, frozen

from bounda_core import Projection, Recorded

from .orders import OrderCancelled, OrderPaid, OrderPlaced, Status


@frozen
class Summary:
    customer: str
    total: Decimal
    status: Status


OrderSummaries = Projection("OrderSummaries", row=Summary)


@OrderSummaries.on
def add(rows: MutableMapping[str, Summary], event: OrderPlaced, recorded: Recorded) -> None:
    rows[recorded.source.id] = Summary(event.customer, event.total, "placed")


@OrderSummaries.on
def close(rows: MutableMapping[str, Summary], event: OrderPaid | OrderCancelled, recorded: Recorded) -> None:
    id = recorded.source.id
    rows[id] = evolve(rows[id], status="paid" if isinstance(event, OrderPaid) else "cancelled")


@OrderSummaries.query
def order_summary(rows: Mapping[str, Summary], id: str) -> Summary | None:
    return rows.get(id)


@OrderSummaries.query
def orders_by_status(rows: Mapping[str, Summary]) -> dict[str, int]:
    return dict(Counter(row.status for row in rows.values()))
