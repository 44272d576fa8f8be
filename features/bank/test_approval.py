from unittest.mock import call

from .accounts import Account, AccountOpened, Credited, Debit, Debited
from .actors import Actor, CurrentActor, agent
from .approval import awaiting_approval
from .fakes import Blocklist
from .settlement import FraudCheck
from .transfers import (
    AlreadyRequested,
    ApproveTransfer,
    ExpireTransfer,
    InvalidAmount,
    NotAwaitingApproval,
    NotPermitted,
    RequestTransfer,
    Transfer,
    TransferApproved,
    TransferCompleted,
    TransferExpired,
    TransferRequested,
)

transfer, ada, bob = Transfer.ref("t-1"), Account.ref("ada"), Account.ref("bob")
LARGE = RequestTransfer(payer="ada", payee="bob", amount=50_000)


def awaiting_an_agent(story):
    story.given(ada, AccountOpened(80_000)).given(bob, AccountOpened(0)).given(transfer, LARGE)
    story.provide(FraudCheck, Blocklist()).provide(CurrentActor, agent("support-7"))


def then_the_money_moves(story):
    story.then(ada, Debited("t-1", 50_000)).then(bob, Credited("t-1", 50_000))


def test_a_transfer_nobody_approves_expires(story):
    story.clock("2026-01-01T09:00:00Z")
    story.when(transfer, LARGE)
    story.then(transfer, TransferRequested("ada", "bob", 50_000, needs_approval=True))
    story.clock("2026-01-02T08:59:00Z")
    story.then(transfer)
    story.clock("2026-01-02T09:00:00Z")
    story.then(transfer, TransferExpired())
    story.provide(CurrentActor, agent("support-7"))
    story.when(transfer, ApproveTransfer())
    story.rejected(NotAwaitingApproval())


def test_approval_cancels_the_deadline(story):
    awaiting_an_agent(story)
    story.scheduled(transfer, (ExpireTransfer(), "2026-01-02T00:00:00Z"))
    story.when(transfer, ApproveTransfer())
    story.then(transfer, TransferApproved("support-7"), TransferCompleted())
    then_the_money_moves(story)
    story.scheduled(transfer)


def test_an_approved_transfer_is_checked_for_fraud_and_leaves_the_work_list(story):
    awaiting_an_agent(story)
    story.stub(FraudCheck, is_suspicious=False)
    story.when(transfer, ApproveTransfer()).called(FraudCheck, call.is_suspicious("bob", 50_000))
    story.then(transfer, TransferApproved("support-7"), TransferCompleted()).query(awaiting_approval, [])
    then_the_money_moves(story)


def test_a_stray_debit_does_not_revive_an_expired_transfer(story):
    awaiting_an_agent(story)
    story.advance("24 hours").then(transfer, TransferExpired())
    story.when(ada, Debit("t-1", 50_000)).then(ada, Debited("t-1", 50_000)).then(bob)


def test_an_expiry_that_arrives_before_the_cancellation_does_nothing(story):
    awaiting_an_agent(story)
    story.hold()
    story.when(transfer, ApproveTransfer()).then(transfer, TransferApproved("support-7"))
    story.advance("24 hours").fire(transfer, "expire").then(transfer)
    story.release().then(transfer, TransferCompleted())
    then_the_money_moves(story)


def test_a_customer_may_not_approve(story):
    story.given(transfer, LARGE)
    story.when(transfer, ApproveTransfer(), context={CurrentActor: Actor("customer", "ada")})
    story.rejected(NotPermitted(actor="ada"))
    story.state(transfer, status="awaiting")


def test_the_work_list_shows_what_is_waiting(story):
    story.given(transfer, LARGE).advance("12 hours")
    story.given(Transfer.ref("t-2"), RequestTransfer("ada", "bob", 20_000))
    story.query(awaiting_approval, ["t-1", "t-2"])
    story.query(awaiting_approval, ["t-1"], at_least=30_000)
    story.advance("12 hours").then(transfer, TransferExpired())
    story.query(awaiting_approval, ["t-2"])


def test_a_transfer_is_requested_once(story):
    story.given(transfer, LARGE)
    story.when(transfer, LARGE).rejected(AlreadyRequested)


def test_the_amount_must_be_positive(story):
    story.when(transfer, RequestTransfer("ada", "bob", -5)).rejected(InvalidAmount)
