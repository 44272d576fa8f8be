"""A fingerprint of a service must change with its state, or own up to what it cannot see."""

import functools
import logging
import random
import threading
import types
from collections import Counter
from unittest.mock import Mock

import attrs
import pytest

from bounda_story._story.fingerprint import Fingerprinter


def look_at(service):
    fingerprinter = Fingerprinter(closures=True)
    return fingerprinter.of(service), bool(fingerprinter.opaque)


class Memo:
    @functools.cache  # noqa: B019
    def square(self, n):
        return n * n


class Forgetful:
    __slots__ = ("calls",)

    def __getstate__(self):
        return None


class Singleton:
    def __reduce__(self):
        return "SINGLETON"


class Outbox(list):
    def __reduce__(self):
        return Outbox, ()


@attrs.define(slots=False)
class Inbox(list):
    owner: str = "kim"


@pytest.mark.parametrize(
    "service",
    [
        functools.cache(abs),
        Memo(),
        Outbox(),
        Inbox(),
        logging.Logger("made by hand"),
        types.ModuleType("made_by_hand"),
        threading.local(),
    ],
)
def test_state_that_cannot_be_seen_is_owned_up_to(service):
    assert look_at(types.SimpleNamespace(part=service))[1]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (Forgetful, lambda it: setattr(it, "calls", 1)),
        (Singleton, lambda it: setattr(it, "calls", 1)),
        (threading.Lock, lambda it: it.acquire()),
        (Counter, lambda it: it.update("a")),
        (lambda: random.Random(1), lambda it: it.random()),
    ],
)
def test_state_that_can_be_seen_is_compared(make, change):
    changed = make()
    change(changed)
    assert look_at(make()) == look_at(make()) != look_at(changed)
    assert not look_at(changed)[1]


@pytest.mark.parametrize("service", [logging.getLogger(__name__), functools, ValueError("no"), Mock(), ...])
def test_what_fakes_often_hold_does_not_stop_states_from_merging(service):
    assert not look_at(types.SimpleNamespace(part=service))[1]
