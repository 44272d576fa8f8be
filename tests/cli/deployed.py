"""The apps that the tests operate. Their store is in the current folder, and their calls are lines of a file there."""

import os
from pathlib import Path

from bounda_core import App, ManualClock, PostgresStore, Projection, Retry, SQLiteStore, policy
from tests.lab import START, Emptied, Filled, Intake, empty_in_an_hour, lab

# It clears the screen, sets the window's title, goes back over the line, turns text round, and is markup to rich.
UNRULY = "\x1b[2J\x1b]0;title\x07\r\x9b\u202e[/bold][red]:smile:\nmore"


def call(name, ctx):
    """Notes the delivery's id. Fails, with the text of a file of that name, while there is one."""
    if Path(name).exists():
        raise ConnectionError(Path(name).read_bytes().decode())
    with Path("calls").open("a", encoding="utf-8") as file:
        print(name, ascii(ctx).removeprefix("<Reaction ").removesuffix(">"), file=file)


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


def break_down(name, why="the line is down"):
    Path(name).write_bytes(why.encode())


@policy(retry=Retry(attempts=2, wait="1 minute"), lane="mail")
def report(event: Filled, ctx):
    call("report", ctx)


@policy
def audit(event: Emptied, ctx):
    call("audit", ctx)


Fills = Projection("Fills", row=int)


@Fills.on
def count_fill(rows, event: Filled, recorded):
    if Path("Fills").exists():
        raise KeyError(Path("Fills").read_bytes().decode())
    rows[recorded.source.id] = rows.get(recorded.source.id, 0) + (10 if Path("tenfold").exists() else 1)


@Fills.query
def fills(rows):
    return dict(rows)


Works = lab(Intake, Fills, empty_in_an_hour, audit, report)


def app(domain=Works, store=None):
    """Its clock stands at the time in the file `now`."""
    clock = ManualClock(Path("now").read_text() if Path("now").exists() else START)
    return App(domain, store=store or SQLiteStore("lab.db"), clock=clock)


def wait(app, duration):
    app.clock.advance(duration)
    Path("now").write_text(app.clock.now().isoformat())


def without_report():
    return app(lab(Intake, Fills, empty_in_an_hour, audit))


def with_a_newcomer():
    return app(lab(Intake, Fills, empty_in_an_hour, audit, report, policy(report.function, name="newcomer")))


def eager():
    """As a module that is also the service's own."""
    print("starting up")
    made = with_a_newcomer()
    made.process_until_idle()
    made.poll()
    made.rebuild(Fills)
    made.start("1ms")
    return made


def on_postgres():
    return app(store=PostgresStore(os.environ["URL"], schema=os.environ["SCHEMA"]))


def in_memory():
    return App(Works)
