"""A domain's messages, rows and states as stored text, found by name so that a class may move."""

import json
import sys
import types
from collections.abc import Callable
from datetime import datetime
from typing import Any

from bounda_core._codec.classes import is_default_elsewhere
from bounda_core._codec.codec import Codec, Outcome
from bounda_core._codec.sizes import is_huge, too_huge
from bounda_core._codec.spellings import is_tagged
from bounda_core._codec.stored import Decision, Process, Scheduled, Unreadable
from bounda_core._codec.text import Unfit, texts_for
from bounda_core._codec.upcasting import Call, Reader, readers_of
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.messages import TIMER_REJECTIONS
from bounda_core._model.declarations.upcasters import name_and_version, stored_name
from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.values.annotations import class_of
from bounda_core._model.values.excerpts import brief
from bounda_core._model.wiring.cursors import Table
from bounda_core._model.wiring.wiring import Wiring
from bounda_core._stores.protocol import MakeError, StoreError, too_long, unreadable_data

_dumps = json.JSONEncoder(separators=(",", ":")).encode


class JsonCodec(Codec):
    __slots__ = ("_longest_key", "_max_size", "_messages", "_rejections", "_states", "_texts")

    def __init__(
        self, wiring: Wiring, error: MakeError, call: Call, longest_key: int = sys.maxsize, max_size: int = sys.maxsize
    ) -> None:
        super().__init__(wiring, error, call)
        self._longest_key = longest_key
        self._max_size = max_size
        self._texts = texts_for(wiring.types)
        # Under the name of each aggregate.
        self._messages: dict[str, dict[str, Reader]] = {}
        self._rejections: dict[str, dict[str, Reader]] = {}
        # Under each process manager's table: the members of its state's type, and that type.
        self._states: dict[str, tuple[list[Any], Any]] = {}

    def write_message(self, message: Any) -> tuple[str, str]:
        self._refuse_if_huge(message)
        cls = type(message)
        return self._wiring.versions.name_of(cls), self.write_as(message, cls)

    def write_event(self, event: Any) -> tuple[tuple[str, str], Any]:
        self._refuse_if_huge(event)
        text, as_read = self.round_trip(event, type(event))
        return (self._wiring.versions.name_of(type(event)), text), as_read

    def _refuse_if_huge(self, message: Any) -> None:
        if is_huge(message, self._max_size, self._wiring.types):
            raise self._error(too_huge(f"this {type(message).__name__}", self._max_size))

    def read_message(self, ref: str, name: str, data: str) -> Any:
        reader = self.message_reader(ref, name)
        if reader is None:
            aggregate = ref.partition("/")[0]
            if aggregate not in self._wiring.aggregates:
                raise self._gone(f"{ref}, of the aggregate {aggregate}", "Declare it again under that name.")
            raise self.unknown(ref, name, "a")
        return self.read_with(reader, data)

    def message_reader(self, ref: str, name: str) -> Reader | None:
        aggregate = ref.partition("/")[0]
        if (readers := self._messages.get(aggregate)) is None:
            handlers = (self._wiring.deciders, self._wiring.evolvers)
            own = [cls for found in handlers for cls, handler in found.items() if handler.aggregate.name == aggregate]
            readers = self._messages[aggregate] = readers_of(own, self._wiring.versions)
        return readers.get(name)

    def rejection_reader(self, ref: str, name: str) -> Reader | None:
        aggregate = self.ref(ref).aggregate
        if (readers := self._rejections.get(aggregate.name)) is None:
            own = [*TIMER_REJECTIONS, *self._wiring.rejections(aggregate)]
            readers = self._rejections[aggregate.name] = readers_of(own, self._wiring.versions)
        return readers.get(name)

    def _read_rejection(self, ref: str, name: str, data: str) -> Any:
        reader = self.rejection_reader(ref, name)
        if reader is None:
            raise self.unknown(ref, name, "the rejection")
        return self.read_with(reader, data)

    def read_with(self, reader: Reader, text: str) -> Any:
        return self._reading(reader.read, text, self._texts, self._call)

    def history(self, ref: str, name: str, text: str) -> tuple[Any, tuple[str, Any]]:
        return self.read_message(ref, name, text), (name, text)

    def write_context(self, context: ContextValues) -> str:
        return _dumps({key.name: self.write_as(value, key.cls) for key, value in context.items()})

    def read_context(self, data: str) -> ContextValues:
        context = {}
        for name, text in json.loads(data).items():
            if name not in self._wiring.context:
                raise self._gone(f"a timer with the context key {name}", "Declare it again under that name.")
            key = self._wiring.context[name]
            context[key] = self._read(text, key.cls, name)
        return context

    def write_outcome(self, outcome: Outcome) -> str:
        command = None if outcome.command is None else self._write_command(outcome.command)
        if isinstance(outcome, Scheduled):
            receipt = outcome.receipt
            timer = {"timer": receipt.command_id, "at": receipt.at.isoformat()}
            return _dumps({**timer, "command": command, "renamed": outcome.renamed})
        rejection = None if outcome.rejection is None else self.write_message(outcome.rejection)
        fields = outcome._replace(command=None, rejection=None)._asdict()
        # One of format 2 is known by the fields that it lacks, so it must still lack them once it is rewritten.
        if fields.pop("is_of_format_2"):
            fields = {"version": outcome.version, "recorded": outcome.recorded}
        return _dumps({**fields, "command": command, "rejection": rejection})

    def _write_command(self, command: Any) -> tuple[str, str]:
        return (command.name, command.data) if isinstance(command, Unreadable) else self.write_message(command)

    def read_outcome(self, ref: str, data: str) -> Outcome:
        fields = json.loads(data)
        command = fields.get("command") and self._command_or_stand_in(ref, *fields["command"])
        if "timer" in fields:
            receipt = ScheduleReceipt(fields["timer"], datetime.fromisoformat(fields["at"]))
            return Scheduled(command, receipt, fields.get("renamed", False))
        rejection = fields["rejection"] and self._read_rejection(ref, *fields["rejection"])
        known = Decision(command, fields["version"], fields["recorded"], rejection)
        if "maker" not in fields:
            return known._replace(is_of_format_2=True)
        return known._replace(context=tuple(fields["context"]), maker=fields["maker"], renamed=fields["renamed"])

    def _command_or_stand_in(self, ref: str, name: str, data: str) -> Any:
        """A reaction's repeat must still find its outcome after the command's class has changed."""
        try:
            return self.read_message(ref, name, data)
        except StoreError:
            return Unreadable(name, data)

    def write_row(self, table: Table, key: str, row: Any) -> tuple[str, Any]:
        self.check_key(key)
        return self.round_trip(row, table.row)

    def read_row(self, table: Table, data: str) -> Any:
        return self._read(data, table.row, f"row of the {table.name} (app.rebuild makes new ones)")

    def write_process(self, table: str, process: Process) -> str:
        version = self._wiring.versions.of(type(process.state))
        state = self.write_as(process.state, self._state_type(table)[1])
        return f"[{_dumps(process.completed)},{state}{f',{version}' if version > 1 else ''}]"

    def read_process(self, table: str, data: str) -> Process:
        completed, state, *version = json.loads(data)
        if (version or self._wiring.versions.chains) and is_tagged(state):
            name = stored_name(state["$type"].partition("[")[0], version[0] if version else 1)
            if reader := self.state_upcasting(table, name):
                return Process(self.read_with(reader, _dumps(state["$value"])), completed)
        return Process(self._read(_dumps(state), self._state_type(table)[1], f"state of the {table}"), completed)

    def is_completed(self, data: str) -> bool:
        return data.startswith("[true")

    def state_upcasting(self, table: str, name: str) -> Reader | None:
        """None if a state that is stored under this name needs no upcaster."""
        members = [member for member in self._state_type(table)[0] if member is not types.NoneType]
        readers = readers_of(members, self._wiring.versions)
        version = name_and_version(name)[1]
        reader = readers.get(name)
        # A sole class of state may have been renamed with no word about it.
        if reader is None and len(members) == 1 and version <= len(readers):
            reader = [*readers.values()][version - 1]
        if reader is None and version > 1:
            classes = [cls for cls in map(class_of, members) if isinstance(cls, type)]
            raise self._too_new(f"a state of the {table}", name, classes)
        if reader is None or not reader.upcasters:
            return None
        return reader._replace(what=f"state of the {table}, a {reader.what},")

    def _state_type(self, table: str) -> tuple[list[Any], Any]:
        if table not in self._states:
            members = self._wiring.state_members(table, self._call)
            self._states[table] = members, self._texts.one_of(members)
        return self._states[table]

    def check_key(self, key: str) -> None:
        try:
            size = len(key.encode())
        except UnicodeEncodeError as error:
            raise self._error(f"cannot keep the key {brief(key)}, which is not valid text: {error.reason}.") from None
        if size > self._longest_key:
            raise self._error(too_long(key, self._longest_key))

    def text_of(self, value: Any) -> str:
        return self.write_as(value, type(value))

    def write_as(self, value: Any, annotation: Any) -> str:
        return self.round_trip(value, annotation)[0]

    def round_trip(self, value: Any, annotation: Any) -> tuple[str, Any]:
        """Its text, and what that reads as."""
        try:
            return self._texts.round_trip(value, annotation)
        except Unfit as unfit:
            raise self._error(str(unfit)) from unfit.__cause__

    def _read(self, text: str, annotation: Any, what: str) -> Any:
        return self._reading(self._texts.load, text, annotation, what)

    def _reading(self, read: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return read(*arguments)
        except Unfit:
            pass
        # Only now, since asking the other releases takes time, and nearly all data reads without that.
        token = is_default_elsewhere.set(self.is_default_elsewhere)
        try:
            return read(*arguments)
        except Unfit as unfit:
            raise unreadable_data(self._error(str(unfit))) from unfit.__cause__
        finally:
            is_default_elsewhere.reset(token)
