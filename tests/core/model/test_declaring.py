import copy
import dataclasses
import functools
import pickle
from collections.abc import Sequence
from typing import Annotated, Optional, Protocol

import attrs
import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    DefinitionError,
    Domain,
    Event,
    ProcessManager,
    Projection,
    Rejection,
    Service,
    policy,
)
from tests.lab import Fill, Filled, Intake, Lab, Operator, Overflow, Tank, a, lab, raises


@frozen
class Ring(Command):
    pass


@frozen
class Rang(Event):
    pass


@frozen
class Cracked(Rejection):
    why: str = attrs.field(default="", kw_only=True, eq=False)


def ring(state, command: Ring) -> Rang:
    return Rang()


def rang(state, event: Rang):
    return state + 1


def bell(*deciders, evolvers=(rang,), name="Bell"):
    aggregate = Aggregate(name, initial=int)
    for decider in deciders:
        aggregate.decide(decider)
    for evolver in evolvers:
        aggregate.evolve(evolver)
    return aggregate


def annotated(command=Ring, returns=Rang, body=lambda: Rang()):
    def decide(state, command):
        return body()

    decide.__annotations__ = {"command": command, "return": returns}
    return decide


class Bare(Command):
    pass


class Inherits(Ring):
    pass


@attrs.define
class Loose(Command):
    pass


@dataclasses.dataclass(frozen=True)
class Mixed(Fill):
    note: str = ""


@dataclasses.dataclass
class LooseData(Command):
    pass


@dataclasses.dataclass(frozen=True)
class DataRejection(Rejection):
    pass


def no_command_annotation(state, command) -> Rang: ...
def no_return_annotation(state, command: Ring): ...
def too_few(command: Ring) -> Rang: ...
def too_many(state, command: Ring, ctx, extra) -> Rang: ...
async def awaited(state, command: Ring) -> Rang: ...
def generates(state, command: Ring) -> list[Rang]:
    yield Rang()


@pytest.mark.parametrize(
    ("decider", "message"),
    [
        (annotated(Bare), "Bare lacks its decorator, so it has no fields. Put @attrs.frozen"),
        (annotated(Inherits), "Inherits lacks its decorator"),
        (annotated(Loose), "Loose is not frozen, and a message must never change. Declare it with @attrs.frozen"),
        (annotated(LooseData), "Declare it with @dataclass(frozen=True)"),
        (annotated(Mixed), "Mixed is a dataclass that derives from an attrs class. Declare it with @attrs.frozen"),
        (annotated(returns=DataRejection), "The rejection DataRejection is a dataclass"),
        (annotated("Missing"), "decide (a decide of Bell) has the annotation 'Missing', which cannot be resolved"),
        (annotated(Rang), "annotates 'command' with Rang. Name the classes that it handles, each derived from Command"),
        (annotated(Command), "annotates 'command' with Command"),
        (annotated(Ring | Fill), "takes Ring | Fill. Write one decide for each command"),
        (annotated(returns=Event), "lists Event in its return annotation"),
        (annotated(returns=list[Cracked]), "in its return annotation. Name each way it can end"),
        (annotated(returns=Filled), "can record Filled, which Bell has no evolve for. Add an @Bell.evolve"),
        (no_command_annotation, "no_command_annotation (a decide of Bell) has no annotation on 'command'"),
        (no_return_annotation, "has no return annotation, which is what lists the ways Ring can end"),
        (too_few, "takes (command). It must take (state, command) or (state, command, ctx)"),
        (too_many, "takes (state, command, ctx, extra). It must take"),
        (awaited, "awaited (a decide of Bell) is an async def"),
        (generates, "uses yield"),
    ],
)
def test_a_wrong_decide_is_refused_with_the_remedy(decider, message):
    with raises(DefinitionError, message):
        lab(bell(decider))


def on_rang(event: Rang): ...


@frozen
class Key:
    pass


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: lab(bell(ring, annotated())), "Ring is decided twice, by ring (a decide of Bell) and by decide"),
        (lambda: lab(bell(evolvers=[rang, rang])), "Rang is evolved twice"),
        (lambda: lab(bell(), bell(name="Gong")), "An event belongs to one aggregate"),
        (lambda: lab(bell(name="Tank")), "two aggregates named Tank"),
        (lambda: lab(bell(annotated(attrs.make_class("Fill", [], (Command,), frozen=True)))), "classes named Fill"),
        (lambda: lab(Intake, policy(on_rang, name="Intake")), "process managers named Intake"),
        (lambda: lab(policy(on_rang)), "on_rang (a policy) takes Rang, which no aggregate of the domain Lab has"),
        (lambda: Domain("D", context=[Operator, ContextKey("Operator", int)]), "two context keys named Operator"),
        (lambda: Domain("D", policies=[on_rang]), "on_rang does not belong in policies=. Put @policy above it"),
        (lambda: Domain("D", aggregates=Tank), "aggregates= takes a list"),
        (lambda: Domain("D", projections=[Tank]), "It takes only Projection(...) objects"),
        (lambda: Domain(" "), "The name of a domain must be text that is not empty"),
        (lambda: Tank.decide(ring), "ring was added to Tank after the domain Lab took it"),
        (lambda: Intake.query(ring), "ring was added to Intake after"),
        (lambda: Aggregate("A/B", initial=int), "has a '/'"),
        (lambda: Aggregate("A", initial=Key()), "which every instance would share"),
        (lambda: Projection("P", row=dict), "dict, the row class of P, is not frozen"),
        (lambda: Projection("P", row=Key()), "needs the class of its rows"),
        (lambda: ProcessManager("M", initial=int).on(key="id"), "key= of M must be a function"),
        (lambda: policy("name"), "To name one, write @policy(name=...)"),
        (lambda: Service("S", "Mailer"), "needs a class or a protocol"),
    ],
)
def test_wrong_wiring_is_refused_with_the_remedy(declare, message):
    with raises(DefinitionError, message):
        declare()


