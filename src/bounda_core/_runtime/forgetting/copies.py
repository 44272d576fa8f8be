"""Searching all that a store holds for texts that were just forgotten. A story does that, to find careless copies.

Every field of every record is searched unless it is listed here, so a new one is searched with no change to this file.
The notes are not, since they hold only names, ids and digests.
"""

import json
import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from ipaddress import IPv4Address, IPv6Address
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

from bounda_core._codec.stored import Decision, Process, Scheduled
from bounda_core._model.declarations.aggregate import Ref
from bounda_core._model.values.marks import marks_of
from bounda_core._model.values.masking import is_secret, parts_of
from bounda_core._model.values.personal import erased
from bounda_core._model.values.shapes import fields_of
from bounda_core._model.wiring.handlers import PROCESS_MANAGER, PROJECTION
from bounda_core._model.wiring.marked import all_holders
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.contents import Stored
from bounda_core._stores.protocol import StoreError
from bounda_core._stores.records import EventRecord, Setback, Status, TimerRecord

# A shorter text would be found inside others by chance.
_SHORTEST_PART = 6
# What counts as text. Numbers and dates do not, since they are often equal by chance.
_TEXTS = (str, bytes, bytearray, UUID, IPv4Address, IPv6Address, PurePath)

# The fields that hold ids, keys or names of the domain's.
_NOT_SEARCHED: Mapping[type, set[str]] = {
    EventRecord: {"ref", "name", "command_id", "origin", "salt"},
    TimerRecord: {"ref", "id", "name", "origin"},
    Setback: {"cursor", "queue", "subscriber", "key", "identity", "status", "awaits"},
    Decision: {"maker"},
    Scheduled: {"receipt"},
    Ref: {"aggregate", "id", "key"},
}
_WRAPPERS = (*_NOT_SEARCHED, Process)


class Copy(NamedTuple):
    # As in `Label.text`, or the name of a field of the store's own record.
    field: str
    # As in `the row '7' of Labels`.
    where: str
    text: str


def find_copies(environment: Environment, subject: str, values: Iterable[Any]) -> list[Copy]:
    """Call it in a read. `values` are those that were erased."""
    forgotten = {text for value in values for text in _texts_of(value) if text.strip()}
    events = environment.storage.events
    held = [*_all_texts(environment)]
    # The subject stays where it is an id, and a field that repeats an id gives nothing more away.
    if any(text.is_an_id and text.text == subject for text in held):
        forgotten.discard(subject)
        held = [text for text in held if text.text != subject]
    ids = {record.ref.partition("/")[2] for record in events.between(0, events.last())}
    copies = [
        Copy(text.field, text.where, lost)
        for text in held
        for lost in sorted(forgotten)
        if not text.is_an_id and _is_in(lost, text.text, text.text in ids)
    ]
    return list(dict.fromkeys(copies))


def _is_in(lost: str, text: str, repeats_an_id: bool) -> bool:
    if len(lost) < _SHORTEST_PART:
        return lost == text
    # The name "Charlie" has not been copied to a field that holds the id "charlie-order-1".
    if repeats_an_id:
        return lost.casefold() == text.casefold()
    return lost.casefold() in text.casefold()


def _texts_of(value: Any) -> Iterator[str]:
    """The keys of a dict are mostly names, and an enum's value is the domain's own."""
    if isinstance(value, Enum):
        return
    if isinstance(value, _TEXTS):
        yield _as_text(value)
    elif is_secret(value):
        yield from _texts_of(value.get_secret_value())
    else:
        for part in value.values() if isinstance(value, Mapping) else parts_of(value):
            yield from _texts_of(part)


def _as_text(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else str(value)


class _Text(NamedTuple):
    text: str
    field: str
    where: str
    is_an_id: bool = False


def _all_texts(environment: Environment) -> Iterator[_Text]:
    storage = environment.storage
    contents = environment.subjects.contents()
    holders = {*all_holders(environment.wiring), *(name for _, name in storage.events.kinds())}
    # The store may have the rows of handlers that this domain lacks.
    for cursor, subscribers in storage.progress.positions().items():
        kind = cursor.partition(":")[0]
        holders.update(f"{kind}:{name}" for name in subscribers if kind in (PROJECTION, PROCESS_MANAGER))
    for stored in contents.everything(sorted(holders)):
        location = stored.location
        try:
            # What is still marked is another subject's.
            value = erased(contents.read(stored), location.id, lambda marked: bool(marked.subjects))
            record = _with_value(stored, value)
        except StoreError:
            record = stored.record
        yield _Text(location.id, "", "", is_an_id=True)
        yield from _texts_in(record, "data", str(location), set())
    for status in typing.get_args(Status):
        for setback in storage.backlog.with_status(status):
            yield from _texts_in(setback, "", f"the failure of {setback.subscriber}", set())


def _with_value(stored: Stored, value: Any) -> Any:
    """The record, with what its data reads as in place of that."""
    if stored.location.kind == "event":
        return stored.record._replace(data=value)
    if stored.location.kind == "timer":
        return stored.record._replace(data=value[0], context=value[1])
    return value


def _parsed(item: Any) -> Any:
    """A record may keep a field as JSON, in which a text is escaped, and never the whole field."""
    if isinstance(item, str) and item.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(item)
    return item


def _texts_in(value: Any, field: str, where: str, seen: set[int]) -> Iterator[_Text]:
    if isinstance(value, _TEXTS):
        yield _Text(_as_text(value), field, where)
        return
    if id(value) in seen:
        return
    seen = seen | {id(value)}
    cls = type(value)
    if is_secret(value):
        yield from _texts_in(value.get_secret_value(), field, where, seen)
    elif fields := fields_of(value):
        ids = {mark.field for mark in marks_of(cls).by_field.values()}
        for name, item in fields.items():
            if name in ids:
                yield from (text._replace(is_an_id=True) for text in _texts_in(item, field, where, seen))
            elif name in _NOT_SEARCHED.get(cls, ()):
                continue
            elif cls in _WRAPPERS:
                yield from _texts_in(_parsed(item), name, where, seen)
            else:
                yield from _texts_in(item, f"{cls.__name__}.{name}", where, seen)
    else:
        for part in parts_of(value):
            yield from _texts_in(part, field, where, seen)
