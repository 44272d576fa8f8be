"""How orders that earlier releases stored are read."""

from decimal import Decimal
from typing import Any

from bounda_core import upcast

from .orders import OrderPlaced


@upcast(OrderPlaced, version=1)
def total_as_decimal(data: dict[str, Any]) -> dict[str, Any]:
    pence = data.pop("pence")
    return {**data, "total": str(Decimal(pence).scaleb(-2))}
