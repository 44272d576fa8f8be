"""Cleaning up although an exception from a signal, such as Ctrl-C, may strike at any line."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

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
