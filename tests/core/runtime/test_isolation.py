"""One failure neither hides nor spreads, and what somebody does with a value later does not reach the store."""

import asyncio
import logging
import threading

import pytest
from attrs import frozen

from bounda_core import (
    Aggregate,
    App,
    Command,
    DefinitionError,
    Event,
    HandlerFailed,
    Projection,
    Rejection,
    SQLiteStore,
    StoreError,
    policy,
)
from tests.lab import Drip, Filled, Intake, Outage, a, b, intake, lab, raises

from .support import NEVER, ONCE, Gauge, drip, wait_until


@frozen
class Write(Command):
    words: list[str]


@frozen
class Call(Command):
    pass


@frozen
class Written(Event):
    words: list[str]


@frozen
class Unwanted(Rejection):
    words: list[str]


Book = Aggregate("Book", initial=tuple)
book = Book.ref("b")


@Book.decide
def write(state, command: Write) -> Written | Unwanted:
    return Unwanted(command.words) if "no" in command.words else Written(command.words)


@Book.evolve
def written(state, event: Written):
    return (*state, event.words)


def calling(function):
    """An aggregate whose decide calls this."""
    aggregate = Aggregate("Bell", initial=int)

    @aggregate.decide
    def call(state, command: Call) -> None:
        function()

    return aggregate


def test_changing_a_list_that_was_sent_or_given_back_changes_nothing(boot):
    @policy(retry=ONCE)
    def refuse(event: Written):
        raise OSError

    app, words = boot(Book, refuse), ["yes"]
    receipt = app.send(book, Write(words), command_id="once")
    app.process_until_idle()
    again = app.send(book, Write(["yes"]), command_id="once")
    for holder in (receipt.events[0], again.events[0], app.events()[0], app.failures()[0].event):
        holder.words.append("later")
    words.append("later")
    receipt.events.clear()
    assert app.state(book) == boot(Book).state(book) == (["yes"],)
    assert app.events() == app.send(book, Write(["yes"]), command_id="once").events == [Written(["yes"])]


def test_changing_a_list_in_a_rejection_does_not_change_its_repeat(boot):
    app = boot(Book)
    for _ in range(3):
        with pytest.raises(Unwanted) as caught:
            app.send(book, Write(["no"]), command_id="once")
        assert caught.value.words == ["no"]
        caught.value.words.append("later")


@pytest.mark.parametrize(
    "answer",
    [
        lambda rows: (rows[key] for key in ("a", "b") if key in rows),
        lambda rows: map(rows.get, rows),
        lambda rows: rows.values(),
    ],
    ids=["generator", "map", "view"],
)
def test_a_lazy_answer_is_of_the_rows_when_it_was_asked(boot, answer):
    last = Projection("Last", row=int)
    query = last.query(answer)

    @last.on
    def note(rows, event: Filled, recorded):
        rows[recorded.source.id] = event.litres

    drip(app := boot(last), a, 1)
    app.process_until_idle()
    early = app.query(query)
    drip(app, a, 2)
    drip(app, b, 3)
    app.process_until_idle()
    assert (list(early), list(app.query(query))) == ([1], [2, 3])


def failing(kind, outage):
    if kind == "timer":
        return calling(outage)
    gauge = Gauge()
    gauge.read = outage
    return getattr(gauge, kind)()


def start_failing(app, kind, part):
    app.schedule(part.ref("x"), Call(), after="0s") if kind == "timer" else drip(app, a, 1)


kinds = pytest.mark.parametrize("kind", ["policy", "process_manager", "projection", "timer"])


@kinds
@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, KeyboardInterrupt])
def test_in_the_worker_any_exception_is_a_failure_of_its_handler(boot, caplog, kind, error):
    part = failing(kind, outage := Outage(error))
    with boot(part) as app:
        app.start(NEVER)
        start_failing(app, kind, part)
        wait_until(lambda: app.failures() and caplog.text)
        assert app.failures()[0].error == f"{error.__name__}: the line is down"
        outage.over = True
        wait_until(lambda: not app.failures())
        assert (app.get_lag().timer_failures, app.timers()) == ([], [])
    assert f"{error.__name__}: the line is down" in caplog.text


@kinds
@pytest.mark.parametrize(
    ("error", "raised", "listed"),
    [
        (asyncio.CancelledError, HandlerFailed, 1),
        (SystemExit, SystemExit, 0),
        (KeyboardInterrupt, KeyboardInterrupt, 0),
    ],
)
def test_in_a_callers_thread_a_request_to_exit_is_no_failure(boot, kind, error, raised, listed):
    part = failing(kind, outage := Outage(error))
    start_failing(app := boot(part), kind, part)
    with pytest.raises(raised):
        app.process_until_idle()
    assert len(app.failures()) == listed
    outage.over = True
    app.process_until_idle()
    assert (app.failures(), app.timers(), app.get_lag().max_lag) == ([], [], 0)


