"""What failures in large numbers cost. A backlog is built in a process of its own, so that its peak memory shows."""

import itertools
import logging
import subprocess
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path

from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event, ManualClock, MemoryStore, Retry, SQLiteStore, policy

from .measure import in_turn, peak_megabytes

START = "2026-01-01T00:00:00Z"
Outbox = Aggregate("Outbox", initial=int)


@frozen
class Post(Command):
    letters: int
    deliverable: bool


@frozen
class Jam(Command):
    pass


@frozen
class Posted(Event):
    deliverable: bool


@Outbox.decide
def post(state, command: Post) -> list[Posted]:
    return [Posted(command.deliverable)] * command.letters


@Outbox.decide
def jam(state, command: Jam) -> None:
    raise OSError("the franking machine is jammed")


@Outbox.evolve
def posted(state, event: Posted):
    return state


@policy(retry=Retry(attempts=1))
def deliver(event: Posted):
    if not event.deliverable:
        raise ConnectionError("the mail server is down")


Mail = Domain("Mail", aggregates=[Outbox], policies=[deliver])


def with_backlog(store, queues, letters):
    """An app with one parked delivery in each of these queues, and the other letters waiting behind it."""
    app = App(Mail, clock=ManualClock(START), store=store)
    for number in range(queues):
        app.send(Outbox.ref(str(number)), Post(letters, deliverable=False))
    app.process_until_idle()
    return app


def healthy_work(app):
    app.send(Outbox.ref("healthy"), Post(1, deliverable=True))
    app.process_until_idle()


def compare(folder, kind, shape):
    def store(name):
        return MemoryStore() if kind == "memory" else SQLiteStore(Path(folder, f"{shape}-{name}.db"))

    sizes = {"parked": [(100, 1), (100_000, 1)], "waiting": [(1, 100), (1, 100_000)]}[shape]
    with with_backlog(store("few"), *sizes[0]) as few, with_backlog(store("many"), *sizes[1]) as many:
        small, large = in_turn(partial(healthy_work, few), partial(healthy_work, many), rounds=11, repeat=100)
        assert sum(1 + failure.waiting for failure in many.failures()) == 100_000
    print(
        f"a healthy queue takes {large * 1e6:.0f} us for an event, and {small * 1e6:.0f} us beside 100: "
        f"{large / small:.1f}x (target 1x); peak {peak_megabytes():.0f} MB, with failures() (limit 200 MB)"
    )


def backlog(folder):
    for kind, shape in itertools.product(("memory", "SQLite"), ("parked", "waiting")):
        command = [sys.executable, "-m", __name__, str(folder), kind, shape]
        figures = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).strip()
        yield f"100,000 {shape} deliveries, {kind}: {figures}"


def with_failing_timers(path, count, apart):
    app = App(Mail, clock=ManualClock(START), store=SQLiteStore(path))
    for number in range(count):
        app.schedule(Outbox.ref(str(number)), Jam(), after=number * apart)
    app.clock.advance("1 day")
    return app


def failing_timers(folder):
    logging.disable(logging.ERROR)
    try:
        with (
            with_failing_timers(folder / "together.db", 20_000, timedelta(0)) as one,
            with_failing_timers(folder / "apart.db", 20_000, timedelta(seconds=1)) as other,
        ):
            together, apart = in_turn(one.poll, other.poll, rounds=3)
    finally:
        logging.disable(logging.NOTSET)
    yield (
        f"a poll of 20,000 failing timers on SQLite: {together:.1f} s with one due time, {apart:.1f} s with distinct "
        f"times: {together / apart:.1f}x (target 1x)"
    )


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    compare(*sys.argv[1:])
