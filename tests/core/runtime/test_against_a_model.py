"""Random commands, failures, restarts, deploys and clock moves, beside models that are too simple to be wrong."""

import itertools
import secrets
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from bounda_core import (
    AlreadyCancelled,
    AlreadyExecuted,
    App,
    HandlerFailed,
    Lane,
    ManualClock,
    MemoryStore,
    NotScheduled,
    PostgresStore,
    ProcessManager,
    Projection,
    Retry,
    SQLiteStore,
    policy,
)
from bounda_core._model.wiring.handlers import KINDS, POLICY, PROJECTION
from bounda_core._stores.postgres.store import drop
from bounda_story._story.stage import Stage
from tests.core.styles import STYLES
from tests.lab import HOUR, ROOT, START, Drip, Filled, Tank, a, b, lab

mirror = Tank.ref("mirror")
refs, ids = st.sampled_from([a, b]), st.sampled_from("xy")


class Machine(RuleBasedStateMachine):
    """Each Filled of a or b has a number of its own, and each subscriber keeps the numbers in its own way."""

    def __init__(self, store):
        super().__init__()
        self.store, self.broken, self.numbers = store, set(), itertools.count(1)
        self.recorded, self.timers, self.ended, self.sent = [], {}, {}, {}
        log, self.tally = Projection("Log", row=int), ProcessManager("Tally", initial=str)
        self.logged = log.query(lambda rows: list(rows.values()))

        @log.on
        def append(rows, event: Filled, recorded):
            if recorded.source != mirror:
                rows[f"{len(rows):04}"] = event.litres
                self.fail_if_broken("projection")

        @policy
        def copy(event: Filled, ctx):
            if ctx.source != mirror:
                ctx.send(mirror, Drip((event.litres,)))
                self.fail_if_broken("policy")

        @self.tally.on(key=lambda recorded: "mirror" if recorded.source == mirror else "all")
        def note(state, event: Filled):
            self.fail_if_broken("process-manager")
            return f"{state} {event.litres}"

        domain = lab(log, copy, self.tally)
        self.harness = Stage(domain, store, strict=False, chaos=False).harness

    def fail_if_broken(self, kind):
        if kind in self.broken:
            raise OSError(kind)

    @rule(ref=refs, size=st.integers(0, 3), id=st.none() | ids)
    def send(self, ref, size, id):
        if (ref, id) in self.sent:
            command, receipt = self.sent[ref, id]
            assert self.harness.app.send(ref, command, command_id=id) == receipt
            return
        command = Drip(tuple(itertools.islice(self.numbers, size)))
        receipt = self.harness.app.send(ref, command, command_id=id)
        self.recorded += [(ref, number) for number in command.drops]
        if id:
            self.sent[ref, id] = command, receipt

    @rule(ref=refs, id=ids, hours=st.integers(0, 3))
    def schedule(self, ref, id, hours):
        number = next(self.numbers)
        self.harness.app.schedule(ref, Drip((number,)), after=hours * HOUR, command_id=id)
        self.timers[ref, id] = self.harness.clock.now() + hours * HOUR, number

    @rule(ref=refs, id=ids)
    def unschedule(self, ref, id):
        if self.timers.pop((ref, id), None):
            self.harness.app.unschedule(ref, id)
            self.ended[ref, id] = AlreadyCancelled
        else:
            with pytest.raises(self.ended.get((ref, id), NotScheduled)):
                self.harness.app.unschedule(ref, id)

    @rule(hours=st.integers(1, 2))
    def advance(self, hours):
        self.harness.clock.advance(hours * HOUR)

    @rule(kind=st.sampled_from(KINDS))
    def break_or_mend(self, kind):
        self.broken ^= {kind}

    @rule(once=st.booleans())
    def dispatch(self, once):
        self.harness.app.poll() if once else self.harness.drain()
        for key in sorted(self.timers, key=self.timers.get):
            if self.timers[key][0] <= self.harness.clock.now():
                self.recorded.append((key[0], self.timers.pop(key)[1]))
                self.ended[key] = AlreadyExecuted

    @rule(kind=st.sampled_from(KINDS), crash=st.booleans())
    def deliver(self, kind, crash):
        if unit := self.harness.waiting(kind):
            if kind != PROJECTION:
                self.harness.project(unit.position)
            self.harness.do(unit, crash=crash)

    @rule(count=st.integers(1, 4))
    def redeliver(self, count):
        before = self.harness.app.get_lag().subscribers[POLICY].current_position
        self.harness.redeliver(count)
        assert POLICY in self.broken or self.harness.app.get_lag().subscribers[POLICY].current_position == before

    @rule()
    def restart(self):
        self.store.close()
        self.harness.restart()

    def views(self):
        app = self.harness.app
        tallied = [int(word) for word in (app.process(self.tally, "all") or "").split()]
        return app.query(self.logged), [event.litres for event in app.events(mirror)], tallied

    @invariant()
    def the_store_agrees_and_no_subscriber_skips_doubles_or_reorders(self):
        app, numbers = self.harness.app, [number for _, number in self.recorded]
        for ref in (a, b):
            assert app.events(ref) == [Filled(number) for source, number in self.recorded if source == ref]
            assert app.state(ref).level == sum(event.litres for event in app.events(ref))
        found = [((timer.ref, timer.command_id), (timer.at, *timer.command.drops)) for timer in app.timers()]
        assert found == sorted(self.timers.items(), key=lambda item: item[1])
        for view in self.views():
            assert view == numbers[: len(view)]

    def teardown(self):
        self.broken.clear()
        self.dispatch(once=False)
        try:
            assert self.views() == ([number for _, number in self.recorded],) * 3
        finally:
            self.store.close()


