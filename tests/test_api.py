"""What is promised to users: the exported names, and what a type checker makes of them."""

import re
import subprocess
import sys

import pytest

import bounda_core
import bounda_story
from tests.lab import ROOT

CORE = """
Aggregate AlreadyCancelled AlreadyExecuted App AsyncApp AsyncReaction Command Context ContextKey DefinitionError Domain
Event Failure HandlerFailed Lag Lane ManualClock MemoryStore NotIdle NotProvided NotScheduled Personal PostgresStore
ProcessManager Projection Reaction Receipt Recorded Ref Rejection Retry Rows SQLiteStore ScheduleReceipt Service
StoreError SystemClock Timer policy upcast
"""
STORY = "Attempt Fault Race RaceFailure Simulation Steps Stored Story StoryFailure"


def test_the_exported_names():
    for package, names in ((bounda_core, CORE), (bounda_story, STORY)):
        assert package.__all__ == names.split()
        assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__
        assert {name for name in vars(package) if name[0].isalpha()} <= {*package.__all__, "plugin"}


def test_the_api_page_names_every_export_and_every_step():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = [*CORE.split(), *STORY.split(), *dir(bounda_story.Story), *dir(bounda_core.App), *dir(bounda_core.Reaction)]
    assert [name for name in names if not name.startswith("_") and not re.search(rf"[`.@]{name}\b", page)] == []


TYPED = """
from bounda_core import Aggregate, App, ManualClock, ProcessManager, Projection, Rows
from bounda_story import Story
from features.bank import Bank
from features.bank.accounts import Account, AccountState, Credited, Debit, Debited
from features.bank.actors import CurrentActor, agent
from features.bank.approval import awaiting_approval
from features.bank.fakes import Blocklist
from features.bank.settlement import FraudCheck

Purse = Aggregate("Purse", initial=AccountState)

@Purse.decide
def wrong_event(state: AccountState, command: Debit) -> Debited:
    return Credited("t", 1)  # wrong

@Purse.decide  # wrong
def wrong_state(state: int, command: Debit) -> None: ...

@Purse.evolve  # wrong
def returns_nothing(state: AccountState, event: Debited) -> None: ...

@ProcessManager("Count", initial=int).on(starts=False)  # wrong
def other_state(state: int, event: Debited) -> str:
    return ""

Balances = Projection("Balances", row=AccountState, indexes=["balance"])

@Balances.query
def empty(rows: Rows[AccountState]) -> list[int]:
    rows.where(balance=0)["a"] = AccountState()  # wrong
    return [row.balance for _, row in rows.where(balance=0).page(limit=5)]

@Balances.on  # wrong
def other_rows(rows: Rows[int], event: Debited) -> None: ...

story = Story(Bank).provide(CurrentActor, agent("kim")).provide(FraudCheck, Blocklist())
story.provide(CurrentActor, "kim")  # wrong
story.provide(FraudCheck, agent("kim"))  # wrong
story.query(awaiting_approval, [], at_least=5)
story.query(awaiting_approval, [], at_least="5")  # wrong
story.when(Account.ref("a"), Debited("t", 1))  # wrong
story.deliver("policies")  # wrong

app = App(Bank, clock=ManualClock("2026-01-01T00:00:00Z"))
app.clock.advance("1 hour")
waiting: list[str] = app.query(awaiting_approval, 5)
app.query(awaiting_approval, "5")  # wrong
app.state(Account.ref("a")).balanse  # wrong
app.services[FraudCheck].is_suspicious("eve")  # wrong
"""


@pytest.mark.long
def test_the_examples_type_check_and_each_mistake_is_a_type_error(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    packages = [ROOT / "features/help_desk/fakes.py", ROOT / "features/orders/shop.py"]
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "typed.py", *packages]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {("typed.py", str(number)) for number, line in enumerate(TYPED.splitlines(), 1) if "# wrong" in line}
    assert set(re.findall(r"(\w+\.py):(\d+): error", output)) == wrong, output
