"""The app under a story, and the steps that act on it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from bounda_core import Command, ContextKey, Domain, Event, Ref, Rejection, Service
from bounda_core._model.context import ContextValues
from bounda_core._model.cursors import cursor_name, kind_and_lane
from bounda_core._model.domain import wiring_of
from bounda_core._model.handlers import KINDS, PROJECTION, Kind
from bounda_core._model.times import Duration, Time, iso, later, to_time
from bounda_core._testing.harness import Harness, Store
from bounda_story._story.display import show
from bounda_story._story.ending import check_nothing_waits
from bounda_story._story.failure import Problem
from bounda_story._story.instruments import Instruments
from bounda_story._story.ledger import Given, Ledger, Sent
from bounda_story._story.purity import Purity
from bounda_story._story.step import Step

__tracebackhide__ = True

_START = datetime(2026, 1, 1, tzinfo=UTC)
# How many retries one `release` runs early, besides those that were pending when it began.
_MOST_EARLY_RETRIES = 10_000


class Stage:
    def __init__(self, domain: Domain, store: Store | None, strict: bool, chaos: bool) -> None:
        self.ledger = Ledger(Purity(wiring_of(domain)), strict)
        self.instruments = Instruments(self.ledger, chaos)
        self.harness = Harness(domain, store, _START, self.instruments)
        self.steps: list[Step] = []
        self.held = False
        # freezegun's handle, while a step of a freezing story runs.
        self.frozen: Any = None
        self._context: dict[ContextKey[Any], object] = {}

    def drain(self) -> None:
        if not self.held and self.harness.has_work():
            self.harness.drain()

    def provide(self, key: ContextKey[Any] | Service[Any], value: object) -> None:
        if isinstance(key, ContextKey):
            key.check(value)
            self._context[key] = value
        elif isinstance(key, Service):
            self.harness.provide(key, value)
        else:
            raise TypeError(f"provide takes a ContextKey or a Service, not {key!r}.")

    def given(self, ref: Ref, messages: Sequence[Command | Event]) -> None:
        if not messages:
            raise Problem("given needs an event or a command after the ref")
        self.ledger.given = Given(set(), set())
        try:
            for index, message in enumerate(messages):
                if isinstance(message, Event):
                    self.ledger.note_history(self.harness.record_history(ref, message))
                elif (rejection := self._send(ref, message, None, None)) is not None:
                    raise Problem(
                        f"{ref} rejected a command of given, which must be accepted",
                        [f"{show(message)} was rejected with {show(rejection)}"],
                        ["to show a rejection, use when(...) and rejected(...)"],
                        index=index,
                    )
                self.drain()
        finally:
            self.ledger.given = None

    def when(self, ref: Ref, command: Command, command_id: str | None, context: ContextValues | None) -> None:
        ledger = self.ledger
        ledger.last_when = None
        rejection = self._send(ref, command, command_id, context)
        ledger.last_when = Sent(self.steps[-1], ref, rejection)
        ledger.rejection_unclaimed = rejection is not None and ledger.strict
        self.drain()

    def _send(self, ref: Ref, command: Command, id: str | None, context: ContextValues | None) -> Rejection | None:
        context = {**self._context, **context} if context else self._context
        try:
            self.harness.app.send(ref, command, context=context, command_id=id)
        except Rejection as rejection:
            return rejection.with_traceback(None)
        return None

    def advance(self, duration: Duration) -> None:
        self.clock(later(self.harness.clock.now(), duration))

    def clock(self, time: Time) -> None:
        harness, target = self.harness, to_time(time)
        now = harness.clock.now()
        if target < now and not harness.is_blank():
            raise Problem(
                f"the clock cannot go back from {iso(now)} to {iso(target)}",
                hints=["it may only go back before anything is recorded or scheduled: set it in the first step"],
            )
        if not self.held:
            # Work that is left over belongs to the present, and may arm a timer that the jump must stop at.
            if now < target:
                self.drain()
            while (deadline := harness.deadline_after(now)) and deadline < target:
                self._set_time(now := deadline)
                harness.drain()
        self._set_time(target)
        self.drain()

    def _set_time(self, time: datetime) -> None:
        self.harness.set_time(time)
        if self.frozen is not None:
            self.frozen.move_to(time)

    def restart(self) -> None:
        self.ledger.purity.check_states(self.harness)
        self.harness.restart()
        self.drain()

    def redeliver(self, count: int) -> None:
        if not isinstance(count, int) or count < 1:
            raise Problem(f"redeliver({count!r}) would deliver nothing", ["pass a count of at least 1"])
        self.harness.redeliver(count)
        self.drain()

    def hold(self) -> None:
        if self.held:
            raise Problem("the story is already held")
        self.held = True

    def release(self, retries: bool = False) -> None:
        self._need_hold("release")
        self.held = False
        self.drain()
        if not retries:
            return
        for _ in range(_MOST_EARLY_RETRIES + len(self.harness.deadlines())):
            if not self.harness.retry_early():
                return
            self.drain()
        raise Problem(
            f"retries were still pending after release had run more than {_MOST_EARLY_RETRIES} of them",
            hints=["give the rule fewer attempts, or let the handler succeed in the end"],
        )

    def deliver(self, kind: Kind, crash: bool, lane: str | None) -> None:
        cursor = self._cursor(kind, lane)
        self._need_hold("deliver")
        unit = self.harness.waiting(cursor)
        if unit is None:
            raise self._nothing_waits(cursor)
        self.harness.deliver(cursor, unit, crash=crash)

    def _cursor(self, kind: Kind, lane: str | None) -> str:
        if kind not in KINDS:
            raise Problem(f"deliver knows no subscriber {kind!r}", [f"pass one of {', '.join(map(repr, KINDS))}"])
        cursors = self.harness.wiring.cursors
        if lane is not None and cursor_name(kind, lane) not in cursors:
            lanes = ", ".join(repr(cursor.lane) for cursor in cursors.values() if cursor.kind == kind and cursor.lane)
            raise Problem(
                f"no {kind} has the lane {lane!r}",
                [f"the lanes of this kind: {lanes or 'none'}; for the main lane, leave lane= out"],
            )
        return cursor_name(kind, lane)

    def _nothing_waits(self, cursor: str) -> Problem:
        hints = []
        for other in (PROJECTION, *self.harness.wiring.cursors):
            if self.harness.waiting(other):
                kind, lane = kind_and_lane(other)
                hints.append(f"an event is waiting for {kind!r}" + (f", with lane={lane!r}" if lane else ""))
        hints += [f"a retry is due later, at {iso(t.next_at)}" for t in self.harness.troubles() if t.next_at][:1]
        return Problem(f"no event is waiting for the {cursor} subscriber", hints=hints)

    def fire(self, ref: Ref, command_id: str) -> None:
        self._need_hold("fire")
        timer, now = self.harness.timer(ref, command_id), self.harness.clock.now()
        if timer is None or isinstance(timer, str):
            pending = ", ".join(repr(timer.command_id) for timer in self.harness.app.timers(ref)) or "none"
            why = f"was already {timer}" if timer else "was never armed"
            raise Problem(f"the timer {command_id!r} of {ref} {why}", [f"pending there: {pending}"])
        if timer.at > now:
            raise Problem(
                f"the timer {command_id!r} of {ref} is not due",
                [f"it is due later, at {iso(timer.at)}; the clock is at {iso(now)}"],
            )
        self.harness.fire(timer)

    def _need_hold(self, step: str) -> None:
        if not self.held:
            raise Problem(f"{step} needs a held story", hints=["call hold() first; otherwise every step drains"])

    def end(self) -> None:
        """The checks that only the end of a story can make."""
        ledger = self.ledger
        ledger.check_claims()
        if self.held:
            self.release()
            ledger.check_claims()
        ledger.purity.check()
        ledger.purity.check_events()
        check_nothing_waits(self.harness, ledger.claims.waiting)
        ledger.check_events()
