"""Each kind of record as one value of the domain's, which can be searched for marks and stored again.

A value is stored again in the current version of its class. An upcaster is only ever asked to read forwards, and the
marks are those of the current version, so that is the one form in which a field of an earlier version can be found.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from bounda_core._codec.codec import Codec, Outcome
from bounda_core._codec.stored import Decision, Unreadable
from bounda_core._model.wiring.marked import context_holder
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._runtime.forgetting.locations import Location, of_event, of_outcome, of_row, of_timer
from bounda_core._runtime.projections.indexes import spare_table, term_in
from bounda_core._stores.protocol import Storage, StoreError
from bounda_core._stores.records import ABSENT, TimerRecord

_NO_FIELDS = "{}"


class Stored(NamedTuple):
    """What is at a location."""

    location: Location
    # The record of an event or a timer, or the data of an outcome or a row.
    record: Any
    # Of a row: the table that has it, which may be that of a rebuild.
    table: str = ""

    def has_text(self, text: str) -> bool:
        """Whether its JSON has this text, other than inside a longer word. An object has none to go by, so it may."""
        record = self.record
        if self.location.kind == "timer":
            parts = [record.data, record.context]
        else:
            parts = [record.data if self.location.kind == "event" else record]
        # An outcome and a context hold JSON inside JSON.
        once = json.dumps(text)[1:-1]
        twice = json.dumps(once)[1:-1]
        pattern = rf"(?<!\w)({re.escape(once)}|{re.escape(twice)})(?!\w)"
        return any(not isinstance(part, str) or re.search(pattern, part) for part in parts)


def is_a_table(holder: str) -> bool:
    return holder.startswith(("projection:", "process-manager:"))


class Contents:
    def __init__(self, wiring: Wiring, storage: Storage, codec: Codec) -> None:
        self._wiring = wiring
        self._storage = storage
        self._codec = codec
        # What is stored already may be rewritten at any size, and this one has no limit.
        self._writer = codec if storage.keeps_objects else codec.json()
        self._projections = {table.name: table for table in wiring.tables}

    # Finding

    def at(self, location: Location) -> list[Stored]:
        storage = self._storage
        kind, home, key, number = location
        if kind == "row":
            rows = [Stored(location, storage.rows.get(table, key), table) for table in (home, spare_table(home))]
            return [row for row in rows if row.record is not ABSENT]
        if kind == "event":
            record: Any = storage.erasing.event(home, number)
        else:
            record = storage.erasing.timer(home, key) if kind == "timer" else storage.outcomes.get(location.call)
        return [] if record is None else [Stored(location, record)]

    def everything(self, holders: Collection[str]) -> Iterator[Stored]:
        """All that may be of these holders. Each page is read as it is needed."""
        storage = self._storage
        events = {name for _, name in storage.read(storage.events.kinds)}
        if events.intersection(holders):
            for record in storage.events.between(0, storage.events.last()):
                if record.name in holders:
                    yield Stored(of_event(record.ref, record.version), record)
        if any(not is_a_table(holder) and holder not in events for holder in holders):
            yield from (Stored(of_timer(record), record) for record in storage.erasing.timers())
            yield from (Stored(of_outcome(call), data) for call, data in storage.erasing.outcomes())
        for home in filter(is_a_table, holders):
            # A rebuild may swap the two meanwhile, in either direction.
            swappable = [spare_table(home)] if home.startswith("projection:") else []
            for table in (*swappable, home, *swappable):
                yield from (Stored(of_row(home, key), data, table) for key, data in storage.rows.scan(table, None))

    def is_of(self, stored: Stored, holders: Collection[str]) -> bool:
        """Whether it has anything of these holders, as far as can be told without reading it."""
        kind = stored.location.kind
        record = stored.record
        if kind == "row":
            return stored.location.home in holders
        if kind == "event":
            return record.name in holders
        if self._storage.keeps_objects:
            return True
        if kind == "timer":
            names = [record.name, *map(context_holder, json.loads(record.context))]
        else:
            fields = json.loads(record)
            names = [fields[part][0] for part in ("command", "rejection") if fields.get(part)]
            names += [context_holder(name) for data in fields.get("context", ()) for name in json.loads(data)]
        return any(name in holders for name in names)

    # Reading

    def read(self, stored: Stored) -> Any:
        """Raises StoreError. An outcome whose command cannot be read has an `Unreadable` in its place."""
        codec = self._codec
        kind, home, _, _ = stored.location
        record = stored.record
        if kind == "event":
            return codec.read_message(home, record.name, record.data)
        if kind == "timer":
            return codec.read_message(home, record.name, record.data), codec.read_context(record.context)
        if kind == "outcome":
            return self.with_context_read(codec.read_outcome(home, record))
        return self.read_row(home, record)

    def read_row(self, table: str, data: Any) -> Any:
        if table in self._projections:
            return self._codec.read_row(self._projections[table], data)
        if table in self._wiring.process_managers.values():
            return self._codec.read_process(table, data)
        name = table.partition(":")[2]
        raise self._storage.error(
            f"holds data of {name}, which the domain {self._wiring.name} does not have. Use an app that has it. "
            "A projection that is gone for good can be retired, which deletes its rows."
        )

    def with_context_read(self, outcome: Outcome) -> Outcome:
        """A value that can no longer be read stays as its text, and is not compared with that of a repeat."""
        if not isinstance(outcome, Decision):
            return outcome
        context = list(outcome.context)
        for index, data in enumerate(context):
            with suppress(StoreError):
                context[index] = self._codec.read_context(data)
        return outcome._replace(context=tuple(context))

    # Rewriting

    def rewrite(self, stored: Stored, value: Any) -> None:
        """`value` is like what `read` gave."""
        writer = self._writer
        erasing = self._storage.erasing
        kind = stored.location.kind
        if kind == "event":
            name, data = writer.write_message(value)
            erasing.rewrite_event(stored.record._replace(name=name, data=data))
        elif kind == "timer":
            name, data = writer.write_message(value[0])
            erasing.rewrite_timer(stored.record._replace(name=name, data=data, context=writer.write_context(value[1])))
        elif kind == "outcome":
            erasing.rewrite_outcome(stored.location.call, writer.write_outcome(self._with_context_written(value)))
        else:
            self._rewrite_row(stored, value)

    def write_row(self, table: str, key: str, value: Any) -> Any:
        """The data of what `read_row` gave."""
        if table in self._projections:
            return self._writer.write_row(self._projections[table], key, value)[0]
        return self._writer.write_process(table, value)

    def _with_context_written(self, outcome: Outcome) -> Outcome:
        if not isinstance(outcome, Decision):
            return outcome
        context = [each if isinstance(each, str) else self._writer.write_context(each) for each in outcome.context]
        return outcome._replace(context=tuple(context))

    def _rewrite_row(self, stored: Stored, row: Any) -> None:
        _, home, key, _ = stored.location
        indexes = self._projections[home].indexes if home in self._projections else ()
        terms = {index.name: {key: term_in(index, row)} for index in indexes}
        self._storage.rows.change(stored.table, {key: self.write_row(home, key, row)}, terms)

    # What cannot be read, and is no longer needed

    def is_an_ended_timer(self, stored: Stored) -> bool:
        kind, home, key, _ = stored.location
        return kind == "timer" and not isinstance(self._storage.timers.get(home, key), TimerRecord)

    def empty_the_timer(self, stored: Stored) -> bool:
        """False if it was empty already."""
        emptied = stored.record._replace(data=_NO_FIELDS, context=_NO_FIELDS)
        self._storage.erasing.rewrite_timer(emptied)
        return bool(emptied != stored.record)


def unreadable_parts(stored: Stored, value: Any) -> list[str]:
    """The JSON of what an outcome keeps only to compare a repeat with, as far as that can no longer be read."""
    if stored.location.kind != "outcome":
        return []
    command = [value.command.data] if isinstance(value.command, Unreadable) else []
    return [*command, *(each for each in getattr(value, "context", ()) if isinstance(each, str))]


def without_unreadable_parts(outcome: Outcome) -> Outcome:
    if isinstance(outcome.command, Unreadable):
        outcome = outcome._replace(command=None)
    if isinstance(outcome, Decision):
        outcome = outcome._replace(context=tuple(each for each in outcome.context if not isinstance(each, str)))
    return outcome
