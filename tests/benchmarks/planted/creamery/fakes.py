"""The providers. Each acts once for each idempotency key."""

from attrs import Factory, define


@define
class FakeLab:
    references: dict[str, str] = Factory(dict)
    orders: dict[str, tuple[str, int]] = Factory(dict)

    def order_test(self, lot: str, sample: int, key: str) -> str:
        if key not in self.references:
            self.references[key] = f"LAB-{len(self.orders) + 1}"
            self.orders[self.references[key]] = (lot, sample)
        return self.references[key]


@define
class FakeNotices:
    sent: dict[str, tuple[str, str, str]] = Factory(dict)

    def send(self, to: str, lot: str, shipment: str, key: str) -> None:
        self.sent.setdefault(key, (to, lot, shipment))
