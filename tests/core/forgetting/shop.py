"""A domain that puts an address in every place that a store has, in releases with and without the mark."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import psycopg
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    ContextKey,
    Domain,
    Event,
    Personal,
    ProcessManager,
    Projection,
    Rejection,
    Retry,
    SQLiteStore,
    policy,
)

ADA = "12 Analytical Row"
BOB = "1 Other Street"


def release(marked=True, hook=lambda where, value: None, with_labels=True, lane=None):
    """`hook` is called by each handler, and by `evolve`, with the address that it has."""
    Address = Annotated[str | None, Personal("customer")] if marked else str | None

    @frozen
    class Place(Command):
        customer: str
        address: Address

    @frozen
    class Remind(Command):
        customer: str
        address: Address

    @frozen
    class Placed(Event):
        customer: str
        address: Address

    @frozen
    class Reminded(Event):
        customer: str
        address: Address

    @frozen
    class Taken(Rejection):
        customer: str
        address: Address

    @frozen
    class Label:
        customer: str = ""
        address: Address = None

    Order = Aggregate("Order", initial=tuple)
    Labels = Projection("Labels", row=Label, indexes=["address"])
    Shipping = ProcessManager("Shipping", initial=Label, retry=Retry(attempts=1), lane=lane)
    Caller = ContextKey("Caller", Label)

    @Order.decide
    def place(state, command: Place, ctx) -> Placed | Taken:
        if command.customer == "guest":
            ctx[Caller]
        return Taken(*state[0]) if state else Placed(command.customer, command.address)

    @Order.decide
    def remind(state, command: Remind) -> Reminded:
        hook("decide", command.address)
        return Reminded(command.customer, command.address)

    @Order.evolve
    def evolved(state, event: Placed | Reminded):
        hook("evolve", event.address)
        return (*state, (event.customer, event.address))

    @Labels.on
    def label(rows, event: Placed, recorded):
        hook("projection", event.address)
        rows[recorded.source.id] = Label(event.customer, event.address)

    @Labels.query
    def at(rows, address):
        return list(rows.where(address=address))

    @policy(lane=lane)
    def follow_up(event: Placed, ctx):
        hook("policy", event.address)
        reminder = Remind(event.customer, event.address)
        ctx.send(Order.ref(f"copy-{ctx.source.id}"), reminder)
        ctx.schedule(ctx.source, reminder, after="1 day", context={Caller: Label(event.customer, event.address)})
        hook("policy's end", event.address)

    @Shipping.on
    def ship(state, event: Placed) -> Label:
        hook("process", event.address)
        return Label(event.customer, event.address)

    domain = Domain(
        "Shop",
        aggregates=[Order],
        projections=[Labels] if with_labels else [],
        policies=[follow_up],
        process_managers=[Shipping],
        context=[Caller],
    )
    return SimpleNamespace(**locals(), o1=Order.ref("1"), o2=Order.ref("2"), o3=Order.ref("3"))


SHOP = release()


def app():
    """For the command line."""
    return App(SHOP.domain, store=SQLiteStore("shop.db"))


def raw(place):
    """The bytes of a SQLite file and its log, or of a dump of every table in a PostgreSQL schema."""
    url, _, schema = str(place).rpartition("#")
    if not url.startswith("postgres"):
        return b"".join(map(read_beside_sqlite, [Path(place), Path(f"{place}-wal")]))
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema]).fetchall()
        rows = [connection.execute(f"SELECT * FROM {schema}.{table}").fetchall() for (table,) in tables]
    return repr(rows).encode()


_kept_open = []


def read_beside_sqlite(path):
    """Closing the main file would take away this process's locks on it, so that waits until the test ends."""
    if not path.exists():
        return b""
    _kept_open.append(path.open("rb"))
    return _kept_open[-1].read()


def close_what_was_read():
    while _kept_open:
        _kept_open.pop().close()


def is_whole(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
