"""Which subscribers follow the events together, and in which lane."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Final

from attrs import frozen

from bounda_core._model.declarations.projection import Index
from bounda_core._model.declarations.reactions import Lane
from bounda_core._model.errors import DefinitionError
from bounda_core._model.wiring.handlers import Kind, Subscription

# The lane of the projections, the timers and every reaction that names none.
MAIN_LANE: Final = None
# The main cursor of each kind of reaction keeps one position that belongs to no subscriber. A reaction that is new to
# the store starts there. It is stored under the one name that no handler can have.
NEXT_SUBSCRIBER: Final = ""

# For each name under which an event of the domain may be stored, the handlers that take it, in the order declared.
Listeners = dict[str, tuple[Subscription, ...]]


def listeners_of(subscriptions: Sequence[Subscription], events: Mapping[str, type]) -> Listeners:
    return {name: tuple(found for found in subscriptions if cls in found.events) for name, cls in events.items()}


def reserved_lane(purpose: str) -> str:
    """For what takes a lane's lock, or is watched as a lane is. No domain can have it, since a tab is not printable."""
    return f"\t{purpose}"


def cursor_name(kind: Kind, lane: str | None) -> str:
    return kind if lane is None else f"{kind}:{lane}"


def kind_and_lane(cursor: str) -> tuple[str, str | None]:
    kind, _, lane = cursor.partition(":")
    return kind, lane or None


def concurrencies(declared: Iterable[tuple[str, Lane | str | None]]) -> dict[str | None, int]:
    """Of the lanes that these reactions give as a `Lane`. Text names the same lane, and says nothing more of it."""
    firsts: dict[str, tuple[str, Lane]] = {}
    for owner, lane in declared:
        if isinstance(lane, Lane):
            first_owner, first = firsts.setdefault(lane.name, (owner, lane))
            if lane != first:
                raise DefinitionError(
                    f"{first_owner} is in {first!r} and {owner} is in {lane!r}, but one name is one lane. "
                    "Declare the Lane once and give it to both, or rename one."
                )
    return {name: lane.concurrency for name, (_, lane) in firsts.items()}


@frozen(eq=False)
class Table:
    """A projection: the class and the stored name of its rows, and the handlers that write them."""

    projection: str
    name: str
    row: type
    subscriptions: tuple[Subscription, ...]
    listeners: Listeners
    indexes: tuple[Index, ...]
    version: int


@frozen(eq=False)
class Cursor:
    """The subscribers of one kind in one lane. They take each event together, in the order declared."""

    name: str
    kind: Kind
    lane: str | None
    subscribers: tuple[str, ...]
    subscriptions: tuple[Subscription, ...]
    listeners: Listeners
    # The names under which the store keeps this cursor's positions: its subscribers', and perhaps NEXT_SUBSCRIBER.
    tracked: frozenset[str]
    tables: tuple[Table, ...] = ()
    # How many deliveries its lane runs at once, those of the lane's other cursor included.
    concurrency: int = 1
