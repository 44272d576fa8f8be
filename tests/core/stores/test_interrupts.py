"""An exception from a signal, such as Ctrl-C or an alarm, strikes at each line of a call in turn."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import filelock
import pytest
import sortedcontainers

import bounda_core
from bounda_core import App, HandlerFailed, PostgresStore, ProcessManager, Retry, SQLiteStore, StoreError, policy
from bounda_core._runtime.dispatch import lanes
from bounda_core._stores import interrupts, sqlite
from bounda_core._stores.protocol import open_store
from tests.lab import Drip, Filled, Intake, Tank, a, b, intake, lab

TRACED = tuple(os.path.dirname(package.__file__) for package in (bounda_core, filelock, sortedcontainers))
TRANSACTIONS = ("interrupts.py", "connections.py", "store.py")
echoes = Tank.ref("echoes")
Count = ProcessManager("Count", initial=int, lane="counting")


@policy(retry=Retry(attempts=5, wait="0 seconds"))
def copy_and_echo(event: Filled, ctx):
    if ctx.source == a:
        if event.litres < 0 and ctx.attempt == 1:
            raise ConnectionError
        ctx.send(b, Drip((event.litres,)))
        ctx.schedule(echoes, Drip((event.litres,)), after="0 seconds")


@Count.on
def add_one(state, event: Filled):
    return state + 1


Busy = lab(Intake, copy_and_echo, Count)


class Interrupter:
    """Each call strikes at the first line that no earlier call struck at, so it needs no two calls to be alike."""

    def __init__(self, error):
        self.error, self.traced, self.struck, self.exhausted = error, TRACED, set(), False

    def __call__(self, function, *arguments, **options):
        """True if the function returned."""
        self.exhausted, tracer = True, sys.gettrace()
        # A finalizer of some earlier test's garbage would swallow the exception.
        gc.disable()
        sys.settrace(self.enter)
        try:
            # A strike on the way out of an `except` leaves its error set, as the context of all later ones. A generator
            # has that state to itself.
            [*(function(*arguments, **options) for _ in range(1))]
        except (self.error, HandlerFailed, StoreError):
            # Inside a handler or a converter, an Exception cannot be told from one of their own.
            if self.exhausted:
                raise
            return False
        finally:
            sys.settrace(tracer)
            gc.enable()
        assert self.exhausted or issubclass(self.error, Exception), f"it was swallowed at {self.where}"
        return True

    def enter(self, frame, event, argument):
        return self.step if frame.f_code.co_filename.startswith(self.traced) else None

    def caller(self, frame):
        """A store's line counts once for each function that calls it, since it may serve a read and a write."""
        return frame.f_back.f_code if frame.f_code.co_filename.endswith(TRANSACTIONS) else None

    def step(self, frame, event, argument):
        place = frame.f_code, frame.f_lasti, self.caller(frame)
        if event == "line" and self.exhausted and place not in self.struck:
            self.struck.add(place)
            self.exhausted, self.where = False, f"{frame.f_code.co_filename}:{frame.f_lineno}"
            raise self.error
        return self.step


@pytest.fixture(params=[KeyboardInterrupt, TimeoutError])
def interrupted(request):
    return Interrupter(request.param)


@pytest.fixture
def app(store, clock):
    with App(Busy, store=store, clock=clock) as app:
        # Python does not promise to survive an interrupt inside an import, so all that is lazy is loaded first.
        app.send(a, Drip((-1,)), command_id="warm-up")
        app.process_until_idle()
        yield app


@pytest.fixture
def witness(store, app, tmp_path, request):
    """Another app, with connections of its own if the store has any."""
    if isinstance(store, SQLiteStore):
        store = SQLiteStore(tmp_path / "store.db")
    elif isinstance(store, PostgresStore):
        store = PostgresStore(request.getfixturevalue("postgres_url"), schema=request.getfixturevalue("schema"))
    with App(Busy, store=store) as witness:
        yield witness


