"""Ordinary values still work behind a stand-in, and `exhaust` sees the globals of every kind of fake."""

import copy
import json
import uuid
from dataclasses import dataclass
from datetime import UTC
from enum import Enum
from typing import NamedTuple

import pytest
from attrs import frozen

from bounda_core import ContextKey, policy
from bounda_story import Attempt, Race, RaceFailure
from tests.lab import Fill, Filled, Siren, a, b, lab

RUNG = []
ADMINS = frozenset({"root"})


@dataclass(order=True)
class Quote:
    cents: int

    def euros(self):
        return self.cents / 100

    def __add__(self, other):
        return Quote(self.cents + other.cents)


class Rates:
    def quotes(self):
        return [Quote(2), Quote(1)]


def race(use, fake, **options):
    @policy
    def react(event: Filled, ctx):
        use(ctx)

    def given(story):
        RUNG.clear()
        story.provide(Siren, fake())

    return Race(lab(react), given=given, attempts=[Attempt(a, Fill(1))], **options)


@pytest.mark.parametrize(
    ("fake", "use"),
    [
        (Rates, lambda ctx: min(ctx[Siren].quotes())),
        (Rates, lambda ctx: sum(ctx[Siren].quotes(), Quote(0))),
        (Rates, lambda ctx: copy.deepcopy(ctx[Siren].quotes())),
        (dict, lambda ctx: ctx[Siren] | {"a": 1}),
        (lambda: {"a": 1}, lambda ctx: json.dumps(ctx[Siren])),
        (set, lambda ctx: {"a"} - ctx[Siren]),
        (lambda: UTC, lambda ctx: ctx.now.astimezone(ctx[Siren])),
    ],
)
def test_a_handler_uses_a_provided_value_as_in_production(fake, use):
    assert race(use, fake).exhaust().complete


class ATuple(NamedTuple):
    host: str = "localhost"

    def ring(self):
        RUNG.append(1)


class AnEnum(Enum):
    LOUD = 1

    def ring(self):
        RUNG.append(1)


@pytest.mark.parametrize("fake", [ATuple, lambda: AnEnum.LOUD])
def test_exhaust_sees_the_global_of_a_fake_that_cannot_change(fake):
    with pytest.raises(RaceFailure) as failure:
        race(lambda ctx: ctx[Siren].ring(), fake, at_end=[lambda app: len(RUNG) <= 1]).exhaust()
    assert failure.value.story


@frozen
class Actor:
    id: uuid.UUID
    name: str

    def is_admin(self):
        return self.name in ADMINS


def test_a_generated_id_is_fine_in_a_context_value_whose_method_names_a_constant():
    key = ContextKey("Actor", Actor)
    attempts = [Attempt(a, Fill(1)), Attempt(b, Fill(1))]
    found = Race(lab(), given=lambda story: story.provide(key, Actor(uuid.uuid4(), "ada")), attempts=attempts)
    assert found.exhaust().complete
