"""Statements on their way to the server, and text on its way there and back."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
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
# A statement that is too large for a part sends each value above this size ahead. The widest row then fits.
_LONG_BYTES = 400
_PIECE_BYTES = 7500
# Each piece copies the setting that it is added to, and each setting slows the server a little for good.
_PIECES_IN_A_SETTING = 32
# With IS NULL, the server does not send the setting back.
_START_SETTING = "SELECT set_config(?, ?, true) IS NULL"
_EXTEND_SETTING = "SELECT set_config(?, current_setting($1) || ?, true) IS NULL"
_JOIN_SETTINGS = "array_to_string(ARRAY(SELECT current_setting('{}' || n) FROM generate_series(0, ?) n), '')"

Rows = list[Any]
Receiver = Callable[[Rows], None]
Settings = Mapping[str, str]
Values = Sequence[Buffer | None]


class Statement(NamedTuple):
    sql: bytes
    values: Values
    # Where there is none, the server infers it.
    types: Sequence[int] | None
    has_receiver: bool


# What goes to the socket in one write.
Part = list[Statement]


class Batch:
    """Changes wait here for the next question or the commit, so that a write takes few round trips."""

    __slots__ = ("_dumper", "_room", "error", "may_take_long", "parts", "patience", "receivers", "value_count")

    def __init__(self) -> None:
        # Otherwise a server that does not answer in time is given up.
        self.may_take_long = False
        # The seconds that are in time, if not the usual ones.
        self.patience: float | None = None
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
        values, types = self._dump(parameters)
        self._add(sql, values, types, receiver)

    def set_locally(self, settings: Settings, *more_calls: str) -> None:
        """Until the transaction ends. SET LOCAL takes no parameters, and logs a warning where there was no BEGIN."""
        calls = ", ".join([*(f"set_config('{name}', ?, true)" for name in settings), *more_calls])
        self.add(f"SELECT {calls}", list(settings.values()))

    def add_insert(self, table: str, rows: Sequence[Sequence[object]], on_conflict: str) -> None:
        """Each statement takes as many rows as fit in a part."""
        width = len(rows[0])
        values, types = self._dump([value for row in rows for value in row])
        row_marks = f"({', '.join('?' * width)})"

        def sql_for(row_count: int) -> str:
            return f"INSERT INTO {table} VALUES {', '.join([row_marks] * row_count)} {on_conflict}"

        def add_values(start: int, end: int) -> None:
            self._add(sql_for((end - start) // width), values[start:end], types[start:end], None)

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

    def _dump(self, parameters: Sequence[object]) -> tuple[Values, Sequence[int]]:
        """Gives each as bytes, and the type of each."""
        if not parameters:
            return (), ()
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

    def _add(self, sql: str, values: Values, types: Sequence[int] | None, receiver: Receiver | None) -> None:
        self.value_count += len(values)
        if receiver:
            self.receivers.append(receiver)
        text = _numbered(sql) if values else sql.encode()
        size = _STATEMENT_BYTES + len(text) + _size_of(values)
        if size > _PART_BYTES and values:
            text, values = self._send_long_values_ahead(sql, values)
            size = _STATEMENT_BYTES + len(text) + _size_of(values)
            # A new part has room for the commit too, so an append's lock does not wait for another write.
            self._room = 0
        self._place(Statement(text, values, types, receiver is not None), size)

    def _send_long_values_ahead(self, sql: str, values: Values) -> tuple[bytes, Values]:
        """They go in pieces, into settings of the transaction. Gives the statement that reads them from there."""
        sql, *after_marks = sql.split("?")
        short_values = []
        for number, (value, after_mark) in enumerate(zip(values, after_marks, strict=True)):
            if value is None or len(value) <= _LONG_BYTES:
                sql += "?" + after_mark
                short_values.append(value)
            else:
                prefix = f"bounda.value_{number}_"
                last_setting = self._add_pieces(prefix, bytes(value))
                sql += _JOIN_SETTINGS.format(prefix) + after_mark
                short_values.append(str(last_setting).encode())
        return _numbered(sql), short_values

    def _add_pieces(self, prefix: str, value: bytes) -> int:
        """The settings are numbered from 0, after the prefix. Gives the number of the last."""
        setting = 0
        for number, piece in enumerate(_pieces(value)):
            setting, pieces_before = divmod(number, _PIECES_IN_A_SETTING)
            sql = _EXTEND_SETTING if pieces_before else _START_SETTING
            self._add(sql, [f"{prefix}{setting}".encode(), piece], None, None)
        return setting

    def _place(self, statement: Statement, size: int) -> None:
        if size > self._room:
            self.parts.append([])
            self._room = _PART_BYTES
        self.parts[-1].append(statement)
        self._room -= size


def _pieces(text: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(text):
        end = start + _PIECE_BYTES
        # The server takes only whole characters. In UTF-8, these bytes continue one.
        while end < len(text) and 0x80 <= text[end] < 0xC0:
            end -= 1
        yield text[start:end]
        start = end


def _size_of(values: Values) -> int:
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
