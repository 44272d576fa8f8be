"""A domain's messages, rows and states as stored text, found by name so that a class may move."""

import json
import typing
from collections.abc import Callable
from datetime import datetime
from typing import Any

from bounda_core._codec.protocol import Codec, Outcome
from bounda_core._codec.stored import Decision, Process
from bounda_core._codec.text import Unfit, dump, load, one_of
from bounda_core._model.context import ContextValues
from bounda_core._model.cursors import Table
from bounda_core._model.excerpts import brief
from bounda_core._model.handlers import Handler
from bounda_core._model.messages import TIMER_REJECTIONS
from bounda_core._model.timer import ScheduleReceipt
from bounda_core._model.wiring import Wiring
from bounda_core._stores.protocol import StoreError

_dumps = json.JSONEncoder(separators=(",", ":")).encode


class JsonCodec(Codec):
    """`call` runs a function of the user's, and gives its result."""

    __slots__ = ("_call", "_error", "_messages", "_states")

    def __init__(self, wiring: Wiring, error: Callable[[str], StoreError], call: Callable[[Handler], Any]) -> None:
        super().__init__(wiring)
        self._error, self._call = error, call
        self._messages: dict[tuple[str, str], type] = {
            (handler.aggregate.name, cls.__name__): cls
            for handlers in (wiring.deciders, wiring.evolvers)
            for cls, handler in handlers.items()
        }
        self._states: dict[str, Any] = {}

    def write_message(self, message: Any) -> tuple[str, str]:
        return type(message).__name__, self._write(message, type(message))

    def read_message(self, ref: str, name: str, data: str) -> Any:
        aggregate = ref.partition("/")[0]
        cls = self._messages.get((aggregate, name))
        if cls is None:
            known = aggregate in self._wiring.aggregates
            raise self._gone(f"a {name} for {ref}" if known else f"{ref}, of the aggregate {aggregate}")
        return self._read(data, cls, name)

    def _read_rejection(self, ref: str, name: str, data: str) -> Any:
        for cls in [*self._wiring.rejections(self.ref(ref).aggregate), *TIMER_REJECTIONS]:
            if cls.__name__ == name:
                return self._read(data, cls, name)
        raise self._gone(f"the rejection {name} for {ref}")

    def write_context(self, context: ContextValues) -> str:
        return _dumps({key.name: self._write(value, key.cls) for key, value in context.items()})

    def read_context(self, data: str) -> ContextValues:
        context = {}
        for name, text in json.loads(data).items():
            if name not in self._wiring.context:
                raise self._gone(f"a timer with the context key {name}")
            key = self._wiring.context[name]
            context[key] = self._read(text, key.cls, name)
        return context

    def write_outcome(self, outcome: Outcome) -> str:
        if isinstance(outcome, ScheduleReceipt):
            return _dumps({"timer": outcome.command_id, "at": outcome.at.isoformat()})
        fields = outcome._asdict()
        for part in ("command", "rejection"):
            if fields[part] is not None:
                fields[part] = self.write_message(fields[part])
        return _dumps(fields)

    def read_outcome(self, ref: str, data: str) -> Outcome:
        fields = json.loads(data)
        if "timer" in fields:
            return ScheduleReceipt(fields["timer"], datetime.fromisoformat(fields["at"]))
        command = fields["command"] and self.read_message(ref, *fields["command"])
        rejection = fields["rejection"] and self._read_rejection(ref, *fields["rejection"])
        return Decision(command, fields["version"], fields["recorded"], rejection)

    def write_row(self, table: Table, key: str, row: Any) -> str:
        self.check_key(key)
        return self._write(row, table.row)

    def read_row(self, table: Table, data: str) -> Any:
        return self._read(data, table.row, f"row of the {table.name} (app.rebuild makes new ones)")

    def write_process(self, table: str, process: Process) -> str:
        return f"[{_dumps(process.completed)},{self._write(process.state, self._state_type(table))}]"

    def read_process(self, table: str, data: str) -> Process:
        completed, state = json.loads(data)
        return Process(self._read(_dumps(state), self._state_type(table), f"state of the {table}"), completed)

    def _state_type(self, table: str) -> Any:
        """What a process manager's handlers say they return, and the class of its initial state."""
        if table not in self._states:
            handlers = [handler for handler in self._wiring.subscriptions if handler.table == table]
            members = [member for handler in handlers for member in handler.returns]
            for initial in [type(self._call(handler.initial)) for handler in handlers[:1] if handler.initial]:
                if initial not in [typing.get_origin(member) for member in members]:
                    members.append(initial)
            self._states[table] = one_of(members)
        return self._states[table]

    def check_key(self, key: str) -> None:
        try:
            key.encode()
        except UnicodeEncodeError as error:
            raise self._error(f"cannot keep the key {brief(key)}, which is not valid text: {error.reason}.") from None

    def _write(self, value: Any, annotation: Any) -> str:
        try:
            return dump(value, annotation)
        except Unfit as unfit:
            raise self._error(str(unfit)) from unfit.__cause__

    def _read(self, text: str, annotation: Any, what: str) -> Any:
        try:
            return load(text, annotation, what)
        except Unfit as unfit:
            raise self._error(str(unfit)) from unfit.__cause__

    def _gone(self, what: str) -> StoreError:
        return self._error(
            f"holds {what}, which the domain {self._wiring.name} no longer has. Declare it again under that name."
        )
