"""The codec of a store that keeps objects as they are."""

from typing import Any

from bounda_core._codec.protocol import Codec, Outcome
from bounda_core._codec.stored import Process
from bounda_core._model.context import ContextValues
from bounda_core._model.cursors import Table


class PlainCodec(Codec):
    __slots__ = ()

    def write_message(self, message: Any) -> tuple[str, Any]:
        return message.__class__.__name__, message

    def read_message(self, ref: str, name: str, data: Any) -> Any:
        return data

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
