import pytest

from bounda_story import Steps

from . import Bank
from .accounts import Account, AccountOpened
from .actors import CurrentActor, agent
from .fakes import Blocklist
from .settlement import FraudCheck
from .transfers import ApproveTransfer, Transfer

steps = Steps()


@steps("{word} has an account with {int} cents")
def has_an_account(story, owner, balance):
    story.given(Account.ref(owner), AccountOpened(balance))


@steps("the fraud check only distrusts {word}")
def distrusts(story, payee):
    story.provide(FraudCheck, Blocklist(payee))


@steps("agent {word} approves transfer {string}")
def approves(story, who, id):
    story.when(Transfer.ref(id), ApproveTransfer(), context={CurrentActor: agent(who)})


@pytest.fixture
def bounda_domain():
    return Bank


@pytest.fixture
def bounda_steps():
    return steps
