"""Random commands, failures, redeliveries, restarts and clock moves, beside a model that is too simple to be wrong."""

import itertools
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from bounda_core import (
    AlreadyCancelled,
    AlreadyExecuted,
    MemoryStore,
    NotScheduled,
    ProcessManager,
    Projection,
    SQLiteStore,
    policy,
)
from bounda_core._model.handlers import KINDS, POLICY
from bounda_story._story.stage import Stage
from tests.lab import HOUR, Drip, Filled, Tank, a, b, lab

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
        if recorded := self.harness.waiting(kind):
            self.harness.deliver(kind, recorded, crash=crash)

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


def test_in_memory():
    run_state_machine_as_test(lambda: Machine(MemoryStore()), settings=settings(max_examples=150))


def test_on_sqlite(tmp_path):
    run_state_machine_as_test(
        lambda: Machine(SQLiteStore(Path(tempfile.mkdtemp(dir=tmp_path), "store.db"))),
        settings=settings(max_examples=25),
    )
