"""Where a value is stored."""

import json
from typing import Literal, NamedTuple

from bounda_core._stores.records import CallId, TimerRecord


class Location(NamedTuple):
    """The index of subjects has these as text, so their spelling is part of the format."""

    kind: Literal["event", "timer", "outcome", "row"]
    # An instance's ref, or the table of a row or of a process's state.
    home: str
    # The id of a timer or a call, or the key of a row.
    key: str
    # The version of an event, or the position of a call.
    number: int

    @property
    def id(self) -> str:
        """The subject of the fields that are marked with no argument."""
        return self.key if self.kind == "row" else self.home.partition("/")[2]

    @property
    def call(self) -> CallId:
        return CallId(self.number, self.home, self.key)

    def text(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    def __str__(self) -> str:
        if self.kind == "event":
            return f"event {self.number} of {self.home}"
        if self.kind == "row":
            kind, _, name = self.home.partition(":")
            return f"the {'row' if kind == 'projection' else 'state'} {self.key!r} of {name}"
        return f"the {'timer' if self.kind == 'timer' else 'outcome of the call'} {self.key!r} of {self.home}"


def read_location(text: str) -> Location:
    return Location(*json.loads(text))


def of_event(ref: str, version: int) -> Location:
    return Location("event", ref, "", version)


def of_timer(record: TimerRecord) -> Location:
    return Location("timer", record.ref, record.id, 0)


def of_outcome(call: CallId) -> Location:
    return Location("outcome", call.ref, call.id, call.position)


def of_row(table: str, key: str) -> Location:
    """It stands for the row of a rebuild under that key too, since the two tables may swap at any time."""
    return Location("row", table, key, 0)
