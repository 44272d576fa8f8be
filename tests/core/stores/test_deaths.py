"""Deliveries that kill their process, in real processes that really die."""

import json
import os
import random
import signal
import time
from pathlib import Path

import pytest
from attrs import frozen

from bounda_core import Aggregate, App, Command, HandlerFailed, ProcessManager, Projection, policy
from bounda_core._stores.protocol import open_store
from tests.core.runtime.support import ONCE, Gauge, drip
from tests.core.stores.processes import exit_code, fork, in_a_new_python, needs_fork, store_at, wait_until
from tests.lab import Filled, Tank, a, b, lab, raises

pytestmark = needs_fork
POISON = 13


@frozen
class Explode(Command):
    pass


def deadly(kind):
    """A domain in which this kind of handler kills its process on the poison, beside a slow and healthy policy."""

    def swallow(litres):
        if litres == POISON:
            time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)

    Mine, Seen = Aggregate("Mine", initial=int), Projection("Seen", row=int, version=2 if kind == "rebuild" else 1)
    Keyed = ProcessManager("Keyed", initial=int)

    @Mine.decide
    def explode(state, command: Explode) -> None:
        swallow(POISON)

    @Seen.on
    def see(rows, event: Filled):
        swallow(event.litres if kind in ("projection", "rebuild") else 0)

    @Keyed.on(key=lambda recorded: swallow(recorded.event.litres if kind == "key" else 0))
    def count(state, event: Filled):
        return state

    @policy(retry=ONCE if kind == "rule" else None)
    def drink(event: Filled):
        swallow(event.litres if kind in ("rule", "policy") else 0)

    @policy(lane="slow", retry=ONCE)
    def bystander(event: Filled):
        time.sleep(0.03)

    return lab(Mine, Seen, Keyed, drink, bystander), Mine.ref("m")


def die_until_it_is_set_aside(place, kind, how):
    def live():
        with App(deadly(kind)[0], store=store_at(place)) as app:
            if how == "worker":
                app.start("5ms")
                wait_until(lambda: app.failures() and not app.get_lag().subscribers["policy:slow"].lag)
            else:
                app.poll()

    print(next(deaths for deaths in range(30) if exit_code(fork(live)) == 0))


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "how", "handler", "status"),
    [
        ("rule", "poll", "drink", "parked"),
        ("rule", "worker", "drink", "parked"),
        ("policy", "poll", "drink", "blocking"),
        ("projection", "poll", "Seen", "blocking"),
        ("key", "poll", "Keyed", "blocking"),
        ("rebuild", "worker", "Seen", "blocking"),
        ("timer", "poll", "boom", "blocking"),
    ],
)
def test_what_kills_its_process_ten_times_is_set_aside_and_nothing_else_is(place, kind, how, handler, status):
    domain, mine = deadly(kind)
    with App(deadly("harmless")[0] if kind == "rebuild" else domain, store=store_at(place)) as app:
        drip(app, a, 1, 2, POISON)
        drip(app, b, 3)
        if kind == "rebuild":
            app.process_until_idle()
        if kind == "timer":
            app.schedule(mine, Explode(), after="0s", command_id="boom")
    assert int(in_a_new_python(die_until_it_is_set_aside, place, kind, how)) == 10
    # If anything ran it again, this process would die.
    with App(domain, store=store_at(place)) as app:
        [failure] = app.failures()
        assert (failure.handler, failure.status) == (handler, status)
        assert failure.error.startswith("ProcessDied: its process died 10 times in a row while it ran")
        if status == "blocking":
            with raises(HandlerFailed, "ProcessDied"):
                app.process_until_idle()
        app.skip(failure.id)
        app.process_until_idle()
        assert (app.failures(), app.get_lag().max_lag) == ([], 0)


@pytest.mark.long
def test_a_retry_runs_it_again(place):
    with App(deadly("policy")[0], store=store_at(place)) as app:
        drip(app, a, POISON)
    in_a_new_python(die_until_it_is_set_aside, place, "policy", "poll")
    with App(deadly("mended")[0], store=store_at(place)) as app:
        app.retry(app.failures()[0].id)
        app.process_until_idle()
        assert (app.failures(), app.get_lag().max_lag) == ([], 0)


def healthy(folder):
    def noting(name, **options):
        @policy(name=name, retry=ONCE, **options)
        def note(event: Filled, ctx):
            time.sleep(0.002)
            Path(folder, f"{name}-{ctx.source.id}").touch()

        return note

    return lab(noting("main"), noting("other", lane="other"))


def kill_at_random(place, folder):
    def live():
        App(healthy(folder), store=store_at(place)).start("5ms")
        Path(folder, "started").touch()
        time.sleep(60)

    chance = random.Random(0)
    for _ in range(25):
        child = fork(live)
        wait_until(Path(folder, "started").exists)
        time.sleep(chance.uniform(0, 0.06))
        os.kill(child, signal.SIGKILL)
        assert exit_code(child) == -signal.SIGKILL
        Path(folder, "started").unlink()


@pytest.mark.long
def test_random_kills_park_no_healthy_delivery(place, tmp_path):
    with App(healthy(tmp_path), store=store_at(place)) as app:
        for number in range(300):
            drip(app, Tank.ref(str(number)), 1)
    in_a_new_python(kill_at_random, place, tmp_path)
    with App(healthy(tmp_path), store=store_at(place)) as app:
        assert "deaths" in json.dumps(open_store(app._environment.store).notes.of("running")), "no inquest was held"
        app.process_until_idle()
        assert (app.failures(), len([*tmp_path.glob("main-*"), *tmp_path.glob("other-*")])) == ([], 600)


def test_a_healthy_app_writes_no_note_after_its_first_sweep(place):
    store = store_at(place)
    with App(lab(Gauge().policy()), store=store) as app:
        revisions = []
        for _ in range(3):
            drip(app, a, 1, 2, 3)
            app.process_until_idle()
            revisions.append(open_store(store).overview().revision)
        assert (len(set(revisions)), open_store(store).notes.of("running")) == (1, {})
