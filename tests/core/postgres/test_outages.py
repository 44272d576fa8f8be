"""Connections that drop, a server that restarts, and a pooler in between."""

import selectors
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote

import pytest

from bounda_core import Retry, StoreError, policy
from bounda_core._stores.records import CallId
from tests.core.postgres.test_concurrency import Pass, gates
from tests.core.stores.processes import wait_until
from tests.lab import Drip, Empty, Filled, Intake, Lab, Tank, a, b, intake, lab, raises
from tests.postgres import unprivileged

SOCKET = ".s.PGSQL.5432"
CUT_OFF = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'bounda'"


class Relay:
    """Passes bytes between clients and the server. It can hang up on a commit, before or after the server has it."""

    def __init__(self, server, folder):
        self.url, self.hang_up = f"postgresql://postgres@{quote(folder, safe='')}/postgres", None
        self._target, self._listening = str(server.folder / SOCKET), socket.socket(socket.AF_UNIX)
        self._listening.bind(f"{folder}/{SOCKET}")
        self._listening.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                client, _ = self._listening.accept()
            except OSError:
                return
            threading.Thread(target=self._pass_on, args=[client], daemon=True).start()

    def _pass_on(self, client):
        with client, socket.socket(socket.AF_UNIX) as server, selectors.DefaultSelector() as sides:
            server.connect(self._target)
            sides.register(client, selectors.EVENT_READ, server)
            sides.register(server, selectors.EVENT_READ, client)
            while data := (ready := sides.select()[0][0]).fileobj.recv(1 << 16):
                if ready.fileobj is client and b"COMMIT\0" in data and self.hang_up:
                    when, self.hang_up = self.hang_up, None
                    if when == "after":
                        server.sendall(data)
                        server.recv(1 << 16)
                    return
                ready.data.sendall(data)

    def close(self):
        self._listening.shutdown(socket.SHUT_RDWR)
        self._listening.close()


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_commit_whose_answer_is_lost_says_so_and_its_id_settles_it(start, postgres_server, when):
    with tempfile.TemporaryDirectory() as folder, closing(Relay(postgres_server, folder)) as relay:
        app = start(Lab, relay.url)
        relay.hang_up = when
        with pytest.raises(StoreError, match=r"the outcome is unknown.*the same command_id settles that"):
            app.send(a, Drip(), command_id="once")
        assert app.state(a).level == (when == "after")
        assert (app.send(a, Drip(), command_id="once").version, app.state(a).level) == (1, 1)


def test_a_connection_that_was_dropped_while_idle_costs_no_call(start, sql):
    app = start(Lab)
    assert sql(CUT_OFF)
    assert app.send(a, Drip()).version == 1


def test_a_connection_that_drops_under_a_read_says_that_nothing_was_kept(start, sql):
    @policy(retry=Retry(attempts=1))
    def copy(event: Filled, ctx):
        if ctx.source == a:
            if not attempts:
                sql(CUT_OFF)
            attempts.append(ctx.attempt)
            ctx.send(b, Drip())

    app, attempts = start(lab(copy)), []
    app.send(a, Drip())
    with raises(StoreError, "Nothing of this call was kept, and the next one connects again"):
        app.process_until_idle()
    app.process_until_idle()
    assert (attempts, app.state(b).level, app.failures()) == ([1, 1], 1, [])


def test_a_command_whose_lock_was_lost_while_it_decided_is_not_kept(start, sql):
    Gates = gates(lambda: sql(CUT_OFF))
    app = start(lab(Gates))
    with raises(StoreError, "lost its connection"):
        app.send(Gates.ref("x"), Pass())
    assert app.events() == []


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_the_app_and_its_worker_carry_on_after_a_restart(start, postgres_server, mode):
    app = start(Lab)
    app.start()
    for _ in range(10):
        app.send(a, Drip())
    postgres_server.stop(mode)
    try:
        with pytest.raises(StoreError, match=r"cannot be reached|lost its connection"):
            app.send(a, Empty())
    finally:
        postgres_server.start()
    app.send(a, Drip())
    wait_until(lambda: app.query(intake, "a") == 11)


