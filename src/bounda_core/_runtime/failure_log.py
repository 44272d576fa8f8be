"""The failures that this app has met itself. The store has them all, but only as text."""

import logging

from bounda_core._model.excerpts import brief, error_text
from bounda_core._model.timer import Timer
from bounda_core._model.times import iso
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Delivery, SetAside
from bounda_core._runtime.pace import Pace
from bounda_core._runtime.setbacks import BLOCKING, Place, is_queued, place_of
from bounda_core._stores.records import Setback

log = logging.getLogger("bounda_core")


def describe(by: Delivery | Timer, cause: str) -> str:
    if isinstance(by, Timer):
        return f"The timer {by.command_id!r} failed on {brief(by.command)} for {by.ref}: {cause}"
    return f"{by.handler.name} failed on {brief(by.recorded.event)} from {by.recorded.source}: {cause}"


class FailureLog:
    __slots__ = ("_environment", "_prune_at", "errors", "news")

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        # The last exception of each blocking failure. Some of these may since have been mended.
        self.errors: dict[Place, BaseException] = {}
        self._prune_at = 16
        # Counts what is worth another cycle: any failure but the repeat of a blocking one, and a queue that came free.
        self.news = 0

    def add(self, by: Delivery | Timer, setback: Setback, error: BaseException, pace: Pace) -> None:
        """Call it once the store has the record."""
        instruments = self._environment.instruments
        if setback.status in BLOCKING:
            self.news += place_of(setback) not in self.errors
            self.errors[place_of(setback)] = error
            pace.blocked(setback)
            if pace.logs:
                log.error("%s", describe(by, error_text(error)), exc_info=error)
        else:
            self.news += 1
            # No caller hears of these, but a story does.
            if instruments is None and setback.status != "skipped":
                _log_set_aside(describe(by, error_text(error)), setback, error)
        if instruments and isinstance(by, Delivery) and is_queued(setback):
            instruments.note(SetAside(by, setback))

    def prune(self) -> None:
        """Let go of the exceptions of what no longer fails, at a cost that is small beside that of meeting them."""
        backlog = self._environment.storage.backlog
        if backlog.is_empty():
            self.errors.clear()
        elif len(self.errors) > self._prune_at:
            # Another lane may add one meanwhile, so only those that were there before are dropped.
            mended = set(self.errors.copy())
            mended.difference_update(place_of(found) for status in BLOCKING for found in backlog.with_status(status))
            for place in mended:
                self.errors.pop(place, None)
            self._prune_at = 16 + 2 * len(self.errors)


def _log_set_aside(text: str, setback: Setback, error: BaseException) -> None:
    if setback.due is not None:
        log.warning("%s. Attempt %d is due at %s", text, setback.attempts + 1, iso(setback.due))
    else:
        log.error("%s. It is parked, as failure %d", text, setback.id, exc_info=error)