@pytest.mark.long
def test_in_memory():
    run_state_machine_as_test(lambda: Machine(MemoryStore()), settings=settings(max_examples=150))


@pytest.mark.long
def test_on_sqlite(tmp_path):
    run_state_machine_as_test(
        lambda: Machine(SQLiteStore(Path(tempfile.mkdtemp(dir=tmp_path), "store.db"))),
        settings=settings(max_examples=25),
    )


@pytest.fixture
def new_postgres_store(postgres_url):
    stores = []

    def new():
        stores.append(PostgresStore(postgres_url, schema=f"test_{secrets.token_hex(6)}"))
        return stores[-1]

    yield new
    for store in stores:
        drop(store)


@pytest.mark.long
def test_on_postgres(new_postgres_store):
    run_state_machine_as_test(lambda: Machine(new_postgres_store()), settings=settings(max_examples=12))


POLICIES, MANAGERS = ("first", "plain", "last"), ("Careful", "Plain")
NAMES = POLICIES + MANAGERS
RULES = {"first": Retry(2, HOUR), "last": Retry(1), "Careful": Retry(3, HOUR, factor=1)}
GONE = "gone"
LANES = [None, "x", Lane("y", concurrency=2), Lane("z", concurrency=5), GONE]


def write_format_1(path, sources, cursors):
    """A file that the last release left in mid-flight. Each event's number is its position."""
    statements = (ROOT / "tests/core/stores/format_1.sql").read_text().splitlines()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript("\n".join(line for line in statements if not line.startswith("INSERT")))
        connection.executemany("INSERT INTO cursors VALUES (?, ?)", cursors.items())
        for number, ref in enumerate(sources, 1):
            start = number, str(ref), sources[:number].count(ref), f'{{"litres":{number}}}'
            connection.execute(
                "INSERT INTO events VALUES (?, ?, ?, 'Filled', ?, ?, 'id', 0)", (*start, START.isoformat())
            )


