"""The limit on one message or row, and on the bytes of a batch."""

import sys
import tracemalloc
from contextlib import closing

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, Event, ProcessManager, Projection, SQLiteStore, StoreError, policy
from bounda_core._stores.protocol import BATCH_BYTES, MAX_SIZE, open_store
from bounda_core._stores.records import CallId, TimerRecord
from bounda_core._stores.sql.copying import copy_store
from tests.core.stores.processes import in_a_new_python, store_at
from tests.lab import HOUR, START, Drip, Empty, Filled, Inspect, Operator, a, b, lab, raises


@frozen
class Write(Command):
    text: str
    is_recorded: bool = True


@frozen
class Written(Event):
    text: str


Pad = Aggregate("Pad", initial=int)
pad = Pad.ref("p")


@Pad.decide
def write(state, command: Write) -> Written | None:
    return Written(command.text) if command.is_recorded else None


@Pad.evolve
def written(state, event: Written):
    return state + len(event.text)


Marks = Projection("Marks", row=str)
Tally = ProcessManager("Tally", initial=str)


@Marks.on
def mark(rows, event: Filled, recorded):
    rows[recorded.source.id] = rows.get(recorded.source.id, "") + "|" * event.litres


@Marks.query
def marks(rows, id: str) -> int:
    return len(rows.get(id, ""))


@Tally.on
def tally(state, event: Filled) -> str:
    return state + "|" * event.litres


@pytest.fixture
def start(place):
    stores = []

    def start(*parts, **options):
        stores.append(store_at(place, **options))
        return App(lab(Pad, *parts), store=stores[-1])

    yield start
    for store in stores:
        store.close()


def test_an_event_may_have_exactly_the_limit_as_stored(start):
    app, room = start(), MAX_SIZE - len('{"text":""}')
    with raises(StoreError, "the event Written of Pad/p, which has 1,048,577 bytes as stored, since its max_size is"):
        app.send(pad, Write("x" * (room + 1)))
    assert (app.send(pad, Write("x" * room)).version, app.state(pad)) == (1, room)


def test_a_timer_and_an_outcome_have_the_limit_too(start):
    app, large = start(max_size=1000), "x" * 1000
    with raises(StoreError, "the scheduled command Write of Pad/p"):
        app.schedule(pad, Write(large), after=HOUR)
    with raises(StoreError, "the scheduled command Empty of Tank/a"):
        app.schedule(a, Empty(), after=HOUR, context={Operator: large})
    with raises(StoreError, "a command with its outcome of Pad/p"):
        app.send(pad, Write(large, is_recorded=False), command_id="once")
    assert (app.timers(), app.send(pad, Write("x"), command_id="once").version) == ([], 1)


def test_a_reaction_may_send_a_command_that_is_too_large_to_keep(start):
    @policy
    def pass_on(event: Filled, ctx):
        ctx.send(pad, Write("x" * 1500, is_recorded=False))

    app = start(pass_on, max_size=1000)
    app.send(a, Drip())
    app.process_until_idle()
    assert app.failures() == []


def test_a_row_or_a_process_state_past_the_limit_fails_its_own_handler(start):
    app = start(Marks, Tally, max_size=1000)
    app.send(a, Drip((600, 600)))
    app.poll()
    failures = app.failures()
    assert sorted(failure.handler for failure in failures) == ["Marks", "Tally"]
    assert all("since its max_size is 1,000" in failure.error for failure in failures)
    assert (app.query(marks, "a"), app.process(Tally, "a")) == (600, "|" * 600)


def test_a_huge_row_or_process_state_is_refused_before_it_is_encoded(start):
    huge = ("x" * 10_000,) * 10_000
    Wide = Projection("Wide", row=tuple)
    Hoard = ProcessManager("Hoard", initial=tuple)

    @Wide.on
    def widen(rows, event: Filled):
        rows["all"] = huge

    @Hoard.on
    def hoard(state, event: Filled) -> tuple[str, ...]:
        return huge

    app = start(Wide, Hoard)
    app.send(a, Drip())
    _, peak = peak_of(app.poll)
    assert sorted(failure.handler for failure in app.failures()) == ["Hoard", "Wide"]
    assert all("which has more than 2,097,152 bytes as stored" in failure.error for failure in app.failures())
    assert peak < 10 * MAX_SIZE


