from unittest.mock import call

import pytest

from .accounts import Account, AccountOpened, AlreadyOpen, Credited, Debited, OpenAccount, Refunded
from .fakes import Blocklist
from .settlement import FraudCheck
from .transfers import RequestTransfer, Transfer, TransferCompleted, TransferFailed, TransferRequested

transfer, ada, bob = Transfer.ref("t-1"), Account.ref("ada"), Account.ref("bob")


@pytest.fixture
def story(story):
    return story.given(ada, AccountOpened(1_000)).given(bob, AccountOpened(0)).provide(FraudCheck, Blocklist("eve"))


def requested(payee, amount):
    return TransferRequested("ada", payee, amount, needs_approval=False)


def test_an_account_is_opened_once(story):
    cy = Account.ref("cy")
    story.when(cy, OpenAccount(balance=250)).then(cy, AccountOpened(balance=250))
    story.when(cy, OpenAccount()).rejected(AlreadyOpen)


def test_a_small_transfer_settles_at_once(story):
    story.stub(FraudCheck, is_suspicious=False)
    story.when(transfer, RequestTransfer("ada", "bob", 300))
    story.called(FraudCheck, call.is_suspicious("bob", 300))
    story.then(transfer, requested("bob", 300), TransferCompleted()).state(transfer, status="completed")
    story.then(ada, Debited("t-1", 300)).state(ada, balance=700)
    story.then(bob, Credited("t-1", 300)).state(bob, balance=300)


def test_a_transfer_beyond_the_balance_fails(story):
    story.when(transfer, RequestTransfer("ada", "bob", 1_001))
    story.then(transfer, requested("bob", 1_001), TransferFailed("insufficient funds"))
    story.state(transfer, status="failed")


def test_money_for_an_unknown_payee_is_refunded(story):
    story.when(transfer, RequestTransfer("ada", "nobody", 300))
    story.then(transfer, requested("nobody", 300), TransferFailed("no such payee"))
    story.then(ada, Debited("t-1", 300), Refunded("t-1", 300)).state(ada, balance=1_000)


def test_a_suspicious_transfer_moves_no_money(story):
    story.when(transfer, RequestTransfer("ada", "eve", 300))
    story.then(transfer, requested("eve", 300), TransferFailed("suspected fraud"))


class Unreachable:
    def is_suspicious(self, payee, amount):
        raise ConnectionError("the fraud check is down")


def test_a_transfer_waits_while_the_fraud_check_is_down(story):
    story.provide(FraudCheck, Unreachable())
    story.when(transfer, RequestTransfer("ada", "bob", 300)).failed(ConnectionError)
    story.then(transfer, requested("bob", 300))
    story.provide(FraudCheck, Blocklist()).advance("1 minute")
    story.then(transfer, TransferCompleted())
    story.then(ada, Debited("t-1", 300)).then(bob, Credited("t-1", 300))
