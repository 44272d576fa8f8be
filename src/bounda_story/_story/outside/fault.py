"""Errors that a story or a race makes a service raise."""

from typing import Any

from attrs import field, frozen

from bounda_core import Service
from bounda_story._story.display import show_error


def _instance(error: Exception | type[Exception]) -> Exception:
    instance = error() if isinstance(error, type) and issubclass(error, Exception) else error
    if not isinstance(instance, Exception):
        raise TypeError(f"A Fault raises an exception, such as TimeoutError(), not {error!r}.")
    return instance


@frozen(eq=False)
class Fault:
    """A call of this method raises this error.

    The call never reaches the service. With `lost_reply` it does, and takes effect, and only then raises.
    """

    __module__ = "bounda_story"

    service: Service[Any]
    method: str
    error: Exception = field(converter=_instance)
    lost_reply: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.service, Service):
            raise TypeError(f"A Fault takes a Service first, not {self.service!r}.")
        if not isinstance(self.method, str):
            raise TypeError(f"A Fault takes the name of a method as text, not {self.method!r}.")


def describe_fault(fault: Fault) -> str:
    how = "takes effect and then raises" if fault.lost_reply else "raises"
    return f"{fault.service.name}.{fault.method} {how} {show_error(fault.error)}"


def kind_of(fault: Fault) -> tuple[Any, ...]:
    """Equal for two faults that no handler could tell apart."""
    return fault.service, fault.method, fault.lost_reply, type(fault.error), repr((fault.error, vars(fault.error)))
