"""Which subscribers follow the events together, and in which lane."""

from collections.abc import Mapping, Sequence
from typing import Final

from attrs import frozen

from bounda_core._model.handlers import Kind, Subscription
from bounda_core._model.rows import Index

# Under this name a kind's main cursor keeps a position of its own, which is where a new subscriber starts.
NEWCOMERS: Final = ""

# For each name under which an event of the domain may be stored, the handlers that take it, in the order declared.
Listeners = dict[str, tuple[Subscription, ...]]


def listeners_of(subscriptions: Sequence[Subscription], events: Mapping[str, type]) -> Listeners:
    return {name: tuple(found for found in subscriptions if cls in found.events) for name, cls in events.items()}


def cursor_name(kind: Kind, lane: str | None) -> str:
    return kind if lane is None else f"{kind}:{lane}"


def kind_and_lane(cursor: str) -> tuple[str, str | None]:
    kind, _, lane = cursor.partition(":")
    return kind, lane or None


@frozen(eq=False)
class Cursor:
    """The policies, or the process managers, of one lane. They take each event together, in the order declared."""

    name: str
    kind: Kind
    lane: str | None
    subscribers: tuple[str, ...]
    subscriptions: tuple[Subscription, ...]
    listeners: Listeners
    # The names under which the store keeps this cursor's positions: its subscribers', and perhaps NEWCOMERS.
    tracked: frozenset[str]


@frozen(eq=False)
class Table:
    """A projection: the class and the stored name of its rows, and the handlers that write them."""

    projection: str
    name: str
    row: type
    subscriptions: tuple[Subscription, ...]
    listeners: Listeners
    indexes: tuple[Index, ...]
