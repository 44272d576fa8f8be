from bounda_story import Simulation

from . import Bank
from .accounts import Account, AccountOpened, Credited, Debited, OpenAccount, Refunded
from .actors import Actor, CurrentActor, agent
from .fakes import Blocklist
from .settlement import FraudCheck
from .transfers import (
    ApproveTransfer,
    RequestTransfer,
    TransferApproved,
    TransferCompleted,
    TransferExpired,
    TransferFailed,
    TransferRequested,
)


def two_accounts(story):
    story.provide(FraudCheck, Blocklist("eve"))
    story.given(Account.ref("ada"), AccountOpened(80_000)).given(Account.ref("bob"), AccountOpened(0))


def total(app, kinds):
    return sum(event.amount for event in app.events() if isinstance(event, kinds))


def count(app, kinds):
    return sum(isinstance(event, kinds) for event in app.events())


def no_money_is_made(app):
    return total(app, Credited | Refunded) <= total(app, Debited)


def no_money_is_lost(app):
    return total(app, Credited | Refunded) == total(app, Debited)


def an_agent_or_the_deadline_settles_each_large_transfer(app):
    large = sum(event.needs_approval for event in app.events() if isinstance(event, TransferRequested))
    return count(app, TransferApproved | TransferExpired) == large


def no_transfer_is_left_open(app):
    return count(app, TransferCompleted | TransferFailed | TransferExpired) == count(app, TransferRequested)


def simulation():
    return Simulation(
        Bank,
        commands=[OpenAccount, RequestTransfer, ApproveTransfer],
        given=two_accounts,
        values={CurrentActor: [agent("support-7"), Actor("customer", "ada")]},
        always=[no_money_is_made],
        at_rest=[no_money_is_lost],
        at_end=[an_agent_or_the_deadline_settles_each_large_transfer, no_transfer_is_left_open],
    )


def test_no_history_breaks_the_rules():
    simulation().run()
