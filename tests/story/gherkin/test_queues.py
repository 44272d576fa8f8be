"""The sentences that choose a queue of a concurrent lane."""

import pytest

DOMAIN = """
from bounda_core import Lane, ProcessManager
from tests.story.story.outside import *

@policy(lane=Lane("bills", concurrency=2))
def price(event: Filled, ctx):
    ctx[Bills].price(event.litres)

Audit = ProcessManager("Audit", initial=int, lane="bills")

@Audit.on
def audit(state, event: Filled, ctx):
    ctx[Bills].price(-event.litres)
    return state

@pytest.fixture
def bounda_domain():
    return Domain("Lab", aggregates=[Tank], policies=[price], process_managers=[Audit], services=[Bills])
"""
HELD = [
    *("the bills service is stubbed", "| price | 7 |", "reactions are held"),
    *('tank "a" is sent fill', "| litres | 1 |", 'tank "a" records filled', "| litres | 1 |"),
    *('tank "b" is sent fill', "| litres | 2 |", 'tank "b" records filled', "| litres | 2 |"),
]
POLICIES = 'the policies of lane "bills" take the next event'
MANAGERS = 'the process managers of lane "bills" take the next event'


@pytest.fixture(autouse=True)
def domain(project):
    project.write(DOMAIN, "conftest")


def priced(*litres):
    return [line for each in litres for line in ("bills receives a call of price", f"| litres | {each} |")]


def test_a_sentence_names_a_source_a_key_or_a_process(outcome_of):
    steps = [
        *(f'{POLICIES} for tank "b" and pause after call 1', *priced(2)),
        *(f'{MANAGERS} for audit "b" and pause after call 1', *priced(-2)),
        'the paused delivery for tank "b" resumes',
        'the paused delivery of lane "bills" for key "b" resumes',
        *(f'{MANAGERS} for key "a"', *priced(-1)),
        *("reactions are released", *priced(1)),
    ]
    assert outcome_of(*HELD, *steps) == "passed"


def test_a_wrong_queue_is_explained(outcome_of):
    assert "no delivery is ready in the queue Tank/c" in outcome_of(*HELD, f'{POLICIES} for tank "c"')
    assert "no aggregate or process manager named 'tonk'" in outcome_of(*HELD, f'{POLICIES} for tonk "a"')
