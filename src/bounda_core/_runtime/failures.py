"""The handlers and timers that are stuck."""

import logging
from typing import Any

from attrs import frozen

from bounda_core._model.excerpts import error_text
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.observer import Delivery, Failed
from bounda_core._runtime.timers import is_pending
from bounda_core._stores.protocol import Timer

log = logging.getLogger("bounda_core")


class HandlerFailed(Exception):
    """A handler or a timer is still failing. Its exception is the cause of this one."""

    __module__ = "bounda_core"


@frozen
class Failure:
    """For a timer, `handler` is its id and `event` its command."""

    handler: str
    event: Any
    error: Exception

    @classmethod
    def of(cls, failed: Failed) -> "Failure":
        by = failed.by
        if isinstance(by, Timer):
            return cls(by.command_id, by.command, failed.error)
        return cls(by.handler.name, by.recorded.event, failed.error)


def describe(failed: Failed) -> str:
    by, error = failed
    cause = error_text(error)
    if isinstance(by, Timer):
        return f"The timer {by.command_id!r} failed on {by.command!r} for {by.ref}: {cause}"
    return f"{by.handler.name} failed on {by.recorded.event!r} from {by.recorded.source}: {cause}"


class Failures:
    """The last failure of each stuck cursor, under its name, and of each stuck timer, under its serial."""

    __slots__ = ("_environment", "_met", "logging", "news", "stuck")

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self.stuck: dict[str | int, Failed] = {}
        self._met: dict[str | int, set[object]] = {}
        # Counts the failures that were not a repeat of one that is stuck.
        self.news = 0
        self.logging = False

    def add(self, by: Delivery | Timer, error: Exception) -> None:
        failed = Failed(by, error)
        key, what = (by._serial, None) if isinstance(by, Timer) else (by.handler.cursor, (by.handler, by[1].position))
        met = self._met.setdefault(key, set())
        self.news += what not in met
        met.add(what)
        self.stuck[key] = failed
        if self.logging:
            log.error("%s", describe(failed), exc_info=error)
        if self._environment.observer:
            self._environment.observer.note(failed)

    def current(self) -> dict[str | int, Failed]:
        """`stuck`, rid of what has since passed, fired or been cancelled, here or in another process."""
        if not self.stuck:
            return {}
        storage = self._environment.storage
        cursors = storage.cursors()
        current = {}
        for key, failed in self.stuck.copy().items():
            by = failed.by
            if isinstance(by, Timer):
                still = is_pending(storage, by)
            else:
                still = cursors.get(by.handler.cursor, 0) < by.recorded.position
            if still:
                current[key] = failed
        return current

    def prune(self) -> None:
        """Drop what is no longer stuck. Only whoever is dispatching may."""
        self.stuck = self.current()
        self._met = {key: self._met[key] for key in self.stuck}

    def forget(self, cursor: str) -> None:
        self.stuck.pop(cursor, None)
        self._met.pop(cursor, None)

    def take_over(self, other: "Failures") -> None:
        self.stuck, self._met = other.stuck.copy(), other._met.copy()

    def raise_first(self) -> None:
        if stuck := list(self.current().values()):
            more = f" ({len(stuck) - 1} more are stuck: see get_lag())" if len(stuck) > 1 else ""
            raise HandlerFailed(describe(stuck[0]) + more) from stuck[0].error