def test_a_key_that_cannot_be_stored_stops_only_its_own_cursor(tmp_path, clock):
    names, gauge = Projection("Names", row=int), Gauge()

    @names.on
    def note(rows, event: Filled):
        rows["\ud800"] = 1

    domain = lab(names, Intake, gauge.policy(), Gauge().process_manager(key=lambda recorded: "\ud800", retry=ONCE))
    with App(domain, clock=clock, store=SQLiteStore(tmp_path / "store.db")) as app:
        drip(app, a, 1)
        app.schedule(a, Drip((2,)), after="0s")
        with raises(HandlerFailed, "is not valid text"):
            app.process_until_idle()
        assert [(failure.handler, failure.status) for failure in app.failures()] == [
            ("Names", "blocking"),
            ("Gauge", "blocking"),
        ]
        assert (app.query(intake, "a"), gauge.seen) == (3, [1, 2])


def test_an_error_whose_text_cannot_be_made_or_stored_is_still_listed(boot, caplog):
    # pytest-xdist cannot send a captured log that is not valid text.
    caplog.set_level(logging.CRITICAL, "bounda_core")

    class Mute(Exception):
        def __str__(self):
            raise ValueError

    @policy(retry=ONCE)
    def odd(event: Filled, ctx):
        raise Mute if ctx.source == a else OSError("\0 \ud800")

    app = boot(odd)
    drip(app, a, 1)
    drip(app, b, 1)
    app.process_until_idle()
    assert [failure.error for failure in app.failures()] == ["Mute: <its str raised ValueError>", "OSError: \0 \\ud800"]


@pytest.mark.parametrize("caller", ["send", "timer"])
def test_stop_inside_decide_ends_the_worker_without_waiting_for_it(boot, caller):
    before, bell = set(threading.enumerate()), calling(lambda: app.stop())
    with boot(bell, Intake) as app:
        app.start("1 ms")
        drip(app, a, 1)
        app.send(bell.ref("x"), Call()) if caller == "send" else app.schedule(bell.ref("x"), Call(), after="0s")
        wait_until(lambda: set(threading.enumerate()) <= before)
        assert (app.timers(), app.failures()) == ([], [])


@pytest.mark.parametrize("lane", [None, "mail"])
def test_stop_inside_a_reaction_ends_the_worker_after_that_event(boot, lane):
    before, seen = set(threading.enumerate()), []

    @policy(lane=lane)
    def halt(event: Filled):
        seen.append(event.litres)
        app.stop()

    with boot(halt) as app:
        drip(app, a, 1, 2)
        app.start()
        wait_until(lambda: set(threading.enumerate()) <= before)
        assert seen == [1]
        app.process_until_idle()
    assert seen == [1, 2]


HUGE = "x" * 1_000_000


@pytest.mark.parametrize("rule", [None, ONCE])
def test_the_report_of_a_failure_stays_short_with_a_huge_event_and_error(boot, caplog, rule):
    @policy(retry=rule)
    def choke(event: Written):
        raise OSError(event) from KeyError(event)

    app, texts = boot(Book, choke), []
    app.send(book, Write([HUGE]))
    app.poll()
    try:
        app.process_until_idle()
    except HandlerFailed as error:
        texts.append(str(error))
    [failure] = app.failures()
    texts += [failure.error, failure.traceback, repr(failure), *caplog.messages]
    assert max(map(len, texts)) < 20_000


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda app: app.send(Write([HUGE]), book), TypeError),
        (lambda app: app.send(a, Write([HUGE])), DefinitionError),
        (lambda app: app.send(book, Write([HUGE]), command_id="used"), ValueError),
        (lambda app: app.query(Write([HUGE])), TypeError),
        (lambda app: app.skip(HUGE), LookupError),
    ],
)
def test_the_error_for_a_wrong_call_stays_short_with_a_huge_value(boot, call, error):
    app = boot(Book)
    app.send(book, Write([]), command_id="used")
    with pytest.raises(error) as caught:
        call(app)
    assert len(str(caught.value)) < 5_000


def test_the_error_for_a_huge_value_that_cannot_be_stored_stays_short(tmp_path):
    with App(lab(Book), store=SQLiteStore(tmp_path / "store.db")) as app, pytest.raises(StoreError) as caught:
        app.send(book, Write([HUGE, HUGE.encode()]))
    assert len(str(caught.value)) < 5_000
