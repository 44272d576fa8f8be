"""The values that a simulation makes up, and those that it is given."""

import enum
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypedDict
from uuid import UUID

import pytest
from attrs import field, frozen, validators
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, SecretStr

from bounda_core import Aggregate, Command, ContextKey, DefinitionError, Domain, Ref
from bounda_core._model.values.conformance import mismatch_in
from bounda_core._model.wiring.domain import wiring_of
from bounda_story import Attempt, Simulation
from tests.lab import (
    CAPACITY,
    Drip,
    Empty,
    Fill,
    Filled,
    Inspect,
    Inspected,
    Lab,
    Operator,
    Overflow,
    Tank,
    a,
    lab,
    raises,
)

from .scenes import Noted, command_with, failure_of, made_up, steps_of, taking, two_tanks

Litres = NewType("Litres", int)
Colour = enum.Enum("Colour", "RED GREEN")


class Code(str):
    pass


class Point(NamedTuple):
    x: int
    y: int = 0


class Options(TypedDict):
    size: int
    note: NotRequired[str]


@frozen
class Tree:
    children: tuple["Tree", ...]


@frozen
class Stack(Command):
    items: list[int]


class Valve:
    pass


@pytest.mark.parametrize(
    "annotation",
    [
        *(int, float, str, bytes, bool, Decimal, UUID, date, time, datetime, timedelta, Colour, Code, Litres),
        *(Literal["on", 3], int | None, Point | str, Annotated[int, "litres"], Point, Options, Tree, SecretStr),
        *(list[int], tuple[str, ...], tuple[int, str], frozenset[Colour], dict[str, Decimal], Mapping[int, Point]),
    ],
    ids=str,
)
def test_values_fit_their_annotation_and_vary(annotation):
    values = made_up(annotation, runs=4)
    cls = command_with(annotation)
    assert [mismatch_in(cls(value)) for value in values] == [None] * len(values)
    assert any(value != values[0] for value in values)


def test_text_is_a_valid_id_and_often_names_an_instance():
    texts = made_up(str)
    assert all(texts)
    assert "box-1" in texts


def test_numbers_include_zero_and_a_negative_one():
    numbers = made_up(int)
    assert 0 in numbers
    assert min(numbers) < 0


def test_numbers_come_from_the_scene_from_the_code_and_from_beside_those():
    def was_sent(litres):
        return lambda app: Filled(litres) in app.events()[2:]

    def is_full(app):
        return app.state(a).level == CAPACITY

    goals = [was_sent(35), was_sent(36), was_sent(CAPACITY), is_full]
    assert Simulation(lab(), commands=[Fill], given=two_tanks, reaches=goals).run(150, seed=1).runs == 150


@frozen
class Order(Command):
    litres: int = field(validator=[validators.ge(7_000), validators.le(7_002)])


class Measure(Command, BaseModel):
    model_config = ConfigDict(frozen=True)
    litres: int = Field(gt=7_000, lt=7_003)


@pytest.mark.parametrize("cls", [Order, Measure])
def test_the_bounds_of_validators_are_met(cls):
    domain, seen = taking(cls)
    Simulation(domain, commands=[cls]).run(30, seed=1)
    assert {7_001} <= {command.litres for command in seen} <= {7_000, 7_001, 7_002}


def test_a_class_whose_validators_refuse_everything_says_so():
    @frozen
    class Label(Command):
        code: str = field(validator=validators.matches_re("[A-Z]{3}[0-9]{4}"))

    message = str(failure_of(Simulation(taking(Label)[0], commands=[Label]), 5))
    assert "no run accepted Label" in message
    assert "its class refused every value that was made up, last with ValueError" in message
    assert "list some in values=" in message


@pytest.mark.parametrize("key", ["value", Litres, int])
def test_values_are_given_by_the_name_of_a_field_or_by_a_type(key):
    assert set(made_up(Litres, {key: [7, 9]})) == {7, 9}


def test_a_type_is_matched_at_any_depth_and_no_default_takes_the_place_of_its_values():
    points = [point for points in made_up(list[Point], {int: [7]}) for point in points]
    assert set(points) == {Point(7, 7)}


def test_a_class_goes_before_a_name_and_ids_can_be_listed():
    def only_those(app):
        assert app.events() == app.events(a)
        assert set(app.events()) <= {Filled(3), Filled(5)}

    values = {Fill: [Fill(3)], Tank: [a], "drops": [(5,)]}
    result = Simulation(lab(), commands=[Fill, Drip], values=values, always=[only_those]).run(10, seed=1)
    assert result.reached[Filled] > 5


def test_a_strategy_gives_values_and_its_failure_is_shrunk():
    def is_small(app):
        return all(event.litres < 50 for event in app.events())

    failure = failure_of(Simulation(lab(), commands=[Fill], values={"litres": st.integers(40, 60)}, always=[is_small]))
    assert "Fill(litres=50)" in failure.story


