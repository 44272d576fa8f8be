"""A customer, and the card on file."""

from attrs import frozen

from bounda_core import Aggregate, Command, Event


@frozen
class SetCard(Command):
    card: str | None


@frozen
class CardChanged(Event):
    card: str | None


@frozen
class Profile:
    card: str | None = None


Customer = Aggregate("Customer", initial=Profile)


@Customer.decide
def set_card(state: Profile, command: SetCard) -> CardChanged | None:
    return None if command.card == state.card else CardChanged(command.card)


@Customer.evolve
def card_changed(state: Profile, event: CardChanged) -> Profile:
    return Profile(event.card)
