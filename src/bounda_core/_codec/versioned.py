"""The codec for a domain that has upcasters, on a store that keeps objects."""

from typing import TYPE_CHECKING, Any

from bounda_core._codec.codec import Codec, Outcome
from bounda_core._codec.stored import Decision, Process
from bounda_core._model.values.copies import detached

if TYPE_CHECKING:
    from bounda_core._codec.upcasting import Reader


class _NamedDecision(Decision):
    """With the stored names of its command and its rejection, which say their versions."""

    names: tuple[str, str]


class _NamedProcess(Process):
    name: str


class VersionedCodec(Codec):
    """An object that an earlier release of the domain left in the store goes through JSON."""

    __slots__ = ()

    def write_message(self, message: Any) -> tuple[str, Any]:
        return self._name_of(message), detached(message)

    def _name_of(self, value: Any) -> str:
        return self._wiring.versions.name_of(value.__class__)

    def read_message(self, ref: str, name: str, data: Any) -> Any:
        if self._wiring.events.get(name) is data.__class__ and name == self._name_of(data):
            return detached(data)
        return self._upcast(ref, name, data, self.json().message_reader(ref, name))

    def _upcast(self, ref: str, name: str, value: Any, reader: "Reader | None") -> Any:
        if reader is None:
            return super().read_message(ref, name, value)
        return self.json().read_with(reader, self.json().text_of(value)) if reader.upcasters else detached(value)

    def write_outcome(self, outcome: Outcome) -> Any:
        if not isinstance(outcome, Decision):
            return outcome
        named = _NamedDecision(*detached(outcome))
        named.names = self._name_of(outcome.command), self._name_of(outcome.rejection)
        return named

    def read_outcome(self, ref: str, data: Outcome) -> Outcome:
        if not isinstance(data, Decision):
            return data
        command = data.command
        rejection = data.rejection
        names = data.names if isinstance(data, _NamedDecision) else (type(command).__name__, type(rejection).__name__)
        if command is not None:
            command = self.read_message(ref, names[0], command)
        if rejection is not None:
            rejection = self._upcast(ref, names[1], rejection, self.json().rejection_reader(ref, names[1]))
        return Decision(*data)._replace(command=command, rejection=rejection)

    def write_process(self, table: str, process: Process) -> Any:
        named = _NamedProcess(detached(process.state), process.completed)
        named.name = self._name_of(process.state)
        return named

    def read_process(self, table: str, data: Process) -> Process:
        name = data.name if isinstance(data, _NamedProcess) else type(data.state).__name__
        if (reader := self.json().state_upcasting(table, name)) is None:
            return Process(detached(data.state), data.completed)
        return Process(self.json().read_with(reader, self.json().text_of(data.state)), data.completed)
