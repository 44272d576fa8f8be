"""The steps that users write."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ParamSpec, Self, TypeVar

from bounda_core import App, Command, ContextKey, Domain, Event, Lane, ManualClock, Projection, Ref, Rejection, Service
from bounda_core._model.declarations.context import ContextValues
from bounda_core._model.declarations.projection import Query
from bounda_core._model.values.times import Duration, Time
from bounda_core._model.wiring.handlers import Kind
from bounda_core._testing.harness import Store
from bounda_story._scope import Scope
from bounda_story._story.live_app import LiveApp
from bounda_story._story.outside import steps as outside
from bounda_story._story.outside.faults import Fault
from bounda_story._story.runner import ACTS, PASSIVE, Runner
from bounda_story._story.stage import Stage
from bounda_story._story.steps import checks, excusing, forgetting, holding, operating
from bounda_story._story.steps.holding import Queue
from bounda_story._story.steps.operating import Named
from bounda_story._story.steps.stored import Stored
from bounda_story._story.words import wording
from bounda_story._story.words.display import show

__tracebackhide__ = True

T = TypeVar("T")
P = ParamSpec("P")


class Story:
    """A test of a domain, told in steps. Each step runs at once and returns the story.

    When it ends, every event, rejection, handler failure, parked delivery and call to a stubbed service must have
    been checked. Use the `story` fixture, or `with Story(domain) as story:`. An option left at None follows the pytest
    run: by default, strict, with no freeze and no chaos.
    """

    def __init__(
        self,
        domain: Domain,
        *,
        store: Store | None = None,
        strict: bool | None = None,
        freeze: bool | None = None,
        chaos: bool | None = None,
    ) -> None:
        self._runner = Runner(self, domain, store, strict, freeze, chaos)

    def __repr__(self) -> str:
        return f"<Story of {self._runner.domain.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._runner.end(error)

    @property
    def app(self) -> App[ManualClock]:
        """The running app. A restart replaces it."""
        return self._runner.stage.harness.app

    @cached_property
    def live_app(self) -> App[ManualClock]:
        """An app to hand to a web framework. It follows restarts, and each `send`, from any thread, is a `when`."""
        return LiveApp(self._runner)

    def given(self, ref: Ref, *messages: Command | Event | Stored) -> Self:
        """Set the scene. An event is history, which only projections see. A command runs, and must be accepted.

        A `Stored` is an event as an earlier release stored it.
        """
        self._runner.step("given", ACTS, wording.given, Stage.given, ref, messages)
        return self

    def when(
        self, ref: Ref, command: Command, command_id: str | None = None, context: ContextValues | None = None
    ) -> Self:
        """Send a command, with `context` over the context provided."""
        self._runner.step("when", ACTS, wording.when, Stage.when, ref, command, command_id, context)
        return self

    def then(self, ref: Ref, *events: Event, at: Time | None = None) -> Self:
        """Exactly these are the instance's unchecked events, in order. With none: it recorded nothing new."""
        times = () if at is None else [at] * (len(events) or 1)
        self._runner.step("then", PASSIVE, wording.then, checks.then, ref, events, times)
        return self

    def rejected(self, rejection: Rejection | type[Rejection]) -> Self:
        """The last `when` was rejected with this, or with a rejection of this class."""
        self._runner.step("rejected", PASSIVE, show, checks.rejected, rejection)
        return self

    def clock(self, time: Time) -> Self:
        """Move the clock to this time, stopping at each due timer or retry to run it."""
        self._runner.step("clock", ACTS, wording.time, Stage.clock, time)
        return self

    def advance(self, duration: Duration) -> Self:
        """Move the clock on, stopping at each due timer or retry to run it."""
        self._runner.step("advance", ACTS, wording.duration, Stage.advance, duration)
        return self

    def provide(self, key: ContextKey[T] | Service[T], value: T) -> Self:
        """Give a context value to the commands that this story sends from now on, or a service to the app."""
        self._runner.step("provide", PASSIVE, wording.provide, Stage.provide, key, value)
        return self

    def stub(self, service: Service[Any], fake: object = None, /, **answers: object) -> Self:
        """Provide a stand-in whose calls must be checked with `called`.

        An answer is a value, or a function of the call's arguments. Other methods go on to `fake`.
        """
        self._runner.step("stub", PASSIVE, wording.stub, outside.stub, service, fake, answers)
        return self

    def inject(self, fault: Fault, times: int = 1, after: int = 0) -> Self:
        """The next calls of that method raise, once `after` calls have gone through."""
        self._runner.step("inject", PASSIVE, wording.inject, outside.inject, fault, times, after)
        return self

    def called(self, service: Service[Any], *calls: object) -> Self:
        """Exactly these are the stubbed service's unchecked calls, in order, each as `unittest.mock.call.name(...)`."""
        self._runner.step("called", PASSIVE, wording.called, outside.called, service, calls)
        return self

    def state(self, ref: Ref, /, **fields: object) -> Self:
        """The instance's state has these values."""
        self._runner.step("state", PASSIVE, wording.state, checks.state, ref, fields)
        return self

    def query(self, query: Query[P, Any], expected: object, /, *args: P.args, **kwargs: P.kwargs) -> Self:
        """The query returns `expected` for these arguments."""
        self._runner.step("query", PASSIVE, wording.query, checks.query, query, expected, args, kwargs)
        return self

    def scheduled(self, ref: Ref, *timers: tuple[Command, Time]) -> Self:
        """Exactly these timers are pending on the instance, in any order."""
        self._runner.step("scheduled", PASSIVE, wording.scheduled, checks.scheduled, ref, timers)
        return self

    def failed(self, exception: type[BaseException]) -> Self:
        """A handler or a timer failed with this in the last step that acted. Each call claims one failure."""
        self._runner.step("failed", PASSIVE, show, checks.failed, exception)
        return self

    def parked(self, *handlers: Named, waiting: int = 0) -> Self:
        """Exactly these have parked deliveries, one mention for each, and this many deliveries wait behind those."""
        self._runner.step("parked", PASSIVE, wording.parked, operating.parked, handlers, waiting)
        return self

    def excuse(self, *may_park: Named) -> Self:
        """Claim what injected faults made fail in the last step that acted, if anything, and what these have parked."""
        self._runner.step("excuse", PASSIVE, excusing.wording, excusing.excuse, may_park)
        return self

    def retry(self, handler: Named | Projection[Any]) -> Self:
        """As an operator would, have this handler's oldest failure tried again now, with a fresh count of attempts."""
        self._runner.step("retry", ACTS, wording.handler, operating.retry, handler)
        return self

    def skip(self, handler: Named | Projection[Any]) -> Self:
        """As an operator would, give up this handler's oldest failure."""
        self._runner.step("skip", ACTS, wording.handler, operating.skip, handler)
        return self

    def forget(self, subject: str | Ref) -> Self:
        """Erase the subject's personal fields. It fails if a text that they held is still anywhere in the store."""
        self._runner.step("forget", ACTS, show, forgetting.forget, subject)
        return self

    def restart(self) -> Self:
        """Replace the app with a new one on the same store, clock and services."""
        self._runner.step("restart", ACTS, str, Stage.restart)
        return self

    def redeliver(self, count: int = 1) -> Self:
        """Give the policies the last `count` events that they handled again, in order."""
        self._runner.step("redeliver", ACTS, wording.redeliver, Stage.redeliver, count)
        return self

    def hold(self) -> Self:
        """Until `release`, nothing reacts and no timer fires by itself."""
        self._runner.step("hold", PASSIVE, str, Stage.hold)
        return self

    def release(self, retries: bool = False) -> Self:
        """End the hold, and drain at the present time. With `retries`, pending retries also run, until none is left."""
        self._runner.step("release", ACTS, wording.release, Stage.release, retries)
        return self

    def deliver(
        self,
        kind: Kind,
        crash: bool = False,
        *,
        lane: Lane | str | None = None,
        queue: Queue | None = None,
        pause_after: int | None = None,
    ) -> Self:
        """While held: this subscriber takes its due retry, or else its next event. With `crash`, that stays next.

        With `pause_after`, the delivery stops after its call of that number, until `resume`. In a concurrent lane,
        `queue` chooses the next delivery of one source or process key.
        """
        self._runner.step("deliver", ACTS, wording.deliver, holding.deliver, kind, crash, lane, pause_after, queue)
        return self

    def resume(self, crash: bool = False, *, lane: Lane | str | None = None, queue: Queue | None = None) -> Self:
        """The paused delivery runs to its end. With `crash` the rest never runs, and its event is still next."""
        self._runner.step("resume", ACTS, wording.resume, holding.resume, crash, lane, queue)
        return self

    def fire(self, ref: Ref, command_id: str) -> Self:
        """While held: this due timer fires."""
        self._runner.step("fire", ACTS, wording.fire, holding.fire, ref, command_id)
        return self


def runner_of(story: Story) -> Runner:
    return story._runner


def story_of(runner: Runner) -> Story:
    story = Story.__new__(Story)
    story._runner = runner
    return story


def story_in(scope: Scope, domain: Domain) -> Story:
    """A story that is out of reach of the running test's options, hooks and reports."""
    story = Story.__new__(Story)
    story._runner = Runner(story, domain, None, None, None, None, scope)
    return story


def then_each_at(story: Story, ref: Ref, events: Sequence[Event], times: Sequence[Time | None]) -> None:
    """As `then`, with a time or None for each event."""
    runner_of(story).step("then", PASSIVE, wording.then, checks.then, ref, events, times)
