"""Accounts hold money, in cents."""

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Event, Rejection


@frozen
class OpenAccount(Command):
    balance: int = 0


@frozen
class Debit(Command):
    transfer_id: str
    amount: int


@frozen
class Credit(Command):
    transfer_id: str
    amount: int


@frozen
class Refund(Command):
    transfer_id: str
    amount: int


@frozen
class AccountOpened(Event):
    balance: int


@frozen
class Debited(Event):
    transfer_id: str
    amount: int


@frozen
class Credited(Event):
    transfer_id: str
    amount: int


@frozen
class Refunded(Event):
    transfer_id: str
    amount: int


@frozen
class AlreadyOpen(Rejection):
    pass


@frozen
class NoSuchAccount(Rejection):
    pass


@frozen
class InsufficientFunds(Rejection):
    balance: int


@frozen
class AccountState:
    open: bool = False
    balance: int = 0


Account = Aggregate("Account", initial=AccountState)


@Account.decide
def open_account(state: AccountState, command: OpenAccount) -> AccountOpened | AlreadyOpen:
    return AlreadyOpen() if state.open else AccountOpened(command.balance)


@Account.decide
def debit(state: AccountState, command: Debit) -> Debited | InsufficientFunds:
    if command.amount > state.balance:
        return InsufficientFunds(state.balance)
    return Debited(command.transfer_id, command.amount)


@Account.decide
def credit(state: AccountState, command: Credit) -> Credited | NoSuchAccount:
    return Credited(command.transfer_id, command.amount) if state.open else NoSuchAccount()


@Account.decide
def refund(state: AccountState, command: Refund) -> Refunded:
    return Refunded(command.transfer_id, command.amount)


@Account.evolve
def opened(state: AccountState, event: AccountOpened) -> AccountState:
    return AccountState(open=True, balance=event.balance)


@Account.evolve
def paid_out(state: AccountState, event: Debited) -> AccountState:
    return evolve(state, balance=state.balance - event.amount)


@Account.evolve
def paid_in(state: AccountState, event: Credited | Refunded) -> AccountState:
    return evolve(state, balance=state.balance + event.amount)
