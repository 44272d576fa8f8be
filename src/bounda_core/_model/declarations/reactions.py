"""Policies and process managers, with their retry rules and lanes."""

import math
from collections.abc import Callable, Coroutine, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Concatenate, Generic, Literal, NamedTuple, ParamSpec, Protocol, TypeVar, overload

from attrs import frozen

from bounda_core._model.declarations.part import Part, check_factory, check_name
from bounda_core._model.declarations.signatures import name_of
from bounda_core._model.errors import DefinitionError
from bounda_core._model.recorded import Recorded
from bounda_core._model.values.times import Duration, to_duration

Errors = type[BaseException] | tuple[type[BaseException], ...]

Start = Literal["now", "beginning"]

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


@frozen(init=False)
class Retry:
    """Set a failed delivery aside, try it again after growing pauses, and park it after the last attempt.

    `attempts` counts the first. Pause number n is `wait * factor ** (n - 1)`, at most `max_wait`. An error that is
    not in `on` parks the delivery at once. An exception group counts as in it if all of its leaves are.
    """

    __module__ = "bounda_core"

    attempts: int
    wait: timedelta | None
    factor: float
    max_wait: timedelta | None
    on: Errors

    def __init__(
        self,
        attempts: int,
        wait: Duration | None = None,
        *,
        factor: float = 2,
        max_wait: Duration | None = None,
        on: Errors = Exception,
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
        self.__attrs_init__(attempts, _pause("wait", wait), factor, _pause("max_wait", max_wait), on)


def _pause(argument: str, value: Duration | None) -> timedelta | None:
    try:
        return None if value is None else to_duration(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise DefinitionError(f"{argument}= of Retry: {error}") from None


def covers(retry: Retry, error: BaseException) -> bool:
    if isinstance(error, retry.on):
        return True
    return isinstance(error, BaseExceptionGroup) and all(covers(retry, member) for member in error.exceptions)


def next_attempt_at(retry: Retry, attempt: int, error: BaseException, now: datetime) -> datetime | None:
    """When to try again after this attempt failed now. None if the delivery is to be parked."""
    if attempt >= retry.attempts or retry.wait is None or not covers(retry, error):
        return None
    try:
        pause = retry.wait and retry.wait * float(retry.factor) ** (attempt - 1)
    except OverflowError:
        pause = timedelta.max
    if retry.max_wait is not None:
        pause = min(pause, retry.max_wait)
    return now + min(pause, _END_OF_TIME - now)


def check_retry_and_lane(owner: str, retry: object, lane: object) -> None:
    if retry is not None and not isinstance(retry, Retry):
        raise DefinitionError(f"retry= of {owner} takes Retry(attempts, wait), not {retry!r}.")
    if lane is not None and not (isinstance(lane, str) and lane.strip() and lane.isprintable()):
        raise DefinitionError(
            f"lane= of {owner} must be a name that is not empty, not {lane!r}. For the main lane, leave it out."
        )


@frozen(eq=False, repr=False)
class Policy:
    name: str
    function: Callable[..., object]
    retry: Retry | None
    lane: str | None
    start: Start

    def __repr__(self) -> str:
        return f"Policy({self.name!r})"


@overload
def policy(
    handler: Callable[..., object],
    /,
    *,
    name: str | None = None,
    retry: Retry | None = None,
    lane: str | None = None,
    start: Start = "now",
) -> Policy: ...
@overload
def policy(
    *, name: str | None = None, retry: Retry | None = None, lane: str | None = None, start: Start = "now"
) -> Callable[[Callable[..., object]], Policy]: ...
def policy(
    handler: Any = None,
    /,
    *,
    name: str | None = None,
    retry: Retry | None = None,
    lane: str | None = None,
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
    lane: str | None
    # Each handler, whether it starts an instance, and its key function.
    handlers: list[tuple[Callable[..., Any], bool, KeyFunction | None]]


class ProcessManager(Part, Generic[S]):
    """A workflow with a state for each key, which reacts to events until it completes.

    `retry` and `lane` are as for a policy.
    """

    def __init__(
        self, name: str, *, initial: Callable[[], S], retry: Retry | None = None, lane: str | None = None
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

        def declare(handler: Any) -> Any:
            self._check_open(handler)
            self.declared.handlers.append((handler, starts, key))
            return handler

        return declare if handler is None else declare(handler)