@settings(max_examples=2)
@given(st.integers(1, 9))
def test_a_strategy_works_inside_a_given_test(most):
    assert set(made_up(int, {"value": st.integers(0, most)}, runs=2)) <= set(range(most + 1))


def inspectors(app):
    return {event.by for event in app.events()}


def test_a_context_value_is_listed_or_else_provided():
    def by_ada(story):
        story.provide(Operator, "ada")

    provided = Simulation(Lab, commands=[Inspect], given=by_ada, always=[lambda app: inspectors(app) <= {"ada"}])
    assert provided.run(5, seed=1).reached[Inspected]
    checks = {"always": [lambda app: "ada" not in inspectors(app)], "reaches": [lambda app: len(inspectors(app)) == 2]}
    Simulation(Lab, commands=[Inspect], given=by_ada, values={Operator: ["bob", "cy"]}, **checks).run(5, seed=1)


def test_a_context_key_with_no_value_fails_in_the_first_run():
    failure = failure_of(Simulation(Lab, commands=[Inspect]), 1)
    assert str(failure).splitlines() == [
        "the context key Operator has no value, and the decide of Inspect reads it",
        "  hint: list some in values={Operator: [...]}, or call story.provide(Operator, ...) in given",
    ]


def test_an_attempt_is_sent_as_it_is_while_its_condition_holds():
    attempt = Attempt(a, Fill(30), when=lambda app: len(app.events()) < 2)
    checks = {
        "always": [lambda app: app.state(a).level in (0, 30, 60)],
        "reaches": [lambda app: len(app.events()) == 2],
    }
    assert Simulation(lab(), commands=[attempt], **checks).run(10, seed=1).reached[Overflow] == 0


@pytest.mark.parametrize(
    ("annotation", "spelled"), [(Valve, "Valve"), (Any, "Any"), (list[Valve] | None, "Valve"), (Ref, "Ref")]
)
def test_a_field_that_cannot_be_made_up_is_refused_with_the_remedy(annotation, spelled):
    cls = command_with(annotation)
    with raises(TypeError, f"A simulation cannot make up a value of {spelled}") as raised:
        Simulation(taking(cls)[0], commands=[cls])
    assert "for Put.value" in str(raised.value)
    assert "values={'value': [...]}" in str(raised.value)


@frozen
class Fitting:
    size: int
    valve: Valve


class Spare(TypedDict):
    valve: Valve


def test_listed_values_are_not_lost_behind_a_default():
    @frozen
    class Fit(Command):
        part: Fitting | None = None

    with raises(TypeError, "cannot make up a value of Valve, for Fit.part.valve"):
        Simulation(taking(Fit)[0], commands=[Fit], values={"size": [1]})

    origin = Point(0, 0)

    @frozen
    class Draw(Command):
        start: Point
        end: Point = origin

    domain, seen = taking(Draw)
    Simulation(domain, commands=[Draw], values={int: [7]}).run(3, seed=1)
    assert set(seen) == {Draw(Point(7, 7), Point(7, 7))}


def test_a_class_that_could_not_be_made_for_one_field_is_not_half_made_for_the_next():
    @frozen(kw_only=True)
    class Fit(Command):
        spare: Spare | None = None
        part: Spare

    with raises(TypeError, "cannot make up a value of Valve, for Fit.part.valve"):
        Simulation(taking(Fit)[0], commands=[Fit])


class Cents:
    def __init__(self, value):
        self.value = value


class Sku:
    def __init__(self, value: str):
        self.value = value


def test_a_registered_type_is_only_made_from_text_if_it_takes_text():
    types = {cls: (lambda it: it.value, cls) for cls in (Cents, Sku)}
    cls = command_with(Cents)
    with raises(TypeError, "cannot make up a value of Cents"):
        Simulation(taking(cls, types=types)[0], commands=[cls])
    cls = command_with(Sku)
    domain, seen = taking(cls, types=types)
    Simulation(domain, commands=[cls]).run(2, seed=1)
    assert {type(command.value.value) for command in seen} == {str}


def test_a_large_number_of_the_scene_is_sent():
    def a_lake(story):
        story.given(a, Filled(-5 * 10**10))

    def is_sent_again(app):
        return Filled(-5 * 10**10) in app.events()[1:]

    assert Simulation(lab(), commands=[Fill], given=a_lake, reaches=[is_sent_again]).run(10, seed=1).runs == 10


def test_a_preview_does_not_change_the_command_that_is_then_sent():
    Pile = Aggregate("Pile", initial=int)

    @Pile.decide
    def take_the_last(state, command: Stack) -> Filled | None:
        return Filled(command.items.pop()) if command.items else None

    @Pile.evolve
    def taken(state, event: Filled):
        return state

    values = {"items": [[1]]}
    result = Simulation(Domain("Piles", aggregates=[Pile]), commands=[Stack], values=values).run(3, seed=1)
    assert result.missed == ["Stack -> nothing"]
    assert values == {"items": [[1]]}


