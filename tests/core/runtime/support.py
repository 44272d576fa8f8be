"""Subscribers that fail on request, and ways to wait for a worker."""

import time

from bounda_core import ProcessManager, Projection, Retry, policy
from tests.lab import Drip, Filled

NEVER = "1 week"
ONCE = Retry(attempts=1)
THRICE = Retry(attempts=3, wait="1 minute")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def drip(app, ref, *numbers):
    app.send(ref, Drip(numbers))


def listed(app):
    """Each failure's handler, the litres of its event, its status, and how many wait behind it."""
    return [(failure.handler, failure.event.litres, failure.status, failure.waiting) for failure in app.failures()]


class Gauge:
    """Makes subscribers that note the litres of each Filled, and fail on those in `refuses`."""

    def __init__(self, *refuses):
        self.refuses, self.tried, self.seen = set(refuses), [], []

    def read(self, litres):
        self.tried.append(litres)
        if litres in self.refuses:
            raise ConnectionError(f"cannot read {litres}")
        self.seen.append(litres)

    def policy(self, name="gauge", **options):
        @policy(name=name, **options)
        def gauge(event: Filled):
            self.read(event.litres)

        return gauge

    def process_manager(self, name="Gauge", key=None, **options):
        manager = ProcessManager(name, initial=str, **options)

        @manager.on(key=key)
        def note(state, event: Filled):
            self.read(event.litres)
            return f"{state} {event.litres}".strip()

        return manager

    def projection(self, name="Readings"):
        projection = Projection(name, row=int)

        @projection.on
        def note(rows, event: Filled):
            rows[str(event.litres)] = event.litres
            self.read(event.litres)

        return projection
