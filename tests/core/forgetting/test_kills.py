"""`forget`, killed at random points, beside a worker that also rebuilds, and senders."""

import os
import signal
import sys
import time
from contextlib import suppress
from itertools import count
from random import Random

import pytest

from bounda_core import App
from bounda_core._runtime.forgetting import forget
from tests.core.stores.processes import exit_code, fork, in_a_new_python, needs_fork, store_at

from .shop import ADA, BOB, SHOP, is_whole, raw

ROUNDS = 3
ORDERS = 12


def work(place):
    with App(SHOP.domain, store=store_at(place, timeout=60)) as app:
        app.start("5 milliseconds")
        while True:
            app.rebuild(SHOP.Labels)
            time.sleep(0.1)


def send(place, name):
    """It also copies each subject's address from a cached state to the outcome of a rejected command."""
    with App(SHOP.domain, store=store_at(place, timeout=60)) as app:
        for number in count():
            app.send(SHOP.Order.ref(f"{name}-{number}"), SHOP.Place("bob", BOB))
            ref = SHOP.Order.ref(f"ada{number % ROUNDS}-0")
            if app.state(ref):
                with suppress(SHOP.Taken):
                    app.send(ref, SHOP.Place("bob", BOB), command_id=f"{name}-{number}")
            time.sleep(0.03)


def forget_and_die(place, subject, calls):
    """It dies at that call or return of the store's code."""
    forget._BATCH = 8
    left = count(calls, -1)

    def watch(frame, event, argument):
        if "_stores" in frame.f_code.co_filename and not next(left):
            os.kill(os.getpid(), signal.SIGKILL)

    with App(SHOP.domain, store=store_at(place, timeout=60)) as app:
        sys.setprofile(watch)
        app.forget(subject)


def trial(place, seed):
    random = Random(seed)
    App(SHOP.domain, store=store_at(place)).__exit__()
    others = [fork(work, place), fork(send, place, "a"), fork(send, place, "b")]
    kills = 0
    try:
        for round in range(ROUNDS):
            subject = f"ada{round}"
            with App(SHOP.domain, store=store_at(place, timeout=60)) as app:
                for number in range(ORDERS):
                    app.send(SHOP.Order.ref(f"{subject}-{number}"), SHOP.Place(subject, ADA), command_id="c")
            calls = random.randrange(1, 1500)
            while code := exit_code(fork(forget_and_die, place, subject, calls)):
                assert code == -signal.SIGKILL
                kills += 1
                calls = random.randrange(calls, 4 * calls + 1000)
            assert ADA.encode() not in raw(place)
        assert [os.waitpid(child, os.WNOHANG)[0] for child in others] == [0, 0, 0]
    finally:
        for child in others:
            os.kill(child, signal.SIGKILL)
            exit_code(child)
    with App(SHOP.domain, store=store_at(place)) as app:
        app.process_until_idle()
        assert ADA.encode() not in raw(place)
        events = app.events()
        for cls in (SHOP.Placed, SHOP.Reminded):
            assert [events.count(cls(f"ada{round}", None)) for round in range(ROUNDS)] == [ORDERS] * ROUNDS
        assert events.count(SHOP.Placed("bob", BOB)) == len(app.query(SHOP.at, BOB)) > 0
        assert {event.address for event in events if event.customer == "bob"} == {BOB}
        assert app.failures() == []
    assert "#" in place or is_whole(place)
    print(kills)
    # The files that `raw` has read are still open.
    sys.stdout.flush()
    os._exit(0)


@needs_fork
@pytest.mark.long
def test_a_killed_forget_is_finished_by_the_next_and_nothing_comes_back(place):
    assert int(in_a_new_python(trial, place, os.environ.get("FORGET_SEED", "1"))) >= ROUNDS
