"""Noticing a `key=` that gives other keys than before, and so would not find the open instances.

The old function is gone by then, so there are two signs: samples of what it gave, and the keys of the open instances.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from string import ascii_lowercase, ascii_uppercase, digits
from typing import TYPE_CHECKING

from bounda_core._model.recorded import Recorded
from bounda_core._model.wiring.handlers import PROCESS_MANAGER, Subscription
from bounda_core._runtime.dispatch.processes import keys_for
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.invocation import Delivery
from bounda_core._runtime.releases.description import digest_of
from bounda_core._stores.protocol import StoreError

if TYPE_CHECKING:
    from bounda_core._runtime.releases.deploys import Deploys

# For each process manager and class of event: the first ones, and then only those whose keys look unlike any before.
_FIRST_SAMPLES = 20
_MOST_SAMPLES = 100
_ONE_FOR_ITS_KIND = str.maketrans(ascii_uppercase + ascii_lowercase + digits, "A" * 26 + "a" * 26 + "0" * 10)


class KeySamples:
    """A sample is stored with the next commit, and holds a digest of the keys, which may be personal."""

    def __init__(self, environment: Environment, release: str) -> None:
        self._notes = environment.storage.notes
        self._release = release
        names = [*map(json.loads, self._notes.names("keys"))]
        self._counts = Counter((manager, event) for manager, event, *_ in names)
        self._looks = {(manager, event, look) for manager, event, look, *_ in names}
        self._unsaved: dict[str, str] = {}

    def add(self, keyless: Delivery, keys: Sequence[str]) -> None:
        kind = keyless.handler.name, type(keyless.recorded.event).__name__
        if self._counts[kind] >= _MOST_SAMPLES:
            return
        look = _look_of(keys)
        if self._counts[kind] < _FIRST_SAMPLES or (*kind, look) not in self._looks:
            self._counts[kind] += 1
            self._looks.add((*kind, look))
            name = json.dumps([*kind, look, keyless.recorded.position, keyless.part])
            self._unsaved[name] = json.dumps([self._release, _digest(keys)])

    def save(self) -> None:
        """Call it in a write."""
        while self._unsaved:
            self._notes.put("keys", *self._unsaved.popitem())


def _look_of(keys: Sequence[str]) -> str:
    """How many they are, and which kinds of character they hold. A change such as `.lower()` only shows in some."""
    kinds = {char if char.isascii() else "é" for char in "".join(keys).translate(_ONE_FOR_ITS_KIND)}
    return f"{min(len(keys), 2)} {''.join(sorted(kinds))}"


def _digest(keys: Sequence[str]) -> str:
    return digest_of(json.dumps(sorted(set(keys))))


def open_instances(environment: Environment, manager: str) -> Iterator[str]:
    """Call it in a read."""
    for key, data in environment.storage.rows.scan(f"{PROCESS_MANAGER}:{manager}", None):
        if not environment.codec.is_completed(data):
            yield key


def check_keys(environment: Environment, deploys: "Deploys", is_new: bool) -> None:
    """Call it in a read.

    A release that the store has met is held to its own samples alone, so that a rollback is not refused. Those can
    still differ, if something that its key function relies on has changed, such as a property of an event.
    """
    for name, text in sorted(environment.storage.notes.of("keys").items()):
        manager, _, _, position, part = json.loads(name)
        release, digest = json.loads(text)
        if manager in deploys.own.subscribers and (is_new or release == deploys.own.digest):
            _check_sample(environment, manager, position, part, digest)
    for manager, own in deploys.own.subscribers.items() if is_new else ():
        before = [it.subscribers[manager] for it in deploys.notes.releases.values() if manager in it.subscribers]
        # An instance that a handler started need not be found once that handler is gone.
        has_all = all(old.takes <= own.takes and len(old.keys) <= len(own.keys) for old in before)
        if before and has_all and not set(before[-1].keys) <= set(own.keys):
            _check_open_instances(environment, manager)


def _handlers(environment: Environment, manager: str, event: str) -> list[Subscription]:
    cursor = environment.wiring.cursor_of.get(manager)
    listeners = cursor.listeners.get(event, ()) if cursor and cursor.kind == PROCESS_MANAGER else ()
    return [handler for handler in listeners if handler.name == manager]


def _keys(environment: Environment, handler: Subscription, recorded: Recorded) -> Sequence[str] | None:
    """None if the function fails, which a delivery would report."""
    try:
        found = keys_for(environment, handler, recorded)
    except Exception:
        return None
    return [found] if isinstance(found, str) else found


def _check_sample(environment: Environment, manager: str, position: int, part: int, digest: str) -> None:
    for record in environment.storage.events.between(position - 1, position):
        handlers = _handlers(environment, manager, record.name)
        if len(handlers) < part or environment.subjects.erasures_of(record.ref):
            return
        try:
            recorded = environment.codec.recorded(record)
        except StoreError:
            return
        found = [_keys(environment, handler, recorded) for handler in handlers]
        if not any(keys is None or _digest(keys) == digest for keys in found):
            event = type(recorded.event).__name__
            raise _other_keys(environment, manager, f"other keys than before for the {event} at position {position}")


def _check_open_instances(environment: Environment, manager: str) -> None:
    """Newest events first, since those mostly belong to the instances that are still open."""
    events = environment.storage.events
    unfound = set(open_instances(environment, manager))
    end = events.last()
    while unfound and end:
        start = max(0, end - BATCH)
        for record in events.between(start, end):
            for handler in _handlers(environment, manager, record.name):
                try:
                    keys = _keys(environment, handler, environment.codec.recorded(record))
                except StoreError:
                    keys = None
                if keys is None:
                    return
                unfound.difference_update(keys)
        end = start
    # An instance may have got its key from a field that was forgotten since.
    if unfound and not _takes_a_forgotten_event(environment, manager):
        raise _other_keys(environment, manager, f"no stored event the key of {len(unfound)} of its open instances")


def _takes_a_forgotten_event(environment: Environment, manager: str) -> bool:
    storage = environment.storage
    records = (record for ref in storage.notes.names("erased") for record in storage.events.of(ref, 0))
    return any(_handlers(environment, manager, record.name) for record in records)


def _other_keys(environment: Environment, manager: str, what: str) -> StoreError:
    return environment.storage.error(
        f"has instances of the process manager {manager}, whose key= now gives {what}. Open instances would no longer "
        f"be found. Keep {manager} as it was until they have ended, and give the new key= to a process manager of a "
        "new name."
    )
