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


def awaiting_approval(story):
    story.provide(FraudCheck, Blocklist())
    story.given(ada, AccountOpened(80_000)).given(bob, AccountOpened(0))
    story.given(transfer, RequestTransfer("ada", "bob", 50_000))


def approval_by(who):
    return Attempt(transfer, ApproveTransfer(), context={CurrentActor: agent(who)})


def exactly_one_wins(app):
    winners = [event for event in app.events(transfer) if isinstance(event, TransferApproved | TransferExpired)]
    assert len(winners) == 1


def the_money_moved_once_or_not_at_all(app):
    moved = 50_000 if app.state(transfer).status == "completed" else 0
    assert (app.state(ada).balance, app.state(bob).balance) == (80_000 - moved, moved)


def test_approval_against_expiry():
    Race(
        Bank,
        given=awaiting_approval,
        attempts=[approval_by("support-7")],
        within="25 hours",
        at_end=[exactly_one_wins, the_money_moved_once_or_not_at_all],
        reaches=[TransferCompleted, TransferExpired, NotAwaitingApproval],
    ).exhaust()


def test_two_agents_against_each_other():
    Race(
        Bank,
        given=awaiting_approval,
        attempts=[approval_by("support-7"), approval_by("support-9")],
        within="1 hour",
        at_end=[exactly_one_wins, the_money_moved_once_or_not_at_all],
        reaches=[TransferCompleted, NotAwaitingApproval],
    ).explore()
