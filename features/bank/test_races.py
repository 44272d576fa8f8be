from bounda_story import Attempt, Race

from . import Bank
from .accounts import Account, AccountOpened
from .actors import CurrentActor, agent
from .fakes import Blocklist
from .settlement import FraudCheck
from .transfers import (
    ApproveTransfer,
    NotAwaitingApproval,
    RequestTransfer,
    Transfer,
    TransferApproved,
    TransferCompleted,
    TransferExpired,
)

transfer, ada, bob = Transfer.ref("t-1"), Account.ref("ada"), Account.ref("bob")
REQUEST = RequestTransfer("ada", "bob", 50_000)


def two_accounts(story):
    story.provide(FraudCheck, Blocklist())
    story.given(ada, AccountOpened(80_000)).given(bob, AccountOpened(0))


def awaiting_approval(story):
    two_accounts(story)
    story.given(transfer, REQUEST)


def approval_by(who):
    return Attempt(transfer, ApproveTransfer(), context={CurrentActor: agent(who)})


def exactly_one_wins(app):
    winners = [event for event in app.events(transfer) if isinstance(event, TransferApproved | TransferExpired)]
    assert len(winners) == 1


def the_money_moved_once_or_not_at_all(app):
    moved = 50_000 if app.state(transfer).status == "completed" else 0
    assert (app.state(ada).balance, app.state(bob).balance) == (80_000 - moved, moved)


def approval_against_expiry():
    return Race(
        Bank,
        given=awaiting_approval,
        attempts=[approval_by("support-7")],
        within="25 hours",
        at_end=[exactly_one_wins, the_money_moved_once_or_not_at_all],
        reaches=[TransferCompleted, TransferExpired, NotAwaitingApproval],
    )


def two_agents():
    return Race(
        Bank,
        given=awaiting_approval,
        attempts=[approval_by("support-7"), approval_by("support-9")],
        within="1 hour",
        at_end=[exactly_one_wins, the_money_moved_once_or_not_at_all],
        reaches=[TransferCompleted, NotAwaitingApproval],
    )


def approval_against_request():
    return Race(
        Bank,
        given=two_accounts,
        attempts=[Attempt(transfer, REQUEST), approval_by("support-7")],
        within="1 hour",
        at_end=[the_money_moved_once_or_not_at_all],
        reaches=[TransferCompleted, NotAwaitingApproval],
    )


def test_approval_against_expiry():
    approval_against_expiry().exhaust()


def test_two_agents_against_each_other():
    two_agents().explore()


def test_an_approval_on_the_heels_of_the_request():
    approval_against_request().exhaust()
