"""A domain's messages, rows and states as stored text, found by name so that a class may move."""

import json
import typing
from collections.abc import Callable
from typing import Any

from bounda_core._codec.text import Unfit, dump, load, one_of
from bounda_core._model.aggregate import Ref
from bounda_core._model.context import ContextValues
from bounda_core._model.messages import TIMER_REJECTIONS
from bounda_core._model.wiring import Wiring
from bounda_core._stores.protocol import Process, StoreError

_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Codec:
    def __init__(self, wiring: Wiring, error: Callable[[str], StoreError]) -> None:
        self._wiring = wiring
        self._error = error
        self._messages: dict[tuple[str, str], type] = {
            (handler.aggregate.name, cls.__name__): cls
            for handlers in (wiring.deciders, wiring.evolvers)
            for cls, handler in handlers.items()
        }
        self._states: dict[str, Any] = {}

    def ref(self, key: str) -> Ref:
        name, _, id = key.partition("/")
        if name not in self._wiring.aggregates:
            raise self._gone(f"{key}, of the aggregate {name}")
        return Ref(self._wiring.aggregates[name], id)

    def write_message(self, message: Any) -> tuple[str, str]:
        return type(message).__name__, self._write(message, type(message))

    def read_message(self, ref: Ref, name: str, data: str) -> Any:
        cls = self._messages.get((ref.aggregate._name, name))
        if cls is None:
            raise self._gone(f"a {name} for {ref}")
        return self._read(data, cls, name)

    def read_rejection(self, ref: Ref, name: str, data: str) -> Any:
        for cls in [*self._wiring.rejections(ref.aggregate), *TIMER_REJECTIONS]:
            if cls.__name__ == name:
                return self._read(data, cls, name)
        raise self._gone(f"the rejection {name} for {ref}")

    def write_context(self, context: ContextValues) -> str:
        return _dumps({key.name: self._write(value, key._class) for key, value in context.items()})

    def read_context(self, text: str) -> ContextValues:
        context = {}
        for name, data in json.loads(text).items():
            if name not in self._wiring.context:
                raise self._gone(f"a timer with the context key {name}")
            key = self._wiring.context[name]
            context[key] = self._read(data, key._class, name)
        return context

    def write_row(self, table: str, row: Any) -> str:
        if table in self._wiring.row_classes:
            return self._write(row, self._wiring.row_classes[table])
        return f"[{_dumps(row.completed)},{self._write(row.state, self._state_type(table))}]"

    def read_row(self, table: str, data: str) -> Any:
        if table in self._wiring.row_classes:
            return self._read(data, self._wiring.row_classes[table], f"row of the {table} (app.rebuild makes new ones)")
        completed, state = json.loads(data)
        return Process(self._read(_dumps(state), self._state_type(table), f"state of the {table}"), completed)

    def _state_type(self, table: str) -> Any:
        """What a process manager's handlers say they return, and the class of its initial state."""
        if table not in self._states:
            handlers = [handler for handler in self._wiring.subscriptions if handler.table == table]
            members = [member for handler in handlers for member in handler.returns]
            initial = type(handlers[0].initial())
            if initial not in [typing.get_origin(member) for member in members]:
                members.append(initial)
            self._states[table] = one_of(members)
        return self._states[table]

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
