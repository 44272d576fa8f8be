"""Stand-ins for the bank's services."""


class Blocklist:
    def __init__(self, *payees: str) -> None:
        self.payees = payees

    def is_suspicious(self, payee: str, amount: int) -> bool:
        return payee in self.payees
