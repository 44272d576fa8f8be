"""`bounda verify` on a store with an instance, an outcome and a row for every event, which is the most for its memory.

`python -m tests.benchmarks.verify EVENTS` runs it at another size.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from attrs import frozen

from bounda_cli._main import main
from bounda_core import Aggregate, App, Command, Domain, Event, Projection
from bounda_core._runtime.app import runtime_of
from bounda_core._stores.records import FROM_A_CALLER, CallId
from tests.core.stores.processes import store_at
from tests.postgres import Server, programs

from .measure import peak_megabytes

ROOT = Path(__file__).parents[2]
_EVENTS_IN_A_WRITE = 1000


@frozen
class Register(Command):
    name: str


@frozen
class Registered(Event):
    name: str


Customer = Aggregate("Customer", initial=str)
Names = Projection("Names", row=Registered)


@Customer.decide
def register(state, command: Register) -> Registered:
    return Registered(command.name)


@Customer.evolve
def registered(state, event: Registered):
    return event.name


@Names.on
def name(rows, event: Registered, recorded):
    rows[recorded.source.id] = event


Customers = Domain("Customers", aggregates=[Customer], projections=[Names])


def app():
    return App(Customers, store=store_at(os.environ["PLACE"]))


def fill(place, events):
    """One command is sent, and its records are copied for the other instances, which is far quicker."""
    with App(Customers, store=store_at(place)) as filled:
        filled.send(Customer.ref("0"), Register("Ada Lovelace"), command_id="register")
        storage = runtime_of(filled).environment.storage
        [first] = storage.events.of("Customer/0", 0)
        outcome = storage.outcomes.get(CallId(FROM_A_CALLER, first.ref, first.command_id))

        def add(start):
            for number in range(start, min(events, start + _EVENTS_IN_A_WRITE)):
                ref = f"Customer/{number}"
                storage.events.append(ref, 0, [(first.name, first.data)], first.at, first.command_id, False)
                storage.outcomes.put(CallId(FROM_A_CALLER, ref, first.command_id), outcome)

        for start in range(1, events, _EVENTS_IN_A_WRITE):
            storage.write(add, start, durable=False)
        filled.process_until_idle()


def run_and_tell_the_peak():
    status = main(["--app", f"{__name__}:app", "verify", "--json"])
    print(peak_megabytes(), file=sys.stderr)
    sys.exit(status)


def measure(store, place, events):
    fill(place, events)
    program = "from tests.benchmarks.verify import run_and_tell_the_peak as run; run()"
    environment = os.environ | {"PLACE": str(place)}
    started = time.perf_counter()
    ended = subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=environment, capture_output=True, check=True)
    seconds = time.perf_counter() - started
    checked = json.loads(ended.stdout)["checked"]
    assert {checked[unit] for unit in ("events", "instances", "outcomes", "rows")} == {events}
    figures = f"{seconds:.1f} s, peak {float(ended.stderr):.0f} MB (limit 200 MB)"
    return f"verify on {store}, {events:,} events, instances, outcomes and rows: {figures}"


def verify(folder, events=1_000_000):
    yield measure("SQLite", folder / "verified.db", events)
    if programs():
        with Server() as server:
            yield measure("PostgreSQL", f"{server.url}#verified", events)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*verify(Path(scratch), int(sys.argv[1])), sep="\n")
