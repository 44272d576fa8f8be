"""What the providers would keep. Each acts once for a key, and gives a repeat the first answer."""

from decimal import Decimal


class FakeGateway:
    def __init__(self, good_cards: tuple[str, ...]) -> None:
        self.good_cards = good_cards
        self.answers: dict[str, str | None] = {}
        self.charges: dict[str, tuple[str, Decimal]] = {}
        self.refunds: dict[str, tuple[str, Decimal]] = {}

    def charge(self, invoice: str, card: str | None, amount: Decimal, key: str) -> str | None:
        if amount <= 0:
            raise ValueError("the amount must be positive")
        if key not in self.answers:
            self.answers[key] = None
            if card in self.good_cards:
                self.answers[key] = charge = f"ch-{len(self.charges) + 1}"
                self.charges[charge] = (invoice, amount)
        return self.answers[key]

    def refund(self, charge: str, amount: Decimal, key: str) -> None:
        if key not in self.refunds and not 0 < amount <= self.left_of(charge):
            raise ValueError(f"{amount} of {charge} cannot be refunded")
        self.refunds.setdefault(key, (charge, amount))

    def left_of(self, charge: str) -> Decimal:
        return self.charges[charge][1] - sum(amount for of, amount in self.refunds.values() if of == charge)

    def charges_for(self, invoice: str) -> list[str]:
        return [charge for charge, (of, _) in self.charges.items() if of == invoice]


class FakeMail:
    def __init__(self) -> None:
        self.sent: dict[str, tuple[str, str]] = {}

    def remind(self, customer: str, invoice: str, key: str) -> None:
        self.sent.setdefault(key, (customer, invoice))
