"""The steps that users write."""

from collections.abc import Sequence
from typing import Any, ParamSpec, Self, TypeVar

from bounda_core import App, Command, ContextKey, Event, ManualClock, Ref, Rejection, Service
from bounda_core._harness import ContextValues, Duration, Kind, Query, Time
from bounda_story._story import checks, wording
from bounda_story._story.display import keywords, show, show_all
from bounda_story._story.runner import ACTS, PASSIVE, Runner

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
        return self._step("given", ACTS, lambda: f"{ref}  {show_all(messages)}", self._stage.given, ref, messages)

    def when(
        self, ref: Ref, command: Command, command_id: str | None = None, context: ContextValues | None = None
    ) -> Self:
        """Send a command, with `context` over the context provided."""
        text = lambda: wording.when(ref, command, command_id, context)
        return self._step("when", ACTS, text, self._stage.when, ref, command, command_id, context)

    def then(self, ref: Ref, *events: Event, at: Time | None = None) -> Self:
        """Exactly these are the instance's unchecked events, in order. With none: it recorded nothing new."""
        times = () if at is None else [at] * (len(events) or 1)
        text = lambda: wording.then(ref, events, times)
        return self._step("then", PASSIVE, text, checks.then, self._stage, ref, events, times)

    def _then_each_at(self, ref: Ref, events: Sequence[Event], times: Sequence[Time | None]) -> Self:
        text = lambda: wording.then(ref, events, times)
        return self._step("then", PASSIVE, text, checks.then, self._stage, ref, events, times)

    def rejected(self, rejection: Rejection | type[Rejection]) -> Self:
        """The last `when` was rejected with this, or with a rejection of this class."""
        return self._step("rejected", PASSIVE, lambda: show(rejection), checks.rejected, self._stage, rejection)

    def clock(self, time: Time) -> Self:
        """Move the clock to this time, stopping at each due timer to fire it."""
        return self._step("clock", ACTS, lambda: wording.time(time), self._stage.clock, time)

    def advance(self, duration: Duration) -> Self:
        """Move the clock on, stopping at each due timer to fire it."""
        return self._step("advance", ACTS, lambda: wording.duration(duration), self._stage.advance, duration)

    def provide(self, key: ContextKey[T] | Service[T], value: T) -> Self:
        """Give a context value to the commands that this story sends from now on, or a service to the app."""
        return self._step("provide", PASSIVE, lambda: wording.provide(key, value), self._stage.provide, key, value)

    def state(self, ref: Ref, /, **fields: object) -> Self:
        """The instance's state has these values."""
        text = lambda: f"{ref}  {keywords(fields)}"
        return self._step("state", PASSIVE, text, checks.state, self._stage, ref, fields)

    def query(self, query: Query[P, Any], expected: object, /, *args: P.args, **kwargs: P.kwargs) -> Self:
        """The query returns `expected` for these arguments."""
        text = lambda: wording.query(query, expected, args, kwargs)
        return self._step("query", PASSIVE, text, checks.query, self._stage, query, expected, args, kwargs)

    def scheduled(self, ref: Ref, *timers: tuple[Command, Time]) -> Self:
        """Exactly these timers are pending on the instance, in any order."""
        text = lambda: wording.scheduled(ref, timers)
        return self._step("scheduled", PASSIVE, text, checks.scheduled, self._stage, ref, timers)

    def failed(self, exception: type[BaseException]) -> Self:
        """A handler or a timer failed with this in the last step that acted. Each call claims one failure."""
        return self._step("failed", PASSIVE, lambda: show(exception), checks.failed, self._stage, exception)

    def restart(self) -> Self:
        """Replace the app with a new one on the same store, clock and services."""
        return self._step("restart", ACTS, str, self._stage.restart)

    def redeliver(self, count: int = 1) -> Self:
        """Give the policies the last `count` events that they handled again, in order."""
        text = lambda: "the last event" if count == 1 else f"the last {count} events"
        return self._step("redeliver", ACTS, text, self._stage.redeliver, count)

    def hold(self) -> Self:
        """Until `release`, nothing reacts and no timer fires by itself."""
        return self._step("hold", PASSIVE, str, self._stage.hold)

    def release(self) -> Self:
        """End the hold, and drain at the present time."""
        return self._step("release", ACTS, str, self._stage.release)

    def deliver(self, kind: Kind, crash: bool = False) -> Self:
        """While held: this subscriber takes its next event. With `crash`, its handlers run but the event stays next."""
        text = lambda: f"{kind}, which then crashes" if crash else f"{kind}"
        return self._step("deliver", ACTS, text, self._stage.deliver, kind, crash)

    def fire(self, ref: Ref, command_id: str) -> Self:
        """While held: this due timer fires."""
        return self._step("fire", ACTS, lambda: f"{ref}  {command_id!r}", self._stage.fire, ref, command_id)
