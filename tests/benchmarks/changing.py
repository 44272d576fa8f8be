"""Indexes, upcasters and rebuilds."""

import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

from attrs import frozen

from bounda_core import Aggregate, App, Command, Domain, Event, MemoryStore, Projection, SQLiteStore, upcast

from . import large_store
from .measure import in_turn, peak_megabytes
from .ours import Added

ROWS = 100_000


@frozen
class Row:
    venue: str
    status: int


def rows_domain(fields):
    """A row for each event. One in 2,000 has each status, so a page of 50 is spread over all of 100,000."""
    rows = Projection("Rows", row=Row, indexes=fields)

    @rows.on
    def keep(stored, event: Added, recorded):
        stored[f"{recorded.position:07}"] = Row(recorded.source.id, recorded.position % 2000)

    page = rows.query(lambda stored: stored.where(status=7).page())
    return Domain("Meters", aggregates=[large_store.BulkMeter], projections=[rows]), rows, page


def indexes(folder):
    for name, store in (("in memory", MemoryStore()), ("SQLite", SQLiteStore(folder / "rows.db"))):
        domain, _, scan = rows_domain([])
        plain = App(domain, store=store)
        for number in range(ROWS // 1000):
            plain.send(large_store.BulkMeter.ref(str(number)), large_store.AddMany())
        plain.process_until_idle()
        domain, _, page = rows_domain(["status"])
        started = time.process_time()
        indexed = App(domain, store=store)
        building = time.process_time() - started
        assert len(found := indexed.query(page)) == 50
        assert found == plain.query(scan)
        quick, slow = in_turn(partial(indexed.query, page), partial(plain.query, scan), rounds=7)
        yield (
            f"a page of 50 from {ROWS:,} rows, {name}: {quick * 1000:.2f} ms, the scan {slow * 1000:.0f} ms: "
            f"{slow / quick:.0f}x (target 100x); the index is built in {building:.1f} s"
        )
        store.close()


@frozen
class Pay(Command):
    pass


@frozen
class Paid(Event):
    payer: str
    amount: int
    currency: str


@frozen
class Sent(Event):
    payer: str
    cents: int


def till(event, upcasters=()):
    aggregate = Aggregate("Till", initial=int)

    @aggregate.decide
    def pay(state, command: Pay) -> list[type(event)]:
        return [event] * 20_000

    @aggregate.evolve
    def paid(state, it: type(event)):
        return state

    return Domain("Tills", aggregates=[aggregate], upcasters=upcasters), aggregate.ref("t")


def upcasters(folder):
    chain = [
        upcast(Paid, version=1, name="Sent")(lambda data: {"payer": data["payer"], "amount": data["cents"]}),
        upcast(Paid, version=2)(lambda data: {**data, "currency": "EUR"}),
    ]
    new, apps = Paid("ada", 5, "EUR"), []
    for name, stored, functions in (("old", Sent("ada", 5), chain), ("new", new, ())):
        domain, ref = till(stored)
        App(domain, store=(store := SQLiteStore(folder / f"{name}.db"))).send(ref, Pay())
        apps.append(App(till(new, functions)[0], store=store))
    assert apps[0].events() == apps[1].events()
    two, none = in_turn(*(app.events for app in apps), rounds=11)
    yield f"20,000 events through two upcasters: {two:.2f} s, with none {none:.2f} s: {two / none:.2f}x (limit 2x)"


def rebuild(folder):
    large_store.fill(path := folder / "large.db", 1_000_000)
    command = [sys.executable, "-m", __spec__.name, str(path)]
    figures = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).strip()
    yield f"1,000,000 events rebuilt into as many indexed rows, for the second time: {figures} (limit 200 MB)"


@frozen
class Ping(Command):
    pass


@frozen
class Pinged(Event):
    pass


def rebuild_while_sending(path):
    """In a process of its own, so that its peak memory shows. The second rebuild also has old rows to delete."""
    bell = Aggregate("Bell", initial=int)

    @bell.decide
    def ping(state, command: Ping) -> Pinged:
        return Pinged()

    @bell.evolve
    def pinged(state, event: Pinged):
        return state

    _, rows, page = rows_domain(["status"])
    domain = Domain("Meters", aggregates=[large_store.BulkMeter, bell], projections=[rows])
    with App(domain, store=SQLiteStore(path)) as app:
        app.rebuild(rows)
        waits, started = [], time.perf_counter()
        (thread := threading.Thread(target=app.rebuild, args=[rows])).start()
        while thread.is_alive():
            before = time.perf_counter()
            app.send(bell.ref("b"), Ping())
            waits.append(time.perf_counter() - before)
            assert len(app.query(page)) == 50
            time.sleep(0.05)
        seconds = time.perf_counter() - started
    print(
        f"{seconds:.0f} s, with {len(waits):,} commands meanwhile, of which the slowest took {max(waits):.2f} s; "
        f"peak {peak_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    rebuild_while_sending(sys.argv[1])
