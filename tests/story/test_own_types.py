"""Pydantic models and registered classes in timelines, checks, cells, counterexamples and mutants."""

import json
from fractions import Fraction
from unittest.mock import ANY

import pytest

from bounda_core._model.wiring.domain import wiring_of
from bounda_story import Attempt, Race, RaceFailure, Story, StoryFailure
from bounda_story._gherkin.cells import from_text
from bounda_story._gherkin.registered import reading_cells_of
from bounda_story._mutate.fields import change, leaves
from tests.lab import START

from .shop import Cents, Line, Money, Sell, Shop, Sku, Sold, till
from .story.told import failure_of

TEN = Money(10, "EUR")
SELL = Sell(price=TEN, lines=(Line(sku=Sku("7")),), share=Fraction(1, 3), **{"for": "bob"})
SOLD = Sold(price=TEN, buyer="bob", at=START, lines=SELL.lines, share=Fraction(1, 3))


def test_a_story_passes_on_either_store_under_chaos(store):
    with Story(Shop, store=store, chaos=True) as story:
        story.when(till, SELL).then(till, SOLD).state(till, sales=1, last=TEN)
        story.when(till, SELL).then(till, SOLD.model_copy(update={"at": ANY}))


def test_a_failure_shows_the_field_that_differs_and_no_address():
    other = SOLD.model_copy(update={"price": Money(11, "EUR"), "lines": (Line(sku=Sku("8")),)})
    text = str(failure_of(lambda story: story.when(till, SELL).then(till, other), Shop))
    assert "Sold.price: expected Money('11 EUR'), got Money('10 EUR')" in text
    assert "Sold.lines[0].sku.code: expected '8', got '7'" in text
    assert "Sell(price=Money('10 EUR'), buyer='bob'," in text
    assert " at 0x" not in text


def test_an_unknown_field_of_a_state_lists_none_of_pydantics_own():
    assert "model_" not in str(failure_of(lambda story: story.state(till, seles=1), Shop))


def test_a_counterexample_spells_them_so_that_it_runs():
    def nothing_is_sold(app):
        assert not app.state(till).sales

    with pytest.raises(RaceFailure) as raised:
        Race(Shop, given=lambda story: None, attempts=[Attempt(till, SELL)], at_end=[nothing_is_sold]).exhaust()
    source = raised.value.story
    assert "price=Money.parse('10 EUR'), lines=(Line(sku=Sku('7'), quantity=1),), share=Fraction('1/3')" in source
    assert "**{'for': 'bob'}" in source
    with pytest.raises((AssertionError, StoryFailure), match="assert not 1"), Story(Shop, strict=False) as story:
        exec(source, {**globals(), "story": story, "nothing_is_sold": nothing_is_sold})


@pytest.fixture
def scenario(project):
    def scenario(steps):
        (project.path / "it.feature").write_text(f"Feature: F\nScenario: S\n{steps}")
        return project.runpytest("-o", "bounda_domain=tests.story.shop:Shop")

    return scenario


def test_cells_are_read_by_the_registered_functions(scenario):
    scenario("""
        Given the limit is "99 EUR"
        When till "t" is sent sell
          | price  | share | tip | lines                 | link                |
          | 10 EUR | 0.1   | 25  | [{"sku": "7"}]        | https://example.org |
        Then till "t" records sold
          | price    | buyer | at    | share | tip | lines          |
          | "10 EUR" | ada   | (any) | 1/10  | 25  | [{"sku": "7"}] |
        And till "t" has state
          | last | 10 EUR |
        And the query prices returns
          | 10 EUR |
    """).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("text", "cls", "value"),
    [("7", Sku, Sku("7")), ('"7"', Sku, Sku("7")), ("7", Cents, Cents(7)), ("0.1", Fraction, Fraction(1, 10))],
)
def test_a_cell_is_a_number_only_for_a_class_that_is_stored_as_one(text, cls, value):
    with reading_cells_of(wiring_of(Shop).types):
        assert from_text(text, cls) == value


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("| price | 10 euros |", "*price of Sell: '10 euros' cannot be read as Money: parse raised ValueError: euros*"),
        ('| price | 1 EUR |\n| lines | [{"sku": "7", "quantity": 0}] |', "*Line refuses these values*"),
    ],
)
def test_a_cell_that_is_refused_says_why(scenario, cells, message):
    scenario(f'When till "t" is sent sell\n{cells}').stdout.fnmatch_lines([message])


def test_a_field_mutant_is_a_value_that_the_model_and_the_registered_functions_accept():
    changes = {path: change(leaf) for path, leaf in leaves(SOLD, wiring_of(Shop).types).items()}
    assert {path: it and it.after for path, it in changes.items()} == {
        "price": "10 EUA",
        "buyer": "bobx",
        "lines[].sku": "7x",
        "lines[].quantity": None,
        "share": "0/3",
        "tip": 1,
    }
    assert changes["price"].whole == SOLD.model_copy(update={"price": Money(10, "EUA")})
    assert (SOLD.price, changes["tip"].whole.tip) == (TEN, Cents(1))


@pytest.mark.parametrize("store", ["memory", "sqlite"])
def test_field_mutants_are_killed_by_checks_and_never_by_the_store(project, store):
    project.write("""
        from unittest.mock import ANY
        from tests.story.test_own_types import SELL, SOLD, till

        def test_it(story):
            story.when(till, SELL).then(till, SOLD.model_copy(update={"price": ANY, "share": ANY}))
    """)
    options = "-o", "bounda_domain=tests.story.shop:Shop", f"--bounda-store={store}"
    project.runpytest("--bounda-mutate", "--bounda-json=r.json", *options).assert_outcomes(passed=1)
    mutants = json.loads((project.path / "r.json").read_text())["mutation"]["mutants"]
    fields = [(mutant["outcome"], mutant["text"]) for mutant in mutants if mutant["kind"] == "field"]
    assert [("price" in text or "share" in text) == (outcome == "survived") for outcome, text in fields] == [True] * 5
