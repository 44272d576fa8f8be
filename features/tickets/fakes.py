"""Stand-ins for the box office's services. Like the real ones, they act once for each key."""


class FakeGateway:
    def __init__(self) -> None:
        self.charges: dict[str, tuple[str, int]] = {}
        self.refunds: dict[str, tuple[str, int]] = {}

    async def charge(self, booking: str, customer: str, cents: int, key: str) -> str:
        self.charges.setdefault(key, (booking, cents))
        return f"ch_{booking}"

    async def refund(self, booking: str, key: str) -> None:
        self.refunds.setdefault(key, (booking, dict(self.charges.values()).get(booking, 0)))

    def kept(self) -> int:
        return sum(cents for _, cents in self.charges.values()) - sum(cents for _, cents in self.refunds.values())


class Outbox:
    def __init__(self) -> None:
        self.sent: dict[str, tuple[str, str]] = {}

    def send(self, to: str, subject: str, key: str) -> None:
        self.sent.setdefault(key, (to, subject))