def test_a_refused_domain_leaves_its_parts_open():
    aggregate = bell(ring, evolvers=())
    with pytest.raises(DefinitionError):
        lab(aggregate)
    aggregate.evolve(rang)
    assert App(lab(aggregate)).send(aggregate.ref("x"), Ring()).events == [Rang()]


def wrapped(function):
    return functools.wraps(function)(lambda *arguments: function(*arguments))


@pytest.mark.parametrize(
    "decider",
    [
        annotated("Ring", "Rang | None"),
        annotated(Annotated[Ring, "note"], Optional[Rang]),  # noqa: UP045
        annotated(returns=Sequence[Rang], body=lambda: (Rang(),)),
        annotated(returns=tuple[Rang, ...] | Cracked, body=lambda: (Rang(),)),
        wrapped(annotated("Ring")),
    ],
)
def test_annotations_may_be_spelled_in_any_usual_way(decider):
    aggregate = bell(decider)
    assert App(lab(aggregate)).send(aggregate.ref("x"), Ring()).events == [Rang()]


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (None, "ended Ring with None, which its return annotation does not list. Add None"),
        ([], "Add None to the annotation"),
        (Cracked(), "Add Cracked to the annotation"),
        ([Rang(), Filled()], "Add Filled to the annotation"),
        ([Cracked()], "Return a rejection by itself"),
        (Rang, "That is a class: return an instance, Rang(...)"),
        ("ok", "Return an event, a list of events, a rejection or None"),
    ],
)
def test_an_outcome_that_is_not_declared_records_nothing(outcome, message):
    aggregate = bell(annotated(body=lambda: outcome))
    app = App(lab(aggregate))
    with raises(DefinitionError, message):
        app.send(aggregate.ref("x"), Ring())
    assert app.events() == []


def test_a_raised_rejection_must_be_declared_too():
    def crack():
        raise Cracked(why="frost")

    declared, undeclared = bell(annotated(returns=Cracked, body=crack)), bell(annotated(body=crack))
    with raises(Cracked, "why='frost'"):
        App(lab(declared)).send(declared.ref("x"), Ring())
    with raises(DefinitionError, "Add Cracked"):
        App(lab(undeclared)).send(undeclared.ref("x"), Ring())


def test_an_evolve_that_returns_none_records_nothing():
    def forgets(state, event: Rang): ...

    aggregate = bell(ring, evolvers=[forgets])
    app = App(lab(aggregate))
    with raises(DefinitionError, "forgets (an evolve of Bell) returned None for Rang()"):
        app.send(aggregate.ref("x"), Ring())
    assert app.events() == []


def test_rejections_compare_by_class_and_every_field():
    assert Overflow(1) == Overflow(1)
    assert Overflow(1) != Overflow(2)
    assert Cracked(why="a") != Cracked(why="b")
    assert Cracked() != Overflow(1)
    assert len({Overflow(1), Overflow(1)}) == 1


def test_a_rejection_can_be_copied_and_pickled():
    assert copy.copy(Cracked(why="a")) == pickle.loads(pickle.dumps(Cracked(why="a"))) == Cracked(why="a")


def test_a_ref_is_a_hashable_name():
    assert (str(a), a.id, a.aggregate) == ("Tank/a", "a", Tank)
    assert {a: 1}[Tank.ref("a")] == 1
    with raises(TypeError, "The id of a Tank must be a str, not 7"):
        Tank.ref(7)
    with raises(ValueError, "must not be empty"):
        Tank.ref("")


def test_a_domain_is_immutable():
    with pytest.raises(AttributeError):
        Lab.name = "Other"


def test_a_service_is_checked_against_its_class_but_not_against_a_protocol():
    class Rings(Protocol):
        def ring(self): ...

    loose, strict = Service("Loose", Rings), Service("Strict", Key)
    assert App(Lab, services={loose: 5}).services[loose] == 5
    with raises(TypeError, "Strict must be of class Key, but 5 was provided"):
        App(Lab, services={strict: 5})
