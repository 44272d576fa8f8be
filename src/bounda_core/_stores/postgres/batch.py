"""Statements on their way to the server, and text on its way there and back."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

# PostgreSQL's text cannot hold NUL. These stand for it and for their own first character, and sort as those do.
_ESCAPE = str.maketrans({"\0": "\1\1", "\1": "\1\2"})
_ESCAPED = re.compile("\1([\1\2])")
_VALUES = re.compile(r"(INSERT .*? VALUES )(\([?, ]+\))(.*)", re.DOTALL)
_ROWS_IN_AN_INSERT = 500

Rows = list[Any]


class Batch:
    """Changes wait here for the next question or the commit, so that a write takes few round trips."""

    __slots__ = ("parameters", "receivers", "statements")

    def __init__(self) -> None:
        self.statements: list[str] = []
        self.parameters: list[object] = []
        # Under the number of a statement, who is to get its rows.
        self.receivers: dict[int, Callable[[Rows], None]] = {}

    def add(self, sql: str, parameters: Sequence[object] = (), receiver: Callable[[Rows], None] | None = None) -> None:
        if receiver:
            self.receivers[len(self.statements)] = receiver
        self.statements.append(_marked(sql))
        self.parameters += [
            value.translate(_ESCAPE) if isinstance(value, str) and ("\0" in value or "\1" in value) else value
            for value in parameters
        ]

    def add_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        rows, insert = iter(rows), _VALUES.fullmatch(sql)
        while chunk := list(islice(rows, _ROWS_IN_AN_INSERT if insert else 1)):
            joined = f"{insert[1]}{', '.join([insert[2]] * len(chunk))}{insert[3]}" if insert else sql
            self.add(joined, [value for row in chunk for value in row])

    def add_verbatim(self, sql: str) -> None:
        """For one with a name in it, where a question mark is only that."""
        self.statements.append(sql.replace("%", "%%"))


@lru_cache(maxsize=256)
def _marked(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def unescaped(rows: Rows) -> Rows:
    for row in rows:
        for value in row:
            if value.__class__ is str and "\1" in value:
                return [tuple(map(_unescaped, row)) for row in rows]
    return rows


def _unescaped(value: object) -> object:
    return _ESCAPED.sub(lambda match: chr(ord(match[1]) - 1), value) if isinstance(value, str) else value
