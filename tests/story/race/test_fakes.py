"""Wherever a fake keeps its state, `exhaust` sees it, does without merging, or says why it cannot."""

import sys
import types
import uuid
from random import choice

import pytest
from attrs import frozen
from pydantic import BaseModel

from bounda_core import Aggregate, Command, ContextKey, Event, policy
from bounda_story import Attempt, Race, RaceFailure
from bounda_story._race.runs.fakes import is_plain_data
from bounda_story._story.fingerprint import Fingerprinter, fingerprint
from tests.lab import Fill, Filled, Siren, a, b, lab, raises

from .scenes import both_searches, failure_of

CALLS = []
COUNT = 0
elsewhere = types.ModuleType("elsewhere")


@policy
def ring(event: Filled, ctx):
    ctx[Siren].ring()


class OnItsClass:
    def __init__(self):
        OnItsClass.calls = []

    def ring(self):
        self.calls.append(1)

    def count(self):
        return len(self.calls)


class OnItsBase(OnItsClass):
    pass


class ANumberThatItsClassGains:
    def __init__(self):
        if "calls" in vars(type(self)):
            del type(self).calls

    @classmethod
    def ring(cls):
        cls.calls = cls.count() + 1

    @classmethod
    def count(cls):
        return getattr(cls, "calls", 0)


class InAGlobalNumber:
    def __init__(self):
        global COUNT
        COUNT = 0

    def ring(self):
        global COUNT
        COUNT += 1

    def count(self):
        return COUNT


def calls():
    return CALLS


class BehindAHelper:
    def __init__(self):
        calls().clear()

    def ring(self):
        calls().append(1)

    def count(self):
        return len(calls())


class InAnotherModule(BehindAHelper):
    def __init__(self):
        elsewhere.rung = []

    def ring(self):
        elsewhere.rung.append(1)

    def count(self):
        return len(elsewhere.rung)


class InAGlobalThatItDoesNotName:
    def __init__(self):
        globals()["COUNT"] = 0

    def ring(self):
        globals()["COUNT"] += 1

    def count(self):
        return globals()["COUNT"]


class InAModuleThatItImports:
    def __init__(self):
        self.calls().clear()

    def calls(self):
        from tests.story.race.test_fakes import CALLS

        return CALLS

    def ring(self):
        self.calls().append(1)

    def count(self):
        return len(self.calls())


def a_module():
    module = sys.modules["a_fake_siren"]
    exec("calls = []\ndef ring(): calls.append(1)\ndef count(): return len(calls)", vars(module))
    return module


@pytest.mark.parametrize(
    "fake",
    [
        OnItsClass,
        OnItsBase,
        ANumberThatItsClassGains,
        InAGlobalNumber,
        BehindAHelper,
        InAnotherModule,
        InAGlobalThatItDoesNotName,
        InAModuleThatItImports,
        a_module,
    ],
)
def test_a_call_that_a_crash_repeats_is_seen(fake, monkeypatch):
    monkeypatch.setitem(sys.modules, "a_fake_siren", types.ModuleType("a_fake_siren"))

    def race(most):
        return Race(
            lab(ring),
            given=lambda story: story.provide(Siren, fake()),
            attempts=[Attempt(a, Fill())],
            at_end=[lambda app: 1 <= app.services[Siren].count() <= most],
        )

    assert race(most=2).exhaust().complete
    assert "crash=True" in failure_of(Race.exhaust, race(most=1)).story


class NeverEmptied:
    def ring(self):
        if not CALLS:
            CALLS.append(1)


@both_searches
def test_a_fake_that_given_does_not_reset_fails_the_race(search):
    CALLS.clear()
    race = Race(lab(ring), given=lambda story: story.provide(Siren, NeverEmptied()), attempts=[Attempt(a, Fill())])
    message = str(failure_of(search, race))
    assert message.startswith("the services differ at the start of two runs")
    assert "what differs: the service Siren, in the global CALLS" in message


def test_that_is_noticed_by_a_search_that_never_goes_back():
    CALLS.clear()
    race = Race(
        lab(ring),
        given=lambda story: story.provide(Siren, NeverEmptied()),
        attempts=[Attempt(a, Fill())],
        redeliveries=0,
    )
    with raises(RaceFailure, "the services differ at the start of two runs"):
        race.exhaust()


Asking = ContextKey("Asking", object)
Desk = Aggregate("Desk", initial=tuple)
desk = Desk.ref("d")


@frozen
class Ask(Command):
    pass


@frozen
class Asked(Event):
    answer: object


@Desk.decide
def ask(state, command: Ask, ctx) -> Asked:
    return Asked(ctx[Asking]())


@Desk.evolve
def asked(state, event: Asked):
    return (*state, event.answer)


def test_a_decide_that_reads_a_fake_through_its_context_races_with_the_calls_of_that_fake():
    def given(story):
        siren = OnItsClass()
        story.provide(Siren, siren).provide(Asking, siren.count).hold().given(a, Fill())

    answers = set()
    look = [lambda app: answers.add(app.state(desk))]
    Race(lab(Desk, ring), given=given, attempts=[Attempt(desk, Ask())], at_end=look, redeliveries=0).exhaust()
    assert answers == {(0,), (1,)}


def test_a_fake_that_only_a_context_value_leads_to_is_put_back():
    def given(story):
        asked = []
        story.provide(Asking, lambda: asked.append(1) or len(asked))

    ends = set()
    other = Desk.ref("e")
    look = [lambda app: ends.add(app.state(desk) + app.state(other))]
    Race(lab(Desk), given=given, attempts=[Attempt(desk, Ask()), Attempt(other, Ask())], at_end=look).exhaust()
    assert ends == {(1, 2), (2, 1)}


@frozen
class Actor:
    id: object

    def is_known(self):
        return isinstance(self.id, uuid.UUID)


@frozen
class Counter:
    def __call__(self):
        return len(CALLS)


def test_a_record_is_plain_data_unless_it_leads_to_something_that_can_change():
    assert is_plain_data((Actor(uuid.uuid4()), None, b))
    assert not any(map(is_plain_data, [Actor([]), Counter(), calls, {}]))


class Dice:
    def ring(self):
        return choice("ab"), uuid.uuid4()


@both_searches
def test_generated_ids_in_a_context_or_from_a_method_are_no_difference(search):
    def given(story):
        story.provide(Siren, Dice()).provide(Asking, Actor(uuid.uuid4()))

    assert search(Race(lab(ring), given=given, attempts=[Attempt(a, Fill())])).runs


def test_a_fake_that_leads_to_a_whole_library_counts_as_hidden():
    library = type("Library", (), {f"setting_{number}": number for number in range(1_000)})
    fingerprinter = Fingerprinter(closures=True, shared=True)
    fingerprinter.of(library())
    assert fingerprinter.opaque


@pytest.mark.parametrize("is_frozen", [False, True])
def test_models_differ_by_which_fields_were_set(is_frozen):
    class Patch(BaseModel, frozen=is_frozen):
        name: str | None = None

    assert fingerprint(Patch()) == fingerprint(Patch()) != fingerprint(Patch(name=None))
