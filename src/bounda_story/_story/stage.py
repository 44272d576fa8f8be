"""The app under a story, and the steps that act on it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from bounda_core import Command, ContextKey, Domain, Event, Ref, Service
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.values.times import Duration, Time, iso, later, to_time
from bounda_core._model.wiring.domain import wiring_of
from bounda_core._testing.harness import Harness, Store
from bounda_core._testing.interceptors import Interceptor, invoke_through
from bounda_story._story.chaos import LaterInARepeat, take_twice
from bounda_story._story.failure import Problem
from bounda_story._story.ledger.field_types import check_fields
from bounda_story._story.ledger.ledger import Given, Ledger, Sent
from bounda_story._story.ledger.purity import Purity
from bounda_story._story.outside.boundary import Runs
from bounda_story._story.outside.calls import check_no_call_is_left
from bounda_story._story.outside.faults import Injections
from bounda_story._story.outside.stubs import Stubs
from bounda_story._story.secrets import Secrets
from bounda_story._story.step import Step
from bounda_story._story.steps.ending import check_nothing_waits
from bounda_story._story.steps.stored import Stored, record_stored
from bounda_story._story.words.display import show

if TYPE_CHECKING:
    from bounda_story._story.outside.pauses import Pauses

__tracebackhide__ = True

_START = datetime(2026, 1, 1, tzinfo=UTC)
# How many retries one `release` runs early, besides those that were pending when it began.
_MOST_EARLY_RETRIES = 10_000


class Boundary(NamedTuple):
    """The interceptors that a story needs once it has a stub, a fault or a pause."""

    runs: Runs
    stubs: Stubs
    injections: Injections


class Stage:
    def __init__(self, domain: Domain, store: Store | None, strict: bool, chaos: bool) -> None:
        self.ledger = Ledger(Purity(wiring_of(domain)), strict)
        take_turn = partial(take_twice, self.ledger) if chaos else None
        self._always: list[Interceptor] = [self.ledger.purity]
        if chaos:
            self._always.append(LaterInARepeat(self.ledger))
        self.harness = Harness(domain, store, _START, [self.ledger], self._always, take_turn)
        self.steps: list[Step] = []
        self.secrets = Secrets()
        self.held = False
        # freezegun's handle, while a step of a freezing story runs.
        self.frozen: Any = None
        self.boundary: Boundary | None = None
        self.pauses: Pauses | None = None
        # Those next to the user's code: a mutant, or the watch of a search.
        self._innermost: Sequence[Interceptor] = ()
        # A race tries pauses without knowing how many calls a delivery will make.
        self.pauses_must_come = True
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
            if self.boundary:
                self.boundary.stubs.current.pop(key, None)
        else:
            raise TypeError(f"provide takes a ContextKey or a Service, not {key!r}.")

    def context(self) -> ContextValues:
        """What was provided for the commands of this story."""
        return self._context

    def given(self, ref: Ref, messages: Sequence[Command | Event | Stored]) -> None:
        if not messages:
            raise Problem("given needs an event or a command after the ref")
        self.ledger.given = Given(set(), set())
        try:
            for index, message in enumerate(messages):
                if isinstance(message, Event):
                    check_fields(self.ledger.purity.object_to, message, "given as history of", str(ref))
                    self.ledger.note_history(self.harness.record_history(ref, message))
                elif isinstance(message, Stored):
                    record_stored(self.harness, self.ledger, self.secrets, ref, message, index)
                elif (rejection := self.harness.send(ref, message, self._context, None)) is not None:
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
        context = {**self._context, **context} if context else self._context
        rejection = self.harness.send(ref, command, context, command_id)
        ledger.last_when = Sent(self.steps[-1], ref, rejection)
        ledger.rejection_unclaimed = rejection is not None and ledger.strict
        self.drain()

    def advance(self, duration: Duration) -> None:
        self.clock(later(self.harness.clock.now(), duration))

    def clock(self, time: Time) -> None:
        harness = self.harness
        target = to_time(time)
        now = harness.clock.now()
        if target < now and not harness.is_blank():
            raise Problem(
                f"the clock cannot go back from {iso(now)} to {iso(target)}",
                hints=["it may only go back before anything is recorded or scheduled: set it in the first step"],
            )
        if self.held or not harness.has_work(target):
            self._set_time(target)
            return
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
        self.crash_pauses()
        self.check_states()
        self.harness.restart()
        self.drain()

    def redeliver(self, count: int) -> None:
        if not isinstance(count, int) or count < 1:
            raise Problem(f"redeliver({count!r}) would deliver nothing", ["pass a count of at least 1"])
        for lane in self.harness.wiring.lanes:
            self.need_lane(lane, "redeliver")
        self.harness.redeliver(count)
        self.drain()

    def hold(self) -> None:
        if self.held:
            raise Problem("the story is already held")
        self.held = True

    def release(self, retries: bool = False) -> None:
        self.need_hold("release")
        if self.pauses:
            self.pauses.resume_all(crash=False)
        self.held = False
        strikes = self._strikes()
        self.drain()
        if not retries:
            return
        for _ in range(_MOST_EARLY_RETRIES + len(self.harness.deadlines())):
            # A handler with no retry rule that a fault has just struck is due again too.
            struck = self._strikes() > strikes
            strikes = self._strikes()
            if not (struck or self.harness.retry_early()):
                return
            self.drain()
        raise Problem(
            f"retries were still pending after release had run more than {_MOST_EARLY_RETRIES} of them",
            hints=["give the rule fewer attempts, or let the handler succeed in the end"],
        )

    def _strikes(self) -> int:
        return self.boundary.injections.strikes if self.boundary else 0

    def need_hold(self, step: str) -> None:
        if not self.held:
            raise Problem(f"{step} needs a held story", hints=["call hold() first; otherwise every step drains"])

    def open_boundary(self) -> Boundary:
        """A story that needs none pays nothing for it."""
        if self.boundary is None:
            runs = Runs(self.ledger)
            injections = Injections(self.ledger, runs)
            self.boundary = Boundary(runs, Stubs(self.ledger, self.harness, runs), injections)
            self.boundary.stubs.wanted.append(injections.named.__contains__)
            self._intercept()
        return self.boundary

    def open_pauses(self) -> "Pauses":
        if self.pauses is None:
            # Imported on use, since few stories need greenlet.
            from bounda_story._story.outside.pauses import Pauses

            boundary = self.open_boundary()
            self.pauses = pauses = Pauses(self.ledger, self.harness, boundary.runs)
            boundary.stubs.wanted.append(lambda service: pauses.current is not None)
            self._intercept()
        return self.pauses

    def intercept_with(self, innermost: Interceptor) -> None:
        self._innermost = [innermost]
        self._intercept()

    def _intercept(self) -> None:
        pauses = [self.pauses] if self.pauses else []
        self.harness.intercept([*(self.boundary or ()), *pauses, *self._always, *self._innermost])

    def check_states(self) -> None:
        self.ledger.purity.check_states(self.harness, invoke_through(self._innermost))

    def is_paused(self, lane: str | None) -> bool:
        return self.pauses is not None and lane in self.pauses.by_lane

    def has_pause(self) -> bool:
        return self.pauses is not None and bool(self.pauses.by_lane)

    def need_lane(self, lane: str | None, step: str) -> None:
        if self.pauses:
            self.pauses.check_free(lane, step)

    def crash_pauses(self) -> None:
        if self.pauses:
            self.pauses.resume_all(crash=True)

    def _drain_at_the_end(self) -> None:
        """Code under test may have sent commands through `story.app`, and no step has handled those."""
        # The story has claimed these. To retry one now would do what none of its steps could check.
        if claimed := {failure.id for failure in self.harness.failures()}:
            self.harness.drain_around(claimed)
        else:
            self.harness.drain()

    def end(self) -> None:
        """The checks that only the end of a story can make."""
        ledger = self.ledger
        ledger.check_claims()
        if self.held:
            self.release()
        elif self.harness.has_work():
            self._drain_at_the_end()
        ledger.purity.check()
        ledger.check_claims()
        ledger.purity.check_events()
        check_nothing_waits(self.harness, ledger.claims.waiting)
        if self.boundary:
            self.boundary.injections.check_all_struck()
        ledger.check_events()
        if self.boundary and ledger.strict:
            check_no_call_is_left(self.boundary.stubs.unchecked)
