"""A bidder's funds. Each bid holds a deposit there, which is later released or kept."""

from attrs import evolve, frozen

from bounda_core import Aggregate, Command, Context, Event, Rejection


@frozen
class TopUp(Command):
    amount: int


@frozen
class Withdraw(Command):
    amount: int


@frozen
class PlaceHold(Command):
    hold: str
    amount: int


@frozen
class EndHold(Command):
    hold: str
    keep: bool


@frozen
class ToppedUp(Event):
    owner: str
    amount: int


@frozen
class Withdrawn(Event):
    payee: str
    amount: int


@frozen
class HoldPlaced(Event):
    hold: str
    amount: int


@frozen
class HoldEnded(Event):
    hold: str
    kept: int


@frozen
class InvalidAmount(Rejection): ...


@frozen
class InsufficientFunds(Rejection): ...


@frozen
class Funds:
    balance: int = 0
    holds: tuple[tuple[str, int], ...] = ()

    @property
    def free(self) -> int:
        return self.balance - sum(amount for _, amount in self.holds)


Wallet = Aggregate("Wallet", initial=Funds)


@Wallet.decide
def top_up(state: Funds, command: TopUp, ctx: Context) -> ToppedUp | InvalidAmount:
    return ToppedUp(ctx.id, command.amount) if command.amount > 0 else InvalidAmount()


@Wallet.decide
def withdraw(state: Funds, command: Withdraw, ctx: Context) -> Withdrawn | InvalidAmount | InsufficientFunds:
    if command.amount <= 0:
        return InvalidAmount()
    return Withdrawn(ctx.id, command.amount) if command.amount <= state.free else InsufficientFunds()


@Wallet.decide
def place_hold(state: Funds, command: PlaceHold) -> HoldPlaced | InsufficientFunds:
    if command.amount > state.free:
        return InsufficientFunds()
    return HoldPlaced(command.hold, command.amount)


@Wallet.decide
def end_hold(state: Funds, command: EndHold) -> HoldEnded | None:
    amount = dict(state.holds).get(command.hold)
    return None if amount is None else HoldEnded(command.hold, amount if command.keep else 0)


@Wallet.evolve
def changed(state: Funds, event: ToppedUp | Withdrawn | HoldPlaced | HoldEnded) -> Funds:
    match event:
        case ToppedUp():
            return evolve(state, balance=state.balance + event.amount)
        case Withdrawn():
            return evolve(state, balance=state.balance - event.amount)
        case HoldPlaced():
            return evolve(state, holds=(*state.holds, (event.hold, event.amount)))
        case HoldEnded():
            return Funds(state.balance - event.kept, tuple(hold for hold in state.holds if hold[0] != event.hold))
