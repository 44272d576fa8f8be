"""What the lock says of each kind of change."""

import enum
import itertools
import json
import time
from collections import deque
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import attrs
import pytest
from typing_extensions import TypeAliasType

from bounda_core import (
    Aggregate,
    Command,
    ContextKey,
    Domain,
    Event,
    ProcessManager,
    Projection,
    Rejection,
    policy,
    upcast,
)
from bounda_core._model.wiring.domain import wiring_of
from bounda_story._schema.changes import compare
from bounda_story._schema.defaults import shapes_of
from bounda_story._schema.probes import probe


def made(name, base=object, /, **fields):
    fields = {key: it if hasattr(it, "_default") else attrs.field(type=it) for key, it in fields.items()}
    return attrs.make_class(name, fields, (base,), frozen=True, kw_only=True, auto_exc=True)


def default(annotation, value=attrs.NOTHING, **more):
    return attrs.field(type=annotation, default=value, **more)


def event(name="Kept", /, **fields):
    return made(name, Event, **fields)


def release(*, aggregate="Box", context=("Who", str), row=int, names=("Rows", "react", "Saga"), **parts):
    kept, keep = parts.pop("event", event(n=int)), parts.pop("command", made("Keep", Command))
    refused, states = parts.pop("rejection", made("Full", Rejection)), parts.pop("states", [int])
    box, rows, saga = (
        Aggregate(aggregate, initial=int),
        Projection(names[0], row=row, version=parts.pop("version", 1)),
        ProcessManager(names[2], initial=states[0]),
    )

    @box.decide
    def decide(state, command: keep) -> kept | refused: ...

    @box.evolve
    @saga.on
    def evolve(state, it: kept) -> states[-1]: ...

    @policy(name=names[1])
    def react(it: kept): ...

    parts |= {"projections": [rows], "policies": [react], "process_managers": [saga], "context": [ContextKey(*context)]}
    return wiring_of(Domain("Boxes", aggregates=[box], **parts))


def verdict(*releases):
    """On the last of these, once the others were accepted in turn."""
    locked = shapes_of(releases[0])
    for wiring in releases[1:]:
        changes, locked_next = compare(locked := json.loads(json.dumps(locked)), shapes_of(wiring), wiring.former)
        changes += probe(wiring, locked)
        assert wiring is releases[-1] or not any(change.losses for change in changes)
        locked = locked_next
    if not any(change.losses for change in changes):
        assert compare(locked, shapes_of(releases[-1])).changes == []
    return changes


def losses(*releases):
    return "\n".join(f"{it.name}: {loss}. {it.remedy}" for it in verdict(*releases) for loss in it.losses)


def upcasting(function, cls, *, version=1, name=None, part="event"):
    return release(**{part: cls}, upcasters=[upcast(cls, version=version, name=name)(function)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"aggregate": "Crate"}, "every instance would start empty. keep Aggregate('Box', ...)"),
        ({"aggregate": "Crate"}, "Kept: nothing reads what is stored as version 1 of Kept of Box. keep it under"),
        ({"event": event("Stored", n=int)}, "add @upcast(NewName, version=1, name='Kept')"),
        ({"event": event(n=int, m=int)}, "Kept: m is missing from old data, and has no default. give it a default"),
        ({"event": event()}, "n is stored, and is no longer a field. add @upcast(Kept, version=1)"),
        ({"event": event(n=str)}, "n was stored as int, and not all of that reads as str"),
        ({"command": made("Store", Command)}, "Keep: nothing reads what is stored as version 1 of Keep"),
        ({"command": made("Keep", Command, n=int)}, "Keep: n is missing"),
        ({"rejection": made("TooFull", Rejection)}, "Full: nothing reads"),
        ({"rejection": made("Full", Rejection, n=int)}, "Full: n is missing"),
        ({"context": ("User", str)}, "Who: a pending timer may hold a value under that name"),
        ({"context": ("Who", int)}, "Who: it was stored as str, and not all of that reads as int. keep its type"),
        ({"row": str}, "reads as str. give it Projection('Rows', ..., version=2)"),
        ({"names": ("Rows", "respond", "Saga")}, "keep the name, with @policy(name='react')"),
        ({"names": ("Rows", "react", "Tale")}, "keep ProcessManager('Saga', ...)"),
        ({"states": [str]}, "Saga: it was stored as int, and not all of that reads as str"),
    ],
)
def test_a_change_that_data_would_not_survive_has_its_remedy(change, message):
    assert message in losses(release(), release(**change))


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"event": event(n=int, m=default(str, "EUR"))}, ['the field m is new, as str = "EUR"']),
        ({"event": event(n=int | None)}, ["the field n was int, and is now int | None"]),
        ({"names": ("Lines", "react", "Saga")}, ["it is gone", "it is new"]),
        ({"row": Decimal}, ["int has become Decimal"]),
        ({"states": [int, str]}, ["the state str is new"]),
        ({}, []),
    ],
)
def test_a_safe_change_is_described(change, what):
    assert [(it.what, it.losses) for it in verdict(release(), release(**change))] == [(text, []) for text in what]