class Operations(RuleBasedStateMachine):
    """Retries, an operator and deploys. Each handler is owed the numbers of each of its queues, in order.

    A policy copies a number to a tank named after its queue, and a process manager adds it to its state.
    """

    def __init__(self, path, new_store=MemoryStore):
        super().__init__()
        self.new_store = new_store
        self.path, self.clock = path, ManualClock(START)
        self.lanes, self.broken, self.crashing = dict.fromkeys(NAMES), set(), set()
        self.owed = {(name, key): [] for name in NAMES for key in ("ab" if name in POLICIES else "ab*")}
        self.count, self.runs, self.crashed, self.parted, self.app = 0, [], False, False, None
        self.style = STYLES["plain"]

    @initialize(sources=st.lists(refs, max_size=4), done=st.tuples(st.integers(0, 4), st.integers(0, 4)))
    def open(self, sources, done):
        if self.path and sources:
            policies, managers = (min(position, len(sources)) for position in done)
            write_format_1(self.path, sources, {"policy": policies, "process-manager": managers})
            for position, ref in enumerate(sources, 1):
                self.owe(ref, [name for name in NAMES if position > (policies if name in POLICIES else managers)])
        self.store = SQLiteStore(self.path) if self.path else self.new_store()
        self.boot()

    def owe(self, ref, handlers):
        self.count += 1
        for name, key in self.owed:
            if name in handlers and key in (ref.id, "*"):
                self.owed[name, key].append(self.count)

    def run(self, name, key, number):
        if name in self.crashing:
            self.crashing.remove(name)
            self.crashed = True
            raise KeyboardInterrupt
        if (name, number) in self.broken:
            raise OSError(key)
        if name in RULES:
            self.runs.append((name, key, number))

    def policy(self, name):
        @policy(name=name, retry=RULES.get(name), lane=self.lanes[name])
        @self.style
        def copy(event: Filled, ctx):
            if ctx.source in (a, b):
                self.run(name, ctx.source.id, event.litres)
                yield ctx.send(Tank.ref(f"{name} {ctx.source.id}"), Drip((event.litres,)))

        return copy

    def manager(self, name):
        manager = ProcessManager(name, initial=str, retry=RULES.get(name), lane=self.lanes[name])

        @manager.on(key=lambda recorded: [recorded.source.id, "*"] if recorded.source in (a, b) else None)
        def note(state, event: Filled, ctx):
            self.run(name, ctx.key, event.litres)
            return f"{state} {event.litres}"

        return manager

    def boot(self):
        present = [name for name in NAMES if self.lanes[name] != GONE]
        self.parts = {name: (self.policy if name in POLICIES else self.manager)(name) for name in present}
        self.app = App(lab(*self.parts.values()), clock=self.clock, store=self.store)

    @rule(random=st.integers(0, 2**32).map(Random))
    def live(self, random):
        """Hypothesis would leave some kinds of step out of each run, and the orders that matter need them all."""
        steps = [self.send, self.dispatch, self.work, self.operate, self.deploy, self.mend, self.crash]
        for step in random.choices(steps, weights=[6, 7, 1, 4, 4, 2, 1], k=6):
            step(random)

    def send(self, random):
        ref, first = random.choice([a, b]), self.count + 1
        for _ in range(random.randint(1, 3)):
            self.owe(ref, NAMES)
            self.broken |= {(name, self.count) for name in NAMES if random.random() < (0.2 if name in RULES else 0.07)}
        self.app.send(ref, Drip(tuple(range(first, self.count + 1))))

    def mend(self, random):
        mended = random.sample(NAMES, 3)
        self.broken = {(name, number) for name, number in self.broken if name not in mended}

    def crash(self, random):
        self.crashing.add(random.choice(NAMES))

    def dispatch(self, random):
        self.clock.advance(random.randrange(2) * HOUR)
        with suppress(HandlerFailed, KeyboardInterrupt):
            random.choice([self.app.poll, self.app.process_until_idle])()

    def work(self, random):
        """A worker, which is stopped wherever it has got to. The invariants hold however far that is."""
        # A worker takes an interrupt for a failure, so crashes are left to the drains.
        crashing = self.crashing
        self.crashing = set()
        self.app.start("1 ms")
        time.sleep(random.uniform(0, 0.01))
        self.app.stop()
        self.crashing = crashing

    def operate(self, random):
        # A failure's error gives its key, and one whose handler never ran has none.
        if failures := [failure for failure in self.app.failures() if failure.error.startswith("OSError")]:
            failure = random.choice(failures)
            if random.random() < 0.6 and (failure.handler, failure.event.litres) in self.broken:
                self.app.skip(failure.id)
                self.owed[failure.handler, failure.error[-1]].remove(failure.event.litres)
            else:
                self.app.retry(failure.id)

    def deploy(self, random):
        lane = random.choice(LANES)
        self.style = STYLES[random.choice([*STYLES])]
        self.lanes |= dict.fromkeys(random.choice([POLICIES, random.sample(NAMES, 1), random.sample(NAMES, 2)]), lane)
        self.parted |= self.lanes["first"] != self.lanes["last"]
        self.store.close()
        self.boot()

    def done(self, name, key):
        if name in POLICIES:
            return [event.litres for event in self.app.events(Tank.ref(f"{name} {key}"))]
        return [int(word) for word in (self.app.process(self.parts[name], key) or "").split()]

    @invariant()
    def nothing_is_lost_doubled_or_out_of_order(self):
        for (name, key), owed in self.owed.items():
            if name in self.parts:
                done = self.done(name, key)
                assert done == owed[: len(done)]
        assert self.crashed or len(self.runs) == len(set(self.runs))

    @invariant()
    def a_policy_never_overtakes_an_earlier_one_that_has_always_shared_its_lane(self):
        for key in () if self.parted else "ab":
            left = self.owed["first", key][len(self.done("first", key)) :]
            assert not left or max(self.done("last", key), default=0) < left[0]

    def teardown(self):
        if self.app is None:
            return
        try:
            self.broken, self.crashing = set(), set()
            self.lanes = {name: None if lane == GONE else lane for name, lane in self.lanes.items()}
            self.boot()
            for failure in self.app.failures():
                self.app.retry(failure.id)
            self.app.process_until_idle()
            assert (self.app.failures(), self.app.get_lag().max_lag) == ([], 0)
            assert {queue: self.done(*queue) for queue in self.owed} == self.owed
        finally:
            self.store.close()


@pytest.mark.long
def test_retries_and_deploys_in_memory():
    run_state_machine_as_test(lambda: Operations(None), settings=settings(max_examples=100, stateful_step_count=8))


@pytest.mark.long
def test_retries_and_deploys_on_sqlite_from_format_1(tmp_path):
    run_state_machine_as_test(
        lambda: Operations(Path(tempfile.mkdtemp(dir=tmp_path), "store.db")),
        settings=settings(max_examples=12, stateful_step_count=8),
    )


@pytest.mark.long
def test_retries_and_deploys_on_postgres(new_postgres_store):
    run_state_machine_as_test(
        lambda: Operations(None, new_postgres_store), settings=settings(max_examples=8, stateful_step_count=8)
    )