def test_a_store_that_has_lost_what_the_app_saw_is_refused(start, sql):
    app = start(Lab)
    app.send(a, Drip())
    sql("DELETE FROM events")
    with raises(StoreError, "no longer has event 1"):
        app.send(a, Drip())
    start(Lab).send(b, Drip())
    with raises(StoreError, "no longer has event 1, which this app has seen, so it was restored from a backup"):
        app.send(b, Drip())


@pytest.fixture
def pooling():
    return "pool_mode = transaction\nserver_round_robin = 1"


@pytest.fixture
def pooled_url(postgres_server, pooling):
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        pytest.skip("no pgbouncer: install Debian's")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o777)
        (folder / "ini").write_text(
            f"[databases]\npostgres = host={postgres_server.folder} user=postgres\n[pgbouncer]\nlisten_port = 5432\n"
            f"unix_socket_dir = {folder}\nauth_type = any\n{pooling}\n"
        )
        pooler = stack.enter_context(subprocess.Popen([program, "-q", folder / "ini"], **unprivileged()))
        stack.callback(pooler.kill)
        wait_until((folder / SOCKET).exists)
        yield f"postgresql://postgres@{quote(str(folder), safe='')}/postgres"


def test_commands_and_queries_work_through_a_transaction_pooler_and_the_dispatcher_says_that_it_cannot(
    start, pooled_url
):
    meeting = threading.Barrier(2, timeout=60)
    Gates = gates(meeting.wait)
    pooled, direct = start(lab(Intake, Gates), pooled_url), start(lab(Intake, Gates))
    # Two at once, so that the pooler has two sessions to choose from.
    other = threading.Thread(target=pooled.send, args=[Gates.ref("x"), Pass()])
    other.start()
    pooled.send(Gates.ref("y"), Pass())
    other.join()
    for _ in range(20):
        pooled.send(a, Drip())
    direct.process_until_idle()
    assert pooled.query(intake, "a") == 20

    with raises(StoreError, "is reached through a transaction pooler"):
        pooled.poll()


@pytest.mark.parametrize("pooling", ["pool_mode = transaction", "pool_mode = transaction\nserver_round_robin = 1"])
def test_a_dispatcher_on_a_transaction_pooler_takes_nothing(start, pooled_url, sql):
    pooled = start(lab(Intake), pooled_url)
    pooled.send(a, Drip())
    with raises(StoreError, "is reached through a transaction pooler"):
        pooled.process_until_idle()
    assert pooled.query(intake, "a") is None
    assert sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []


@pytest.mark.parametrize("pooling", ["pool_mode = session", "pool_mode = session\ndefault_pool_size = 1"])
def test_a_dispatcher_works_on_a_session_pooler(start, pooled_url):
    pooled = start(lab(Intake), pooled_url)
    pooled.send(a, Drip())
    assert pooled.process_until_idle() == 1


def test_a_restore_behind_a_transaction_pooler_is_noticed_by_every_call(start, pooled_url, sql):
    pooled = start(lab(), pooled_url)
    pooled.send(a, Drip((5,)))
    # The connection to the pooler stays, and others record more than was lost.
    sql("DELETE FROM events")
    sql(CUT_OFF)
    start(lab()).send(b, Drip((1, 1)))
    storage = pooled._environment.storage
    calls = [
        pooled.events,
        lambda: pooled.state(a),
        lambda: pooled.send(Tank.ref("c"), Drip()),
        lambda: list(storage.events.of(b.key, 0)),
        lambda: storage.write(storage.outcomes.put, CallId(0, a.key, "asks nothing first"), "1"),
    ]
    for call in calls:
        with raises(StoreError, "no longer has event 1, which this app has seen"):
            call()
    assert sql("SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM outcomes)") == [(2, 0)]


def test_a_worker_on_a_transaction_pooler_leaves_nothing_in_its_sessions(start, pooled_url, sql, caplog):
    pooled = start(lab(Intake), pooled_url)
    pooled.start()
    wait_until(lambda: caplog.text.count("The worker could not poll") > 2)
    pooled.stop()
    left = "SELECT current_setting('idle_session_timeout'), (SELECT count(*) FROM pg_listening_channels())"
    assert {pooled._environment.storage.database.ask(left)[0] for _ in range(10)} == {("0", 0)}
    assert sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []
