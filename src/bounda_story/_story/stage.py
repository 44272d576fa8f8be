"""The app under a story, and the steps that act on it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from bounda_core import Command, ContextKey, Domain, Event, Ref, Rejection, Service
from bounda_core._harness import Harness, Store, Timer
from bounda_core._model.context import ContextValues
from bounda_core._model.domain import wiring_of
from bounda_core._model.handlers import KINDS, POLICY, Kind
from bounda_core._model.times import Duration, Time, iso, later, to_time
from bounda_story._story.display import show
from bounda_story._story.effects import describe_failure
from bounda_story._story.failure import Problem
from bounda_story._story.ledger import Ledger, Sent
from bounda_story._story.timeline import Step

__tracebackhide__ = True

_START = datetime(2026, 1, 1, tzinfo=UTC)


class Stage:
    def __init__(self, domain: Domain, store: Store | None, strict: bool, chaos: bool) -> None:
        self.ledger = Ledger(wiring_of(domain), strict)
        self.harness = Harness(domain, store, _START, self.ledger, twice=chaos)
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
            key._check(value)
            self._context[key] = value
        elif isinstance(key, Service):
            self.harness.provide(key, value)
        else:
            raise TypeError(f"provide takes a ContextKey or a Service, not {key!r}.")

    def given(self, ref: Ref, messages: Sequence[Command | Event]) -> None:
        if not messages:
            raise Problem("given needs an event or a command after the ref")
        self.ledger.given = set()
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
        now = harness.clock._now
        if target < now and not harness.is_blank():
            raise Problem(
                f"the clock cannot go back from {iso(now)} to {iso(target)}",
                hints=["it may only go back before anything is recorded or scheduled: set it in the first step"],
            )
        if not self.held:
            # Work that is left over belongs to the present, and may arm a timer that the jump must stop at.
            if now < target:
                self.drain()
            while (timer := harness.first_timer_after(now)) and timer.at < target:
                self._set_time(now := timer.at)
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

    def release(self) -> None:
        self._need_hold("release")
        self.held = False
        self.drain()

    def deliver(self, kind: Kind, crash: bool) -> None:
        if kind not in KINDS:
            raise Problem(f"deliver knows no subscriber {kind!r}", [f"pass one of {', '.join(map(repr, KINDS))}"])
        self._need_hold("deliver")
        recorded = self.harness.waiting(kind)
        if recorded is None:
            others = [f"an event is waiting for {other!r}" for other in KINDS if self.harness.waiting(other)]
            raise Problem(f"no event is waiting for the {kind} subscriber", hints=others)
        self.harness.deliver(kind, recorded, crash=crash)

    def fire(self, ref: Ref, command_id: str) -> None:
        self._need_hold("fire")
        timer, now = self.harness.timer(ref, command_id), self.harness.clock.now()
        if not isinstance(timer, Timer):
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
        self._check_nothing_waits()
        ledger.check_events()

    def _check_nothing_waits(self) -> None:
        for failed in self.harness.stuck():
            if isinstance(failed.by, Timer):
                continue
            handler, recorded = failed.by
            others = self.harness.wiring.listeners[handler.cursor][type(recorded.event)]
            # The policies before it have done their work. Rows and process states only commit together.
            if handler.kind == POLICY:
                others = others[others.index(handler) :]
            waiting = [f"{other.label} on {show(recorded.event)}" for other in others if other is not handler]
            if behind := self.harness.waiting_behind(failed.by):
                waiting.append(f"{show(behind.event)} of {behind.source}, and any later event")
            if waiting:
                raise Problem(
                    f"work is still waiting behind the failure of {handler.name}",
                    [describe_failure(failed), *(f"waiting: {work}" for work in waiting)],
                    ["mend the cause, with provide(...) say, and add a step that acts, so that the handler is retried"],
                    cause=failed.error,
                )