counter = itertools.count()


@pytest.mark.parametrize(
    ("annotation", "factory"),
    [
        (date, date.today),
        (date, lambda: date.today()),
        (datetime, datetime.now),
        (datetime, lambda: datetime.now(UTC).replace(microsecond=0)),
        (int, lambda: int(time.time())),
        (int, lambda: next(counter)),
    ],
)
def test_a_default_that_differs_from_call_to_call_only_does_for_a_field_that_was_always_stored(annotation, factory):
    new = release(event=event(n=int, at=default(annotation, factory=factory)))
    assert "at is missing from old data, and its default differs from call to call" in losses(release(), new)
    assert losses(release(event=event(n=int, at=annotation)), new) == ""


def test_two_safe_changes_may_not_be_safe_one_after_the_other():
    added = release(event=event(n=int, unit=default(str, "EUR")))
    required, other = release(event=event(n=int, unit=str)), release(event=event(n=int, unit=default(str, "USD")))
    assert losses(added, required) == losses(added, other) == ""
    assert "unit is missing from old data, and has no default" in losses(release(), added, required)
    assert 'which read as "EUR" and would now read as "USD"' in losses(release(), added, other)


def test_a_sole_class_of_state_may_be_renamed_but_its_old_name_counts_once_there_are_two():
    old, new, other = (made(name, n=default(int, 0)) for name in ("Old", "New", "Other"))
    assert losses(release(states=[old]), release(states=[new])) == ""
    assert "version 1 of Old" in losses(release(states=[old]), release(states=[new]), release(states=[new, other]))


@pytest.mark.parametrize(("part", "base", "old"), [("event", Event, "Kept"), ("rejection", Rejection, "Full")])
def test_an_upcaster_makes_a_rename_safe_and_must_then_stay(part, base, old):
    cls = made("Stored", base, m=str)
    renamed = upcasting(lambda data: {"m": "text"}, cls, name=old, part=part)
    assert [(it.what, it.losses) for it in verdict(release(), renamed)] == [("it is now Stored", [])]
    assert f"nothing reads what is stored as version 1 of {old}" in losses(renamed, release(**{part: cls}))
    assert f"version 1 of {old}" in losses(renamed, upcasting(lambda data: data, cls, part=part))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda data: {"m": str(data["n"])}, ""),
        (lambda data: {"m": {7: "seven"}[data["n"]]}, ""),
        (lambda data: data, "from version 1 they give n, which is no field"),
        (lambda data: {}, "from version 1 they give no m, which has no default"),
        (lambda data: {"m": data["n"]}, "from version 1 they give m as 1, which does not read as str"),
        (lambda data: None, "from version 1 they give no dict"),
    ],
)
def test_an_upcaster_is_tried_on_the_shape_that_the_file_remembers(function, message):
    found = losses(release(), upcasting(function, event(m=str)))
    assert message in found
    assert bool(found) == bool(message)


def test_an_upcaster_of_a_state_is_accepted_and_tried():
    old, new = made("Old", n=default(int, 0)), made("New", m=default(int, 0))
    for function, message in ((lambda data: {"m": data["n"]}, ""), (lambda data: data, "they give n")):
        upcasters = [upcast(new, version=1, name="Old")(function)]
        found = losses(release(states=[old]), release(states=[new], upcasters=upcasters))
        assert (message in found, bool(found)) == (True, bool(message))


@attrs.frozen
class Tree:
    children: "tuple[Tree, ...]"


Json = TypeAliasType("Json", "int | list[Json]")
Keys = TypedDict("Keys", {"a": int})  # noqa: UP013


class MoreKeys(TypedDict):
    a: int
    b: NotRequired[int]


Pair, Swapped = NamedTuple("Pair", [("a", int), ("b", int)]), NamedTuple("Pair", [("b", int), ("a", int)])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (Tree, Tree | None, ""),
        (Json, Json | None, ""),
        (Tree, Json, "n was stored as {children}"),
        (Keys, MoreKeys, ""),
        (MoreKeys, Keys, "n.b is stored, and is no longer a field"),
        (Pair, Swapped, "n.a is stored by its position, which has changed"),
        (Pair, tuple[int, ...], ""),
        (enum.Enum("E", "A B"), enum.Enum("E", "A B C"), ""),
        (enum.Enum("E", "A B"), enum.Enum("E", "X Y"), ""),
        (enum.Enum("E", "A B"), enum.Enum("E", "A C B"), "the value that B had now reads as another member"),
        (list[str], Any, ""),
        (deque[str], Any, "not all of that reads as Any"),
        (deque[str], list[str], "whose maxlen a list would lose"),
        (deque[str], deque[str] | int, "not all of that reads as"),
        (deque[str], Sequence[str], ""),
        (dict[int, str], Any, "not all of that reads as Any"),
        (int, float, "which is only exact up to 2**53 (int | float holds both)"),
        (int, float | str, "not all of that reads as"),
        (int, int | float, ""),
        (Literal[1, 2], float, ""),
        (Literal[1, 2**53 + 1], float, "not all of that reads as float"),
        (Decimal, float, "not all of that reads as float"),
        (made("Line", type=int, fields=default(int, 1)), made("Line", type=int | None, fields=int), ""),
    ],
)
def test_types_that_the_random_ones_lack(old, new, message):
    found = losses(release(event=event(n=old)), release(event=event(n=new)))
    assert (message in found, bool(found)) == (True, bool(message))


