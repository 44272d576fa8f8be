"""Which values can change, and what their copies share."""

import dataclasses
from collections import OrderedDict, UserDict, defaultdict, deque
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

import pytest
from attrs import frozen
from pydantic import BaseModel, HttpUrl, PrivateAttr

from bounda_core._model.values.copies import Copier, detached, is_immutable, is_untouched


@frozen
class Box:
    it: Any


class Pair(NamedTuple):
    it: Any


class Model(BaseModel, frozen=True):
    it: Any


class Private(BaseModel, frozen=True):
    _it: list = PrivateAttr(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Derived:
    def __post_init__(self):
        object.__setattr__(self, "it", [])


@dataclasses.dataclass(frozen=True)
class Checked:
    it: int

    def __post_init__(self):
        assert self.it


class Own:
    __slots__ = ("it",)

    def __init__(self, it):
        self.it = it

    def __eq__(self, other):
        return self.it == other.it


HOLDERS = [
    *[(make, lambda held: held.it) for make in (Box, Pair, Own, lambda it: Model(it=it))],
    (lambda it: SimpleNamespace(it=it), lambda held: held.it),
    *[(lambda it, cls=cls: cls({0: it}), lambda held: held[0]) for cls in (dict, OrderedDict, UserDict)],
    (lambda it: MappingProxyType({0: it}), lambda held: held[0]),
    (lambda it: defaultdict(list, {0: it}), lambda held: held[0]),
    *[(lambda it, cls=cls: cls([it]), lambda held: held[0]) for cls in (list, tuple, deque)],
    (lambda it: (*[Box((1, "a"))] * 50, Box((it,))), lambda held: held[-1].it[0]),
    (lambda it: Private(), lambda held: held._it),
    (lambda it: Derived(), lambda held: held.it),
]


@pytest.mark.parametrize(("make", "inside"), HOLDERS)
def test_a_copy_shares_no_list_and_shows_whether_one_was_changed(make, inside):
    value = make([])
    twin = detached(value)
    assert (twin, type(twin), is_immutable(value), is_untouched(twin, value)) == (value, type(value), False, True)
    inside(twin).append(1)
    assert (inside(value), is_untouched(twin, value)) == ([], False)


@pytest.mark.parametrize(("make", "inside"), HOLDERS)
def test_a_new_part_is_copied_wherever_it_is(make, inside):
    value = make([])
    assert inside(Copier().copy_new_parts(value, make(0))) is not inside(value)


@pytest.mark.parametrize(
    "it", [Fraction(1, 3), Path("a"), HttpUrl("https://example.org"), Checked(1), object(), len, (Pair(1),) * 50]
)
def test_what_cannot_change_is_not_copied(it):
    value = Box(it)
    copier = Copier()
    assert (copier.copy(value) is value, copier.has_shared) == (True, False)


def test_what_was_one_object_is_one_in_the_copy():
    line = []
    value = {"first": line, "all": [line]}
    value["self"] = value
    twin = detached(value)
    assert twin["self"] is twin is not value
    assert twin["first"] is twin["all"][0] is not line


def test_what_is_equal_only_to_itself_stays_itself():
    class Phase:
        pass

    copier, phase = Copier(), Phase()
    assert (copier.copy([phase]), copier.has_shared) == ([phase], True)


def test_only_new_parts_are_copied():
    before = Box({"old": [[]], "same": []})
    after = Box({**before.it, "old": [*before.it["old"], []]})
    twin = Copier().copy_new_parts(after, before)
    assert twin == after
    assert twin.it["same"] is before.it["same"]
    assert [ours is theirs for ours, theirs in zip(twin.it["old"], after.it["old"], strict=True)] == [True, False]
