"""The calls that one run of a reaction makes: their ids, and what they caused."""

from collections.abc import Sequence
from datetime import datetime
from itertools import count
from typing import NamedTuple

from bounda_core._codec.stored import Decision
from bounda_core._model.messages import AlreadyCancelled, Rejection
from bounda_core._runtime.environment import Environment
from bounda_core._runtime.facts import Delivery
from bounda_core._runtime.loops import Link
from bounda_core._runtime.pace import Pace
from bounda_core._stores.records import CallId, EventRecord, Origin, TimerRecord


class _Refused(NamedTuple):
    rejection: Rejection
    call: CallId
    # The id of the timer, if this was an `unschedule` whose outcome came from an earlier run.
    recalled_timer: str | None


class Calls:
    __slots__ = ("_environment", "_now", "_ordinals", "_pace", "_refused", "acted", "completed", "delivery", "link")

    def __init__(self, environment: Environment, delivery: Delivery, pace: Pace) -> None:
        self._environment, self._pace, self.delivery = environment, pace, delivery
        # Whether it wrote to the store or asked for a service, and whether it ended its process.
        self.acted = self.completed = False
        # The chain of what it caused, if it caused something and loops are watched.
        self.link: Link | None = None
        self._now: datetime | None = None
        self._ordinals: dict[str, int] = {}
        self._refused: tuple[_Refused, ...] = ()

    @property
    def label(self) -> str:
        return self.delivery.handler.label

    @property
    def store(self) -> object:
        return self._environment.store

    @property
    def origin(self) -> Origin:
        return self.delivery.origin

    def now(self) -> datetime:
        """Remembered, because on a real clock nothing else shows that a timer for this time has no delay."""
        self._now = self._environment.clock.now()
        return self._now

    def next_id(self, verb: str, ref: str, what: str) -> CallId:
        self.acted = True
        name = f"{verb}:{ref}:{what}"
        self._ordinals[name] = ordinal = self._ordinals.get(name, 0) + 1
        return self._id(ref, name, ordinal)

    def _id(self, ref: str, name: str, ordinal: int) -> CallId:
        # These ids are stored: a change in their spelling would repeat calls that were made before it.
        return CallId(self.delivery.recorded.position, ref, f"{self.delivery.idempotency_key}:{name}#{ordinal}")

    def recorded(self, records: Sequence[EventRecord]) -> None:
        pace, self.acted = self._pace, True
        pace.caused += len(records)
        if guard := pace.guard:
            self.link = guard.recorded(self.delivery, records)
            pace.deepest = max(pace.deepest, self.link.depth)

    def armed(self, timer: TimerRecord) -> None:
        self.acted = True
        if guard := self._pace.guard_for(timer):
            self.link = guard.armed(self.delivery, timer, timer.at in (self.delivery.recorded.at, self._now))

    def refused(self, rejection: Rejection, call: CallId, recalled_timer: str | None = None) -> None:
        self._refused += (_Refused(rejection, call, recalled_timer),)

    def reopen(self, escaped: BaseException) -> None:
        """The handler did not catch this. If a call raised it, see to it that the next run can get further."""
        if culprits := [refused for refused in self._refused if refused.rejection is escaped]:
            self._environment.storage.write(lambda: [*map(self._reopen, culprits)])

    def _reopen(self, refused: _Refused) -> None:
        environment, (rejection, call, timer) = self._environment, refused
        if not (isinstance(known := environment.recall(call), Decision) and known.rejection is not None):
            return
        if timer is not None and isinstance(rejection, AlreadyCancelled):
            # An earlier run cancelled it, and may then have armed that id. Cancelling again would lose the new timer.
            environment.remember(call, known._replace(rejection=None))
            return
        environment.storage.outcomes.remove(call)
        if timer is not None:
            self._forget_later_calls(call.ref, timer)

    def _forget_later_calls(self, ref: str, timer: str) -> None:
        """The next run may cancel what an earlier one armed under this id, so it must be free to arm it again."""
        outcomes = self._environment.storage.outcomes
        for name in (f"{verb}:{ref}:[{timer}]" for verb in ("schedule", "unschedule")):
            for ordinal in count(self._ordinals.get(name, 0) + 1):
                if outcomes.get(later := self._id(ref, name, ordinal)) is None:
                    break
                outcomes.remove(later)
