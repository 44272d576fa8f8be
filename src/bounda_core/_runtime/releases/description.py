"""The description of one release, as a store keeps it."""

import inspect
import json
from collections.abc import Callable
from hashlib import sha256
from types import CodeType, FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bounda_core._model.declarations.messages import Event
from bounda_core._model.values.marks import is_covered
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.handlers import PROCESS_MANAGER, Kind, Subscription
from bounda_core._model.wiring.marked import HolderMarks, all_holders
from bounda_core._model.wiring.wiring import Wiring

# How far the functions that a key function calls are followed.
_HELPER_LEVELS = 4


class Subscriber(NamedTuple):
    kind: Kind
    lane: str | None
    # The names under which the events that it takes are stored.
    takes: frozenset[str]
    # Of a process manager: a digest of each handler's key function.
    keys: tuple[str, ...]
    # Of a projection.
    version: int
    # Whether a handler is annotated with `Event`, and so is meant for classes that only a later release has.
    takes_all: bool


class Release(NamedTuple):
    # From 1, in the order in which the store met them. A higher one is newer.
    number: int
    digest: str
    domain: str
    former: frozenset[str]
    # The stored names of each one's events.
    aggregates: dict[str, frozenset[str]]
    # For the stored name of each later version of an event, that of its first.
    first_names: dict[str, str]
    subscribers: dict[str, Subscriber]
    # What the schema lock has of the domain, and the defaults of each class in that. A memory store keeps neither.
    shapes: dict[str, Any]
    defaults: dict[str, dict[str, Any]]
    # Under each holder that has personal fields.
    marks: dict[str, HolderMarks]

    def text(self) -> str:
        return json.dumps(self._asdict(), default=sorted, sort_keys=True)

    def marks_beyond(self, wiring: Wiring) -> list[str]:
        """The fields that it marks and this domain does not, in what both store in the same version."""
        current = all_holders(wiring)
        return [
            f"{holder.rpartition(':')[2]}.{path}"
            for holder, marks in self.marks.items()
            for path in marks.fields
            if holder == marks.current == current.get(holder)
            and not (holder in wiring.marked and is_covered(path, wiring.marked[holder].fields))
        ]


def read_release(text: str) -> Release:
    release = Release(**json.loads(text))
    return release._replace(
        former=frozenset(release.former),
        marks={holder: HolderMarks(*marks) for holder, marks in release.marks.items()},
        aggregates={name: frozenset(events) for name, events in release.aggregates.items()},
        subscribers={
            name: Subscriber(kind, lane, frozenset(takes), tuple(keys), version, takes_all)
            for name, (kind, lane, takes, keys, version, takes_all) in release.subscribers.items()
        },
    )


_described: WeakKeyDictionary[Wiring, dict[bool, Release]] = WeakKeyDictionary()


def release_of(wiring: Wiring, with_shapes: bool) -> Release:
    """Its number is 0."""
    known = _described.setdefault(wiring, {})
    if with_shapes not in known:
        release = _describe(wiring, with_shapes)
        known[with_shapes] = release._replace(digest=digest_of(release.text()))
    return known[with_shapes]


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]


def _describe(wiring: Wiring, with_shapes: bool) -> Release:
    aggregates = {
        name: frozenset(stored for stored, cls in wiring.events.items() if wiring.evolvers[cls].aggregate is aggregate)
        for name, aggregate in wiring.aggregates.items()
    }
    versions = [wiring.versions.stored_names(cls) for cls in wiring.evolvers]
    first_names = {later: first for first, *laters in versions for later in laters}
    tables = {table.projection: table for table in wiring.tables}
    subscribers = {
        name: _subscriber(wiring, name, cursor.kind, cursor.lane, tables.get(name))
        for cursor in wiring.all_cursors.values()
        for name in cursor.subscribers
    }
    shapes, defaults = _shapes(wiring) if with_shapes else ({}, {})
    marks = wiring.marked
    return Release(0, "", wiring.name, wiring.former, aggregates, first_names, subscribers, shapes, defaults, marks)


def _subscriber(wiring: Wiring, name: str, kind: Kind, lane: str | None, table: Table | None) -> Subscriber:
    handlers = [handler for handler in wiring.subscriptions if handler.name == name]
    takes = frozenset(stored for stored, cls in wiring.events.items() if any(cls in it.events for it in handlers))
    keys = tuple(map(_key_digest, handlers)) if kind == PROCESS_MANAGER else ()
    takes_all = any(Event in handler.named for handler in handlers)
    return Subscriber(kind, lane, takes, keys, table.version if table else 1, takes_all)


def _key_digest(handler: Subscription) -> str:
    """Makes a release with another key function another release. Where the function stands in its file is left out."""
    return digest_of(ascii(_essence(handler.key.function, _HELPER_LEVELS))) if handler.key else ""


def _essence(value: object, levels: int) -> object:
    """Of a function: its code, and the texts and the functions that it names."""
    if isinstance(value, CodeType):
        constants = [_essence(it, levels) for it in value.co_consts if isinstance(it, str | int | CodeType)]
        return [value.co_code, value.co_names, constants]
    if isinstance(value, FunctionType) and levels:
        variables = inspect.getclosurevars(value)
        named = [
            it for it in {**variables.globals, **variables.nonlocals}.values() if isinstance(it, str | FunctionType)
        ]
        return [_essence(value.__code__, levels), sorted(ascii(_essence(it, levels - 1)) for it in named)]
    return value if isinstance(value, str | int) else type(value).__name__


def _shapes(wiring: Wiring) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    # Imported on use, so that a program that stays in memory does not load cattrs.
    from bounda_core._runtime.releases.entries import describe
    from bounda_core._runtime.releases.forms import Describer

    describer = Describer(wiring.types, _may_vary, lenient=True)
    return describe(wiring, describer), describer.defaults


def _may_vary(make: Callable[[], Any], factory: Callable[..., Any]) -> bool:
    """A factory of the user's is never called here: it may draw an id from a counter."""
    return factory not in (list, tuple, dict, set, frozenset, str, int)
