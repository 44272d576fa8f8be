"""Cleaning up although an exception from a signal, such as Ctrl-C, may strike at any line."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

# Whether this thread holds an RLock. A flag of our own could be out of step with the lock for the length of a line.
# The name is private, but threading.Condition is built on it.
is_held: Callable[[Any], bool] = type(threading.RLock())._is_owned  # type: ignore[attr-defined]


def surely(clean_up: Callable[[], None], work: Callable[..., T], /, *arguments: Any) -> T:
    """Run `work`, and then `clean_up`, which must do no harm if it runs twice or was cut short before."""
    try:
        try:
            return work(*arguments)
        finally:
            clean_up()
    except BaseException:
        # The exception may have struck in the first clean-up, or just before it.
        clean_up()
        raise


def holding_lock(lock: Any, work: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
    """Run `work` under an RLock. A `with` would leave that held if an interrupt struck on the way in or out."""
    if is_held(lock):
        return work(*arguments, **options)
    try:
        lock.acquire()
        result = work(*arguments, **options)
        lock.release()
        return result
    except BaseException:
        if is_held(lock):
            lock.release()
        raise


def locked(method: Method) -> Method:
    """Run it under its object's `lock`."""

    @wraps(method)
    def run(self: Any, /, *arguments: Any, **options: Any) -> Any:
        return holding_lock(self.lock, method, self, *arguments, **options)

    return cast(Method, run)
