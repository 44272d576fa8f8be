"""What the server sees of a batch: no values in its SQL, and no gap in which a frozen process keeps its locks."""

import os
import signal
from contextlib import closing
from itertools import count

import psycopg
import pytest

from bounda_core import StoreError
from bounda_core._stores.postgres import pipeline, session
from bounda_core._stores.postgres.batch import Batch
from bounda_core._stores.postgres.link import Link
from bounda_core._stores.protocol import open_store
from bounda_core._stores.records import ABSENT
from tests.core.stores.processes import exit_code, fork, in_a_new_python, store_at, wait_until
from tests.lab import START, Drip, Inspect, Lab, Operator, Tank, raises

SECRET = "swordfish"
# The data of each event in one write.
EVENTS = {"small": ["1"], "many": ["1" * 300] * 60, "large": ["1" * 300_000]}


@pytest.fixture
def place(postgres_url, schema):
    return f"{postgres_url}#{schema}"


@pytest.fixture
def storage(place):
    with closing(store_at(place)) as store:
        yield open_store(store)


@pytest.fixture
def new_log(postgres_server):
    """Gives what the server has logged since the test began."""
    log = postgres_server.folder / "log"
    before = log.read_text()
    return lambda: log.read_text().removeprefix(before)


def append(storage, data):
    events = [("Filled", text) for text in data]
    return storage.write(storage.events.append, "Tank/a", 0, events, START, "id", False, instance="Tank/a")


@pytest.mark.parametrize("value", [SECRET, SECRET * 2000], ids=["small", "large"])
def test_a_statement_that_fails_leaves_no_value_in_the_servers_log(start, sql, new_log, value):
    app = start(Lab)
    sql("DROP TABLE event_kinds")
    with raises(StoreError, "is gone, or damaged"):
        app.send(Tank.ref(SECRET), Inspect(), command_id=SECRET, context={Operator: value})
    assert "append_event($1, $2" in new_log()
    assert SECRET not in new_log()


def test_an_instance_that_is_out_of_step_is_named_to_the_caller_and_not_in_the_servers_log(storage, new_log):
    with raises(StoreError, f"has 0 events of Tank/{SECRET}, but this app has seen 3"):
        storage.write(storage.events.append, f"Tank/{SECRET}", 3, [("Filled", "1")], START, "id", False)
    assert "append_event" in new_log()
    assert SECRET not in new_log()


def test_no_value_shows_in_the_servers_activity(storage, sql):
    def ask_and_look():
        storage.rows.get("table", SECRET)
        return sql("SELECT query FROM pg_stat_activity WHERE state = 'idle in transaction'")

    [(query,)] = storage.read(ask_and_look)
    assert "FROM rows" in query
    assert SECRET not in query


def test_ordinary_work_leaves_no_warning_in_the_servers_log(start, new_log):
    app = start(Lab)
    app.send(Tank.ref("a"), Drip())
    app.process_until_idle()
    app.timers()
    assert "WARNING" not in new_log()


def test_values_of_any_size_are_kept_and_can_be_asked_for(storage):
    sizes = [0, 1, *range(3700, 4200, 7), 500_000, 200_000]
    rows = {str(size): "\0a" + "é" * size for size in sizes}
    storage.write(storage.rows.change, "table", rows)
    assert dict(storage.rows.scan("table", None)) == rows
    assert storage.rows.get("table", "k" * 20_000) is ABSENT


def test_a_row_may_have_many_long_values(storage):
    row = [letter * 9000 for letter in "abc"]
    assert storage.database.ask("SELECT ?, ?, ?, ?, ?", [*row, 7, None]) == [(*row, 7, None)]


def test_a_batch_in_several_parts_gives_its_first_error_and_keeps_nothing(storage):
    def change():
        storage.rows.change("table", {"early": "1" * 20_000})
        storage.database.change("DELETE FROM nowhere")
        storage.database.insert("rows", [("table", "late", "1" * 20_000)])

    with raises(StoreError, 'relation "nowhere" does not exist'):
        storage.write(change)
    assert storage.rows.count("table") == 0


def test_no_later_part_is_sent_if_the_transaction_did_not_begin(storage, schema):
    batch = Batch()
    batch.add("BEGIN ISOLATION LEVEL UNHEARD OF")
    for key in "abc":
        batch.add_insert(f"{schema}.rows", [("table", key, "1" * 5000)], "")
    with closing(Link(storage.database.address)) as link, pytest.raises(psycopg.errors.SyntaxError):
        link.send(batch)
    assert storage.rows.count("table") == 0


def append_and_freeze(place, size, is_the_moment):
    """The moments are those after each statement that libpq is given."""

    def queue_and_freeze(pgconn, statement):
        queue(pgconn, statement)
        if is_the_moment():
            os.kill(os.getpid(), signal.SIGSTOP)

    storage = open_store(store_at(place))
    queue = pipeline._queue
    pipeline._queue = queue_and_freeze
    append(storage, EVENTS[size])


def freeze_at_every_statement(place, size):
    """Prints the exit code of the sender, how often it froze, and the most locks that it held while frozen."""
    session.SILENCE_MILLISECONDS = 600_000
    child = fork(append_and_freeze, place, size, lambda: True)
    # These are the states in which the server counts the silence.
    busy = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'bounda' AND state NOT LIKE 'idle%'"
    locks = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1"
    most_locks = 0
    with psycopg.connect(place.partition("#")[0], autocommit=True) as connection:
        for freezes in count():
            _, status = os.waitpid(child, os.WUNTRACED)
            if not os.WIFSTOPPED(status):
                print(os.waitstatus_to_exitcode(status), freezes, most_locks)
                return
            try:
                wait_until(lambda: not connection.execute(busy).fetchall())
            except AssertionError:
                os.kill(child, signal.SIGKILL)
                raise
            most_locks = max(most_locks, connection.execute(locks).fetchone()[0])
            os.kill(child, signal.SIGCONT)


@pytest.mark.long
@pytest.mark.parametrize("size", EVENTS)
def test_the_server_counts_the_silence_wherever_a_sender_freezes(place, size):
    code, freezes, most_locks = map(int, in_a_new_python(freeze_at_every_statement, place, size).split())
    assert code == 0
    assert freezes > len(EVENTS[size])
    # The first lock is the instance's. The second is that on positions, for which all other senders would wait.
    assert most_locks == {"small": 0, "large": 1, "many": 2}[size]


def lose_the_locks(place, size):
    statements = count(1)
    with pytest.raises(StoreError, match="lost its connection"):
        append_and_freeze(place, size, lambda: next(statements) == 30)


def pass_a_frozen_sender(place, size):
    child = fork(lose_the_locks, place, size)
    os.waitpid(child, os.WUNTRACED)
    with closing(store_at(place, timeout=60)) as store:
        storage = open_store(store)
        try:
            append(storage, ["1"])
        finally:
            os.kill(child, signal.SIGCONT)
        print(exit_code(child), storage.events.last())


@pytest.mark.long
@pytest.mark.parametrize("size", ["many", "large"])
def test_a_sender_that_freezes_in_the_middle_of_a_batch_loses_its_locks_and_commits_nothing(place, size):
    assert in_a_new_python(pass_a_frozen_sender, place, size).split() == ["0", "1"]
