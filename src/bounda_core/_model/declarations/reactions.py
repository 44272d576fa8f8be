"""Policies and process managers, with their retry rules and lanes."""

import inspect
import math
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any, Concatenate, Generic, Literal, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from attrs import frozen

from bounda_core._model.declarations.part import Part, check_factory, check_name
from bounda_core._model.declarations.signatures import check_not_async, name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.recorded import Recorded
from bounda_core._model.values.times import Duration, to_duration

Errors = type[BaseException] | tuple[type[BaseException], ...]
# From an error to the pause that it asks for, as a duration or in seconds.
AskedPause = Callable[[Any], Duration | float | None]

Start = Literal["now", "beginning"]

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


@frozen(init=False)
class Retry:
    """Set a failed delivery aside, try it again after growing pauses, and park it after the last attempt.

    `attempts` counts the first. Pause number n is `wait * factor ** (n - 1)`, at most `max_wait`. An error that is
    not in `on` parks the delivery at once. An exception group counts as in it if all of its leaves are.

    `jitter` is the share by which each pause may vary. `after` gives the pause that an error asks for, as with a
    Retry-After header, or None for the usual one.
    """

    __module__ = "bounda_core"

    attempts: int
    wait: timedelta | None
    factor: float
    max_wait: timedelta | None
    on: Errors
    jitter: float
    after: AskedPause | None

    def __init__(
        self,
        attempts: int,
        wait: Duration | None = None,
        *,
        factor: float = 2,
        max_wait: Duration | None = None,
        on: Errors = Exception,
        jitter: float = 0,
        after: AskedPause | None = None,
    ) -> None:
        if isinstance(attempts, bool) or not isinstance(attempts, int) or attempts < 1:
            raise DefinitionError(
                f"attempts= of Retry counts the first attempt, so it is a whole number from 1, not {attempts!r}."
            )
        if attempts > 1 and wait is None:
            raise DefinitionError(
                f"Retry(attempts={attempts}) needs wait=, the pause before the second attempt, such as '1 minute'."
            )
        if isinstance(factor, bool) or not isinstance(factor, int | float) or not 1 <= factor < math.inf:
            raise DefinitionError(f"factor= of Retry must be a number of at least 1, not {factor!r}.")
        classes = on if isinstance(on, tuple) else (on,)
        if not (classes and all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes)):
            raise DefinitionError(f"on= of Retry takes an exception class, or a tuple of them, not {on!r}.")
        if isinstance(jitter, bool) or not isinstance(jitter, int | float) or not 0 <= jitter <= 1:
            raise DefinitionError(
                f"jitter= of Retry is the share by which a pause may vary, from 0 to 1, such as 0.2, not {jitter!r}."
            )
        if after is not None and (not callable(after) or inspect.iscoroutinefunction(after)):
            raise DefinitionError(
                f"after= of Retry takes a plain function from the error to a pause or None, not {after!r}. "
                "For a fixed pause, use wait=."
            )
        self.__attrs_init__(attempts, _pause("wait", wait), factor, _pause("max_wait", max_wait), on, jitter, after)


def _pause(argument: str, value: Duration | None) -> timedelta | None:
    try:
        return None if value is None else to_duration(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise DefinitionError(f"{argument}= of Retry: {error}") from None


def covers(retry: Retry, error: BaseException) -> bool:
    if isinstance(error, retry.on):
        return True
    return isinstance(error, BaseExceptionGroup) and all(covers(retry, member) for member in error.exceptions)


def next_attempt_at(
    retry: Retry, delivery: str, attempt: int, error: BaseException, now: datetime, asked: timedelta | None
) -> datetime | None:
    """When to try the delivery with this id again, after this attempt failed now. None if it is to be parked.

    `asked` is what the rule's `after` made of the error.
    """
    if attempt >= retry.attempts or retry.wait is None or not covers(retry, error):
        return None
    longest = _END_OF_TIME - now
    if retry.max_wait is not None:
        longest = min(longest, retry.max_wait)
    try:
        pause = retry.wait and retry.wait * float(retry.factor) ** (attempt - 1)
    except OverflowError:
        pause = timedelta.max
    pause = min(longest, pause if asked is None else asked)
    if not retry.jitter:
        return now + pause
    # A service that has named a pause would refuse a call that came sooner.
    least = pause - pause * retry.jitter if asked is None else pause
    most = min(longest, pause + pause * retry.jitter)
    # Seeded, so that a story, a race and a run after a crash all get the same pause.
    share = Random(ascii((delivery, attempt))).random()
    return now + least + (most - least) * share


@frozen(init=False)
class Lane:
    """A lane of which the worker runs up to `concurrency` deliveries at once, each from another queue."""

    __module__ = "bounda_core"

    name: str
    concurrency: int

    def __init__(self, name: str, *, concurrency: int = 1) -> None:
        if not _is_a_lane_name(name):
            raise DefinitionError(f"A Lane needs a name that is not empty, not {name!r}.")
        if isinstance(concurrency, bool) or not isinstance(concurrency, int) or concurrency < 1:
            raise DefinitionError(
                f"concurrency= of the lane {name!r} is how many deliveries run at once, so it is a whole number "
                f"from 1, not {concurrency!r}."
            )
        self.__attrs_init__(name, concurrency)


def _is_a_lane_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and name.isprintable()


def lane_name(lane: Lane | str | None) -> str | None:
    return lane.name if isinstance(lane, Lane) else lane


def check_retry_and_lane(owner: str, retry: object, lane: object) -> None:
    if retry is not None and not isinstance(retry, Retry):
        raise DefinitionError(f"retry= of {owner} takes Retry(attempts, wait), not {retry!r}.")
    if not (lane is None or isinstance(lane, Lane) or _is_a_lane_name(lane)):
        raise DefinitionError(
            f"lane= of {owner} must be a name that is not empty, not {lane!r}. "
            "It may also be a Lane. For the main lane, leave it out."
        )


@frozen(eq=False, repr=False)
class Policy:
    name: str
    function: Callable[..., object]
    retry: Retry | None
    declared_lane: Lane | str | None
    start: Start

    @property
    def lane(self) -> str | None:
        return lane_name(self.declared_lane)

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"


@overload
def policy(
    handler: Callable[..., object],
    /,
    *,
    name: str | None = None,
    retry: Retry | None = None,
    lane: Lane | str | None = None,
    start: Start = "now",
) -> Policy: ...
@overload
def policy(
    *, name: str | None = None, retry: Retry | None = None, lane: Lane | str | None = None, start: Start = "now"
) -> Callable[[Callable[..., object]], Policy]: ...
def policy(
    handler: Any = None,
    /,
    *,
    name: str | None = None,
    retry: Retry | None = None,
    lane: Lane | str | None = None,
    start: Start = "now",
) -> Policy | Callable[[Callable[..., object]], Policy]:
    """Declare `(event[, ctx])` as a reaction to events. Its name is the function's unless given.

    With `retry`, a delivery that fails is set aside rather than blocking the other policies. A policy with a `lane`
    runs beside those of other lanes, and delays none of them. With `start="beginning"`, a store to which it is new
    gives it all earlier events too.
    """

    def declare(handler: Callable[..., object]) -> Policy:
        if not callable(handler):
            raise DefinitionError(f"@policy takes a function, not {handler!r}. To name one, write @policy(name=...).")
        chosen = name_of(handler) if name is None else check_name(name, "a policy")
        check_retry_and_lane(chosen, retry, lane)
        if start not in ("now", "beginning"):
            raise DefinitionError(f"start= of {chosen} is 'now' or 'beginning', not {start!r}.")
        return Policy(chosen, handler, retry, lane, start)

    return declare if handler is None else declare(handler)


S = TypeVar("S")
P = ParamSpec("P")

KeyFunction = Callable[[Recorded], str | Sequence[str] | None]
_AsyncHandler = Callable[Concatenate[S, P], Coroutine[Any, Any, S]]


class _Declare(Protocol[S]):
    @overload
    def __call__(self, handler: _AsyncHandler[S, P], /) -> _AsyncHandler[S, P]: ...
    @overload
    def __call__(self, handler: Callable[Concatenate[S, P], S], /) -> Callable[Concatenate[S, P], S]: ...


class DeclaredProcess(NamedTuple):
    initial: Callable[[], Any]
    retry: Retry | None
    declared_lane: Lane | str | None
    # Each handler, whether it starts an instance, and its key function.
    handlers: list[tuple[Callable[..., Any], bool, KeyFunction | None]]

    @property
    def lane(self) -> str | None:
        return lane_name(self.declared_lane)


class ProcessManager(Part, Generic[S]):
    """A workflow with a state for each key, which reacts to events until it completes.

    `retry` and `lane` are as for a policy.
    """

    def __init__(
        self, name: str, *, initial: Callable[[], S], retry: Retry | None = None, lane: Lane | str | None = None
    ) -> None:
        super().__init__(name)
        check_factory(initial, name)
        check_retry_and_lane(name, retry, lane)
        self.declared = DeclaredProcess(initial, retry, lane, [])

    @overload
    def on(self, handler: _AsyncHandler[S, P], /) -> _AsyncHandler[S, P]: ...
    @overload
    def on(self, handler: Callable[Concatenate[S, P], S], /) -> Callable[Concatenate[S, P], S]: ...
    @overload
    def on(self, /, *, starts: bool = True, key: KeyFunction | None = None) -> _Declare[S]: ...
    def on(self, handler: Any = None, /, *, starts: bool = True, key: KeyFunction | None = None) -> Any:
        """Declare `(state, event[, ctx])`, which returns the next state.

        `key` finds the instance, by default under the source's id. It may give several keys, or None to pass the
        event over. Only a handler with `starts` creates an instance.
        """
        if key is not None and not callable(key):
            raise DefinitionError(f"key= of {self.name} must be a function of the Recorded event, not {key!r}.")
        if key is not None:
            check_not_async(key, f"key= of {self.name}")

        def declare(handler: Any) -> Any:
            self._check_open(handler)
            self.declared.handlers.append((handler, starts, key))
            return handler

        return declare if handler is None else declare(handler)