def test_what_is_stored_reads_and_is_rewritten_rebuilt_and_copied_at_any_size(start, tmp_path):
    before = start(Marks, Tally)
    before.send(pad, Write("x" * 5000), command_id="once")
    before.send(a, Drip((5000,)))
    before.process_until_idle()
    app = start(Marks, Tally, max_size=1000)
    assert app.send(pad, Write("x" * 5000), command_id="once").version == 1
    app.send(a, Drip())
    app.process_until_idle()
    app.rebuild(Marks)
    storage, call = app._environment.storage, CallId(0, pad.key, "once")
    storage.write(storage.outcomes.put, call, storage.outcomes.get(call))
    with App(lab(Pad, Marks, Tally), store=SQLiteStore(tmp_path / "copy.db", max_size=10)) as copy:
        copy_store(storage, copy._environment.storage, lambda *_: None)
        assert (copy.state(pad), copy.query(marks, "a"), len(copy.process(Tally, "a"))) == (5000, 5001, 5001)


@pytest.mark.parametrize("max_size", [0, 1e6, "1 MB", None, True])
def test_a_limit_that_is_no_number_of_bytes_is_named(place, max_size):
    with raises(ValueError, "max_size is a whole number of bytes, from 1"):
        store_at(place, max_size=max_size)


def test_a_long_id_that_format_2_stored_whole_is_still_found(start):
    storage, call = start()._environment.storage, CallId(0, pad.key, "x" * 2000)
    storage.write(storage.database.insert, "outcomes", [(*call, "first")])
    assert storage.outcomes.get(call) == "first"
    storage.write(storage.outcomes.put, call, "second")
    assert (storage.outcomes.get(call), storage.database.ask("SELECT data FROM outcomes")) == ("second", [("second",)])


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.long
def test_reads_and_copies_hold_a_few_large_values_at_a_time_and_miss_none(start, tmp_path):
    storage, count, large = start()._environment.storage, 60, "x" * 1_000_000
    keys = [f"{number:02}" for number in range(count)]
    for number, key in enumerate(keys):
        storage.write(storage.events.append, pad.key, number, [("Written", large)], START, key, False)
        storage.write(storage.rows.change, "table", {key: large})
        storage.write(storage.timers.arm, TimerRecord(START + number // 9 * HOUR, number, "Pad/p", key, "", large, ""))

    def timers():
        after = None
        while page := storage.timers.following(after, 1000):
            yield from (timer.id for timer in page)
            after = page[-1][:2]

    def copy():
        with closing(SQLiteStore(tmp_path / "copy.db")) as target:
            return keys[: copy_store(storage, open_store(target), lambda *_: None)["events"]]

    readers = {
        "between": lambda: [record.command_id for record in storage.events.between(0, count)],
        "of": lambda: [record.command_id for record in storage.events.of(pad.key, 0)],
        "scan": lambda: [key for key, _ in storage.rows.scan("table", None)],
        "timers": lambda: list(timers()),
        "copy": copy,
    }
    for name, reader in readers.items():
        found, peak = peak_of(reader)
        assert (name, found, peak < 7 * BATCH_BYTES) == (name, keys, True)


@pytest.mark.long
def test_a_batch_of_small_events_that_write_large_rows_is_committed_in_parts(start):
    Large = Projection("Large", row=str)

    @Large.on
    def keep(rows, event: Filled, recorded):
        rows[str(recorded.position)] = "x" * 1_000_000

    app = start(Large, Marks)
    app.send(b, Drip((1,) * 60))
    _, peak = peak_of(app.process_until_idle)
    assert (app.query(marks, "b"), app.get_lag().max_lag, peak < 7 * BATCH_BYTES) == (60, 0, True)


@pytest.mark.long
def test_a_long_history_of_large_events_is_replayed_a_few_at_a_time(start):
    app = start()
    for _ in range(60):
        app.send(pad, Write("x" * 1_000_000))
    state, peak = peak_of(lambda: start().state(pad))
    assert (state, peak < 7 * BATCH_BYTES) == (60_000_000, True)


def send_too_much_with_little_memory(place):
    import resource

    with App(lab(Pad), store=store_at(place)) as app:
        app.send(pad, Write("x"))
        large = "x" * 50_000_000
        with open("/proc/self/statm") as statm:
            cap = int(statm.read().split()[0]) * resource.getpagesize() + len(large) // 2
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        with raises(StoreError, "max_size"):
            app.send(a, Inspect(), context={Operator: large})
        with raises(StoreError, "max_size"):
            app.schedule(pad, Write(large), after=HOUR)
        with raises(StoreError, "max_size"):
            app.schedule(a, Drip(("x" * 100_000,) * 100_000), after=HOUR)
        with raises(StoreError, "max_size"):
            app.schedule(a, Drip(((0,) * 100_000,) * 100_000), after=HOUR)
        print(app.send(pad, Write("x")).version)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_refusal_takes_little_memory(place):
    assert in_a_new_python(send_too_much_with_little_memory, place) == "2\n"
