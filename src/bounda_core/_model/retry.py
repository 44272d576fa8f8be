"""How a reaction that fails is tried again, and the lane that it runs in."""

import math
from datetime import UTC, datetime, timedelta

from attrs import frozen

from bounda_core._model.errors import DefinitionError
from bounda_core._model.times import Duration, to_duration

Errors = type[BaseException] | tuple[type[BaseException], ...]

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


@frozen(init=False)
class Retry:
    """Set a failed delivery aside, try it again after growing pauses, and park it after the last attempt.

    `attempts` counts the first. Pause number n is `wait * factor ** (n - 1)`, at most `max_wait`. An error that is
    not in `on` parks the delivery at once.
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


def next_attempt_at(retry: Retry, attempt: int, error: BaseException, now: datetime) -> datetime | None:
    """When to try again after this attempt failed now. None if the delivery is to be parked."""
    if attempt >= retry.attempts or retry.wait is None or not isinstance(error, retry.on):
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
