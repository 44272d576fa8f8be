"""Stand-ins for the help desk's services."""


class FakePager:
    """Like the real one, it pages once for each key."""

    def __init__(self) -> None:
        self.pages: dict[str, str] = {}

    def page(self, ticket_id: str, idempotency_key: str) -> None:
        self.pages.setdefault(idempotency_key, ticket_id)
