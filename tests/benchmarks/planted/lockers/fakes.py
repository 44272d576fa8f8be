"""The providers. Each acts once for each idempotency key."""

from attrs import Factory, define, frozen


@frozen
class Grant:
    station: str
    door: int
    parcel: str


@define
class FakeLocks:
    issued: dict[str, int] = Factory(dict)
    live: dict[int, Grant] = Factory(dict)

    def grant(self, station: str, door: int, parcel: str, key: str) -> int:
        if key not in self.issued:
            self.issued[key] = 481_516 + 2_342 * len(self.issued)
            self.live[self.issued[key]] = Grant(station, door, parcel)
        return self.issued[key]

    def revoke(self, code: int) -> None:
        self.live.pop(code, None)


@define
class FakeTexts:
    sent: dict[str, tuple[str, str]] = Factory(dict)

    def send(self, phone: str, text: str, key: str) -> None:
        self.sent.setdefault(key, (phone, text))
