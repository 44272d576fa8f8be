"""format_1.sql is a dump of a store of format version 1. Every later release must open it, so it never changes."""

import enum
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    AlreadyCancelled,
    AlreadyExecuted,
    App,
    Command,
    ContextKey,
    Domain,
    Event,
    ManualClock,
    ProcessManager,
    Projection,
    Rejection,
    SQLiteStore,
    policy,
)


class Speed(enum.Enum):
    FAST = "fast"


@frozen
class Label:
    code: UUID
    price: Decimal
    speed: Speed
    window: tuple[date, time, timedelta]
    printed: datetime
    place: str | int | None
    weights: dict[str, float]
    seal: bytes


@frozen
class Post(Command):
    label: Label


@frozen
class Chase(Command):
    pass


@frozen
class Posted(Event):
    label: Label


@frozen
class Chased(Event):
    by: str


@frozen
class AlreadyPosted(Rejection):
    price: Decimal


Clerk = ContextKey("Clerk", str)
Parcel = Aggregate("Parcel", initial=tuple)
Prices = Projection("Prices", row=Decimal)
Tracking = ProcessManager("Tracking", initial=int)
prices = Prices.query(dict)


@Parcel.decide
def post(state, command: Post) -> Posted | AlreadyPosted:
    return AlreadyPosted(state[0].label.price) if state else Posted(command.label)


@Parcel.decide
def chase(state, command: Chase, ctx) -> Chased:
    return Chased(ctx[Clerk])


@Parcel.evolve
def remember(state, event: Posted | Chased):
    return (*state, event)


@Prices.on
def add(rows, event: Posted):
    rows["total"] = rows.get("total", 0) + event.label.price


@policy
def follow_up(event: Posted, ctx):
    ctx.send(ctx.source, Chase(), context={Clerk: "at once"})
    ctx.schedule(ctx.source, Chase(), after="1 day", command_id="chase", context={Clerk: "a day later"})


@Tracking.on
def track(state, event: Chased, ctx) -> int:
    if event.by == "a day later":
        ctx.complete()
    return state + 1


Mail = Domain(
    "Mail",
    aggregates=[Parcel],
    projections=[Prices],
    policies=[follow_up],
    process_managers=[Tracking],
    context=[Clerk],
)
LABEL = Label(
    UUID(int=1),
    Decimal("4.50"),
    Speed.FAST,
    (date(2026, 1, 2), time(9, 30), timedelta(hours=2)),
    datetime(2026, 1, 1, 1, tzinfo=ZoneInfo("Europe/Oslo")),
    7,
    {"box": 1.5},
    b"\x00\xff",
)
chased, cancelled, waiting = map(Parcel.ref, ("chased", "cancelled", "waiting"))


@pytest.fixture
def app(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        connection.executescript(Path(__file__).with_name("format_1.sql").read_text())
    with App(Mail, store=SQLiteStore(tmp_path / "store.db"), clock=ManualClock("2026-01-02T12:00:00Z")) as app:
        yield app


def test_events_rows_and_processes_are_all_there(app):
    assert repr(app.events(chased)) == repr([Posted(LABEL), Chased("at once"), Chased("a day later")])
    assert app.query(prices) == {"total": Decimal("13.50")}
    assert [app.process(Tracking, ref.id) for ref in (chased, cancelled, waiting)] == [2, 1, None]


def test_command_ids_are_remembered(app):
    assert app.send(chased, Post(LABEL), command_id="first").events == [Posted(LABEL)]
    with pytest.raises(ValueError, match="already stands for Post"):
        app.send(chased, Chase(), command_id="second")
    with pytest.raises(AlreadyPosted, match=r"4\.50"):
        app.send(chased, Post(LABEL), command_id="second")


def test_timers_that_ended_are_remembered(app):
    with pytest.raises(AlreadyExecuted):
        app.unschedule(chased, "chase")
    with pytest.raises(AlreadyCancelled):
        app.unschedule(cancelled, "chase")


def test_a_reaction_that_crashed_repeats_no_call_and_its_timer_fires(app):
    assert app.get_lag().subscribers["policy"].lag == 2
    app.process_until_idle()
    assert [(timer.ref, timer.at) for timer in app.timers()] == [(waiting, datetime(2026, 1, 3, tzinfo=UTC))]
    app.clock.advance("1 day")
    app.send(chased, Chase(), context={Clerk: "after the process completed"})
    app.process_until_idle()
    assert app.events(waiting) == [Posted(LABEL), Chased("at once"), Chased("a day later")]
    assert (app.process(Tracking, "waiting"), app.process(Tracking, "chased")) == (2, 2)
