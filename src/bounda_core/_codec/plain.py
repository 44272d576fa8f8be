"""The codecs of a store that keeps objects as they are."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bounda_core._codec.protocol import Codec, Outcome
from bounda_core._codec.stored import Decision, Process
from bounda_core._model.context import ContextValues
from bounda_core._model.cursors import Table
from bounda_core._model.wiring import Wiring
from bounda_core._stores.protocol import MakeError

if TYPE_CHECKING:
    from bounda_core._codec.json_codec import JsonCodec
    from bounda_core._codec.upcasting import Reader


class PlainCodec(Codec):
    """`call` runs a function of the user's."""

    __slots__ = ("_call", "_json")

    def __init__(self, wiring: Wiring, error: MakeError, call: Callable[..., Any]) -> None:
        super().__init__(wiring, error)
        self._call = call
        self._json: JsonCodec | None = None

    def json(self) -> "JsonCodec":
        # Imported on use, so that a program that stays in memory does not load cattrs.
        from bounda_core._codec.json_codec import JsonCodec

        self._json = self._json or JsonCodec(self._wiring, self._error, self._call)
        return self._json

    def write_message(self, message: Any) -> tuple[str, Any]:
        return message.__class__.__name__, message

    def read_message(self, ref: str, name: str, data: Any) -> Any:
        if "@" in name:
            raise self.unknown(ref, name, "a")
        return data

    def history(self, ref: str, name: str, text: str) -> tuple[Any, tuple[str, Any]]:
        event = self.json().read_message(ref, name, text)
        return event, self.write_message(event)

    def write_context(self, context: ContextValues) -> Any:
        return context

    def read_context(self, data: ContextValues) -> ContextValues:
        return data

    def write_outcome(self, outcome: Outcome) -> Any:
        return outcome

    def read_outcome(self, ref: str, data: Outcome) -> Outcome:
        return data

    def write_row(self, table: Table, key: str, row: Any) -> Any:
        return row

    def read_row(self, table: Table, data: Any) -> Any:
        return data

    def write_process(self, table: str, process: Process) -> Any:
        return process

    def read_process(self, table: str, data: Process) -> Process:
        return data

    def check_key(self, key: str) -> None:
        pass


class _NamedDecision(Decision):
    """With the stored names of its command and its rejection, which say their versions."""

    names: tuple[str, str]


class _NamedProcess(Process):
    name: str


class UpcastingCodec(PlainCodec):
    """For a domain with upcasters. An object that an earlier release of it left in the store goes through JSON."""

    __slots__ = ()

    def write_message(self, message: Any) -> tuple[str, Any]:
        return self._name_of(message), message

    def _name_of(self, value: Any) -> str:
        return self._wiring.versions.name_of(value.__class__)

    def read_message(self, ref: str, name: str, data: Any) -> Any:
        if self._wiring.events.get(name) is data.__class__ and name == self._name_of(data):
            return data
        return self._upcast(ref, name, data, self.json().message_reader(ref, name))

    def _upcast(self, ref: str, name: str, value: Any, reader: "Reader | None") -> Any:
        if reader is None:
            return super().read_message(ref, name, value)
        return self.json().read_with(reader, self.json().text_of(value)) if reader.upcasters else value

    def write_outcome(self, outcome: Outcome) -> Any:
        if not isinstance(outcome, Decision):
            return outcome
        named = _NamedDecision(*outcome)
        named.names = self._name_of(outcome.command), self._name_of(outcome.rejection)
        return named

    def read_outcome(self, ref: str, data: Outcome) -> Outcome:
        if not isinstance(data, Decision):
            return data
        command, version, recorded, rejection = data
        names = data.names if isinstance(data, _NamedDecision) else (type(command).__name__, type(rejection).__name__)
        if command is not None:
            command = self.read_message(ref, names[0], command)
        if rejection is not None:
            rejection = self._upcast(ref, names[1], rejection, self.json().rejection_reader(ref, names[1]))
        return Decision(command, version, recorded, rejection)

    def write_process(self, table: str, process: Process) -> Any:
        named = _NamedProcess(*process)
        named.name = self._name_of(process.state)
        return named

    def read_process(self, table: str, data: Process) -> Process:
        name = data.name if isinstance(data, _NamedProcess) else type(data.state).__name__
        if (reader := self.json().state_upcasting(table, name)) is None:
            return data
        return Process(self.json().read_with(reader, self.json().text_of(data.state)), data.completed)
