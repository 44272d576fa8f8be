"""The sentences for retries, services, faults and pauses, and the cell that matches anything."""

import pytest

DOMAIN = """
from attrs import field, frozen, validators
from tests.story.story.outside import *

class OverLimit(Exception): ...

@policy(retry=Retry(2, "1 minute"), lane="bills")
def price_and_bill(event: Filled, ctx):
    ctx[Bills].bill(ctx.source.id, ctx[Bills].price(event.litres), key=ctx.idempotency_key)

@frozen
class Label(Command):
    text: str

@frozen
class Labelled(Event):
    size: int = field(validator=validators.instance_of(int))
    text: str = field(converter=str, default="")
    tags: tuple[str, ...] = field(factory=tuple)

Sign = Aggregate("Sign", initial=int)

@Sign.decide
def label(state, command: Label) -> Labelled:
    return Labelled(len(command.text), command.text)

@Sign.evolve
def labelled(state, event: Labelled):
    return state

@pytest.fixture
def bounda_domain():
    return Domain("Lab", aggregates=[Tank, Sign], projections=[Intake], policies=[price_and_bill], services=[Bills])

steps = Steps()

@steps("the car is parked")
def car(story): ...

@pytest.fixture
def bounda_steps():
    return steps
"""
STUB = "the bills service is stubbed", "| price | 7 |"
FILL = 'tank "a" is sent fill', 'tank "a" records filled'
PRICED = "bills receives a call of price", "| litres | 1 |"
BILLED = "bills receives a call of bill", "| tank | litres | key |", "| a | 7 | (any) |"
PARKED = *STUB, "the next 2 calls of price on bills fail with over limit", *FILL, "a handler fails with over limit"
PARKED += ("1 minute passes",)
HELD = *STUB, "reactions are held", *FILL
LANE = 'the policies of lane "bills" take the next event'


@pytest.fixture(autouse=True)
def domain(project):
    project.write(DOMAIN, "conftest")


@pytest.mark.parametrize(
    ("steps", "right", "wrong"),
    [
        ([*STUB, *FILL], [*PRICED, *BILLED, "bills receives no call"], ["bills receives no call"]),
        ([*STUB, *FILL, *PRICED], BILLED, [*BILLED[:2], "| a | 8 | (any) |"]),
        (PARKED, ["price and bill is parked", "price and bill is skipped", "nothing is parked"], ["nothing is parked"]),
        (
            [*PARKED, "price and bill is parked", 'tank "a" was sent fill'],
            ["price and bill is parked with 1 waiting"],
            ["price and bill and price and bill are parked with 1 waiting"],
        ),
        ([*PARKED, "price and bill is parked", "price and bill is retried"], [*PRICED, *BILLED], PRICED),
        (
            [*HELD, f"{LANE} and pause after call 1", *PRICED],
            ["the paused delivery crashes", "bills receives no call", LANE, *PRICED, *BILLED],
            ['the paused delivery of lane "bills" resumes', "bills receives no call"],
        ),
        (
            [*HELD, "the next call of bill on bills fails with timeout error after taking effect"],
            [
                "reactions are released with their retries",
                "a handler fails with timeout error",
                *PRICED,
                *BILLED,
                *PRICED,
            ],
            ["reactions are released", "a handler fails with timeout error", *PRICED, *BILLED, *PRICED],
        ),
        (
            [*STUB, "the next call of price on bills fails with os error, once 1 call has gone through"],
            ['tank "a" was sent fill', 'tank "b" was sent fill', "a handler fails with os error"],
            ['tank "a" was sent fill'],
        ),
        (
            ['sign "s" is sent label', "| text | hello |", 'sign "s" records labelled', "| size | text |"],
            ["| (any) | hello |"],
            ["| (any) | bye |"],
        ),
        (
            ['sign "s" is sent label', "| text | hi |", 'sign "s" records labelled', "| size | text |"],
            ["| 2 | ( ANY ) |"],
            ["| 3 | (any) |"],
        ),
        (
            [*STUB, 'tank "a" was sent fill', 'tank "a" has state', "| level | (any) |", "the query intakes returns"],
            ["| a | (any) |", 'the query intake for "a" returns (any)', "the car is parked"],
            ["| b | (any) |"],
        ),
    ],
)
def test_each_sentence_can_pass_and_fail(outcome_of, steps, right, wrong):
    assert outcome_of(*steps, *right) == "passed"
    assert "StoryFailure" in outcome_of(*steps, *wrong)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (['sign "s" is sent label', "| text | (any) |"], "it.feature:4: text of Label: (any) only stands in a check"),
        (['the query intake for "(any)" returns 1'], "(any) only stands in a check"),
        (["the query intakes returns", "| (any) | 1 |"], "(any) cannot be a key"),
        (["bills is stubbed", "| price | (any) |"], "(any) only stands in a check"),
        (["bils is stubbed"], "there is no service named 'bils'. Did you mean 'bills'"),
        (["bills is stubbed", "| prize | 1 |"], "named 'prize'. Did you mean 'price'"),
        (["bills receives a call of bill"], "bill needs a value for tank"),
        (["bills receives a call of bil"], "there is no method of Bills named 'bil'"),
        (["the next call of bill on bills fails with timout"], "there is no exception named 'timout'"),
        (["the next call of bill on bills fails with unicode decode error"], "UnicodeDecodeError needs arguments"),
        (["price and bil is parked"], "there is no policy or process manager named 'price'"),
        (["the paused delivery resumes"], "nothing is paused"),
        (["bills is stubed"], "the nearest that is known: bills is stubbed"),
    ],
)
def test_a_mistake_names_its_cause(outcome_of, steps, message):
    assert message in outcome_of(*steps)


def test_a_domain_must_list_its_services(project, outcome_of):
    project.write("", "conftest")
    assert "the domain Lab lists no service. Add 'bills' to Domain(..., services=[...])" in outcome_of(
        "bills is stubbed"
    )


def test_a_description_may_read_like_one_of_these_sentences(run):
    text = 'Feature: F\n  And the van is parked\nScenario: S\n* tank "a" records nothing\n'
    assert run(text) == {"S": "passed"}
