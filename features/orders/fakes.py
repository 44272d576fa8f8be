"""Stand-ins for the shop's services."""

from decimal import Decimal


class FakeProvider:
    """Like the real one, it charges once for each key."""

    def __init__(self) -> None:
        self.charges: dict[str, tuple[str, Decimal]] = {}
        self.refunded: set[str] = set()

    def charge(self, order_id: str, amount: Decimal, key: str) -> str:
        self.charges.setdefault(key, (order_id, amount))
        return f"ch_{list(self.charges).index(key) + 1}"

    def refund(self, order_id: str, key: str) -> None:
        self.refunded.update(charge for charge, (id, _) in self.charges.items() if id == order_id)

    def kept(self) -> Decimal:
        return sum((amount for key, (_, amount) in self.charges.items() if key not in self.refunded), Decimal(0))
