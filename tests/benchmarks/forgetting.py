"""Forgetting one customer among many, beside a sender. `python -m tests.benchmarks.forgetting EVENTS` tries a size."""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Annotated

from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event, Personal
from tests.core.stores.processes import store_at
from tests.postgres import Server, programs

EVENTS_OF_A_CUSTOMER = 20
EVENTS_OF_A_COMMAND = 1000


@frozen
class Import(Command):
    first: int
    count: int
    customers: int


@frozen
class Ordered(Event):
    customer: str
    address: Annotated[str | None, Personal("customer")]


Batch = Aggregate("Batch", initial=int)


@Batch.decide
def take_in(state, command: Import) -> list[Ordered]:
    numbers = range(command.first, command.first + command.count)
    return [Ordered(f"c-{number % command.customers}", f"{number} Analytical Row") for number in numbers]


@Batch.evolve
def ordered(state, event: Ordered):
    return state + 1


Shop = Domain("Shop", aggregates=[Batch])


def longest_send_during(app, work):
    """The seconds that the work took, and those of the slowest command meanwhile."""
    done = threading.Event()
    waits = []

    def send():
        while not done.wait(0.005):
            start = time.perf_counter()
            app.send(Batch.ref("live"), Import(0, 1, 1))
            waits.append(time.perf_counter() - start)

    sender = threading.Thread(target=send)
    sender.start()
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    done.set()
    sender.join()
    return seconds, max(waits, default=0)


def measure(name, place, events):
    with App(Shop, store=store_at(place)) as app, App(Shop, store=store_at(place)) as operator:
        for first in range(0, events, EVENTS_OF_A_COMMAND):
            app.send(Batch.ref(str(first)), Import(first, EVENTS_OF_A_COMMAND, events // EVENTS_OF_A_CUSTOMER))
        for which, customer in ("first", "c-1"), ("next", "c-2"):
            counts = []
            seconds, wait = longest_send_during(app, lambda: counts.append(operator.forget(customer)))  # noqa: B023
            assert counts == [EVENTS_OF_A_CUSTOMER]
            yield (
                f"{name}, {events:,} events, the {which} forget: {seconds:.2f} s, "
                f"the slowest command meanwhile {wait:.2f} s (limit 1 s each)"
            )


def forgetting(folder, events=1_000_000):
    yield from measure("SQLite", folder / "shop.db", events)
    if programs():
        with Server(durable=True) as server:
            yield from measure("PostgreSQL", f"{server.url}#shop", events)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*forgetting(Path(scratch), int(sys.argv[1])), sep=os.linesep)
