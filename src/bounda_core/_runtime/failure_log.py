"""The failures that this app has met itself: their lines in the log, and their exceptions, which no store can keep."""

from bounda_core._model.timer import Timer
from bounda_core._model.values.excerpts import brief
from bounda_core._model.values.times import iso
from bounda_core._runtime.backlog import BLOCKING
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.forgetting.errors import is_blanked
from bounda_core._runtime.invocation import Delivery
from bounda_core._stores.records import Place, Setback


def _describe(by: Delivery | Timer, setback: Setback) -> str:
    if isinstance(by, Timer):
        return f"The timer {by.command_id!r} failed on {brief(by.command)} for {by.ref}: {setback.error}"
    return f"{by.handler.name} failed on {brief(by.recorded.event)} from {by.recorded.source}: {setback.error}"


class FailureLog:
    __slots__ = ("_environment", "_prune_at", "errors")

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        # The last exception of each blocking failure. Some of these may since have been mended.
        self.errors: dict[Place, BaseException] = {}
        self._prune_at = 16

    def add(self, by: Delivery | Timer, setback: Setback, error: BaseException, caller_hears: bool) -> None:
        """Call it once the store has the record. A blocking failure that the caller will hear of is not logged."""
        log = self._environment.log
        if is_blanked(setback):
            error = Exception(setback.error)
        if setback.status in BLOCKING:
            self.errors[setback.place] = error
        if log.disabled or setback.status == "skipped":
            return
        if setback.status == "parked":
            log.error("%s. It is parked, as failure %d", _describe(by, setback), setback.id, exc_info=error)
        elif setback.due is not None:
            log.warning("%s. Attempt %d is due at %s", _describe(by, setback), setback.attempts + 1, iso(setback.due))
        elif not caller_hears:
            log.error("%s", _describe(by, setback), exc_info=error)

    def error_of(self, setback: Setback) -> BaseException | None:
        """None unless this app has met it, and for one whose stored error `forget` has blanked, in any process."""
        if is_blanked(setback):
            self.errors.pop(setback.place, None)
        return self.errors.get(setback.place)

    def drop_blanked(self) -> None:
        backlog = self._environment.storage.backlog
        for status in BLOCKING if self.errors else ():
            for setback in filter(is_blanked, backlog.with_status(status)):
                self.errors.pop(setback.place, None)

    def prune(self) -> None:
        """Let go of the exceptions of what no longer fails, at a cost that is small beside that of meeting them."""
        backlog = self._environment.storage.backlog
        if backlog.is_empty():
            self.errors.clear()
        elif len(self.errors) > self._prune_at:
            # Another lane may add one meanwhile, so only those that were there before are dropped.
            mended = set(self.errors.copy())
            mended.difference_update(found.place for status in BLOCKING for found in backlog.with_status(status))
            for place in mended:
                self.errors.pop(place, None)
            self._prune_at = 16 + 2 * len(self.errors)