def test_a_strategy_for_ids_is_checked_like_a_list():
    assert Simulation(lab(), commands=[Fill], values={Tank: st.just(a)}).run(3, seed=1).reached[Filled]
    with raises(ValueError, "Each id that values= has for Tank must not be empty"):
        Simulation(lab(), commands=[Fill], values={Tank: st.just("")}).run(3, seed=1)


def test_an_attempt_that_lacks_a_context_value_is_told_to_bring_its_own():
    simulation = Simulation(Lab, commands=[Inspect, Attempt(a, Inspect())], values={Operator: ["ada"]})
    assert "give the Attempt context={Operator: ...}" in str(failure_of(simulation))


def test_a_refused_secret_is_not_shown():
    @frozen
    class Unlock(Command):
        pin: str = field(repr=False, validator=validators.matches_re("[0-9]{4}"))

    message = str(failure_of(Simulation(taking(Unlock)[0], commands=[Unlock], values={"pin": ["hunter2"]}), 2))
    assert "last with ValueError" in message
    assert "hunter2" not in message


@frozen
class SetPin(Command):
    value: str = field(repr=False)


@pytest.mark.parametrize("cls", [SetPin, command_with(SecretStr)])
def test_a_made_up_secret_does_not_mask_a_name_of_the_scene(cls):
    domain, _ = taking(cls)
    [aggregate] = wiring_of(domain).aggregates.values()
    ada = aggregate.ref("adalovelace")
    simulation = Simulation(
        domain,
        commands=[cls],
        given=lambda story: story.given(ada, Noted()),
        always=[lambda app: app.state(ada) < 2],
    )
    [sent] = [step for step in steps_of(failure_of(simulation)) if step.startswith("story.when")]
    assert sent.count("<secret 1>") == 1


def test_such_a_field_keeps_its_default_or_takes_listed_values():
    valve = Valve()

    @frozen
    class Fit(Command):
        part: Valve | None = None

    domain, seen = taking(Fit)
    Simulation(domain, commands=[Fit]).run(2, seed=1)
    assert set(seen) == {Fit()}
    assert set(made_up(Valve, {Valve: [valve]}, runs=2)) == {valve}


@frozen
class Foreign(Command):
    pass


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"commands": [Foreign]}, DefinitionError, "commands= has Foreign, which the domain Lab does not decide"),
        ({"commands": []}, ValueError, "commands= is empty"),
        ({"commands": Fill}, TypeError, "Write commands=[Fill]"),
        ({"commands": [Fill(1)]}, TypeError, "commands= takes command classes, or Attempt(ref, command) objects"),
        ({"commands": [Filled]}, TypeError, "commands= takes command classes"),
        ({"values": {"liters": [1]}}, ValueError, "'liters', which matches nothing. No field that is made up has"),
        ({"values": {"liters": [1]}}, ValueError, "Did you mean 'litres'?"),
        ({"values": {Decimal: [1]}}, ValueError, "values= has Decimal, which matches nothing"),
        ({"values": {Empty: [Empty()]}}, ValueError, "Empty, which matches nothing. Add it to commands="),
        ({"values": {Operator: ["ada"]}}, ValueError, "No decide of a class in commands= reads it"),
        ({"commands": [Inspect], "values": {ContextKey("Other", str): ["x"]}}, ValueError, "Other, which matches"),
        ({"values": {Aggregate("Pump", initial=int): ["p"]}}, ValueError, "It decides no class in commands="),
        ({"values": {Fill: [Fill()], "litres": [1]}}, ValueError, "A key for a command's class goes before"),
        ({"values": {"litres": []}}, ValueError, "an empty list for 'litres'"),
        ({"values": {"litres": 7}}, TypeError, "a list or a Hypothesis strategy for 'litres', not 7"),
        ({"values": {Tank: "ab"}}, TypeError, "a list or a Hypothesis strategy for Tank"),
        ({"values": {Tank: [1]}}, TypeError, "Each id that values= has for Tank must be a str"),
        ({"values": {Fill: [Empty()]}}, TypeError, "values= has Empty() for Fill, and that is no such command"),
        ({"commands": [Inspect], "values": {Operator: [7]}}, TypeError, "Operator must be of class str"),
        ({"values": [1]}, TypeError, "values= takes a dict"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, error, message):
    with raises(error, message):
        Simulation(Lab, **{"commands": [Fill], **options})


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"runs": 0}, ValueError, "runs must be a whole number of at least 1"),
        ({"seconds": 0}, ValueError, "seconds must be a number above 0"),
        ({"seconds": "10m"}, ValueError, "seconds must be a number above 0"),
        ({"seed": "7"}, TypeError, "seed must be a whole number"),
    ],
)
def test_bad_arguments_of_run_are_refused(options, error, message):
    simulation = Simulation(lab(), commands=[Fill])
    with raises(error, message):
        simulation.run(**options)
    simulation.run(3, seed=1)
