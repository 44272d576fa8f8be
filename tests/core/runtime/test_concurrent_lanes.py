"""A worker runs several deliveries of a lane at once, each from another queue."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest

from bounda_core import App, HandlerFailed, Lane, ProcessManager, Projection, StoreError, policy
from bounda_core._operator import Operator
from bounda_core._runtime.dispatch import in_flight, watchdog
from bounda_core._runtime.dispatch.units import BATCH
from bounda_core._stores.protocol import open_store
from tests.core.stores.processes import store_at
from tests.core.styles import STYLES
from tests.lab import Drip, Filled, Tank, a, b, lab, raises

from .support import NEVER, ONCE, THRICE, Gauge, drip, listed, wait_until

c = Tank.ref("c")
PAIR = Lane("slow", concurrency=2)
reactions = pytest.mark.parametrize("make", [Gauge.policy, Gauge.process_manager])


class Gated(Gauge):
    """A delivery of these numbers waits until the gate is opened for it."""

    def __init__(self, *numbers):
        super().__init__()
        self.gates = {number: threading.Event() for number in numbers}
        self.begun = []

    def read(self, litres):
        self.begun.append(litres)
        assert litres not in self.gates or self.gates[litres].wait(60)
        super().read(litres)

    def open(self, *numbers):
        for number in numbers or self.gates:
            self.gates[number].set()


@contextmanager
def working(app, gauge=None, poll_interval=NEVER):
    with app:
        app.start(poll_interval)
        try:
            yield app
        finally:
            if gauge:
                gauge.open()


def is_done(app):
    return not app.get_lag().max_lag


def delivery_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("bounda-delivery")]


def test_the_lane_is_filled_and_never_overfilled_and_each_queue_keeps_its_order(boot):
    together = threading.Barrier(4, timeout=60)
    lock = threading.Lock()
    running = set()
    seen = []

    def work(queue, litres):
        with lock:
            assert queue not in running
            running.add(queue)
            assert len(running) <= 4
        if litres == 0 and queue[1] in "01":
            together.wait()
        with lock:
            running.remove(queue)
            seen.append((queue, litres))

    @policy(lane=Lane("slow", concurrency=4))
    def forward(event: Filled, ctx):
        work(("policy", ctx.source.id), event.litres)

    Sum = ProcessManager("Sum", initial=int, lane="slow")

    @Sum.on
    def add(state, event: Filled, ctx):
        work(("process", ctx.key), event.litres)
        return state + event.litres

    app = boot(forward, Sum)
    for id in "012345":
        drip(app, Tank.ref(id), 0, 1, 2, 3)
    with working(app):
        wait_until(lambda: is_done(app))
        assert (app.failures(), app.process(Sum, "5"), len(seen), len(delivery_threads())) == ([], 6, 48, 4)
    assert all([litres for other, litres in seen if other == queue] == [0, 1, 2, 3] for queue, _ in seen)
    assert delivery_threads() == []


def test_a_long_run_of_one_queue_hides_no_other_and_counts_as_lag(boot):
    gauge = Gated(1)
    app = boot(gauge.policy(lane=PAIR))
    drip(app, a, *range(1, 2 * BATCH))
    drip(app, b, 0)
    with working(app, gauge):
        wait_until(lambda: gauge.seen == [0])
        assert (app.get_lag().subscribers["policy:slow"].current_position, app.failures()) == (0, [])
        app.stop(0)
        gauge.open()
        app.stop()
        assert (gauge.seen, app.get_lag().subscribers["policy:slow"].current_position) == ([0, 1], 1)


def test_a_drain_takes_what_a_worker_has_left_in_the_order_of_events(boot):
    gauge = Gated(1, 2)
    app = boot(gauge.policy(lane=PAIR))
    for litres, ref in enumerate([a, b, c, a, b, c], 1):
        drip(app, ref, litres)
    with working(app, gauge):
        wait_until(lambda: len(gauge.begun) == 2)
        assert sorted(app.stop(0)) == ["gauge on Filled from Tank/a", "gauge on Filled from Tank/b"]
        gauge.open()
        app.stop()
        drip(app, a, 7)
        app.process_until_idle()
    assert gauge.begun[2:] == [3, 4, 5, 6, 7]


@reactions
def test_retries_and_parking_hold_up_one_queue_while_another_delivery_hangs(boot, clock, make):
    gauge = Gated(9)
    gauge.refuses = {1}
    with working(boot(make(gauge, "gauge", lane=PAIR, retry=THRICE)), gauge) as app:
        drip(app, c, 9)
        drip(app, a, 1, 2)
        drip(app, b, 3)
        for attempts in (1, 2):
            wait_until(lambda attempts=attempts: [failure.attempts for failure in app.failures()] == [attempts])
            clock.advance("2 minutes")
        wait_until(lambda: listed(app) == [("gauge", 1, "parked", 1)] and gauge.seen == [3])
        app.skip(app.failures()[0].id)
        wait_until(lambda: gauge.seen == [3, 2])


@reactions
@pytest.mark.parametrize("by_a_worker", [True, False])
def test_a_failure_with_no_rule_blocks_its_queue_alone(boot, make, by_a_worker):
    gauge = Gauge(1)
    with boot(make(gauge, "gauge", lane=PAIR)) as app:
        drip(app, a, 1, 2)
        drip(app, b, 3)
        if by_a_worker:
            app.start(NEVER)
        else:
            with raises(HandlerFailed, "gauge failed on Filled(litres=1)"):
                app.process_until_idle()
        wait_until(lambda: listed(app) == [("gauge", 1, "blocking", 1)] and gauge.seen == [3])
        gauge.refuses.clear()
        if not by_a_worker:
            app.process_until_idle()
        wait_until(lambda: gauge.seen == [3, 1, 2] and not app.failures())


def test_a_key_function_that_raises_blocks_the_cursor_until_it_is_skipped(boot):
    gauge = Gauge()
    manager = gauge.process_manager(key=lambda recorded: str(6 // recorded.event.litres), lane=PAIR)
    with working(boot(manager)) as app:
        drip(app, a, 1, 0, 2)
        wait_until(lambda: listed(app) == [("Gauge", 0, "blocking", 1)] and gauge.seen == [1])
        app.skip(app.failures()[0].id)
        wait_until(lambda: gauge.seen == [1, 2] and not app.failures())


def test_skipping_a_retry_while_it_runs_does_not_start_the_next_of_its_queue_beside_it(boot):
    gauge = Gated()
    gauge.refuses = {1}
    with working(boot(gauge.policy(lane=Lane("slow", concurrency=3), retry=ONCE)), gauge) as app:
        drip(app, a, 1, 2)
        wait_until(app.failures)
        gauge.gates[1] = threading.Event()
        app.retry(id := app.failures()[0].id)
        wait_until(lambda: gauge.begun == [1, 1])
        app.skip(id)
        drip(app, b, 3)
        wait_until(lambda: gauge.seen)
        assert gauge.begun == [1, 1, 3]
        gauge.open()
        wait_until(lambda: gauge.seen == [3, 2])


def test_a_delivery_waits_for_the_projection_that_it_asks(boot):
    rows, answers = Gauge(1), []
    readings = rows.projection()
    size = readings.query(lambda rows: len(rows))

    @policy(lane=PAIR)
    def ask(event: Filled, ctx):
        answers.append(ctx.query(size) if ctx.source == a else "b")

    with working(boot(readings, ask)) as app:
        drip(app, a, 1)
        drip(app, b, 2)
        wait_until(lambda: ("ask", 1, "waiting", 0) in listed(app) and answers == ["b"])
        rows.refuses.clear()
        wait_until(lambda: answers == ["b", 2])


def test_no_delivery_runs_before_the_projections_have_its_event(boot):
    slow, gauge = Gated(2), Gauge()
    with working(boot(slow.projection(), gauge.policy(lane=PAIR)), slow, "2 ms") as app:
        drip(app, a, 1)
        wait_until(lambda: gauge.seen)
        drip(app, b, 2)
        wait_until(lambda: slow.begun == [1, 2])
        assert gauge.seen == [1]
        slow.open()
        wait_until(lambda: gauge.seen == [1, 2])


def test_a_loop_is_stopped(boot):
    @policy(lane=PAIR)
    def again(event: Filled, ctx):
        ctx.send(ctx.source, Drip((1, 1) if event.litres == 0 else (1,)))

    with boot(again) as app:
        drip(app, a, 0)
        app.start("2 ms", max_iterations=10)
        wait_until(app.failures)
        assert "In the loop: again" in app.failures()[0].error
        assert len(app.events()) < 30


def test_each_delivery_that_hangs_is_named_until_it_ends(boot, monkeypatch, caplog):
    monkeypatch.setattr(watchdog, "SLOW", 0.05)
    monkeypatch.setattr(watchdog, "TICK", 0.01)
    gauge = Gated(1, 2)

    def named():
        return sorted(slow.what[-1] for slow in Operator(app).slow_deliveries())

    with working(boot(gauge.policy(lane=PAIR)), gauge) as app:
        drip(app, a, 1)
        drip(app, b, 2)
        wait_until(lambda: named() == ["a", "b"])
        gauge.open(1)
        wait_until(lambda: named() == ["b"])
    assert caplog.text.count("and holds up its queue") == 2


def test_idle_threads_end_and_new_ones_are_made(monkeypatch):
    monkeypatch.setattr(in_flight, "IDLE", 0.001)
    gauge = Gauge()
    with working(App(lab(gauge.policy(lane=Lane("slow", concurrency=500))))) as app:
        for litres in range(20):
            drip(app, a, litres)
            wait_until(lambda litres=litres: litres in gauge.seen)
        wait_until(lambda: not delivery_threads())


def test_a_lane_that_gets_too_few_threads_works_with_those_that_it_has(monkeypatch, caplog):
    class Scarce(in_flight.WorkerThread):
        def start(self):
            if delivery_threads():
                raise RuntimeError("can't start new thread")
            super().start()

    monkeypatch.setattr(in_flight, "WorkerThread", Scarce)
    gauge = Gated(1)
    app = App(lab(gauge.policy(lane=PAIR)))
    drip(app, a, 1)
    drip(app, b, 2)
    with working(app, gauge):
        wait_until(lambda: "The lane 'slow' can only run 1 " in caplog.text)
        gauge.open()
        wait_until(lambda: gauge.seen == [1, 2])


def test_after_an_error_of_the_store_running_handlers_get_no_call_through_and_run_again(monkeypatch, caplog):
    gauge = Gated(1)
    sent = []

    @policy(lane=PAIR, retry=ONCE)
    def forward(event: Filled, ctx):
        if ctx.source == a:
            gauge.read(event.litres)
            sent.append(ctx.send(b, Drip()))

    def fail(*arguments):
        raise StoreError("it is away")

    with working(app := App(lab(forward)), gauge):
        drip(app, a, 1)
        wait_until(lambda: gauge.begun)
        with monkeypatch.context() as patch:
            patch.setattr(type(app._environment.storage.backlog), "due_ids", fail)
            wait_until(lambda: "The lane 'slow' starts nothing until" in caplog.text)
        gauge.open()
        wait_until(lambda: sent and is_done(app))
        assert (gauge.seen, len(sent), app.failures()) == ([1, 1], 1, [])


def test_a_busy_lane_is_only_watched_for_a_death_during_its_first_deliveries(tmp_path):
    gauge = Gated(1, 3)
    app = App(lab(gauge.policy(lane=PAIR)), store=store_at(tmp_path / "store.db"))
    notes = app._environment.storage.notes
    drip(app, a, 1)
    drip(app, b, 2, 3)
    with working(app, gauge):
        wait_until(lambda: 3 in gauge.begun)
        assert "slow" in notes.of("running")
        gauge.open(1)
        wait_until(lambda: "slow" not in notes.of("running"))
        assert 3 not in gauge.seen


def test_the_lane_is_handed_over_only_once_its_deliveries_have_ended(place):
    gauge = Gated(1)
    domain = lab(gauge.policy(lane=PAIR))
    with working(App(domain, store=store_at(place)), gauge) as app, App(domain, store=store_at(place)) as other:
        drip(app, a, 1, 2)
        wait_until(lambda: gauge.begun)
        drain = threading.Thread(target=other.process_until_idle)
        drain.start()
        wait_until(lambda: open_store(other._environment.store).is_lane_wanted("slow"))
        assert gauge.begun == [1]
        gauge.open()
        drain.join()
    assert gauge.begun == [1, 2]


def test_a_worker_leaves_the_lane_to_a_newer_release_and_nothing_runs_twice(place):
    old, new = Gated(1), Gauge()
    with working(App(lab(old.policy(lane=PAIR)), store=store_at(place)), old, "2 ms") as app:
        drip(app, a, 1, 2)
        wait_until(lambda: old.begun)
        newer = lab(new.policy(lane=PAIR), Projection("Extra", row=int))
        with working(App(newer, store=store_at(place)), None, "2 ms"):
            old.open()
            wait_until(lambda: new.seen)
    assert (old.seen, new.seen) == ([1], [2])


@pytest.mark.parametrize("then", ["slow", None, Lane("other", concurrency=3)])
def test_what_is_queued_survives_a_change_of_concurrency_or_of_lane(boot, then):
    gauge = Gated(1)
    app = boot(gauge.policy(lane=PAIR))
    drip(app, a, 1, 2, 3)
    with working(app, gauge):
        wait_until(lambda: gauge.begun)
        app.stop(0)
        gauge.open()
        app.stop()
    with working(boot(gauge.policy(lane=then))) as app:
        drip(app, a, 4)
        wait_until(lambda: len(gauge.seen) == 4)
    assert gauge.seen == [1, 2, 3, 4]


def test_long_and_odd_ids_each_have_their_queue(boot):
    gauge = Gauge()
    app = boot(gauge.policy(lane=Lane("slow", concurrency=40)))
    for number in range(40):
        drip(app, Tank.ref(f"{number} '?é" + "x" * 18 * number), 1, 2)
    with working(app):
        wait_until(lambda: is_done(app))
    assert Counter(gauge.seen) == {1: 40, 2: 40}


@pytest.mark.parametrize("sources", [[a], [a, b, c]], ids=["one queue", "more queues than places"])
def test_a_newcomer_is_given_the_past_in_order_and_starves_no_neighbour(boot, sources):
    past = 150
    old = Gauge()
    app = boot(old.policy(lane=PAIR))
    for first in range(0, past, 10):
        drip(app, sources[first // 10 % len(sources)], *range(first, first + 10))
    app.process_until_idle()
    given = []
    # How much of the past the newcomer had had when its neighbour got a new event.
    had = []

    @policy(name="gauge", lane=PAIR)
    def neighbour(event: Filled):
        had.append(len(given))

    @policy(lane=PAIR, start="beginning")
    def newcomer(event: Filled, ctx):
        given.append((ctx.source, event.litres))
        if event.litres == 5:
            ctx.send(a, Drip((past,)))

    with working(boot(neighbour, newcomer)) as app:
        wait_until(lambda: len(given) > past and is_done(app))
        for ref in sources:
            assert [litres for source, litres in given if source == ref] == [each.litres for each in app.events(ref)]
    assert len(had) == 1
    assert had[0] < past / 2


@pytest.mark.parametrize("style", STYLES)
def test_a_handler_may_stop_its_worker(boot, style):
    stopped = []

    @policy(lane=PAIR)
    @STYLES[style]
    def last(event: Filled, ctx):
        yield ctx.state(a)
        stopped.append(app.stop())

    app = boot(last)
    drip(app, a, 1, 2)
    with working(app):
        wait_until(lambda: stopped)
        app.stop()
        assert (len(stopped), app.failures()) == (1, [])
