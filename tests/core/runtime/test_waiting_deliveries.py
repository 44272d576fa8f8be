"""Deliveries that cannot run yet through no fault of their own. They use up no attempt."""

from contextlib import closing, suppress
from threading import Event, Thread

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, HandlerFailed, Retry, StoreError, policy
from tests.core.runtime.support import ONCE, Gauge, drip, listed, wait_until
from tests.core.stores.processes import store_at
from tests.lab import Drip, Fill, Filled, Tank, a, b, lab, raises


class Asker:
    """A policy that asks a projection, which fails on the litres in `gauge.refuses`."""

    def __init__(self, *refuses, **options):
        self.gauge, self.answers = Gauge(*refuses), []
        self.projection = self.gauge.projection()
        keys = self.projection.query(lambda rows: [*map(int, rows)])

        @policy(**options)
        def ask(event: Filled, ctx):
            if event.litres < 10:
                with suppress(Exception):
                    self.answers.append((event.litres, ctx.attempt, event.litres in ctx.query(keys)))
            else:
                self.answers.append((event.litres, ctx.attempt, None))

        self.parts = self.projection, ask


@pytest.mark.parametrize("options", [{}, {"retry": ONCE}, {"lane": "other"}], ids=["plain", "rule", "lane"])
def test_a_query_waits_for_a_projection_that_has_not_reached_the_event(boot, options):
    asker = Asker(2, **options)
    app = boot(*asker.parts)
    drip(app, a, 1, 2, 11)
    drip(app, b, 12)
    with raises(HandlerFailed, "Readings failed on Filled(litres=2)"):
        app.process_until_idle()
    assert asker.answers == [(1, 1, True), (12, 1, None)]
    assert listed(app) == [("Readings", 2, "blocking", 2), ("ask", 2, "waiting", 1)]
    waiting = app.failures()[1]
    assert (waiting.attempts, "waits for the projection Readings" in waiting.error) == (0, True)
    asker.gauge.refuses.clear()
    app.process_until_idle()
    assert (asker.answers[2:], app.failures()) == ([(2, 1, True), (11, 1, None)], [])


@pytest.mark.parametrize("lane", [None, "other"])
def test_the_worker_runs_it_once_the_projections_failure_is_skipped(boot, lane):
    asker = Asker(1, lane=lane)
    with boot(*asker.parts) as app:
        drip(app, a, 1, 2)
        app.start("5ms")
        wait_until(lambda: len(app.failures()) == 2)
        app.skip(app.failures()[0].id)
        wait_until(lambda: len(asker.answers) == 2)
    assert asker.answers == [(1, 1, False), (2, 1, True)]


def test_it_runs_again_once_the_projection_is_retired(boot):
    asker, successor = Asker(1), Gauge()
    drip(app := boot(*asker.parts), a, 1)
    app.poll()
    app = boot(successor.policy("ask"))
    app.retire("Readings")
    app.process_until_idle()
    assert (successor.seen, app.failures()) == ([1], [])


@frozen
class Hold(Command):
    pass


def test_a_busy_store_uses_up_no_attempt_and_parks_nothing(place):
    Door, held, done, attempts = Aggregate("Door", initial=int), Event(), Event(), []

    @Door.decide
    def hold(state, command: Hold) -> None:
        if not held.is_set():
            held.set()
            done.wait(60)

    @policy(retry=Retry(attempts=1, on=ConnectionError))
    def knock(event: Filled, ctx):
        attempts.append(ctx.attempt)
        if len(attempts) == 1:
            holder.start()
            held.wait(60)
        try:
            ctx.send(Door.ref("d"), Hold())
        except StoreError as error:
            done.set()
            holder.join()
            raise RuntimeError("could not knock") from error

    with closing(store_at(place)) as other, App(lab(Door, knock), store=store_at(place, timeout=0.2)) as app:
        holder = Thread(target=App(lab(Door), store=other).send, args=[Door.ref("d"), Hold()])
        app.send(Tank.ref("t"), Fill())
        app.poll()
        assert [(failure.status, failure.attempts) for failure in app.failures()] == [("blocking", 0)]
        app.process_until_idle()
        assert (attempts, app.failures()) == ([1, 1], [])


def test_a_store_error_that_a_retry_cannot_mend_is_the_handlers_failure(place):
    @policy(retry=ONCE)
    def mistype(event: Filled, ctx):
        ctx.schedule(b, Drip(("no number",)), after="1 hour")

    with App(lab(mistype), store=store_at(place)) as app:
        app.send(a, Fill())
        app.poll()
        assert [(failure.status, failure.error[:10]) for failure in app.failures()] == [("parked", "StoreError")]
