"""The steps that users write."""

from collections.abc import Sequence
from typing import Any, ParamSpec, Self, TypeVar

from bounda_core import App, Command, ContextKey, Event, ManualClock, Ref, Rejection, Service
from bounda_core._model.context import ContextValues
from bounda_core._model.handlers import Kind
from bounda_core._model.projection import Query
from bounda_core._model.times import Duration, Time
from bounda_story._story import checks, wording
from bounda_story._story.display import show
from bounda_story._story.runner import ACTS, PASSIVE, Runner
from bounda_story._story.stage import Stage

__tracebackhide__ = True

T = TypeVar("T")
P = ParamSpec("P")


class Story(Runner):
    """A test of a domain, told in steps. Each step runs at once and returns the story.

    When it ends, every event, rejection and handler failure must have been checked. Use the `story` fixture, or
    `with Story(domain) as story:`. An option left at None follows the pytest run: by default, strict, with no
    freeze and no chaos.
    """

    @property
    def app(self) -> App[ManualClock]:
        """The running app. A restart replaces it."""
        return self._stage.harness.app

    def given(self, ref: Ref, *messages: Command | Event) -> Self:
        """Set the scene. An event is history, which only projections see. A command runs, and must be accepted."""
        return self._step("given", ACTS, wording.given, Stage.given, ref, messages)

    def when(
        self, ref: Ref, command: Command, command_id: str | None = None, context: ContextValues | None = None
    ) -> Self:
        """Send a command, with `context` over the context provided."""
        return self._step("when", ACTS, wording.when, Stage.when, ref, command, command_id, context)

    def then(self, ref: Ref, *events: Event, at: Time | None = None) -> Self:
        """Exactly these are the instance's unchecked events, in order. With none: it recorded nothing new."""
        times = () if at is None else [at] * (len(events) or 1)
        return self._step("then", PASSIVE, wording.then, checks.then, ref, events, times)

    def _then_each_at(self, ref: Ref, events: Sequence[Event], times: Sequence[Time | None]) -> Self:
        return self._step("then", PASSIVE, wording.then, checks.then, ref, events, times)

    def rejected(self, rejection: Rejection | type[Rejection]) -> Self:
        """The last `when` was rejected with this, or with a rejection of this class."""
        return self._step("rejected", PASSIVE, show, checks.rejected, rejection)

    def clock(self, time: Time) -> Self:
        """Move the clock to this time, stopping at each due timer to fire it."""
        return self._step("clock", ACTS, wording.time, Stage.clock, time)

    def advance(self, duration: Duration) -> Self:
        """Move the clock on, stopping at each due timer to fire it."""
        return self._step("advance", ACTS, wording.duration, Stage.advance, duration)

    def provide(self, key: ContextKey[T] | Service[T], value: T) -> Self:
        """Give a context value to the commands that this story sends from now on, or a service to the app."""
        return self._step("provide", PASSIVE, wording.provide, Stage.provide, key, value)

    def state(self, ref: Ref, /, **fields: object) -> Self:
        """The instance's state has these values."""
        return self._step("state", PASSIVE, wording.state, checks.state, ref, fields)

    def query(self, query: Query[P, Any], expected: object, /, *args: P.args, **kwargs: P.kwargs) -> Self:
        """The query returns `expected` for these arguments."""
        return self._step("query", PASSIVE, wording.query, checks.query, query, expected, args, kwargs)

    def scheduled(self, ref: Ref, *timers: tuple[Command, Time]) -> Self:
        """Exactly these timers are pending on the instance, in any order."""
        return self._step("scheduled", PASSIVE, wording.scheduled, checks.scheduled, ref, timers)

    def failed(self, exception: type[BaseException]) -> Self:
        """A handler or a timer failed with this in the last step that acted. Each call claims one failure."""
        return self._step("failed", PASSIVE, show, checks.failed, exception)

    def restart(self) -> Self:
        """Replace the app with a new one on the same store, clock and services."""
        return self._step("restart", ACTS, str, Stage.restart)

    def redeliver(self, count: int = 1) -> Self:
        """Give the policies the last `count` events that they handled again, in order."""
        return self._step("redeliver", ACTS, wording.redeliver, Stage.redeliver, count)

    def hold(self) -> Self:
        """Until `release`, nothing reacts and no timer fires by itself."""
        return self._step("hold", PASSIVE, str, Stage.hold)

    def release(self) -> Self:
        """End the hold, and drain at the present time."""
        return self._step("release", ACTS, str, Stage.release)

    def deliver(self, kind: Kind, crash: bool = False) -> Self:
        """While held: this subscriber takes its next event. With `crash`, its handlers run but the event stays next."""
        return self._step("deliver", ACTS, wording.deliver, Stage.deliver, kind, crash)

    def fire(self, ref: Ref, command_id: str) -> Self:
        """While held: this due timer fires."""
        return self._step("fire", ACTS, wording.fire, Stage.fire, ref, command_id)
