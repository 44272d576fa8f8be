"""A service for the lab, and handlers that call it."""

from typing import Protocol

from bounda_core import Retry, Service, policy
from tests.lab import Filled, lab

THRICE = Retry(attempts=3, wait="1 minute")


class Billing(Protocol):
    currency: str

    def bill(self, tank: str, litres: int = 1, *, key: str = "") -> None: ...
    def price(self, litres: int) -> int: ...


class Books:
    """Bills once for each key, and is down for the tanks in `down`."""

    currency = "EUR"

    def __init__(self, *down):
        self.down, self.bills = set(down), {}

    def bill(self, tank, litres=1, *, key=""):
        if tank in self.down:
            raise ConnectionError(f"no line to {tank}")
        self.bills.setdefault(key, (tank, litres))

    def price(self, litres):
        return 2 * litres


Bills = Service("Bills", Billing)


def biller(**options):
    @policy(**options)
    def bill(event: Filled, ctx):
        ctx[Bills].bill(ctx.source.id, event.litres, key=ctx.idempotency_key)

    return bill


def reacting(action, *others, **options):
    """A lab whose first policy, `react`, calls `action(ctx)` for each Filled of tank a."""

    @policy(**options)
    def react(event: Filled, ctx):
        if ctx.source.id == "a":
            action(ctx)

    return lab(react, *others)