def test_a_registered_class_must_keep_its_reader():
    def holding(types):
        return release(event=event(n=Fraction), types={Fraction: types})

    assert verdict(holding((str, Fraction)), holding((repr, Fraction))) == []
    assert "nothing shows that from_float reads it too" in losses(
        holding((str, Fraction)), holding((float, Fraction.from_float))
    )


def scaled_by(factor):
    return lambda n: Fraction(n, factor)


def in_cents(n):
    return Fraction(n, 100)


def from_cents(n: int) -> Fraction:
    """The same, in other words."""
    return Fraction(
        n,  # cents
        100,
    )


def in_mills(n):
    return Fraction(n, 1000)


def with_a_scale(scale):
    class Reader:
        SCALE = scale

        @classmethod
        def read(cls, n):
            return cls.scaled(n)

        @classmethod
        def scaled(cls, n):
            return Fraction(n, cls.SCALE) if n >= 0 else -cls.scaled(-n)

    return Reader.read


def with_a_cache(cache):
    return lambda n: cache.setdefault(n, Fraction(n))


def through(helper):
    return lambda n: helper(n)


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        (lambda n: Fraction(n), lambda n: Fraction(n, 100), False),
        (lambda n: Fraction(n), lambda n: Fraction(n), True),
        (scaled_by(1), scaled_by(100), False),
        (scaled_by(100), scaled_by(100), True),
        (partial(Fraction, denominator=1), partial(Fraction, denominator=100), False),
        (with_a_scale(1), with_a_scale(100), False),
        (with_a_scale(100), with_a_scale(100), True),
        (with_a_cache({}), with_a_cache({1: Fraction(1)}), True),
        (through(in_cents), through(in_mills), False),
        (through(in_cents), through(from_cents), True),
    ],
)
def test_a_reader_must_keep_its_code_and_what_that_names(old, new, is_same):
    found = losses(*(release(event=event(n=Fraction), types={Fraction: (int, it)}) for it in (old, new)))
    assert ("that reads Fraction: old data goes through it" in found, bool(found)) == (not is_same, not is_same)


def test_an_upcaster_must_keep_its_code():
    weeks, fortnights = (
        upcasting(it, event(m=int)) for it in (lambda d: {"m": 7 * d["n"]}, lambda d: {"m": 14 * d["n"]})
    )
    assert "that upcasts Kept v1: old data goes through it" in losses(release(), weeks, fortnights)


def test_what_fills_in_a_missing_field_must_stay():
    def adding(**options):
        return release(event=event(n=int, unit=attrs.field(type=str, **options)))

    lowered = adding(default="EUR", converter=str.lower)
    assert 'read as "EUR" and would now read as "eur"' in losses(release(), adding(default="EUR"), lowered)
    assert losses(adding(default="EUR"), lowered) == ""
    computed = [adding(default=attrs.Factory(it, takes_self=True)) for it in (lambda e: str(e.n), lambda e: hex(e.n))]
    assert "that gives the default of Kept.unit: old data goes through it" in losses(release(), *computed)


def test_rows_may_change_freely_with_their_version():
    [change] = verdict(release(), release(row=str, version=2))
    assert change[2:] == ("version 1 has become version 2; int has become str; its rows will be rebuilt", [], "", "")
    assert "version=3" in losses(release(), release(row=str, version=2), release(row=int, version=2))


def test_a_reaction_may_go_if_former_lists_it():
    names = "Rows", "respond", "Tale"
    assert "list it in Domain(former=['react'])" in losses(release(), release(names=names))
    assert losses(release(), release(names=names, former=["react", "Saga"])) == ""


@pytest.mark.parametrize(
    ("new", "why"),
    [
        (release(event=event(n=int | None)), "it does not read all values of n"),
        (release(event=event(n=int, m=default(int, 0))), "it has no field m, and ignores that only while it holds"),
        (upcasting(lambda data: data, event(n=int)), "it has no version 2"),
        (upcasting(lambda data: data, event("Stored", n=int), name="Kept"), "it has no Stored"),
        (release(states=[int, str]), "it has no state str"),
        (release(event=event(n=default(int, 0))), ""),
    ],
)
def test_it_says_what_the_previous_release_could_not_read(new, why):
    [change] = verdict(release(), new)
    assert (change.losses, change.rollback.startswith(why), bool(change.rollback)) == ([], True, bool(why))
