"""Statements on their way to the server, and text on its way there and back."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat, Transformer

# PostgreSQL's text cannot hold NUL. These stand for it and for their own first character, and sort as those do.
_ESCAPE = str.maketrans({"\0": "\1\1", "\1": "\1\2"})
_ESCAPED = re.compile("\1([\1\2])")

# libpq writes to the socket by itself once it holds 8,192 bytes. A part stays below that: pipeline.py says why.
_PART_BYTES = 8000
# The most that the protocol adds to a statement, and to each of its values.
_STATEMENT_BYTES = 50
_VALUE_BYTES = 10
# The most that a value adds to the text of an insert, as in `($999), `.
_MARK_BYTES = 8

Rows = list[Any]
Receiver = Callable[[Rows], None]
Settings = Mapping[str, str]


class Step(Enum):
    """A statement that is larger than a part goes in two steps: its text, and then its values."""

    WHOLE = auto()
    TEXT = auto()
    VALUES = auto()


class Statement(NamedTuple):
    step: Step
    sql: bytes
    values: Sequence[Buffer | None]
    types: Sequence[int]
    has_receiver: bool


# What goes to the socket in one write.
Part = list[Statement]


class Batch:
    """Changes wait here for the next question or the commit, so that a write takes few round trips."""

    __slots__ = ("_dumper", "_room", "error", "may_take_long", "parts", "receivers", "value_count")

    def __init__(self) -> None:
        # Otherwise a server that does not answer in time is given up.
        self.may_take_long = False
        self.parts: list[Part] = []
        # Who is to get the rows, for each statement that has a receiver.
        self.receivers: list[Receiver] = []
        self.value_count = 0
        # Why a value cannot be sent. It fails the whole batch, as an error of the server's does.
        self.error: Exception | None = None
        self._dumper = Transformer()
        # The bytes that are left in the last part.
        self._room = 0

    def add(self, sql: str, parameters: Sequence[object] = (), receiver: Receiver | None = None) -> None:
        """With no parameters the text goes as it is, so a name in it may have a question mark."""
        if parameters:
            values, types = self._dump(parameters)
            self._add(_numbered(sql), values, types, receiver)
        else:
            self._add(sql.encode(), (), (), receiver)

    def set_locally(self, settings: Settings) -> None:
        """Until the transaction ends. SET LOCAL takes no parameters, and logs a warning where there was no BEGIN."""
        calls = ", ".join([f"set_config('{name}', ?, true)" for name in settings])
        self.add(f"SELECT {calls}", list(settings.values()))

    def add_insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None:
        """Each statement takes as many rows as fit in a part."""
        width = len(rows[0])
        values, types = self._dump([value for row in rows for value in row])
        row_marks = f"({', '.join('?' * width)})"

        def sql_for(row_count: int) -> str:
            return f"INSERT INTO {table} VALUES {', '.join([row_marks] * row_count)} {on_conflict}"

        def add_values(start: int, end: int) -> None:
            self._add(_numbered(sql_for((end - start) // width)), values[start:end], types[start:end], None)

        room = _PART_BYTES - _STATEMENT_BYTES - len(sql_for(0))
        first = 0
        size = 0
        for start in range(0, len(values), width):
            row_size = _size_of(values[start : start + width]) + width * _MARK_BYTES
            if size and size + row_size > room:
                add_values(first, start)
                first = start
                size = 0
            size += row_size
        add_values(first, len(values))

    def _dump(self, parameters: Sequence[object]) -> tuple[Sequence[Buffer | None], Sequence[int]]:
        """Gives each as bytes, and the type of each."""
        escaped = [
            value.translate(_ESCAPE) if isinstance(value, str) and ("\0" in value or "\1" in value) else value
            for value in parameters
        ]
        try:
            values = self._dumper.dump_sequence(escaped, [PyFormat.TEXT] * len(escaped))
        except (psycopg.Error, UnicodeEncodeError) as error:
            self.error = self.error or error
            return (), ()
        return values, self._dumper.types or ()

    def _add(
        self, sql: bytes, values: Sequence[Buffer | None], types: Sequence[int], receiver: Receiver | None
    ) -> None:
        self.value_count += len(values)
        if receiver:
            self.receivers.append(receiver)
        size = _STATEMENT_BYTES + len(sql) + _size_of(values)
        if size <= _PART_BYTES:
            self._place(Statement(Step.WHOLE, sql, values, types, bool(receiver)), size)
        else:
            text_size = _STATEMENT_BYTES + len(sql) + len(types) * _VALUE_BYTES
            self._place(Statement(Step.TEXT, sql, (), types, False), text_size)
            self._place(Statement(Step.VALUES, sql, values, types, bool(receiver)), size)

    def _place(self, statement: Statement, size: int) -> None:
        if size > self._room:
            self.parts.append([])
            self._room = _PART_BYTES
        self.parts[-1].append(statement)
        self._room -= size


def _size_of(values: Sequence[Buffer | None]) -> int:
    return len(values) * _VALUE_BYTES + sum(map(len, filter(None, values)))


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    """The server's marks for parameters are $1, $2 and so on."""
    first, *rest = sql.split("?")
    return (first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))).encode()


def unescaped(rows: Rows) -> Rows:
    for row in rows:
        for value in row:
            if value.__class__ is str and "\1" in value:
                return [tuple(map(_unescaped, row)) for row in rows]
    return rows


def _unescaped(value: object) -> object:
    return _ESCAPED.sub(lambda match: chr(ord(match[1]) - 1), value) if isinstance(value, str) else value