@pytest.fixture
def rounds(store, app, witness, interrupted):
    """Numbers from 1 until every line was struck. After each round, nothing is held and a later write commits."""
    storage, probe = open_store(store), Tank.ref("probe")

    def take_everything():
        for lock in map(storage.lane_lock, (None, "counting")):
            assert lock.acquire(False), interrupted.where
            lock.release()
        storage.write(int)

    def numbers():
        for number in count(1):
            yield number
            assert not storage.in_transaction(), interrupted.where
            pool.submit(take_everything).result(timeout=30)
            receipt = app.schedule(probe, Drip(), after=f"{number} days", command_id="probe")
            assert [timer.at for timer in witness.timers(probe)] == [receipt.at], interrupted.where
            if interrupted.exhausted:
                assert number > 10
                return

    with ThreadPoolExecutor(1) as pool:
        yield numbers()


@pytest.mark.long
def test_a_send_is_kept_whole_or_not_at_all_and_its_id_settles_which(app, witness, interrupted, rounds):
    for number in rounds:
        returned = interrupted(app.send, b, Drip((1, 1)), command_id=str(number))
        assert witness.state(b).level in ([2 * number - 1] if returned else [2 * number - 3, 2 * number - 1])
        assert app.state(b) == witness.state(b)
        assert app.send(b, Drip((1, 1)), command_id=str(number)).version == 2 * number + 1


@pytest.mark.long
def test_a_timer_is_replaced_or_stays_as_it_was(app, store, witness, interrupted, rounds):
    for number in rounds:
        app.schedule(b, Drip((0,)), after="1 hour", command_id="t")
        returned = interrupted(app.schedule, b, Drip((number,)), after="2 hours", command_id="t")
        [timer] = witness.timers(b)
        assert timer.command == Drip((number,)) or (timer.command == Drip((0,)) and not returned)
        assert open_store(store).overview().first_timer_at == timer.at


@pytest.mark.long
def test_a_timer_is_cancelled_or_stays_as_it_was(app, store, witness, interrupted, rounds):
    for _ in rounds:
        app.schedule(b, Drip(), after="1 hour", command_id="t")
        if not interrupted(app.unschedule, b, "t") and witness.timers(b):
            app.unschedule(b, "t")
        assert witness.timers(b) == []
        assert open_store(store).timers.get(b.key, "t") == "cancelled"


@pytest.mark.long
def test_a_state_that_was_being_loaded_counts_each_event_once(app, witness, interrupted, rounds):
    for number in rounds:
        witness.send(b, Drip((1, 1)))
        interrupted(app.state, b)
        assert app.state(b).level == 2 * number - 1


@pytest.mark.long
def test_a_query_leaves_nothing_behind(app, interrupted, rounds):
    for _ in rounds:
        interrupted(app.query, intake, "a")
        assert app.query(intake, "a") == -1


@pytest.mark.long
def test_the_dispatcher_carries_on_and_does_nothing_twice(app, store, witness, interrupted, rounds):
    if not (open_store(store).keeps_objects or os.environ.get("BOUNDA_EVERY_LINE")):
        # The runtime's lines are struck on the memory store. Set the variable to do that here too, in a minute.
        interrupted.traced = (os.path.dirname(sqlite.__file__), interrupts.__file__, lanes.__file__, *TRACED[1:])
    sent = [-1]
    for number in rounds:
        # The first fails once and is set aside, and the second waits behind it.
        sent += -number, 2 * number
        app.send(a, Drip(tuple(sent[-2:])))
        interrupted(app.process_until_idle)
        app.process_until_idle()
        assert [witness.query(intake, ref.id) for ref in (a, b, echoes)] == [sum(sent)] * 3, interrupted.where
        assert [witness.process(Count, ref.id) for ref in (a, b, echoes)] == [len(sent)] * 3, interrupted.where
        assert (witness.failures(), witness.timers(echoes)) == ([], [])
    assert witness.events(b) == witness.events(echoes) == [Filled(litres) for litres in sent]


@pytest.mark.long
def test_a_store_that_was_being_closed_opens_again(store, app, witness, interrupted):
    for number in count(1):
        App(Busy, store=store).send(b, Drip())
        interrupted(store.close)
        assert witness.state(b).level == number - 1
        if interrupted.exhausted:
            break


@pytest.mark.long
def test_a_worker_that_was_being_stopped_can_be_stopped_again(app, interrupted, rounds):
    for _ in rounds:
        others = {*threading.enumerate()}
        app.start()
        interrupted(app.stop)
        app.stop()
        assert {*threading.enumerate()} <= others
