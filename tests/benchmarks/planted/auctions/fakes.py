"""What the providers would keep. Each acts once for a key, and gives a repeat the first answer."""


class FakeCards:
    def __init__(self, declines: tuple[str, ...] = ()) -> None:
        self.declines = declines
        self.answers: dict[str, str | None] = {}
        self.charges: dict[str, tuple[str, int]] = {}
        self.refunds: dict[str, str] = {}

    def charge(self, holder: str, amount: int, key: str) -> str | None:
        if key not in self.answers:
            self.answers[key] = None
            if holder not in self.declines:
                self.answers[key] = charge = f"ch-{len(self.charges) + 1}"
                self.charges[charge] = (holder, amount)
        return self.answers[key]

    def refund(self, charge: str, key: str) -> None:
        if key not in self.refunds and (charge not in self.charges or charge in self.refunds.values()):
            raise ValueError(f"{charge} has nothing to refund")
        self.refunds.setdefault(key, charge)

    def kept(self) -> list[tuple[str, int]]:
        return sorted(taken for charge, taken in self.charges.items() if charge not in self.refunds.values())


class FakeBank:
    def __init__(self) -> None:
        self.transfers: dict[str, tuple[str, int]] = {}

    def pay(self, payee: str, amount: int, key: str) -> None:
        self.transfers.setdefault(key, (payee, amount))
