"""All output. Users' text is made harmless here, so no other module prints.

rich is imported on use, since a monitor or a script, which has no terminal, would wait for it on every call.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import chain, islice
from typing import TextIO

import click

from bounda_core._operator import iso, printable

_NARROWEST_WRAP = 30
# rich takes milliseconds for a row, and an outage leaves thousands of failures.
_MOST_DRAWN = 300
# A longer table is printed as its rows come, and these first ones set the widths of its columns.
_MOST_MEASURED = 1000
_UNITS = (("d", 86_400), ("h", 3_600), ("m", 60), ("s", 1))


def _fitted(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def say(*lines: str) -> None:
    click.echo("\n".join(_fitted(line, sys.stdout) for line in lines))


def note(line: str) -> None:
    click.echo(_fitted(line, sys.stderr), err=True)


def say_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=iso))


def say_json_list(items: Iterable[object]) -> None:
    """As `say_json` would print a list of them, but one at a time."""
    is_first = True
    for item in items:
        text = json.dumps(item, indent=2, default=iso).replace("\n", "\n  ")
        click.echo(f"{'[' if is_first else ','}\n  {text}", nl=False)
        is_first = False
    click.echo("[]" if is_first else "\n]")


def say_source(lines: Iterable[str]) -> None:
    """In UTF-8 whatever the locale, since that is how Python will read it."""
    for line in lines:
        click.echo(printable(line).encode())


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Anywhere but on a terminal a row is one line, for grep. A column that is known to have no text is left out."""
    rest = iter(rows)
    first = [*islice(rest, _MOST_MEASURED)]
    may_have_more = len(first) == _MOST_MEASURED
    used = [index for index in range(len(headings)) if may_have_more or any(row[index] != "" for row in first)]

    def cells_of(row: Sequence[object]) -> list[str]:
        return [_fitted(str(row[index]), sys.stdout) for index in used]

    cells = [*map(cells_of, (headings, *first))]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if sys.stdout.isatty() and len(first) <= _MOST_DRAWN:
        _draw(cells, widths)
        return
    for row in chain(cells, map(cells_of, rest)):
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def _draw(cells: list[list[str]], widths: list[int]) -> None:
    """The widest column may wrap. If that is not enough, each row is a block, so that no id or name is cut in two."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # A Text is never read as markup or as the name of an emoji, as a str would be.
    console = Console()
    (headings, *rows) = [[*map(Text, row)] for row in cells]
    widest = max(widths)
    if sum(widths) - widest + min(widest, _NARROWEST_WRAP) + 2 * (len(widths) - 1) <= console.width:
        columns = (Column(it, overflow="fold", no_wrap=n != widths.index(widest)) for n, it in enumerate(headings))
        table = Table(*columns, box=None, pad_edge=False)
        for row in rows:
            table.add_row(*row)
    else:
        table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
        for row in rows:
            if table.row_count:
                table.add_row()
            for heading, cell in zip(headings, row, strict=True):
                if cell:
                    table.add_row(heading, cell)
    console.print(table)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of how much is done and how much there is, which draws a bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(_fitted(doing, sys.stderr), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def when(time: datetime) -> str:
    return iso(time.replace(microsecond=0))


def span(duration: timedelta) -> str:
    """Its two largest units, as in `2h 5m`."""
    left = int(duration.total_seconds())
    parts = list[str]()
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or f"{duration // timedelta(milliseconds=1)}ms"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"
