"""How seats that earlier releases stored are read."""

from typing import Any

from bounda_core import upcast

from .messages import SeatListed


@upcast(SeatListed, version=1)
def price_in_cents(data: dict[str, Any]) -> dict[str, Any]:
    return {"cents": data["euros"] * 100}
